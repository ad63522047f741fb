"""Poisson regression."""

import numpy as np
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.data.designs import NO_EXPOSURE, Events
from bayescoin.data.rows import distinct
from bayescoin.model import Arrays, AskPrior, Encoding, Parameter, Priors, Rows


class PoissonRegression(Regression):
    """The log of the rate of counts, per unit of `exposure` if that column is named."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        log_rate = data["X"] @ prior("beta")
        pm.Poisson("y", pm.math.exp(log_rate + data["offset"]), observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        centre = np.log((rows.weights @ rows["y"] + 0.5) / (rows.weights @ np.exp(rows["offset"])))
        start, intercept = np.zeros(rows["X"].shape[1]), self.reader.formula.intercept
        start[0], width = (centre, 2.5) if intercept else (0.0, 2.5 * np.hypot(1.0, centre))
        return [self.coefficients(rows, encoding, f"Normal({centre}, 2.5)", width, start)]

    def __init__(self, formula: str, *, exposure: str | None = None, priors: Priors = None) -> None:
        super().__init__(priors=priors)
        self.reader = Events(formula, exposure)

    def compress(self, rows: Rows) -> Rows:
        return distinct(rows.informative(rows["offset"] > np.log(NO_EXPOSURE)))
