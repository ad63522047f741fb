"""The mean of normally distributed values."""

import numpy as np
import pymc as pm

from bayescoin.data.rows import three_points
from bayescoin.model import Arrays, AskPrior, Encoding, Model, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import gaussian, normal_model
from bayescoin.problem.parameters import known_scale, unit


class GaussianMean(Model):
    """`mu`, and `sigma` unless it is known."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        mu = prior("mu")
        sigma = data["sigma"] if self.sigma else prior("sigma")
        pm.Normal("y", mu, sigma, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        mean, sd = rows.moments(rows["y"])
        s = unit(np.hypot(sd, self.sigma or 0), mean)
        mu = Parameter("mu", f"Normal({mean}, {2.5 * s})", start=mean, scaled=True)
        sigma = Parameter("sigma", f"HalfNormal({2.5 * s})", sd or 1e-6 * s, lower=0, scaled=True)
        return [mu] if self.sigma else [mu, sigma]

    def __init__(
        self, column: str | None = None, *, sigma: float | None = None, priors: Priors = None
    ) -> None:
        super().__init__(column, priors=priors)
        self.sigma = known_scale(sigma)

    def constants(self) -> Arrays:
        return {"sigma": np.array(self.sigma)} if self.sigma else {}

    compress = staticmethod(three_points)
    conjugate = staticmethod(gaussian)
    unimodal = staticmethod(normal_model)
    extra_starts, exact_test = 0, "t"
