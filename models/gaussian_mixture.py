"""A mixture of normals: each value has a hidden label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayescoin.analysis import em
from bayescoin.errors import InputError, check_count
from bayescoin.inputs.parameters import unit
from bayescoin.inputs.priors import dirichlet, gamma, normal
from bayescoin.inputs.rows import distinct
from bayescoin.model import Model, Parameter, Rows

MOST_COMPONENTS = 20


class GaussianMixture(Model):
    """`w[i]`, `mu[i]` rising, and `sigma[i]` or one `sigma`. EM searches; the engine verifies."""

    extra_starts, spikes = 0, "mixture"  # EM explores the likelihood

    def __init__(
        self,
        column: str | None = None,
        *,
        k: int = 2,
        shared_sigma: bool = False,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(column, priors=priors)
        check_count("k", k, 2)
        if k > MOST_COMPONENTS:
            raise InputError(f"k is {k}, past the limit of {MOST_COMPONENTS} components.")
        self.k, self.shared_sigma = int(k), bool(shared_sigma)

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        w, mu, sigma = prior("w"), prior("mu"), prior("sigma")
        pm.NormalMixture("y", w, mu, sigma, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        if len(np.unique(rows["y"])) < self.k:
            raise InputError(
                f"{self.k} components need at least {self.k} different values. Lower k."
            )
        mean, sd = map(float, rows.moments(rows["y"]))
        each = {"component": list(range(self.k))}
        middles = mean + sd * np.linspace(-1, 1, self.k)
        # A prior that is zero at sigma = 0 keeps the draws off a collapsed component.
        spread = gamma(2, 2 / unit(sd, mean))
        return [
            Parameter(
                "w",
                dirichlet(np.ones(self.k), "Dirichlet(1)"),
                np.full(self.k, 1 / self.k),
                0,
                1,
                each,
                "simplex",
            ),
            Parameter("mu", normal(mean, 2.5 * sd), middles, coords=each, kind="ordered"),
            (
                Parameter("sigma", spread, sd, 0)
                if self.shared_sigma
                else Parameter("sigma", spread, [sd] * self.k, 0, coords=each)
            ),
        ]

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        return [run.values for run in self._runs(rows)] or [{}]

    def _runs(self, rows: Rows) -> list[em.Run]:
        return em.runs(rows["y"], rows.weights, self.k, self.shared_sigma)

    def compress(self, rows: Rows) -> Rows:
        return distinct(rows)

    def details(self, problem: Any, mode: dict[str, np.ndarray]) -> dict[str, Any]:
        """Each row's chance of each component at the MAP, and EM's log-likelihood step by step."""
        table = problem.original()
        shares = em.memberships(
            self.response(table, problem.encoding), mode["w"], mode["mu"], mode["sigma"]
        )[0]
        runs = self._runs(problem.rows)
        return {
            "membership": pd.DataFrame(shares.T, table.index).rename_axis(columns="component"),
            "em": (
                pd.Series(
                    runs[0].trace if runs else [], name="log_likelihood", dtype=float
                ).rename_axis("step")
            ),
        }
