"""Columns of text from a file as numbers, dates and labels. Each is typed once, from all of it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayescoin.data.numerals import OTHER_MARK, fits, parsed, plain
from bayescoin.data.tables import DATE, refuse
from bayescoin.errors import InputError

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"]
ERRORS = ["#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
WHOLE = r"0|-?[1-9][0-9]{0,17}|[1-8][0-9]{18}"  # within 64 bits; "007" and "7" differ as labels
EXACT_DIGITS = 15  # of a whole number in a float
FIRST = 100  # entries, which as a rule show the decimal mark

Reader = Callable[[pd.Series], pd.Series]


def tidied(text: pd.Series) -> pd.Series:
    text = text.astype("str").str.strip()
    return text.mask(text.isin(MISSING))


def witnesses(text: pd.Series) -> pd.Series:
    """A few entries that show all that the rest do: each word, and a number of each kind."""
    text = text.dropna()
    for mark in ".,":
        # Once an entry has proved the decimal mark, others of that mark can add nothing.
        if len(text) > FIRST and marks_shown(text.head(FIRST)) == {mark}:
            text = text[~fits(text, mark) | (np.arange(len(text)) < FIRST)]
    text = text.drop_duplicates()
    point, comma, long = fits(text, "."), fits(text, ","), text.str.len() > EXACT_DIGITS
    marked = [text.str.contains(mark, regex=False) for mark in ".,"]
    kinds = pd.concat([point, comma, long, text.str.fullmatch(WHOLE), *marked], axis=1)
    return text[~(kinds.duplicated() & (point | comma))]


def marks_shown(sample: pd.Series) -> set[str]:
    """The decimal marks that some entry of a column of numbers proves."""
    point, comma = fits(sample, "."), fits(sample, ",")
    shown = {".": point & ~comma, ",": comma & ~point}
    return {mark for mark, proofs in shown.items() if proofs.any() and (point | comma).all()}


def reader(
    sample: pd.Series, label: bool, given: str | None, implied: Callable[[str], str | None]
) -> Reader:
    """How to type a column with these witnesses. What is unclear stays text, for the model.

    `implied` gives the rest of the file's decimal mark, for a column that has only 1,234 or 1.234.
    """
    refuse(sample, sample.isin(ERRORS), "is a spreadsheet's error", "Correct it, or clear it.")
    long = sample.str.fullmatch("-?[0-9]+").all() and (sample.str.len() > EXACT_DIGITS).any()
    if (label or long) and not sample.str.fullmatch(WHOLE).all():
        return lambda text: text
    if long:
        return lambda text: text.astype("int64[pyarrow]").astype("Int64")
    number = fits(sample, ".") | fits(sample, ",")
    if number.all():
        return partial(parsed, decimal=_decimal(sample, given, implied))
    if number.any():  # so that the model's refusal names the word, and not a number like 1,5
        mark = given or max(marks_shown(sample[number]), default="")
        return lambda text: text.mask(fits(text, mark), plain(text, mark)) if mark == "," else text
    if sample.str.fullmatch(DATE).all():
        return partial(_dates, day_first=_day_first(sample))
    return _words(sample.drop_duplicates())


def _decimal(sample: pd.Series, given: str | None, implied: Callable[[str], str | None]) -> str:
    marked = sample[sample.str.contains("[.,]")]
    clear = marked[fits(marked, ".") != fits(marked, ",")]
    if given or len(clear):
        mark = given or ("." if fits(clear, ".").iloc[0] else ",")
        cause = f"has the decimal mark {OTHER_MARK[mark]!r}, and the column has {mark!r}"
        refuse(sample, ~fits(sample, mark), cause)
        return mark
    seen = "".join(mark for mark in ".," if marked.str.contains(mark, regex=False).any())
    found = implied(seen) if seen else "."
    cause = "could have a decimal mark or a thousands separator"
    refuse(marked, found is None, cause, "Pass --decimal with '.' or ','.")
    return found or "."


def _words(words: pd.Series) -> Reader:
    lower = words.str.lower()
    if lower.isin(["true", "false"]).all():
        return lambda text: text.str.lower().map({"true": 1.0, "false": 0.0}).astype(float)
    if lower.isin(["yes", "no"]).all() and not lower.is_unique:
        return lambda text: text.str.lower()
    twins = lower.duplicated(keep=False) & (lower.str.len() > 2) & ~lower.isin(["heads", "tails"])
    if twins.any():
        one, other, *_ = words[lower == lower[twins].iloc[0]]
        raise InputError(
            f"{words.name!r} holds both {one!r} and {other!r}. Spell each level one way."
        )
    return lambda text: text


def _day_first(dates: pd.Series) -> bool:
    parts = dates.str.extract(r"^(\d\d?)([-/.])(\d\d?)\D")
    first, second = parts[0].astype(float), parts[2].astype(float)
    day_first, month_first = (first > 12).any() or (parts[1] == ".").any(), (second > 12).any()
    unclear = (day_first == month_first) & first.notna() & (first != second)
    refuse(dates, unclear, "could have its day or its month first", "Write dates as 2024-01-31.")
    return bool(day_first)


def _dates(text: pd.Series, day_first: bool) -> pd.Series:
    read = partial(pd.to_datetime, format="mixed", errors="coerce", utc=True)
    year_first = text.str.match(r"\d{4}")  # which pandas would read as year, day, month
    dates = read(text.mask(year_first), dayfirst=day_first).fillna(read(text.where(year_first)))
    refuse(text, dates.isna() & text.notna(), "is not a date")
    return dates
