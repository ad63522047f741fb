"""The mean of normally distributed values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayescoin.analysis.conjugate import Exact, gaussian
from bayescoin.analysis.hypotheses import normal_tests
from bayescoin.analysis.unimodal import normal_model
from bayescoin.inputs.parameters import known_scale, noise, unit
from bayescoin.inputs.priors import normal
from bayescoin.inputs.rows import three_points
from bayescoin.model import Model, Parameter, Rows


class GaussianMean(Model):
    """`mu`, and `sigma` unless it is known."""

    extra_starts = 0

    def __init__(
        self,
        column: str | None = None,
        *,
        sigma: float | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(column, priors=priors)
        self.sigma = known_scale(sigma)

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        mu = prior("mu")
        sigma = data["sigma"] if self.sigma else prior("sigma")
        pm.Normal("y", mu, sigma, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        mean, sd = map(float, rows.moments(rows["y"]))
        scale = unit(np.hypot(sd, self.sigma or 0), mean)
        mu = Parameter("mu", normal(mean, 2.5 * scale), mean)
        return [mu] if self.sigma else [mu, noise("sigma", scale, sd)]

    def constants(self) -> dict[str, np.ndarray]:
        return {"sigma": np.array(self.sigma)} if self.sigma else {}

    def compress(self, rows: Rows) -> Rows:
        return three_points(rows)

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        return normal_model(rows.count, parameters)

    def tests(self, rows: Rows, mle: Any, label: int, null: float) -> dict[str, float]:
        return {} if self.sigma else normal_tests(rows.count, mle, label, null)

    def conjugate(self, rows: Rows, priors: Any, mode: Any) -> Exact | None:
        exact = gaussian(priors, mode)
        return exact and exact._replace(
            weight=round(rows.count * (mode.se[0] / self.sigma) ** 2, 9)
        )
