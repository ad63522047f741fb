"""Formulas. formulaic expands the terms and codes the contrasts, and is given no code to run."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser import DefaultFormulaParser
from formulaic.parser import types as parts

from bayescoin.data import tables
from bayescoin.data.encoding import Encoding, of_column
from bayescoin.data.expressions import MOST_LETTERS, QUOTED, Call, Column, StandIns
from bayescoin.data.factors import Evaluator, Factor
from bayescoin.data.transforms import FITTED, MOST_COLUMNS, TermParser, degree
from bayescoin.errors import InputError, check_known, hushed

MOST_PRODUCTS = 100_000  # terms formed while expanding a formula
_R_HABITS = {
    r"\b(as\.)?(factor|ordered|character)\(": "for a factor, write C(column)",
    r"\brelevel\(": "to choose the baseline, write C(column, Treatment('level'))",
    r"\bas\.(numeric|integer|double)\(": "write I(...), in which a comparison counts as 0 or 1",
    r"\bifelse\(": "a comparison counts as 0 or 1, so write I((x > 0) * x)",
    r"\b(ns|s)\(": "for a natural spline, write cr(x, df=4, constraints='center')",
    r"\bcbind\(": "write the successes as the response, and name the column of trials=",
    r"\bp(min|max)\(": "write minimum or maximum",
    r"\bc\(": "write a list as [1, 2]",
    r"\blog\([^()]*,": "write log2(x), log10(x) or I(log(x) / log(base))",
    r"[=,] *(TRUE|FALSE|T|F)\b": "write True or False",
    r"\w\([^~]*\^": "inside a function, write a power as x**2",
    r"\w\$\w": "write the column's name alone",
    r"%in%|&&|\|\||\b(and|or|not|in)\b|!(?!=)": "join comparisons as (g == 'a') | (x > 0) & ~z",
    r"~[^()]*\|": "put a group term in brackets, as in y ~ x + (1 | g)",
}


class Layout(NamedTuple):
    """The design's columns."""

    names: list[str]
    terms: np.ndarray
    tiers: np.ndarray  # 0 for the intercept; shifting a predictor adds only lower tiers


def has_dot(text: Any) -> bool:
    """Whether the formula says `.`, for all other columns."""
    return isinstance(text, str) and bool(re.search(r"[~+(\s]\.(?![\w.])", QUOTED.sub("x", text)))


def _products(node: Any, dot: int) -> float:
    """At most how many terms expanding this part of a formula forms."""
    if not hasattr(node, "operator"):
        return 1
    sizes, symbol = [_products(x, dot) for x in node.args], node.operator.symbol
    if symbol in ("**", "^"):
        power = min(float(str(getattr(node.args[1], "token", 1))), math.log2(MOST_PRODUCTS) + 1)
        return max(min(sizes[0], MOST_PRODUCTS + 1), 2) ** power
    if symbol in ("*", ":"):
        return math.prod(sizes) + (sum(sizes) if symbol == "*" else 0)
    return dot if symbol == "." else sum(sizes)


class Formula:
    def __init__(self, text: str, available: Sequence[str] = ()) -> None:
        """`available` holds the columns that `.` stands for."""
        if isinstance(text, str) and len(text) > MOST_LETTERS:
            raise InputError(f"The formula is longer than the limit of {MOST_LETTERS:,} letters.")
        bare = QUOTED.sub("x", text) if isinstance(text, str) else ""
        if not re.match(r"\s*[^~\s][^~]*~", bare):
            raise InputError(
                f"The formula {text!r} needs a response and predictors: 'y ~ x1 + x2'."
            )
        try:
            self._parse(text, list(available))
        except Exception as error:
            habit = next((x for pattern, x in _R_HABITS.items() if re.search(pattern, bare)), "")
            if isinstance(error, InputError) and not habit:
                raise
            cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0][:200]
            raise InputError(
                f"The formula {text!r:.200} cannot be read: "
                + (f"{habit}." if habit else f"{cause} Put `backticks` around names with spaces.")
            ) from None
        self.predictors = list(dict.fromkeys(c for factor in self._used for c in factor.columns))
        self.intercept = str(self.terms[0]) == "1"
        self._layouts: dict[str, Layout] = {}
        self._given = text, list(available)

    def __reduce__(self) -> tuple:
        return Formula, self._given  # formulaic's transforms do not pickle

    @hushed()
    def _parse(self, text: str, available: list[str]) -> None:
        names = StandIns(text)
        if "`" in QUOTED.sub("", text):
            raise ValueError("a backtick is not closed.")
        if _products(DefaultFormulaParser().get_ast(names.text), len(available)) > MOST_PRODUCTS:
            raise InputError(f"The formula's products pass the limit of {MOST_COLUMNS} columns.")
        # formulaic takes no column for `.` that is in the response, and subtracts by name.
        spelled = set(re.findall(r"\w[\w.]*", names.text))
        dot = [name if name in spelled else names.of(name) for name in available]
        context = {"__formulaic_variables_available__": dot}
        parsed = formulaic.Formula(names.text, _context=context)
        parser, known = TermParser(names), dict[str, Factor]()

        def looked_up(old: parts.Factor) -> parts.Factor:
            if old.eval_method.value == "literal":
                return parts.Factor(repr(float(old.expr)).removesuffix(".0"), eval_method="literal")
            if old.eval_method.value == "lookup":
                name = names.columns.get(old.expr, old.expr)
                factor = Factor(name, Column(name), True)
            else:
                factor = Factor(names.restore(old.expr), parser.parse(old.expr), False)
            if known.setdefault(factor.text, factor).columns != factor.columns:
                raise InputError(f"{factor.text} is both a column and a term. Rename the column.")
            return parts.Factor(factor.text, eval_method="lookup")

        left, self.terms = (
            list(dict.fromkeys(parts.Term(map(looked_up, term.factors)) for term in side))
            for side in (parsed.lhs, parsed.rhs)
        )
        offsets = {
            text: x for text, x in known.items() if not x.plain and text.startswith("offset(")
        }
        shifted = [term for term in self.terms if offsets.keys() & {x.expr for x in term.factors}]
        if any(len(term.factors) > 1 for term in shifted):
            raise InputError("An offset has no coefficient, so it cannot be in an interaction.")
        self.offsets = [offsets[term.factors[0].expr] for term in shifted]
        self.terms = [term for term in self.terms if term not in shifted]
        outcomes, self.factors = (
            list({known[x.expr]: 0 for term in side for x in term.factors if x.expr in known})
            for side in (left, self.terms)
        )
        if len(left) != 1 or len(left[0].factors) != 1 or len(outcomes) != 1 or not self.terms:
            raise InputError(f"The formula {text!r} needs one response and at least one term.")
        self.outcome, self._known = outcomes[0], known
        self._check_size({})

    @property
    def _used(self) -> list[Factor]:
        return [*self.factors, *self.offsets]

    @property
    def learns(self) -> bool:
        """Whether a transform takes numbers from the fitted rows."""
        return any(call.name in FITTED for x in (self.outcome, *self._used) for call in x.calls)

    def _own(self, term: parts.Term) -> list[Factor]:
        return [self._known[x.expr] for x in term.factors if x.eval_method.value == "lookup"]

    @property
    def text(self) -> str:
        """The formula with every term spelled out."""

        def written(part: parts.Factor) -> str:
            if part.eval_method.value == "literal":
                return part.expr
            if not self._known[part.expr].plain:
                return f"{{{part.expr}}}"
            if "`" in part.expr:
                raise InputError(f"The column {part.expr!r} has a backtick in its name. Rename it.")
            return part.expr if part.expr.isidentifier() else f"`{part.expr}`"

        left = written(parts.Factor(self.outcome.text, eval_method="lookup"))
        right = " + ".join(":".join(map(written, term.factors)) for term in self.terms)
        right += "".join(f" + {x.text}" for x in self.offsets)
        return f"{left} ~ {right.removeprefix('1 + ') if self.intercept else '0 + ' + right}"

    def encode(self, table: pd.DataFrame) -> Encoding:
        learner = Evaluator(table, Encoding(), learning=True)
        for factor in self._used if self.outcome.plain else [self.outcome, *self._used]:
            learner.factor(factor)
        self._check_size({text: len(x) - 1 for text, x in learner.encoding.levels.items()})
        return learner.encoding

    def labelled(self, encoding: Encoding) -> set[str]:
        """The columns that it does not take for numbers."""
        plain = {x.text for x in self.factors if x.plain and x.text in encoding.levels}
        return plain.union(*(x.as_labels for x in self._used))

    def levels_of_columns(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, list[Any]]:
        """Of each predictor that is labels, or true and false. The others are numbers."""
        names = {name for x in self.factors for name in x.as_labels}
        names = {x for x in names if not tables.is_dates(table[x])}
        names |= {x for x in self.predictors if pd.api.types.infer_dtype(table[x]) == "boolean"}
        found = {name: of_column(name, table[name]).levels[name] for name in names}
        for x in self.factors:
            inner = x.tree if x.plain else x.calls[0].operands[0] if x.calls else None
            if x.text in encoding.levels and isinstance(inner, Column):
                found[inner.name] = encoding.levels[x.text]
        return found

    def columns_within(self, term: str, encoding: Encoding) -> tuple[np.ndarray, list[str]]:
        """The design's columns of a term and of every interaction that holds it; and those terms.

        A column's name stands for whatever is computed from it.
        """
        layout, known = self.layout(encoding), {_bare(x.text): {x} for x in self.factors}
        for name in self.predictors:
            known[_bare(name)] = {x for x in self.factors if name in x.columns}
        wanted = [
            known.get(_bare(x), set())
            for x in ([term] if _bare(term) in known else term.split(":"))
        ]
        found = [str(x) for x in self.terms if all(each & set(self._own(x)) for each in wanted)]
        if found:
            return np.isin(layout.terms, found), found
        check_known(
            "term",
            [term],
            dict.fromkeys([*(str(x) for x in self.terms if self._own(x)), *layout.names]),
        )
        return np.array(layout.names) == term, [term]

    def _check_size(self, widths: dict[str, int]) -> None:
        total = sum(math.prod(max(widths.get(x.expr, 1), 1) for x in t.factors) for t in self.terms)
        if total > MOST_COLUMNS:
            widest = max(widths, key=widths.__getitem__, default="")
            many = widths.get(widest, 0) >= MOST_COLUMNS / 2
            cause = f": {widest!r} has {widths[widest] + 1:,} levels (is it an ID?)" if many else ""
            raise InputError(
                f"The design would have about {total:,} columns, past the limit of "
                f"{MOST_COLUMNS}{cause}. Drop a term, or use fit_groups or a pooled model."
            )

    def design(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        """The matrix of predictors."""
        evaluator = Evaluator(table, encoding)
        values = {factor.text: evaluator.factor(factor) for factor in self.factors}
        levels = {text: x for text, x in encoding.levels.items() if text in values}
        widths = {text: _width(x) for text, x in values.items() if text not in levels}
        self._check_size(widths | {text: len(x) - 1 for text, x in levels.items()})
        kind = parts.Factor.Kind.CATEGORICAL
        spec = formulaic.ModelSpec(
            formula=formulaic.SimpleFormula(self.terms, _ordering="none"),
            output="numpy",
            na_action="ignore",
            encoder_state={text: (kind, {"categories": list(x)}) for text, x in levels.items()},
        )
        try:
            with np.errstate(all="ignore"), hushed():
                matrix = spec.get_model_matrix(table[[]].reset_index(drop=True), context=values)
        except Exception as error:  # a contrast that does not suit the levels
            cause = str(error).partition("\n")[0]
            raise InputError(f"The formula cannot be applied to these rows: {cause}") from None
        names = list(matrix.model_spec.column_names)
        if not 0 < len(names) <= MOST_COLUMNS:
            raise InputError(
                f"The design has {len(names):,} columns; it needs 1 to {MOST_COLUMNS}."
            )
        if len(set(names)) < len(names):
            twice = max(names, key=names.count)
            raise InputError(f"Two of the design's columns are named {twice!r}. Rename one.")
        if self._key(encoding) not in self._layouts:
            owners = [term for term, at in matrix.model_spec.term_indices.items() for _ in at]
            orders = [self._order(*pair, encoding) for pair in zip(owners, names, strict=True)]
            ranks = sorted({(0, 0), *orders})
            terms, tiers = (
                np.array(list(map(str, owners))),
                np.array(list(map(ranks.index, orders))),
            )
            self._layouts[self._key(encoding)] = Layout(names, terms, tiers)
        # By column, as the kernel reads it, which then needs no copy.
        return _finite(np.asfortranarray(matrix, dtype=float), names, table)

    def _key(self, encoding: Encoding) -> str:
        return repr([encoding.levels.get(x.text) for x in self.factors])

    def layout(self, encoding: Encoding) -> Layout:
        key = self._key(encoding)
        if key not in self._layouts:
            self.design(pd.DataFrame(columns=self.predictors, dtype=float), encoding)
        return self._layouts[key]

    def _order(self, term: parts.Term, name: str, encoding: Encoding) -> tuple[float, int]:
        """A column's degree in the numbers, and how many factors with levels it has."""
        own, total = self._own(term), 0.0
        numeric = [x for x in own if x.text not in encoding.levels]
        for x in numeric:
            raw = any(c.name == "poly" and c.text not in encoding.state for c in x.calls)
            power = raw and re.search(re.escape(x.text) + r"\[(\d+)\]", name)
            total += 1 + int(power[1]) if power else degree(x.tree)
        order = total, len(own) - len(numeric)
        # Beside an intercept, main effects have nothing to take from one another.
        return (0, 1) if self.intercept and sum(order) == 1 else order

    def response(self, table: pd.DataFrame, encoding: Encoding) -> pd.Series:
        if self.outcome.plain:
            return table[self.outcome.text]
        return pd.Series(
            _column(self.outcome, table, encoding), table.index, name=self.outcome.text
        )

    def offset(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        return np.sum([_column(x, table, encoding) for x in self.offsets], axis=0)


def _column(factor: Factor, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
    values = Evaluator(table, encoding).factor(factor)
    if np.ndim(values) != 1 or (isinstance(factor.tree, Call) and factor.tree.name == "C"):
        raise InputError(f"{factor.text} must be one column of numbers.")
    return _finite(np.asarray(values, dtype=float)[:, None], [factor.text], table)[:, 0]


def _bare(text: str) -> str:
    return re.sub(r"[\s`]", "", text)


def _width(values: Any) -> int:
    return len(values) if isinstance(values, dict) else math.prod(np.shape(values)[1:])


def _finite(matrix: np.ndarray, names: list[str], table: pd.DataFrame) -> np.ndarray:
    if matrix.size and not max(matrix.max(), -matrix.min()) < tables.LARGEST:
        column = int((~(np.abs(matrix) < tables.LARGEST)).any(axis=0).argmax())
        values = pd.Series(matrix[:, column], table.index, name=names[column])
        bad = ~(values.abs() < tables.LARGEST)
        tables.refuse(values, bad, "cannot be fitted", "Is its argument in range there?")
    return matrix
