"""The values of a formula's factors on a table. A row's never depend on the other rows."""

import copy
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data import tables
from bayescoin.data.encoding import Encoding, codes, labels, of_column, ordered
from bayescoin.data.expressions import Call, Column, Node, walk
from bayescoin.data.transforms import BASES, FITTED
from bayescoin.errors import InputError, hushed


@dataclass(frozen=True, eq=False)
class Factor:
    text: str
    tree: Node
    plain: bool  # a bare column, which is levels if it holds words

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(x.name for x in walk(self.tree) if isinstance(x, Column)))

    @cached_property
    def calls(self) -> list[Call]:
        return [x for x in walk(self.tree) if isinstance(x, Call)]

    @property
    def as_labels(self) -> set[str]:
        """The columns that it takes for levels, or compares with a word."""
        wordy = [x for x in self.calls if x.name == "C" or str in map(type, x.operands)]
        return {x.name for call in wordy for x in call.operands if isinstance(x, Column)}


class Evaluator:
    """While `learning`, it writes the table's levels and transforms' state into the encoding."""

    def __init__(self, table: pd.DataFrame, encoding: Encoding, learning: bool = False) -> None:
        self.table, self.encoding, self.learning = table, encoding, learning

    def factor(self, factor: Factor) -> Any:
        """Numbers, a matrix of them, or levels, as formulaic takes them."""
        try:
            with np.errstate(all="ignore"), hushed():
                return self._factor(factor)
        except InputError:
            raise
        except Exception as error:  # formulaic's transforms check their own options
            cause = str(error).partition("\n")[0]
            if "extend beyond" in cause:
                cause = "a spline covers only the range that it was fitted on."
            raise InputError(f"{factor.text} cannot be applied to these rows: {cause}") from None

    def _factor(self, factor: Factor) -> Any:
        tree = factor.tree
        if isinstance(tree, Call) and tree.name == "C":
            (inner,), keywords = tree.operands, dict(tree.keywords)
            if isinstance(inner, Column):
                values = self.table[inner.name]
            else:
                values = pd.Series(self._values(inner), self.table.index, name=inner.text)
            levels = self._levels(factor.text, values, keywords.pop("levels", None))
            return tree.function(levels, *tree.options, **keywords)
        if factor.plain:
            values = self.table[factor.text]
            if _is_factor(values) if self.learning else factor.text in self.encoding.levels:
                return self._levels(factor.text, values, None)
        return None if self.learning and not factor.calls else self._values(tree)

    def _levels(self, key: str, values: pd.Series, given: Any) -> pd.Series:
        if self.learning:
            found = of_column(key, values)
            computed = values.name not in self.table  # then 2.0 stays 2.0, as formulaic names it
            levels = ordered(values.unique()) if computed else found.levels[key]
            self.encoding.levels[key] = levels if given is None else list(given)
            self.encoding.orders.update(found.orders if given is None else {key: list(given)})
            return pd.Series()
        levels = self.encoding.levels[key]
        return pd.Series(pd.Categorical.from_codes(codes(values, levels), levels))

    def _values(self, node: Node) -> Any:
        if isinstance(node, Column):
            remedy = f"Correct it, leave it empty, or write C({node.name}) to use it as levels."
            return tables.numbers(self.table[node.name], remedy).to_numpy()
        if not isinstance(node, Call):
            return node
        if node.compares:
            return node.function(*self._comparable(node))
        if node.name in FITTED:
            return self._fitted(node)
        return node.function(*self._numbers(node))

    def _numbers(self, call: Call) -> list[Any]:
        """The operands as floats, so that comparisons add up as 0 and 1."""
        values = [self._values(x) for x in call.operands]
        several = any(isinstance(x, dict) or np.ndim(x) > 1 for x in values)
        if several and (call.name in BASES or sum(np.ndim(x) > 0 for x in values) != 1):
            raise InputError(f"{call.text} needs single columns, and a basis has several.")
        return [np.asarray(x, dtype=float) for x in values]

    def _fitted(self, call: Call) -> Any:
        (inner,), state = call.operands, _restored(self.encoding.state.get(call.text, {}))
        basis = isinstance(inner, Call) and inner.name in BASES and call.name not in BASES
        values = self._values(inner) if basis else self._numbers(call)[0]
        values = call.function(values, *call.options, **call.keywords, _state=state)
        if self.learning and state:
            self.encoding.state[call.text] = _plain(state)
        return values

    def _comparable(self, call: Call) -> list[Any]:
        """Both sides of a comparison: as numbers, as dates, as places in an order, or as text."""
        column = next((x for x in call.operands if isinstance(x, Column)), None)
        other = next((x for x in call.operands if not isinstance(x, Column | Call)), None)
        if column is None or other is None:
            return self._numbers(call)
        values, key = self.table[column.name], f"order of {column.name}"
        ranked = call.function(0, 1) != call.function(1, 0)
        if self.learning and ranked and getattr(values.dtype, "ordered", False):
            self.encoding.state[key] = {"levels": labels(values).cat.categories.tolist()}
        order = self.encoding.state.get(key, {}).get("levels", []) if ranked else []
        if other in order:
            left, right = codes(values, order), order.index(other)
        elif not isinstance(other, str):
            return self._numbers(call)
        elif re.match(r"\d{4}-\d\d-\d\d", other) and not order:
            dates = pd.to_datetime(values.astype("str"), format="ISO8601", utc=True)
            left, right = dates.array, pd.Timestamp(other, tz="UTC")
        elif not ranked:
            left, right = labels(values).astype("str").to_numpy(), other
        else:
            why = f"{other!r} is no level of" if order else "there is no order among the levels of"
            raise InputError(
                f"In {call.text}, {why} {column.name!r}. Make it an ordered pandas.Categorical"
                " with that level, or name the levels with == and |."
            )
        return [left, right] if call.operands[0] is column else [right, left]


def _plain(value: Any) -> Any:
    """A transform's state in the types that JSON has."""
    if isinstance(value, dict):
        return {key: _plain(x) for key, x in value.items()}
    array = isinstance(value, np.ndarray | np.generic | list)
    return np.asarray(value).tolist() if array else value


def _restored(state: Any) -> Any:
    """A copy for formulaic, with the arrays and whole-number keys that JSON lost."""
    if not isinstance(state, dict):
        return np.array(state) if isinstance(state, list) else copy.copy(state)
    return {int(key) if str(key).isdecimal() else key: _restored(x) for key, x in state.items()}


def _is_factor(values: pd.Series) -> bool:
    """Words are levels, unless they are strays among numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return True
    kind = tables.is_text(values) and pd.api.types.infer_dtype(values)
    if kind in (False, "date", "datetime", "boolean"):
        return False
    tally = values.astype("str").value_counts()
    # Prices, percentages and dates are not levels either: they are refused as numbers.
    words = ~tables.is_figure(tally.index.to_series().str.strip()).to_numpy()
    return bool(tally[words].sum() > len(values) / 2 and words.sum() >= (~words).sum() / 2)
