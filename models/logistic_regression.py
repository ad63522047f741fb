"""Logistic regression."""

import numpy as np
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.data.designs import Successes
from bayescoin.data.rows import distinct
from bayescoin.model import Arrays, AskPrior, Encoding, Parameter, Priors, Rows


class LogisticRegression(Regression):
    """The log-odds of an outcome. The MLE minimises cross-entropy; Normal priors are L2."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        log_odds = data["X"] @ prior("beta")
        if "trials" in data:
            pm.Binomial("y", n=data["trials"], logit_p=log_odds, observed=data["y"])
        else:
            pm.Bernoulli("y", logit_p=log_odds, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        start = np.zeros(rows["X"].shape[1])
        return [self.coefficients(rows, encoding, "Normal(0, 2.5)", 2.5, start)]

    def __init__(self, formula: str, *, trials: str | None = None, priors: Priors = None) -> None:
        super().__init__(priors=priors)
        self.reader = Successes(formula, trials)

    def compress(self, rows: Rows) -> Rows:
        return distinct(rows.informative(rows["trials"] > 0) if self.reader.trials else rows)
