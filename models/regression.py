"""What the three regressions share: a formula, its design, and priors scaled to it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.analysis.unimodal import log_concave
from bayescoin.errors import InputError, listed
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.inputs.formulas import Formula, has_dot
from bayescoin.inputs.parameters import unit
from bayescoin.inputs.priors import normal
from bayescoin.inputs.rows import distinct, residual_spreads
from bayescoin.model import Model, Parameter, Rows
from bayescoin.problem import Cut

MOST_ORDERS = 105  # of magnitude in a coefficient, whose square must stay within floating point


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
        names, terms, tiers = self.formula.layout(encoding)
        spreads, anchor = residual_spreads(rows, tiers)
        # A column with nothing left of it borrows from the other columns of its term.
        for j in np.flatnonzero(spreads == 0):
            alike = spreads[(terms == terms[j]) & (tiers == tiers[j])].max()
            spreads[j] = unit(alike, np.sqrt(rows.weights @ rows["X"][:, j] ** 2 / rows.count))
        for j in np.flatnonzero(np.abs(np.log10(scale / spreads)) > MOST_ORDERS):
            raise InputError(
                f"The units of {names[j]} and of the response differ by more than the limit of"
                f" 1e{MOST_ORDERS}. Change one of them."
            )
        priors = [normal(0.0, 2.5 * scale / spread) for spread in spreads.tolist()]
        if self.formula.intercept:
            priors[0] = normal(centre, 2.5 * scale)
        coords = {"term": names}
        return Parameter(
            "beta", priors, start, coords=coords, kind="terms", tiers=tiers, anchor=anchor
        )

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        return log_concave(parameters)

    def compress(self, rows: Rows) -> Rows:
        return distinct(rows)

    @property
    def named_columns(self) -> list[str]:
        """Those that the formula spells out."""
        formula = Formula(self.text, ["."]) if has_dot(self.text) else self.formula
        named = [*formula.outcome.columns, *formula.predictors, *self.extra]
        return [name for name in named if name != "."]

    def lines(self, table: pd.DataFrame, encoding: Encoding) -> list[Cut]:
        """Along the first numeric predictor, for each level of the first factor that has few."""
        formula = self.formula
        factors = [x.text for x in formula.factors if x.plain and x.text in encoding.levels]
        factors += [name for x in formula.factors for name in sorted(x.as_labels)]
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
        others = [name for name in self.formula.predictors if name not in (numeric[0], split)]
        held = {
            name: table[name].mean() if name in numeric else table[name].value_counts().index[0]
            for name in others
        }
        words = listed(f"{k} = {x:.4g}" if k in numeric else f"{k} = {x}" for k, x in held.items())
        cuts = []
        for level, part in table.groupby(split, observed=True) if split else [(None, table)]:
            x, own = part[numeric[0]], {split: level} if split else {}
            along = {x.name: np.linspace(x.min(), x.max(), 40)}
            grid = pd.DataFrame(held | dict.fromkeys(self.extra, 1) | own | along)
            title = f"{split} = {level}" if split else ""
            cuts.append(Cut(title, grid, x, y[part.index], "sigma" in self.reserved, words))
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
