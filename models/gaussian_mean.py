"""The mean of normally distributed values."""

from functools import partial

import numpy as np
import pymc as pm

from bayescoin.data.grouped import by_row, filled_groups, grouped
from bayescoin.data.readers import Reader
from bayescoin.data.rows import by_group, three_points
from bayescoin.model import Arrays, AskPrior, Encoding, Model, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import gaussian, normal_groups
from bayescoin.problem.parameters import known_scale, unit


class GaussianMean(Model):
    """`mu`, and `sigma` unless it is known. With `group`, each level has its own."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        mu = by_row(prior("mu"), data)
        sigma = data["sigma"] if self.sigma else by_row(prior("sigma"), data)
        pm.Normal("y", mu, sigma, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        means, sds = np.transpose([x.moments(x["y"]) for x in filled_groups(rows, encoding)])
        mean = rows.moments(rows["y"])[0]
        each = partial(Parameter, coords=encoding.levels, scaled=True)
        # One prior for all groups, so that it favours none, and wide enough for the furthest.
        s = unit(np.hypot(np.hypot(sds, means - mean).max(), self.sigma or 0), mean)
        mu = each("mu", f"Normal({mean}, {2.5 * s})", start=means)
        sigma = each("sigma", f"HalfNormal({2.5 * s})", np.where(sds, sds, 1e-6 * s), lower=0)
        return [mu] if self.sigma else [mu, sigma]

    def __init__(
        self,
        column: str | None = None,
        *,
        sigma: float | None = None,
        group: str | None = None,
        priors: Priors = None,
    ) -> None:
        super().__init__(column, priors=priors)
        self.sigma, self.reader = known_scale(sigma), grouped(Reader(column), group)

    def constants(self) -> Arrays:
        return {"sigma": np.array(self.sigma)} if self.sigma else {}

    def compress(self, rows: Rows) -> Rows:
        return by_group(three_points, rows)

    def instead(self, code: str, column: str) -> str | None:
        from bayescoin.models import remedies  # only a misfit pays for the families

        return remedies.for_a_column(
            "normal", self.column, code, self.reader.group, sigma=self.sigma
        )

    conjugate = staticmethod(gaussian)
    unimodal = staticmethod(normal_groups)
    extra_starts, exact_test, compared = 0, "t", "mu"
