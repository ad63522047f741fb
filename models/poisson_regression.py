"""Poisson regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.inputs import tables
from bayescoin.model import Parameter, Rows


class PoissonRegression(Regression):
    """The log of the rate of counts, per unit of `exposure` if that column is named."""

    def __init__(
        self, formula: str, *, exposure: str | None = None, priors: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(formula, exposure, priors)
        self.exposure = exposure

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        log_rate = data["X"] @ prior("beta")
        pm.Poisson("y", pm.math.exp(log_rate + data["offset"]), observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        centre = float(
            np.log((rows.weights @ rows["y"] + 0.5) / (rows.weights @ np.exp(rows["offset"])))
        )
        start = np.zeros(rows["X"].shape[1])
        start[0] = centre * self.formula.intercept
        scale = 1.0 if self.formula.intercept else float(np.hypot(1.0, centre))
        return [self.coefficients(rows, encoding, centre, scale, start)]

    def inputs(self, table: pd.DataFrame, encoding: Any) -> dict[str, np.ndarray]:
        exposure = (
            tables.positive(table[self.exposure]).to_numpy()
            if self.exposure
            else np.ones(len(table))
        )
        return super().inputs(table, encoding) | {"offset": np.log(exposure)}

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        return tables.counts(self.formula.response(table, encoding)).to_numpy(dtype=np.int64)
