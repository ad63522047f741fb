"""Logistic regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from bayescoin.models.regression import Regression

from bayescoin.errors import InputError, listed
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding, codes, of_column
from bayescoin.model import Parameter, Rows


class LogisticRegression(Regression):
    """The log-odds of an outcome. The MLE minimises cross-entropy; Normal priors are L2."""

    def __init__(
        self, formula: str, *, trials: str | None = None, priors: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(formula, trials, priors)
        self.trials = trials

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        log_odds = data["X"] @ prior("beta")
        if self.trials:
            pm.Binomial("y", n=data["trials"], logit_p=log_odds, observed=data["y"])
        else:
            pm.Bernoulli("y", logit_p=log_odds, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        return [self.coefficients(rows, encoding, 0.0, 1.0, np.zeros(rows["X"].shape[1]))]

    def compress(self, rows: Rows) -> Rows:
        return super().compress(rows.informative(rows["trials"] > 0) if self.trials else rows)

    def encode(self, table: pd.DataFrame) -> Encoding:
        """A response of words that do not say which is the success gets levels, as in R."""
        encoding, name = super().encode(table), self.formula.outcome.text
        if self.formula.outcome.plain and not self.trials and not tables.are_outcomes(table[name]):
            found = of_column(name, table[name])
            encoding.levels.update(found.levels)
            encoding.orders.update(found.orders)
        return encoding

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        levels = encoding.levels.get(self.formula.outcome.text)
        return (
            f"{rows.count:,.0f} rows; {levels[1]!r} is 1 and {levels[0]!r} is 0" if levels else ""
        )

    def inputs(self, table: pd.DataFrame, encoding: Any) -> dict[str, np.ndarray]:
        trials = self.trials_in(table)
        return super().inputs(table, encoding) | ({} if trials is None else {"trials": trials})

    def trials_in(self, table: pd.DataFrame) -> np.ndarray | None:
        return tables.counts(table[self.trials]).to_numpy(dtype=np.int64) if self.trials else None

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        y = self.formula.response(table, encoding)
        if levels := encoding.levels.get(y.name):
            if len(levels) != 2:
                raise InputError(
                    f"The response {y.name!r} needs two levels, not {listed(map(repr, levels))}."
                    f" To set one against the rest, write I({y.name} == {levels[0]!r})."
                )
            return codes(y, levels).astype(np.int64)
        if self.trials:
            y = tables.successes(table.assign(**{y.name: y}), y.name, self.trials)[y.name]
        return (y if self.trials else tables.outcomes(y)).to_numpy(dtype=np.int64)
