"""What the three regressions share: a formula, its design, and priors scaled to it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.errors import InputError
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.inputs.formulas import Formula, has_dot
from bayescoin.inputs.priors import normal
from bayescoin.inputs.rows import distinct
from bayescoin.model import Model, Parameter, Rows
from bayescoin.problem import Cut


class Regression(Model):
    extra_starts = 0
    reserved = ("beta",)

    def __init__(self, formula: str, extra: str | None, priors: Mapping[str, Any] | None) -> None:
        """`extra` names a further column that each row needs, such as its trials."""
        super().__init__(priors=priors)
        self.text, self.extra = formula, [extra] if extra else []
        if not has_dot(formula):
            self.formula  # noqa: B018 (a bad formula fails here, not at the first fit)

    @cached_property
    def formula(self) -> Formula:
        formula = Formula(self.text)
        for name in set(formula.predictors) & {*self.reserved, "Intercept"}:
            raise InputError(
                f"The predictor {name!r} has the name of a parameter. Rename that column."
            )
        return formula

    def settled(self, data: Any) -> "Regression":
        """The model with the `.` of its formula spelled out for this table."""
        if not has_dot(self.text):
            return self
        available = data.columns if tables.is_lazy(data) else tables.as_frame(data).columns
        text = Formula(self.text, [name for name in available if name not in self.extra]).text
        arguments: dict[str, Any] = self.arguments | {"formula": text}
        model = type(self)(**arguments)
        model.priors = self.priors
        return model

    def coefficients(
        self, rows: Rows, encoding: Encoding, centre: float, scale: float, start: Any
    ) -> Parameter:
        """`beta`, with priors for a linear predictor near `centre` that varies by about `scale`."""
        X, intercept = rows["X"], self.formula.intercept
        means, spreads = (
            rows.moments(X, X[:, 0])
            if intercept
            else (None, np.sqrt(rows.weights @ X**2 / rows.count))
        )
        if means is not None:
            spreads = np.where(spreads > 1e-14 * np.abs(means), spreads, np.abs(means))
        priors = [normal(0.0, 2.5 * scale / (spread or 1.0)) for spread in spreads.tolist()]
        if intercept:
            priors[0] = normal(centre, 2.5 * scale)
        return Parameter(
            "beta",
            priors,
            start,
            coords={"term": self.formula.names(encoding)},
            kind="terms",
            anchor=means,
        )

    def compress(self, rows: Rows) -> Rows:
        return distinct(rows)

    @property
    def named_columns(self) -> list[str]:
        return (
            []
            if has_dot(self.text)
            else [*self.formula.outcome.columns, *self.formula.predictors, *self.extra]
        )

    def lines(self, table: pd.DataFrame, encoding: Encoding) -> list[Cut]:
        """Along the first numeric predictor, for each level of the first factor that has few."""
        factors = [
            c
            for x in self.formula.factors
            for c in x.columns
            if x.text in encoding.levels or c in x.as_labels
        ]
        numeric = [name for name in self.formula.predictors if name not in factors]
        if not numeric:
            return []
        table = table.sample(20_000, random_state=0) if len(table) > 20_000 else table
        y = pd.Series(self.response(table, encoding), name=self.formula.outcome.text)
        table = table.assign(
            **{name: tables.numbers(table[name]) for name in [*numeric, *self.extra]}
        ).reset_index(drop=True)
        y = (y / table[self.extra[0]]).rename(f"{y.name} / {self.extra[0]}") if self.extra else y
        split = next((name for name in factors if table[name].nunique() <= 6), None)
        cuts = []
        for level, part in table.groupby(split, observed=True) if split else [(None, table)]:
            x = part[numeric[0]]
            held = {name: part[name].mean() for name in numeric} | {
                name: part[name].value_counts().index[0] for name in factors
            }
            grid = pd.DataFrame(
                held | dict.fromkeys(self.extra, 1) | {x.name: np.linspace(x.min(), x.max(), 40)}
            )
            cuts.append(
                Cut(
                    f"{split} = {level}" if split else "",
                    grid,
                    x,
                    y[part.index],
                    "sigma" in self.reserved,
                )
            )
        return cuts

    def columns(self, available: list[str]) -> list[str]:
        return list(self.read(pd.DataFrame(columns=available)))

    def read(self, data: Any) -> pd.DataFrame:
        if not tables.is_table(data):
            raise InputError(
                f"A regression needs a table with named columns, not a {type(data).__name__}."
            )
        return tables.select(tables.as_frame(data), self.named_columns)

    def read_new(self, data: Any) -> pd.DataFrame:
        return tables.select(tables.as_frame(data), [*self.formula.predictors, *self.extra])

    def blank(self, n: Any) -> pd.DataFrame:
        if not tables.is_table(n):
            raise InputError("For a regression, n is the table of predictors to simulate at.")
        if not self.formula.outcome.plain:
            raise InputError("To simulate, write the response as a plain column: 'y ~ ...'.")
        return self.read(self.read_new(n).assign(**{self.formula.outcome.text: 0.0}))

    def encode(self, table: pd.DataFrame) -> Encoding:
        return self.formula.encode(table)

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        return {"X": self.formula.design(table, encoding)}
