"""Many means that come from one normal distribution."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from bayescoin.models.pooled import Pooled

from bayescoin.analysis.conjugate import Exact
from bayescoin.errors import InputError
from bayescoin.inputs import tables
from bayescoin.inputs.parameters import noise, unit
from bayescoin.inputs.priors import normal
from bayescoin.model import Parameter, Rows


class PooledMeans(Pooled):
    """`mu`, `tau`, `theta[group]`, and `sigma` unless each row has its standard error in `se`."""

    def __init__(
        self,
        column: str,
        *,
        se: str | None = None,
        group: str | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(column, se, group, priors)
        self.se = se
        if not (se or group):
            raise InputError(
                "Name the column of groups (group=), or of each row's standard error (se=)."
            )

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        mu, tau = prior("mu"), prior("tau")
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="group"), dims="group")
        pm.Normal(
            "y", theta[data["index"]], data["se"] if self.se else prior("sigma"), observed=data["y"]
        )

    def marginal(self, prior: Any, data: dict[str, Any]) -> None:
        mu, tau = prior("mu"), prior("tau")
        sigma = data["se"] * (1.0 if self.se else prior("sigma"))
        spread = pm.math.sqrt(data["between"] * tau**2 + sigma**2)
        pm.Normal("y", data["between"] * mu, spread, observed=data["y"])

    def conditional(self, arrays: dict[str, np.ndarray], groups: int) -> Callable:
        total, weight = self.totals(arrays, groups)

        def theta(given: dict[str, np.ndarray]) -> Exact:
            ratio = (given["tau"] / given.get("sigma", 1.0)) ** 2
            shrunk = ratio * (total - weight * given["mu"]) / (1 + ratio * weight)
            return Exact("norm", given["mu"] + shrunk, given["tau"] / np.sqrt(1 + ratio * weight))

        return theta

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        groups = rows.take(rows["between"] == 1)
        mean, sd = map(float, groups.moments(groups["y"]))
        within = (
            0.0 if self.se or len(groups.weights) == len(rows.weights) else float(rows["y"][-1])
        )
        scale = unit(np.hypot(sd, np.median(groups["se"]) if self.se else within), mean)
        found = [Parameter("mu", normal(mean, 2.5 * scale), mean), noise("tau", scale, scale)]
        return found if self.se else [*found, noise("sigma", scale, within or scale)]

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        """Unequal groups can give one maximum at a small `tau` and another at a large one."""
        return [
            {},
            {"tau": 0.3 * rows["se"].min() * (1.0 if self.se else abs(rows["y"][-1]) or 1.0)},
        ]

    def totals(self, arrays: dict[str, np.ndarray], groups: int = 0) -> tuple[np.ndarray, ...]:
        weights = arrays["se"] ** -2
        return tuple(
            np.bincount(arrays["index"], x, groups) for x in (weights * arrays["y"], weights)
        )

    def compress(self, rows: Rows) -> Rows:
        """Each group's mean, and one row for all that is left within the groups."""
        total, weight = self.totals(rows.arrays)
        seen, means = weight > 0, total / np.where(weight > 0, weight, 1)
        spare = rows.count - seen.sum()
        within = np.sqrt(
            (((rows["y"] - means[rows["index"]]) / rows["se"]) ** 2).sum() / max(spare, 1)
        )
        arrays = {"between": np.ones(seen.sum()), "se": weight[seen] ** -0.5, "y": means[seen]}
        constant = np.log(arrays["se"]).sum() - np.log(rows["se"]).sum()
        rest = Rows(
            {"between": np.zeros(1), "se": np.ones(1), "y": np.array([within])}, np.array([spare])
        )
        return Rows.stacked(
            [Rows(arrays, np.ones(seen.sum()), constant), rest.take(rest.weights > 0)]
        )

    def inputs(self, table: pd.DataFrame, encoding: Any) -> dict[str, np.ndarray]:
        se = tables.positive(table[self.se]).to_numpy() if self.se else np.ones(len(table))
        return super().inputs(table, encoding) | {"se": se}

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        return tables.numbers(table[self.column]).to_numpy()
