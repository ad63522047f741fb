"""Many means that come from one normal distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from bayescoin.models.pooled import Pooled, totals

from bayescoin.data.readers import Groups
from bayescoin.errors import InputError
from bayescoin.model import Arrays, AskPrior, Encoding, Exact, Parameter, Priors, Rows
from bayescoin.problem.parameters import unit


class PooledMeans(Pooled):
    """`mu`, `tau`, `theta[group]`, and `sigma` unless each row has its standard error in `se`."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        mu, tau = prior("mu"), prior("tau")
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="group"), dims="group")
        sigma = data["se"] if self.se else prior("sigma")
        pm.Normal("y", theta[data["index"]], sigma, observed=data["y"])

    def marginal(self, prior: AskPrior, data: Arrays) -> None:
        mu, tau = prior("mu"), prior("tau")
        sigma = data["se"] * (1.0 if self.se else prior("sigma"))
        spread = pm.math.sqrt(data["between"] * tau**2 + sigma**2)
        pm.Normal("y", data["between"] * mu, spread, observed=data["y"])

    def conditional(self, arrays: Arrays, groups: int) -> Callable[[Arrays], Exact]:
        total, weight = totals(arrays, groups)

        def theta(given: Arrays) -> Exact:
            ratio = (given["tau"] / given.get("sigma", 1.0)) ** 2
            shrunk = ratio * (total - weight * given["mu"]) / (1 + ratio * weight)
            return Exact("norm", given["mu"] + shrunk, given["tau"] / np.sqrt(1 + ratio * weight))

        return theta

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        groups = rows.take(rows["between"] == 1)
        mean, sd = groups.moments(groups["y"])
        within = 0.0 if self.se or rows["between"][-1] else rows["y"][-1]
        s = unit(np.hypot(sd, np.median(groups["se"]) if self.se else within), mean)
        mu = Parameter("mu", f"Normal({mean}, {2.5 * s})", start=mean, scaled=True)
        tau = Parameter("tau", f"HalfNormal({2.5 * s})", start=s, lower=0, scaled=True)
        sigma = Parameter("sigma", f"HalfNormal({2.5 * s})", within or s, lower=0, scaled=True)
        return [mu, tau] if self.se else [mu, tau, sigma]

    def __init__(
        self, column: str, *, se: str | None = None, group: str | None = None, priors: Priors = None
    ) -> None:
        super().__init__(column, priors=priors)
        self.reader, self.se = Groups(column, group, trials=None, se=se), se
        if not (se or group):
            raise InputError("Name the column of groups (group=), or of standard errors (se=).")

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        """Unequal groups can give one maximum at a small `tau` and another at a large one."""
        return [{}, {"tau": 0.3 * rows["se"].min() * (1.0 if self.se else unit(rows["y"][-1]))}]

    def compress(self, rows: Rows) -> Rows:
        """Each group's mean, and one row for all that is left within the groups."""
        total, weight = totals(rows.arrays)
        seen, means = weight > 0, total / np.where(weight > 0, weight, 1)
        ones, spare, se = np.ones(seen.sum()), rows.count - seen.sum(), weight[seen] ** -0.5
        squares = (((rows["y"] - means[rows["index"]]) / rows["se"]) ** 2).sum()
        y = np.append(means[seen], np.sqrt(squares / max(spare, 1)))
        arrays = {"between": np.append(ones, 0), "se": np.append(se, 1), "y": y}
        both = Rows(arrays, np.append(ones, spare), np.log(se).sum() - np.log(rows["se"]).sum())
        return both.take(both.weights > 0)
