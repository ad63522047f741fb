"""Data kept in the kind that their owner's code takes: copied, joined, and given other rows."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse

from bayescoin.data.tables import as_frame, is_table
from bayescoin.errors import InputError, check_known

INDEX = "the index"  # of a pandas table, among its columns


def owned(data: Any) -> Any:
    """A copy of whatever in the data their owner could change in place."""
    if isinstance(data, float | int | str) or callable(data):
        return data
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray | ExtensionArray):
        return data.copy()
    if isinstance(data, Mapping):
        copied = copy.copy(data) if isinstance(data, dict) else {}
        copied.update({name: owned(x) for name, x in data.items()})
        return copied
    if type(data) in (list, tuple):
        return type(data)(map(owned, data))
    with suppress(Exception):  # a connection or a lock is no data
        return copy.deepcopy(data)
    return data


def named(data: Any) -> Any:
    """A table or a mapping as something whose `items` are its columns."""
    return data if isinstance(data, Mapping | pd.DataFrame) else as_frame(data)


def joined(first: Any, second: Any) -> Any:
    """Two sets of data as one, of the first one's kind."""
    if isinstance(first, Mapping):
        check_known("column", first, columns := named(second))
        return {name: joined(x, columns[name]) if np.ndim(x) else x for name, x in first.items()}
    if isinstance(first, tuple) and any(np.ndim(x) for x in first):
        return tuple(joined(x, y) if np.ndim(x) else x for x, y in zip(first, second, strict=True))
    if isinstance(first, pd.DataFrame):
        second = second if isinstance(second, pd.DataFrame) else as_frame(second)
        both = pd.concat([first, second[[c for c in first if c in second]]], ignore_index=True)
        levels = {k: _levels(x, both[k]) for k, x in first.dtypes.items() if x == "category"}
        return both.astype(levels).set_axis(_joined_index(first.index, second.index))
    if isinstance(first, pd.Series | pd.Categorical):
        both = joined(*(pd.Series(x).to_frame("value") for x in (first, second)))["value"]
        return both.rename(first.name) if isinstance(first, pd.Series) else both.array
    if is_table(first):
        import narwhals

        return narwhals.concat([narwhals.from_native(x) for x in (first, second)]).to_native()
    if sparse.issparse(first):
        return sparse.vstack([first, type(first)(second)], first.format)
    if not np.ndim(first):
        raise InputError(f"Data of type {type(first).__name__} cannot be extended. Use refit.")
    if isinstance(first, np.ndarray) and first.dtype.kind == "M":
        second = np.asarray(second).astype("datetime64")
    masked = np.ma.isMaskedArray(first) or np.ma.isMaskedArray(second)
    both = (np.ma if masked else np).concatenate([first, np.atleast_1d(second)])
    return both.tolist() if isinstance(first, list) and not masked else both


def _levels(known: pd.CategoricalDtype, values: pd.Series) -> Any:
    """The known levels, then the new ones. In an order, a new level has no place."""
    if not len(new := pd.Index(values.dropna().unique()).difference(known.categories, sort=False)):
        return known
    return values.dtype if known.ordered else pd.CategoricalDtype([*known.categories, *new])


def _joined_index(first: pd.Index, second: pd.Index) -> pd.Index:
    """Labels stay. Row numbers that start again go on from the last."""
    if first.inferred_type != second.inferred_type or first.nlevels != second.nlevels:
        return pd.RangeIndex(len(first) + len(second))
    if first.inferred_type == "integer" and not second.name and second.isin(first).any():
        second = pd.RangeIndex(len(second)) + first.max() + 1
    return first.append(second.set_names(first.names))


def as_array(name: Any, column: Any) -> np.ndarray:
    """With NaN for whatever is masked or missing."""
    if sparse.issparse(column):
        raise InputError(f"{name!r} is sparse, and other rows need dense columns. Use .toarray().")
    if np.ma.isMaskedArray(column):
        return np.ma.filled(column.astype(float), np.nan)
    array = np.asarray(column)
    return np.where(pd.isna(array), np.nan, array) if array.dtype == object else array


def with_columns(data: Any, columns: dict[Any, np.ndarray]) -> Any:
    """A table or a mapping like `data`, in which these arrays are the columns."""
    own = named(data)
    alike = {name: _like(own[name], x) for name, x in columns.items() if name != INDEX}
    if isinstance(data, Mapping):
        return dict(data) | alike
    table = pd.DataFrame(alike)
    if INDEX in columns:
        return table.set_axis(
            pd.Index(columns[INDEX].tolist(), data.index.dtype).set_names(data.index.names)
        )
    if isinstance(data, pd.DataFrame):
        return table
    import narwhals

    theirs = narwhals.from_native(data)
    lists = {name: x.astype(object).where(x.notna(), None).tolist() for name, x in table.items()}
    types = {k: x for k, x in theirs.collect_schema().items() if not x.is_integer()}
    rebuilt = narwhals.from_dict(lists, backend=theirs.implementation)
    return rebuilt.with_columns(narwhals.col(k).cast(x) for k, x in types.items()).to_native()


def _like(column: Any, values: np.ndarray) -> Any:
    dtype = column.dtype if hasattr(column, "dtype") else np.asarray(column).dtype
    if isinstance(dtype, pd.CategoricalDtype):
        check_known("level", pd.unique(values[pd.notna(values)]).tolist(), dtype.categories)
        values = pd.Categorical(values, dtype=dtype)
    elif isinstance(dtype, np.dtype) and {dtype.kind, values.dtype.kind} <= set("biuf"):
        # Floats keep their precision. Indexes and flags are restored, if no value changes by it.
        with np.errstate(invalid="ignore"):
            cast = values.astype(int if dtype.kind in "iu" else dtype)
        values = cast if dtype.kind == "f" or np.array_equal(cast, values) else values
    if isinstance(column, pd.Series):
        return pd.Series(values, name=column.name).infer_objects()
    return values.tolist() if isinstance(column, list) else values
