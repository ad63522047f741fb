"""Formulas: checked before formulaic evaluates them, and applied alike to every later table."""

import ast
import copy
import math
import re
import warnings
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.utils.code import sanitize_variable_names

from bayescoin.errors import InputError, hushed, listed, unknown
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding, codes, labels, of_column, ordered

MOST_COLUMNS = 500
_MATH = (
    "abs sqrt square exp expm1 log log1p log2 log10 sin cos tan tanh floor ceil minimum maximum"
    " power"
)
_STATEFUL = {"center", "scale", "standardize", "poly", "bs", "cr", "cc"}
_CONTRASTS = {"Treatment", "Sum", "Helmert", "Diff", "Poly"}
_CONTEXT = {name: getattr(np, name) for name in _MATH.split()}
FUNCTIONS = {"I", "C", *_STATEFUL, *_CONTRASTS, *_CONTEXT}
_DOTTED = {f"np.{name}" for name in [*_CONTEXT, "pi"]} | {
    f"contr.{name.lower()}" for name in _CONTRASTS
}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword, ast.Constant)


class Layout(NamedTuple):
    """The design's columns."""

    names: list[str]
    terms: np.ndarray
    tiers: np.ndarray  # 0 for the intercept; shifting a predictor adds only lower tiers


class _Factor:
    """One factor of a formula, and the columns that it reads."""

    def __init__(self, factor: Any) -> None:
        self.text, self.plain = factor.expr, factor.eval_method.value == "lookup"
        self.columns: list[str] = [self.text] if self.plain else []
        self.calls: set[str] = set()
        self.as_labels: set[str] = set()  # columns that it does no arithmetic on
        self._aliases: dict[str, str] = {}
        self.degree = 1.0
        if not self.plain:
            code = sanitize_variable_names(self.text, {}, self._aliases)
            self._read(tree := ast.parse(code, mode="eval").body)
            self.degree = _degree(tree)

    def _read(self, node: ast.AST, label: bool = False) -> None:
        """Allow only columns, numbers, arithmetic and FUNCTIONS: formulaic runs this as code."""
        if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in _DOTTED | _CONTRASTS:
            return
        if isinstance(node, ast.Name):
            self.columns.append(self._aliases.get(node.id, node.id))
            self.as_labels.update(self.columns[-1:] if label else [])
        elif isinstance(node, ast.Call):
            name = ast.unparse(node.func)
            if name not in FUNCTIONS | _DOTTED:
                raise unknown("formula function", name, sorted(FUNCTIONS))
            self.calls.add(name)
            for child in [*node.args, *node.keywords]:
                if (
                    name in _STATEFUL
                    and any(_exceeds(x, MOST_COLUMNS) for x in ast.walk(child))
                    and child is not node.args[0]
                    and getattr(child, "arg", "df") in ("df", "degree")
                ):
                    raise InputError(f"{self.text} would pass the limit of {MOST_COLUMNS} columns.")
                self._read(child, name == "C")
        elif isinstance(node, _SYNTAX) and not _runs_away(node):
            children = list(ast.iter_child_nodes(node))
            text = any(isinstance(getattr(child, "value", 0), str) for child in children)
            for child in children:
                if not isinstance(child, ast.operator | ast.unaryop | ast.cmpop | ast.expr_context):
                    self._read(child, isinstance(node, ast.Compare) and text)
        else:
            raise InputError(
                f"{ast.unparse(node)!r} is not allowed in a formula. Use columns, numbers, "
                f"arithmetic and {listed(sorted(FUNCTIONS), 40)}."
            )


def _degree(node: ast.AST) -> float:
    """As a polynomial in the columns, where any other function of them counts as a column."""
    match node:
        case ast.Name():
            return 1.0
        case ast.UnaryOp(operand=x):
            return _degree(x)
        case ast.BinOp(x, ast.Pow(), ast.Constant(int() | float() as power)):
            return _degree(x) * max(power, 1)
        case ast.BinOp(x, ast.Mult() | ast.Div(), y):
            return _degree(x) + _degree(y)
        case ast.BinOp(x, _, y):
            return max(_degree(x), _degree(y))
        case ast.Call(function, [x, *rest]):
            name = ast.unparse(function).removeprefix("np.")
            if name in ("power", "square"):
                return _degree(ast.BinOp(x, ast.Pow(), rest[0] if rest else ast.Constant(2)))
            linear = name in ("I", "center", "scale", "standardize")
            return _degree(x) if linear else min(_degree(x), 1.0)
    return float(isinstance(node, ast.Compare))


def _exceeds(node: ast.AST, limit: int) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value > limit


def _runs_away(node: ast.AST) -> bool:
    """Arithmetic on constants that could fill the memory, as 9**9**9 or 'a' * 10**12 would."""
    if not isinstance(node, ast.BinOp):
        return False
    sides = (node.left, node.right)
    if any(
        isinstance(x, ast.List | ast.Tuple) or isinstance(getattr(x, "value", 0), str | bytes)
        for x in sides
    ):
        return True
    if not isinstance(node.op, ast.Pow | ast.LShift):
        return False
    parts = list(ast.walk(node))
    constant = not any(isinstance(x, ast.Name) for x in parts)
    return constant and (
        any(_exceeds(x, 1000) for x in parts) or any(isinstance(x, ast.BinOp) for x in parts[1:])
    )


def _plain(value: Any) -> Any:
    """A transform's state in the types that JSON has."""
    if isinstance(value, dict):
        return {key: _plain(x) for key, x in value.items()}
    return (
        np.asarray(value).tolist() if isinstance(value, np.ndarray | np.generic | list) else value
    )


def _restored(state: Any) -> Any:
    """A copy for formulaic, with the whole-number keys that JSON turned into text."""
    if not isinstance(state, dict):
        return copy.copy(state)
    return {int(key) if str(key).isdecimal() else key: _restored(x) for key, x in state.items()}


def has_dot(text: Any) -> bool:
    """Whether the formula says `.`, for all other columns."""
    return isinstance(text, str) and bool(
        re.search(r"[~+(\s]\.(?![\w.])", re.sub("`[^`]*`", "", text))
    )


class Formula:
    def __init__(self, text: str, available: Any = None) -> None:
        """`available` holds the columns that `.` stands for."""
        if not isinstance(text, str) or text.count("~") != 1 or not text.split("~")[0].strip():
            raise InputError(
                f"The formula {text!r} needs a response and predictors: 'y ~ x1 + x2'."
            )
        try:
            context = {"__formulaic_variables_available__": list(available or [])}
            parsed = formulaic.Formula(text, _context=context)
            sides = [list(parsed.lhs), list(parsed.rhs)]
            factors = [
                {
                    f.expr: _Factor(f)
                    for term in side
                    for f in term.factors
                    if f.eval_method.value != "literal"
                }
                for side in sides
            ]
        except InputError:
            raise
        except Exception as error:
            cause = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()[0]
            cause = "group terms with | are not supported." if "|" in text else cause
            raise InputError(
                f"The formula {text!r} cannot be read: {cause} Put `backticks` around names with"
                " spaces."
            ) from None
        if len(sides[0]) != 1 or len(factors[0]) != 1 or not sides[1]:
            raise InputError(f"The formula {text!r} needs one response and at least one term.")
        self.lhs, self.rhs = parsed.lhs, parsed.rhs
        (self.outcome,), self.factors = factors[0].values(), list(factors[1].values())
        self.predictors = list(dict.fromkeys(c for factor in self.factors for c in factor.columns))
        self.intercept = str(sides[1][0]) == "1"
        self._layouts: dict[str, Layout] = {}

    @property
    def text(self) -> str:
        """The formula with every term spelled out."""

        def written(factor: Any) -> str:
            method, expr = factor.eval_method.value, factor.expr
            return (
                f"`{expr}`"
                if method == "lookup" and not expr.isidentifier()
                else f"{{{expr}}}"
                if method == "python"
                else expr
            )

        left, right = (
            " + ".join(":".join(map(written, term.factors)) for term in side)
            for side in (self.lhs, self.rhs)
        )
        return f"{left} ~ {right.removeprefix('1 + ') if self.intercept else '0 + ' + right}"

    def layout(self, encoding: Encoding) -> Layout:
        key = repr(encoding.levels)
        if key not in self._layouts:
            self.design(self._sample(encoding), encoding)
        return self._layouts[key]

    def _order(self, term: Any, name: str, encoding: Encoding) -> tuple[float, int]:
        """A column's degree in the numbers, and how many factors it has."""
        own = [x for x in self.factors if x.text in {factor.expr for factor in term.factors}]
        numeric, degree = [x for x in own if x.text not in encoding.levels], 0.0
        for x in numeric:
            raw = "poly" in x.calls and re.search(re.escape(x.text) + r"\[(\d+)\]", name)
            degree += 1 + int(raw[1]) if raw else x.degree
        order = degree, len(own) - len(numeric)
        # Beside an intercept, main effects have nothing to take from one another.
        return (0, 1) if self.intercept and sum(order) == 1 else order

    def _sample(self, encoding: Encoding) -> pd.DataFrame:
        """A table of no rows with the right columns."""
        return pd.DataFrame({name: pd.Series(dtype=float) for name in self.predictors})

    def _typed(
        self, table: pd.DataFrame, factors: list[_Factor], encoding: Encoding
    ) -> pd.DataFrame:
        as_labels = {c for factor in factors for c in factor.as_labels}
        columns = {}
        for name in dict.fromkeys(c for factor in factors for c in factor.columns):
            if name in encoding.levels:
                levels = encoding.levels[name]
                columns[name] = pd.Categorical.from_codes(codes(table[name], levels), levels)
            elif name in as_labels:
                columns[name] = labels(table[name]).to_numpy()
            else:
                remedy = (
                    f"Correct it, leave it empty, or write C({name}) to use the values as levels."
                )
                columns[name] = tables.numbers(table[name], remedy).to_numpy()
        return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)

    def _matrix(self, terms: Any, table: pd.DataFrame, encoding: Encoding) -> Any:
        spec = formulaic.ModelSpec(
            formula=terms,
            output="numpy",
            na_action="ignore",
            transform_state=_restored(encoding.state),
            encoder_state={
                text: (Factor.Kind.CATEGORICAL, {"categories": list(levels)})
                for text, levels in encoding.levels.items()
            },
        )
        try:
            with np.errstate(all="ignore"), hushed():
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                return spec.get_model_matrix(table, context=_CONTEXT)
        except Exception as error:
            cause = str(error).splitlines()[0].split(". They are being")[0]
            if "bound" in cause:
                cause += (
                    " A spline covers only the range that it was fitted on: use refit on all the"
                    " rows."
                )
            raise InputError(f"The formula cannot be applied to these rows: {cause}") from None

    def encode(self, table: pd.DataFrame) -> Encoding:
        found = Encoding()
        for factor in self.factors:
            if factor.plain and _is_factor(table[factor.text]):
                column = of_column(factor.text, table[factor.text])
                found.levels.update(column.levels)
                found.orders.update(column.orders)
        for factor in [self.outcome, *self.factors]:
            if factor.calls & (_STATEFUL | {"C"}):
                self._encode_call(factor, table, found)
        self.check_size(found)
        return found

    def _encode_call(self, factor: _Factor, table: pd.DataFrame, found: Encoding) -> None:
        rows, inner = self._typed(table, [factor], found), factor.text
        if factor.calls & _STATEFUL:
            inner = inner.replace("C(", "I(") if "C" in factor.calls else inner
            state = self._matrix(f"0 + {inner}", rows, Encoding()).model_spec.transform_state
            found.state.update({call: _plain(values) for call, values in state.items() if values})
        if "C" in factor.calls:
            from formulaic.transforms import TRANSFORMS
            from formulaic.utils.stateful_transforms import stateful_eval

            # Read the levels without their contrasts, which need a matrix of their number squared.
            scope = TRANSFORMS | _CONTEXT | dict(rows.drop_duplicates().items())
            scope["C"] = lambda values, *_, levels=None, **__: (values, levels)
            try:
                values, given = stateful_eval(factor.text, scope, {}, _restored(found.state), None)
            except Exception as error:
                raise InputError(f"{factor.text} cannot be evaluated: {error}") from None
            if given is None and len(factor.columns) == 1 and factor.columns[0] in factor.as_labels:
                source = table[factor.columns[0]]
                given = (
                    of_column("", source).orders.get("")
                    if set(values) <= set(labels(source))
                    else None
                )
                found.levels[factor.text] = ordered(pd.unique(values), given)
            else:
                found.levels[factor.text] = (
                    ordered(pd.unique(values)) if given is None else list(given)
                )
            if given is not None:
                found.orders[factor.text] = list(given)

    def check_size(self, encoding: Encoding) -> None:
        sizes = {text: len(levels) for text, levels in encoding.levels.items()}
        total = sum(
            math.prod(max(sizes.get(f.expr, 2) - 1, 1) for f in term.factors) for term in self.rhs
        )
        if total > MOST_COLUMNS:
            largest = max(sizes, key=sizes.__getitem__, default=None)
            cause = f": {largest!r} has {sizes[largest]:,} levels (is it an ID?)" if largest else ""
            raise InputError(
                f"The design would have about {total:,} columns, past the limit of "
                f"{MOST_COLUMNS}{cause}. Drop that term, or use fit_groups or a pooled model."
            )

    def design(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        """The matrix of predictors."""
        self.check_size(encoding)
        for factor in self.factors:
            if re.match(r"C\((\w+|`[^`]*`)[,)]", factor.text):
                codes(table[factor.columns[0]], encoding.levels[factor.text])
        matrix = self._matrix(self.rhs, self._typed(table, self.factors, encoding), encoding)
        names = list(matrix.model_spec.column_names)
        if not 0 < len(names) <= MOST_COLUMNS:
            raise InputError(
                f"The design has {len(names):,} columns; it needs 1 to {MOST_COLUMNS}."
            )
        if repr(encoding.levels) not in self._layouts:
            owners = [term for term, at in matrix.model_spec.term_indices.items() for _ in at]
            orders = [self._order(*pair, encoding) for pair in zip(owners, names, strict=True)]
            ranks = sorted({(0, 0), *orders})
            self._layouts[repr(encoding.levels)] = Layout(
                names, np.array(list(map(str, owners))), np.array(list(map(ranks.index, orders)))
            )
        return _finite(np.asarray(matrix, dtype=float), names, table)

    def response(self, table: pd.DataFrame, encoding: Encoding) -> pd.Series:
        if self.outcome.plain:
            return table[self.outcome.text]
        matrix = np.asarray(
            self._matrix(self.lhs, self._typed(table, [self.outcome], Encoding()), encoding), float
        )
        if matrix.shape[1] != 1:
            raise InputError(f"The response {self.outcome.text} must be one column of numbers.")
        return pd.Series(
            _finite(matrix, [self.outcome.text], table)[:, 0], table.index, name=self.outcome.text
        )


def _is_factor(values: pd.Series) -> bool:
    """Words are levels, unless they are strays among numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    if not tables.is_text(values) or pd.api.types.infer_dtype(values) in (
        "date",
        "datetime",
        "boolean",
    ):
        return False
    tally = values.astype("str").value_counts()
    text = tally.index.to_series().str.strip()
    # Prices, percentages and dates are not levels either: they are refused as numbers.
    words = (
        tables.parsed(text)[1]
        & ~text.str.fullmatch(rf"[-(]?[$€£]? ?-?\d[\d.,' ]*[%$€£]?\)?|{tables.DATE}").to_numpy()
    )
    return bool(tally[words].sum() > len(values) / 2 and words.sum() >= (~words).sum() / 2)


def _finite(matrix: np.ndarray, names: list[str], table: pd.DataFrame) -> np.ndarray:
    if matrix.size and not max(matrix.max(), -matrix.min()) < tables.LARGEST:
        column = int((~(np.abs(matrix) < tables.LARGEST)).any(axis=0).argmax())
        values = pd.Series(matrix[:, column], table.index, name=names[column])
        tables.refuse(
            values,
            ~(values.abs() < tables.LARGEST),
            "cannot be fitted",
            "Is its argument in range there?",
        )
    return matrix
