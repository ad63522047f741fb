"""Any table or list of values as a pandas frame, and its columns as checked numbers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayescoin.data import numerals
from bayescoin.errors import InputError, check_known, listed

DATE = (
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|\d\d?[- ][A-Za-z]{3,9}[-"
    r" ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d.*)?"
)
SMALLEST, LARGEST = 1e-100, 1e100  # squares and their sums must stay within floating point
OUTCOMES = {
    word: float(value)
    for value, words in enumerate(
        ["0 0.0 false no n f tails tail failure", "1 1.0 true yes y h heads head success"]
    )
    for word in words.split()
}


def is_lazy(data: Any) -> bool:
    return hasattr(type(data), "npartitions")


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def as_frame(data: Any, name: str = "value") -> pd.DataFrame:
    """A frame that may be changed freely. A bare list of values becomes the column `name`."""
    if is_lazy(data):
        raise InputError("This needs the rows in memory. Call .compute() on the Dask table first.")
    if isinstance(data, str | bytes | os.PathLike) or data is None:
        raise InputError(
            f"Expected a table or a list of values, not {str(data)[:60]!r}. Read a file first, "
            "as with pandas.read_csv."
        )
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
    elif isinstance(data, Mapping):
        frame = _from_columns(data)
    elif is_table(data):
        import narwhals

        table = narwhals.from_native(data)
        frame = (table.collect() if isinstance(table, narwhals.LazyFrame) else table).to_pandas()
    elif isinstance(data, np.ndarray) and data.dtype.names:
        frame = pd.DataFrame(data)
    else:
        frame = _from_columns({name: data})
        frame.index = data.index if isinstance(data, pd.Series) else frame.index
    return frame.set_axis([str(column) for column in frame.columns], axis=1)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    series = {}
    for name, values in columns.items():
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        elif hasattr(values, "to_pandas"):
            values = values.to_pandas()
        elif isinstance(values, Iterable) and not hasattr(values, "__len__"):
            values = list(values)
        if not isinstance(values, pd.Series | pd.Categorical):
            array = np.array(values, None if isinstance(values, np.ndarray) else object, ndmin=1)
            if array.size != len(array) or array.ndim > 2:
                raise InputError(f"{name!r} has shape {array.shape}; give one value for each row.")
            values = pd.Series(array.ravel()).infer_objects()
        series[name] = pd.Series(values).reset_index(drop=True)
    common_length(series)
    return pd.DataFrame(series)


def common_length(columns: Mapping[Any, Any]) -> int:
    """How many rows these columns have. With no column there is one, for single values."""
    if len(lengths := {len(values) for values in columns.values()}) > 1:
        found = listed(f"{name!r} has {len(values):,}" for name, values in columns.items())
        raise InputError(f"The columns differ in length: {found}. Give each one for every row.")
    return max(lengths, default=1)


def select(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    check_known("column", names, frame.columns)
    for name in names:
        if frame.columns.get_indexer_for([name]).size > 1:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
    return frame[list(dict.fromkeys(names))]


def one_column(data: Any, column: str | None) -> pd.Series:
    """The named column, or the only one."""
    frame = as_frame(data, column or "value")
    if column is None and frame.shape[1] != 1:
        raise InputError(
            f"The table has the columns {listed(frame.columns, 20)}. Name the one to use."
            if frame.shape[1]
            else "The table is empty. Give it at least one row."
        )
    name = frame.columns[0] if column is None else column
    return select(frame, [name])[name]


def is_text(values: pd.Series) -> bool:
    return types.is_object_dtype(values) or types.is_string_dtype(values.dtype)


def is_dates(values: pd.Series) -> bool:
    return types.infer_dtype(values) in ("date", "datetime", "datetime64")


def missing(frame: pd.DataFrame) -> np.ndarray:
    """Which rows have a missing or blank value."""
    gaps = np.zeros(len(frame), dtype=bool)
    for _, values in frame.items():
        gaps |= values.isna().to_numpy()
        if is_text(values):
            gaps |= (values.astype("str").str.strip() == "").to_numpy()
    return gaps


def complete(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The rows with no missing value, and how many others there were."""
    gaps = missing(table)
    return (table[~gaps] if gaps.any() else table), int(gaps.sum())


def require_rows(used: int, dropped: int) -> None:
    if dropped and not used:
        remedy = "Fill or drop the empty column."
        raise InputError(f"All {dropped:,} rows have a missing value, so none is left. {remedy}")
    if not used:
        raise InputError("The data are empty. Give at least one row.")


def refuse(values: pd.Series, bad: Any, cause: str, remedy: str = "Correct or remove it.") -> None:
    """Raise for the first bad value, if there is one."""
    if np.any(bad):
        at = int(np.argmax(bad))
        value, row = values.iloc[at], values.index[at]
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
            value = int(value)
        place = f"{values.index.name or 'row'} {row}"
        raise InputError(f"{values.name!r} holds {value!r:.60} ({place}), which {cause}. {remedy}")


def is_figure(text: pd.Series) -> pd.Series:
    """Which entries are numbers in any spelling, prices, percentages or dates, and so no words."""
    bare = text.str.replace(r"[$€£%()]|^-", "", regex=True).str.strip()
    return numerals.is_number(bare) | text.str.fullmatch(DATE)


def numbers(values: pd.Series, remedy: str = "Correct it, or leave it empty.") -> pd.Series:
    """Finite floats, with NaN for missing ones. Dates count days from 1970."""
    if types.is_datetime64_any_dtype(values):
        values = (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(days=1)
    elif types.is_timedelta64_dtype(values):
        values = values / pd.Timedelta(days=1)
    elif is_dates(values):
        return numbers(pd.to_datetime(values))
    elif not types.is_numeric_dtype(values) and types.infer_dtype(values) != "boolean":
        text = values.astype("str").str.strip().replace("", None)
        floats = numerals.parsed(text, ".", grouped=False)
        if floats.count() < text.count():
            answers = text.str.lower().map({"no": 0.0, "false": 0.0, "yes": 1.0, "true": 1.0})
            floats = answers.astype(float) if answers.count() == text.count() else floats
        refuse(values, floats.isna() & text.notna(), "is not a number", remedy)
        values = floats
    refuse(values, types.is_complex_dtype(values), "is not a real number")
    array = values.to_numpy(dtype=float, na_value=np.nan)
    if len(array) and not max(np.fmax.reduce(array), -np.fmin.reduce(array)) < LARGEST:
        refuse(values, np.isinf(array), "is infinite")
        huge = np.abs(array) >= LARGEST
        refuse(values, huge, f"is past the limit of {LARGEST:g}", "Change the unit.")
    return pd.Series(array, values.index, name=values.name, copy=False)


def require_size(name: str, values: np.ndarray) -> None:
    """Refuse a column whose values are all so small that their squares would vanish."""
    if values.dtype.kind == "f" and values.size:
        sizes = np.atleast_1d(np.maximum(values.max(axis=0), -values.min(axis=0)))
        if (tiny := (sizes > 0) & (sizes < SMALLEST)).any():
            raise InputError(
                f"The values of {name} are all near {sizes[tiny][0]:.0e} or smaller, past the limit"
                f" of {SMALLEST:g}. Change the unit."
            )


def counts(values: pd.Series) -> pd.Series:
    values = numbers(values)
    refuse(values, (values < 0) | (values % 1 > 0), "is not a count (a whole number, 0 or more)")
    refuse(values, values > 2**53, "is too large to count exactly")
    return values


def not_negative(values: pd.Series) -> pd.Series:
    values = numbers(values)
    refuse(values, values < 0, "is negative")
    return values


def positive(values: pd.Series) -> pd.Series:
    values = numbers(values)
    refuse(values, values <= 0, "is not positive")
    return values


def are_outcomes(values: pd.Series) -> bool:
    """Whether the values are numbers, or words that say by themselves which is the success."""
    if types.is_numeric_dtype(values):
        return True
    words = pd.Series(values.dropna().unique()).astype("str").str.strip().str.lower()
    known = words.isin([*OUTCOMES, "t"])
    return bool(known.all() or is_figure(words).any())


def outcomes(values: pd.Series) -> pd.Series:
    """0 and 1, from numbers, booleans, yes and no, or H and T."""
    remedy = "Use 0/1, true/false, yes/no or H/T; for counts, name the column of trials."
    if types.is_numeric_dtype(values):
        coded = numbers(values)
        refuse(values, ~(coded.isin([0, 1]) | coded.isna()), "is not an outcome", remedy)
        return coded
    text = values.astype("str").str.strip().str.lower().replace("", None)
    seen = set(text.dropna().unique())
    # T is tails beside H, and true beside F.
    refuse(values, (text == "t") & ({"f", "h"} <= seen), "could be true or tails", remedy)
    coded = text.map(OUTCOMES | {"t": float("f" in seen)}).astype(float)
    refuse(values, coded.isna() & text.notna(), "is not an outcome", remedy)
    return coded


def successes(frame: pd.DataFrame, column: str, trials: str) -> pd.DataFrame:
    """Two columns of counts, the first never above the second."""
    frame = select(frame, [column, trials])
    won, tried = counts(frame[column]), counts(frame[trials])
    if (over := won > tried).any():
        cause = f"is more than its {tried[over].iloc[0]:.0f} {trials}"
        refuse(won, over, cause, "Are the two swapped?")
    return pd.DataFrame({column: won, trials: tried})
