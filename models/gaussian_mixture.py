"""A mixture of normals: each value has a hidden label."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayescoin.data.rows import distinct
from bayescoin.errors import InputError, check_count
from bayescoin.model import Arrays, AskPrior, Encoding, Model, Parameter, Priors, Rows
from bayescoin.optimise import em

MOST_COMPONENTS = 20


class GaussianMixture(Model):
    """`w[i]`, `mu[i]` rising, and `sigma[i]` or one `sigma`. EM searches; the engine verifies."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        w = pt.specify_shape(prior("w"), self.k)  # so that the components can be written out
        pm.NormalMixture("y", w, prior("mu"), prior("sigma"), observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        if len(np.unique(rows["y"])) < (k := self.k):
            raise InputError(f"{k} components need at least {k} different values. Lower k.")
        (mean, sd), each = rows.moments(rows["y"]), {"component": list(range(k))}
        middles, sds = mean + sd * np.linspace(-1, 1, k), np.full(1 if self.shared_sigma else k, sd)
        wide = f"Normal({mean}, {2.5 * sd})"
        mu = Parameter("mu", wide, middles, coords=each, kind="ordered", scaled=True)
        # A prior that is zero at sigma = 0 keeps the draws off a collapsed component.
        own = {} if self.shared_sigma else each
        sigma = Parameter("sigma", f"Gamma(2, {2 / sd})", sds, lower=0, coords=own, scaled=True)
        return [Parameter("w", "Dirichlet(1)", np.full(k, 1 / k), 0, 1, each, "simplex"), mu, sigma]

    def __init__(
        self,
        column: str | None = None,
        *,
        k: int = 2,
        shared_sigma: bool = False,
        priors: Priors = None,
    ) -> None:
        super().__init__(column, priors=priors)
        check_count("k", k, 2)
        if k > MOST_COMPONENTS:
            raise InputError(f"k is {k}, past the limit of {MOST_COMPONENTS} components.")
        self.k, self.shared_sigma = int(k), bool(shared_sigma)

    compress = staticmethod(distinct)
    extra_starts = 0  # EM explores the likelihood

    def _runs(self, rows: Rows) -> list[em.Run]:
        return em.runs(rows["y"], rows.weights, self.k, self.shared_sigma)

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        return [run.values for run in self._runs(rows)] or [{}]

    def details(self, table: pd.DataFrame, encoding: Encoding, mode: Arrays) -> dict[str, Any]:
        """Each row's chance of each component at the MAP, and EM's log-likelihood step by step."""
        y = self.response(table, encoding)
        shares, runs = em.memberships(y, **mode)[0], self._runs(distinct(Rows.of({"y": y})))
        trace = pd.Series(runs[0].trace if runs else [], name="log_likelihood", dtype=float)
        membership = pd.DataFrame(shares.T, table.index).rename_axis(columns="component")
        return {"membership": membership, "em": trace.rename_axis("step")}
