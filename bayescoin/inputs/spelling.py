"""Columns of text from a file as numbers, dates and labels, however they were spelled."""

from contextlib import suppress

import pandas as pd

from bayescoin.errors import InputError
from bayescoin.inputs.tables import DATE, refuse

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"]
_GAPS = " '\u00a0\u202f"  # thousands separators that mean nothing else


def _pattern(decimal: str) -> str:
    group = "[" + _GAPS + ("," if decimal == "." else ".") + "]"
    whole = rf"([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)"
    return rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


def tidied(text: pd.Series) -> pd.Series:
    text = text.astype("str").str.strip()
    return text.mask(text.isin(MISSING))


def _fits(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    signed = text.str.replace("\u2212", "-")
    return signed.str.fullmatch(_pattern(".")), signed.str.fullmatch(_pattern(","))


def is_number(text: pd.Series) -> pd.Series:
    point, comma = _fits(text)
    return point | comma


def decimal_marks(sample: pd.DataFrame, separator: str, given: str | None) -> list[str | None]:
    """Each column's decimal mark: by its own values, else by the other columns', else unknown."""
    own = []
    for _, text in sample.items():
        point, comma = _fits(tidied(text))
        votes = int((point & ~comma).sum()) - int((comma & ~point).sum())
        own.append("." if votes > 0 else "," if votes < 0 else None)
    seen = set(own) - {None}
    common = seen.pop() if len(seen) == 1 else None
    marks = []
    for mark, (_, text) in zip(own, sample.items(), strict=True):
        # Semicolons go with decimal commas, and other separators with decimal points.
        usual, other = (",", ".") if separator == ";" else (".", ",")
        plain = not text.str.contains(other, regex=False).any()
        marks.append(given or mark or (usual if plain else common))
    return marks


def typed(text: pd.Series, decimal: str | None, label: bool) -> pd.Series:
    """The column in its own type. Whatever is not clear stays text, for the model to refuse."""
    text = tidied(text)
    if label:  # "007" and "7" are different groups
        whole = text.str.fullmatch(r"0|-?[1-9]\d{0,14}") | text.isna()
        return text.astype(float) if whole.all() else text
    if decimal == ".":
        with suppress(ValueError):
            return text.astype("double[pyarrow]").astype(float)
    point, comma = _fits(text)
    if decimal is None:
        unclear = point & comma & text.str.contains("[.,]")
        refuse(
            text,
            unclear,
            "could have a decimal mark or a thousands separator",
            "Pass --decimal with '.' or ','.",
        )
    fits = comma if decimal == "," else point
    if fits.any():
        plain = text.str.replace(f"[{_GAPS}{'.' if decimal == ',' else ','}]", "", regex=True)
        text = text.mask(fits, plain.str.replace(",", ".").str.replace("\u2212", "-"))
        return text.astype(float) if (fits | text.isna()).all() else text
    words = pd.Series(text.dropna().unique(), dtype="str")
    if len(words) and words.str.fullmatch(DATE).all():
        return _dates(text)
    lower = words.str.lower()
    if len(words) and lower.isin(["true", "false"]).all():
        return text.str.lower().map({"true": 1.0, "false": 0.0})
    if lower.isin(["yes", "no"]).all() and not lower.is_unique:
        return text.str.lower()
    twins = words[
        lower.duplicated(keep=False) & (lower.str.len() > 2) & ~lower.isin(["heads", "tails"])
    ]
    if len(twins):
        first = twins[twins.str.lower() == twins.iloc[0].lower()].tolist()
        raise InputError(
            f"{text.name!r} holds both {first[0]!r} and {first[1]!r}. Spell each level one way."
        )
    return text


def _dates(text: pd.Series) -> pd.Series:
    first = text.dropna().iloc[0]
    if (
        not first[:2].strip("./-").isdigit()
        or first[:4].isdigit()
        or any(c.isalpha() for c in first[:7])
    ):
        dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
        refuse(text, dates.isna() & text.notna(), "is not a date")
        return dates
    both = [
        pd.to_datetime(text, format="mixed", dayfirst=day, errors="coerce", utc=True)
        for day in (True, False)
    ]
    parts = text.str.extract(r"(\d+)\D(\d+)").astype(float)
    day_first, month_first = (parts[0] > 12).any() or "." in first[:3], (parts[1] > 12).any()
    if day_first == month_first:
        refuse(
            text,
            parts[0].ne(parts[1]) & text.notna(),
            "could have its day or its month first",
            "Write dates as 2024-01-31.",
        )
    dates = both[0] if day_first else both[1]
    refuse(text, dates.isna() & text.notna(), "is not a date")
    return dates
