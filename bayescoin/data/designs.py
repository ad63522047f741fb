"""The readers of regressions: a formula's design, beside numbers, successes or events."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data import tables
from bayescoin.data.encoding import Encoding, codes, of_column
from bayescoin.data.formulas import Formula, has_dot
from bayescoin.data.readers import Reader
from bayescoin.data.rows import Rows
from bayescoin.errors import InputError, listed

NO_EXPOSURE = 1e-300  # stands for zero, whose log would leave no gradient


class Design(Reader):
    """`per` names a column that the response is counted in, such as its trials."""

    reserved: tuple[str, ...] = ("Intercept", "beta", "sigma")

    def __init__(self, formula: str, per: str | None = None) -> None:
        super().__init__(formula)
        self.text, self.per = formula, [per] if per else []
        if not has_dot(formula):
            self.formula  # noqa: B018 (a bad formula fails here, not at the first fit)

    @cached_property
    def formula(self) -> Formula:
        formula = Formula(self.text)
        for name in set(formula.predictors).intersection(self.reserved):
            raise InputError(f"The predictor {name!r} has the name of a parameter. Rename it.")
        return formula

    @property
    def named(self) -> list[str]:
        formula = Formula(self.text, ["."]) if has_dot(self.text) else self.formula
        return [x for x in (*formula.outcome.columns, *formula.predictors, *self.per) if x != "."]

    def read(self, data: Any) -> pd.DataFrame:
        if not tables.is_table(data):
            kind = type(data).__name__
            raise InputError(f"A regression needs a table with named columns, not a {kind}.")
        return tables.select(tables.as_frame(data), self.named)

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        return tables.select(tables.as_frame(data), [*self.formula.predictors, *self.per])

    def blank(self, n: Any) -> pd.DataFrame:
        if not tables.is_table(n):
            raise InputError("For a regression, n is the table of predictors to simulate at.")
        if not self.formula.outcome.plain:
            raise InputError("To simulate, write the response as a plain column: 'y ~ ...'.")
        return self.read(tables.as_frame(n).assign(**{self.formula.outcome.text: 0.0}))

    def encode(self, table: pd.DataFrame) -> Encoding:
        return self.formula.encode(table)

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        return {"X": self.formula.design(table, encoding)} | super().inputs(table, encoding)

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        return tables.numbers(self.formula.response(table, encoding)).to_numpy()


class Successes(Design):
    reserved = ("Intercept", "beta")

    def __init__(self, formula: str, trials: str | None) -> None:
        super().__init__(formula, trials)
        self.trials = trials

    def encode(self, table: pd.DataFrame) -> Encoding:
        """A response of words that do not say which is the success gets levels, as in R."""
        encoding, name = super().encode(table), self.formula.outcome.text
        if self.formula.outcome.plain and not self.trials and not tables.are_outcomes(table[name]):
            found = of_column(name, table[name])
            encoding.levels.update(found.levels)
            encoding.orders.update(found.orders)
        return encoding

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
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
        return (y if self.trials else tables.outcomes(y)).to_numpy(np.int64)

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        words = encoding.levels.get(self.formula.outcome.text)
        return f"{rows.count:,.0f} rows; {words[1]!r} is 1 and {words[0]!r} is 0" if words else ""


class Events(Design):
    reserved = ("Intercept", "beta")

    def _exposure(self, table: pd.DataFrame) -> np.ndarray:
        exposure = tables.not_negative(table[self.per[0]]) if self.per else np.ones(len(table))
        return np.asarray(exposure)

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        offset = np.log(np.maximum(self._exposure(table), NO_EXPOSURE))
        return super().inputs(table, encoding) | {"offset": offset}

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        y = tables.counts(self.formula.response(table, encoding))
        tables.refuse(y, (y > 0) & (self._exposure(table) == 0), "cannot happen in no exposure")
        return y.to_numpy(np.int64)
