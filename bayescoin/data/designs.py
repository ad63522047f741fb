"""The reader of a regression: its formulas' designs, its response, and the columns beside them."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data import group_terms, responses, tables
from bayescoin.data.encoding import Encoding, of_column
from bayescoin.data.formulas import Formula, has_dot
from bayescoin.data.readers import Reader, repeated
from bayescoin.data.rows import Rows
from bayescoin.errors import InputError, check_known, listed

NO_EXPOSURE = 1e-300  # stands for zero, whose log would leave no gradient


class Design(Reader):
    """The first formula is the response's. Any other is for one of the family's `parameters`."""

    def __init__(
        self,
        formulas: Any,
        kind: responses.Numbers,
        parameters: Sequence[str],
        columns: dict[str, str | None],
    ) -> None:
        """`columns` names those of the trials, exposure, weights and censoring."""
        text, *others = formulas if isinstance(formulas, list | tuple) and formulas else [formulas]
        super().__init__(text)
        text, self.group_texts = group_terms.split(text)
        self.text, self.kind, self.parameters = text, kind, parameters
        self.others: dict[str, Formula] = {}
        # Each group term, with the prefix of its formula.
        self.groups = [("", x) for term in self.group_texts for x in group_terms.parsed(term)]
        for option, name in columns.items():
            if not isinstance(name, str | None):
                raise InputError(f"{option} names a column, and is not the values: {name!r:.40}.")
        self.trials, self.exposure = columns["trials"], columns["exposure"]
        self.weights, self.censored = columns["weights"], columns["censored"]
        self.per = [x for x in (self.trials, self.exposure) if x]  # what the response is counted in
        self.beside = [x for x in columns.values() if x]
        for formula in others:
            if has_dot(formula):
                raise InputError(f"Only the response's formula may say '.', and not {formula!r}.")
            formula, terms = group_terms.split(formula)
            name = (parsed := Formula(formula)).outcome.text
            self.groups += [(f"{name}_", x) for term in terms for x in group_terms.parsed(term)]
            check_known("parameter for a further formula", [name], parameters)
            if self.others.setdefault(name, parsed) is not parsed:
                raise InputError(f"There are two formulas for {name}. Join their terms with +.")
        if not has_dot(text):
            self.formula  # noqa: B018 (a bad formula fails here, not at the first fit)

    @cached_property
    def formula(self) -> Formula:
        formula = Formula(self.text)
        for name in set(formula.predictors).intersection(["Intercept", "beta", *self.parameters]):
            raise InputError(f"The predictor {name!r} has the name of a parameter. Rename it.")
        if self.kind is responses.RATINGS and not formula.intercept:  # the cutpoints stand for it
            return Formula(re.sub(r"~ 0 \+", "~", formula.text, count=1))
        return formula

    @property
    def formulas(self) -> dict[str, Formula]:
        """By the prefix of their labels and arrays."""
        return {"": self.formula} | {f"{name}_": x for name, x in self.others.items()}

    @property
    def _every_formula(self) -> list[Formula]:
        return [*self.formulas.values(), *(x.effects for _, x in self.groups)]

    @property
    def grouping(self) -> list[str]:
        return list(dict.fromkeys(name for _, x in self.groups for name in x.columns))

    @property
    def predictor_names(self) -> list[str]:
        names = [name for x in self._every_formula for name in x.predictors]
        return list(dict.fromkeys(names + self.grouping))

    def levels_of_columns(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, list[Any]]:
        each = [x.levels_of_columns(table, encoding) for x in self._every_formula]
        numbers = {name for x in self._every_formula for name in x.predictors}
        each += [of_column(x, table[x]).levels for x in self.grouping if x not in numbers]
        return {name: levels for found in each for name, levels in found.items()}

    def as_numbers(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        factors = {name for x in self._every_formula for name in x.labelled(encoding)}
        return {
            name: pd.factorize(table[name])[0]
            if name in factors
            else tables.numbers(table[name]).to_numpy()
            for name in dict.fromkeys(name for x in self._every_formula for name in x.predictors)
        }

    @property
    def named(self) -> list[str]:
        formula = Formula(self.text, ["."]) if has_dot(self.text) else self.formula
        formulas = [formula, *self.others.values(), *(x.effects for _, x in self.groups)]
        predictors = [name for x in formulas for name in x.predictors if name != "."]
        return [*formula.outcome.columns, *predictors, *self.grouping, *self.beside]

    def coords(self, encoding: Encoding) -> dict[str, list[Any]]:
        return {x.dim: encoding.levels[x.key] for _, x in self.groups}

    def read(self, data: Any) -> pd.DataFrame:
        if not tables.is_table(data):
            kind = type(data).__name__
            raise InputError(f"A regression needs a table with named columns, not a {kind}.")
        table = tables.select(tables.as_frame(data), self.named)
        if self.censored:
            table = table.assign(**{self.censored: responses.sides(table[self.censored])})
        if self.weights:
            weights = tables.numbers(table[self.weights])
            cause, remedy = (
                "is not a frequency (a whole number, 0 or more)",
                "A row counts that many times.",
            )
            tables.refuse(weights, (weights < 0) | (weights % 1 > 0), cause, remedy)
            table = table.assign(**{self.weights: tables.counts(weights)})[weights != 0]
        return table

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        table, needed = tables.as_frame(data), [*self.predictor_names, *self.per]
        for name in (x for x in needed if x not in table.columns):
            hint = " A new label in it stands for the population." * (name in self.grouping)
            given = listed(map(repr, table.columns), 20) or "none"
            raise InputError(f"The new rows need the column {name!r}; they have {given}.{hint}")
        return tables.select(table, needed)

    def blank(self, n: Any) -> pd.DataFrame:
        if not tables.is_table(n):
            raise InputError("For a regression, n is the table of predictors to simulate at.")
        if not self.formula.outcome.plain:
            raise InputError("To simulate, write the response as a plain column: 'y ~ ...'.")
        if self.censored:
            raise InputError(
                "The model does not say which rows get censored. Simulate without censored=."
            )
        table, name = tables.as_frame(n), self.formula.outcome.text
        kept = self.kind is responses.RATINGS and name in table
        return self.read(table if kept else table.assign(**{name: self.kind.blank(len(table))}))

    def encode(self, table: pd.DataFrame) -> Encoding:
        learns = any(x.learns for x in self._every_formula)
        table = repeated(self, table) if learns else table  # a transform takes no weights
        parts = [x.encode(table) for x in self.formulas.values()]
        parts += [x.encode(table) for _, x in self.groups]
        if not self.trials and (self.formula.outcome.plain or self.kind is responses.RATINGS):
            parts.append(self.kind.encode(self.formula.response(table, parts[0])))
        return Encoding.joined(parts)

    def constants(self, encoding: Encoding) -> dict[str, np.ndarray]:
        if not isinstance(self.kind, responses.Ratings):
            return {}
        return {"scores": self.kind.scale(self.formula.outcome.text, encoding)[1]}

    def _exposure(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(
            tables.not_negative(table[self.exposure]) if self.exposure else np.ones(len(table))
        )

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        arrays = {}
        for prefix, formula in self.formulas.items():
            arrays[f"{prefix}X"] = formula.design(table, encoding)
            if formula.offsets:
                arrays[f"{prefix}offset"] = formula.offset(table, encoding)
        for t, (prefix, term) in enumerate(self.groups):
            arrays[f"group {t}"] = term.index(table, encoding)
            design = term.effects.design(table, encoding)
            for effect, column in zip(term.names(encoding), design.T, strict=True):
                name = f"{prefix}{effect}|{term.group}".replace("/", group_terms.SLASH)
                if any(f"group {k}: {name}" in arrays for k in range(t + 1)):
                    raise InputError(
                        f"Two group terms hold {name}. Join them, or leave the intercept out of"
                        f" one, as in (0 + x | {term.group})."
                    )
                arrays[f"group {t}: {name}"] = column.copy()
        if self.kind is responses.COUNTS:
            logs = np.log(np.maximum(self._exposure(table), NO_EXPOSURE))
            arrays["offset"] = arrays.get("offset", 0.0) + logs
        return arrays | super().inputs(table, encoding)

    def qualifiers(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        named = {"weights": self.weights, "censored": self.censored}
        return {key: table[name].to_numpy(float) for key, name in named.items() if name}

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        y = self.formula.response(table, encoding)
        if self.trials:
            responses.COUNTS.values(y, encoding)
            counts = tables.successes(table.assign(**{y.name: y}), y.name, self.trials)
            return counts[y.name].to_numpy(np.int64)
        values = self.kind.values(y, encoding)
        if self.exposure:
            tables.refuse(
                y, (values > 0) & (self._exposure(table) == 0), "cannot happen in no exposure"
            )
        return values

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        count, name = f"{rows.count:,.0f} rows", self.formula.outcome.text
        sizes = {x.group: len(encoding.levels[x.key]) for _, x in self.groups}
        count += f" in {listed(f'{n:,} groups of {k}' for k, n in sizes.items())}" * bool(sizes)
        if isinstance(self.kind, responses.Ratings):
            levels, scores = self.kind.scale(name, encoding)
            coded = "" if levels == scores.tolist() else ", counted from 0"
            return f"{count}; the ratings are {listed(levels, 12)}{coded}"
        if self.censored:
            return f"{count}, {rows.weights @ (rows['censored'] != 0):,.0f} of them censored"
        words = encoding.levels.get(name) if self.kind is responses.OUTCOMES else None
        return f"{count}; {words[1]!r} is 1 and {words[0]!r} is 0" if words else count * bool(sizes)
