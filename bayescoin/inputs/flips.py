"""A coin's data, in any of their forms, as the columns `heads` and `flips`."""

from typing import Any

import pandas as pd

from bayescoin.inputs import tables


def _frame(data: Any, name: str) -> pd.DataFrame:
    letters = (
        [letter for letter in data if letter not in " ,\n\t"] if isinstance(data, str) else data
    )
    return tables.as_frame(letters, name)


def counted(heads: float, flips: float) -> pd.DataFrame:
    return pd.DataFrame({"heads": [float(heads)], "flips": [float(flips)]})


def read(data: Any, column: str | None, trials: str | None) -> pd.DataFrame:
    frame = _frame(data, column or "flip")
    if not len(frame) and not tables.is_table(data):  # no flips is an answer; no rows is a slip
        return counted(0, 0)
    if trials or (column is None and {"heads", "flips"} <= set(frame)):
        counts = tables.successes(frame, column or "heads", trials or "flips")
        return counts.set_axis(["heads", "flips"], axis=1)
    return pd.DataFrame({"heads": tables.outcomes(tables.one_column(frame, column)), "flips": 1.0})


def planned(data: Any, trials: str | None) -> pd.DataFrame:
    """The flips of rows to predict: one each, unless a column counts them."""
    frame = _frame(data, "flip")
    name = next((name for name in (trials, "flips") if name in frame), trials)
    flips = tables.counts(tables.one_column(frame, name)) if name else 1.0
    return pd.DataFrame({"flips": flips}, frame.index)
