"""Poisson regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.inputs import tables
from bayescoin.model import Parameter, Rows

NO_EXPOSURE = 1e-300  # stands for zero, whose log would leave no gradient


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

    def compress(self, rows: Rows) -> Rows:
        return super().compress(rows.informative(rows["offset"] > np.log(NO_EXPOSURE)))

    def _exposure(self, table: pd.DataFrame) -> np.ndarray:
        if not self.exposure:
            return np.ones(len(table))
        values = tables.numbers(table[self.exposure])
        tables.refuse(values, values < 0, "is negative")
        return values.to_numpy()

    def inputs(self, table: pd.DataFrame, encoding: Any) -> dict[str, np.ndarray]:
        offset = np.log(np.maximum(self._exposure(table), NO_EXPOSURE))
        return super().inputs(table, encoding) | {"offset": offset}

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        y = tables.counts(self.formula.response(table, encoding))
        tables.refuse(y, (y > 0) & (self._exposure(table) == 0), "cannot happen in no exposure")
        return y.to_numpy(dtype=np.int64)
