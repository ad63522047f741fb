"""Linear regression with normal errors."""

import numpy as np
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.data.designs import Design
from bayescoin.data.rows import least_squares, triangular
from bayescoin.model import Arrays, AskPrior, Encoding, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import gaussian, normal_model
from bayescoin.problem.parameters import known_scale, unit


class LinearRegression(Regression):
    """The formula's terms, and `sigma` unless known. Normal priors are ridge; Laplace, lasso."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        beta = prior("beta")
        sigma = data["sigma"] if self.sigma else prior("sigma")
        pm.Normal("y", data["X"] @ beta, sigma, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        mean, sd = rows.moments(rows["y"], ones=rows["X"][:, 0] * self.reader.formula.intercept)
        s, (start, rest) = unit(np.hypot(sd, self.sigma or 0), mean), least_squares(rows)
        beta = self.coefficients(rows, encoding, f"Normal({mean}, {2.5 * s})", 2.5 * s, start)
        sigma = Parameter("sigma", f"HalfNormal({2.5 * s})", rest or 1e-6 * s, lower=0, scaled=True)
        return [beta] if self.sigma else [beta, sigma]

    def __init__(self, formula: str, *, sigma: float | None = None, priors: Priors = None) -> None:
        super().__init__(priors=priors)
        self.reader, self.sigma = Design(formula), known_scale(sigma)

    def constants(self) -> Arrays:
        return {"sigma": np.array(self.sigma)} if self.sigma else {}

    def compress(self, rows: Rows) -> Rows:
        return triangular(rows, self.reader.formula.intercept)

    conjugate = staticmethod(gaussian)
    unimodal = staticmethod(normal_model)
    exact_test, linear = "t", True
