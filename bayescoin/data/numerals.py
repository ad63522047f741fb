"""The one grammar of numbers in text."""

from contextlib import suppress

import pandas as pd

_GAPS = " '\u2019\u00a0\u202f"  # thousands separators that mean nothing else
OTHER_MARK = {".": ",", ",": "."}


def fits(text: pd.Series, decimal: str, grouped: bool = True) -> pd.Series:
    """Which entries are numbers with this decimal mark, and perhaps thousands separators."""
    groups = rf"[1-9][0-9]{{0,2}}([{_GAPS}{OTHER_MARK[decimal]}][0-9]{{3}})+|" if grouped else ""
    digits = rf"({groups}[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return text.str.fullmatch(rf"(?i)[-+−]?(({digits})(e[-+]?[0-9]+)?|inf|infinity)")


def is_number(text: pd.Series) -> pd.Series:
    return fits(text, ".") | fits(text, ",")


def plain(text: pd.Series, decimal: str) -> pd.Series:
    """Numbers as Python spells them."""
    digits = text.str.replace(f"[{_GAPS}{OTHER_MARK[decimal]}]", "", regex=True)
    return digits.str.replace(",", ".").str.replace("−", "-")


def parsed(text: pd.Series, decimal: str, grouped: bool = True) -> pd.Series:
    """Floats, with NaN for whatever is no number."""
    if decimal == ".":
        with suppress(ValueError):  # most columns need no respelling
            return text.astype("double[pyarrow]").astype(float)
    numbers = plain(text.where(fits(text, decimal, grouped)), decimal)
    return numbers.astype("double[pyarrow]").astype(float)
