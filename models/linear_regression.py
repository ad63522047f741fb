"""Linear regression with normal errors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.analysis.conjugate import Exact, gaussian
from bayescoin.analysis.hypotheses import normal_tests
from bayescoin.analysis.unimodal import normal_model
from bayescoin.inputs import tables
from bayescoin.inputs.parameters import known_scale, noise, unit
from bayescoin.inputs.rows import least_squares, triangular
from bayescoin.model import Parameter, Rows


class LinearRegression(Regression):
    """The formula's terms, and `sigma` unless known. Normal priors are ridge; Laplace, lasso."""

    reserved = ("beta", "sigma")

    def __init__(
        self, formula: str, *, sigma: float | None = None, priors: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(formula, None, priors)
        self.sigma = known_scale(sigma)

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        beta = prior("beta")
        sigma = data["sigma"] if self.sigma else prior("sigma")
        pm.Normal("y", data["X"] @ beta, sigma, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        ones = rows["X"][:, 0] * self.formula.intercept
        mean, sd = map(float, rows.moments(rows["y"], ones))
        start, residual = least_squares(rows)
        scale = unit(np.hypot(sd, self.sigma or 0), mean)
        beta = self.coefficients(rows, encoding, mean, scale, start)
        return [beta] if self.sigma else [beta, noise("sigma", scale, residual)]

    def constants(self) -> dict[str, np.ndarray]:
        return {"sigma": np.array(self.sigma)} if self.sigma else {}

    def compress(self, rows: Rows) -> Rows:
        return triangular(rows, self.formula.intercept)

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        return normal_model(rows.count, parameters)

    def tests(self, rows: Rows, mle: Any, label: int, null: float) -> dict[str, float]:
        return {} if self.sigma else normal_tests(rows.count, mle, label, null)

    def conjugate(self, rows: Rows, priors: Any, mode: Any) -> Exact | None:
        return gaussian(priors, mode)

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        return tables.numbers(self.formula.response(table, encoding)).to_numpy()
