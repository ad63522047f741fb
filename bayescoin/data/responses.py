"""The kinds of response that a regression's family takes, and the columns that qualify it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data import tables
from bayescoin.data.encoding import Encoding, codes, labels, of_column
from bayescoin.errors import InputError, listed

MOST_RATINGS = 100
SIDES = {"right": 1.0, "1": 1.0, "true": 1.0, "yes": 1.0, "left": -1.0, "-1": -1.0}
SIDES |= dict.fromkeys(["0", "false", "no", "none", "observed", "uncensored"], 0.0)


def _fitting(y: pd.Series) -> str:
    """The call for a family that would take these numbers."""
    least, whole = y.min(), not (y % 1).any()
    if least < 0:
        family = "normal"
    elif whole:
        family = "poisson"
    elif least == 0:
        family = "hurdle_lognormal"
    else:
        family = "beta" if y.max() < 1 else "gamma"
    return f"Correct it, or use Regression(..., family={family!r}), which takes these values."


class Numbers:
    """Those for which `allowed` holds. Any other `is_not` so."""

    def __init__(self, allowed: Callable = np.isfinite, is_not: str = "", whole: bool = False):
        self.allowed, self.is_not, self.whole = allowed, is_not, whole

    def __reduce__(self) -> str:
        """Each kind exists once, and so is pickled as its name."""
        return next(name for name, x in globals().items() if x is self)

    def encode(self, y: pd.Series) -> Encoding:
        return Encoding()

    def values(self, y: pd.Series, encoding: Encoding) -> np.ndarray:
        if (bad := ~self.allowed(y := tables.numbers(y))).any():
            tables.refuse(y, bad, f"is not {self.is_not}", _fitting(y))
        return tables.counts(y).to_numpy(np.int64) if self.whole else y.to_numpy()

    def blank(self, rows: int) -> Any:
        """Values that it allows, for `simulate` to replace."""
        return 0.0 if self.whole else 0.5


class Outcomes(Numbers):
    """0 and 1, or two words. Unless they say which is the success, the later one is, as in R."""

    def __init__(self) -> None:
        super().__init__(
            lambda y: y.isin([0, 1]), "an outcome, 0 or 1, and no trials= are named", True
        )

    def encode(self, y: pd.Series) -> Encoding:
        return Encoding() if tables.are_outcomes(y) else of_column(y.name, y)

    def values(self, y: pd.Series, encoding: Encoding) -> np.ndarray:
        if not (levels := encoding.levels.get(y.name)):
            numeric = pd.api.types.is_numeric_dtype(y)
            return super().values(y if numeric else tables.outcomes(y), encoding)
        if len(levels) != 2:
            raise InputError(
                f"The response {y.name!r} needs two levels, not {listed(map(repr, levels))}. To"
                f" set one against the rest, write I({y.name} == {levels[0]!r}). For ratings, use"
                " family='ordinal'."
            )
        return codes(y, levels).astype(np.int64)


class Ratings(Numbers):
    """Whole numbers, or an ordered categorical. Its words count from 0."""

    def __init__(self) -> None:
        super().__init__(lambda y: y % 1 == 0, "a whole number")

    def encode(self, y: pd.Series) -> Encoding:
        if getattr(y.dtype, "ordered", False):
            return of_column(y.name, y)
        if not pd.api.types.is_numeric_dtype(y) and not tables.is_figure(y.astype("str")).all():
            raise InputError(
                f"The ratings in {y.name!r} have no order. Code them as whole numbers, or use"
                " pandas.Categorical(..., categories=[lowest, ..., highest], ordered=True)."
            )
        return Encoding({y.name: np.unique(super().values(y, Encoding())).astype(int).tolist()})

    def scale(self, name: str, encoding: Encoding) -> tuple[list[Any], np.ndarray]:
        """Every rating, given or not, and the number that stands for each."""
        levels = encoding.orders.get(name) or sorted(encoding.levels[name])
        if name not in encoding.orders and (step := math.gcd(*np.diff(levels).tolist())):
            whole = range(levels[0], levels[-1] + 1, step)
            levels = list(whole) if len(whole) < 2 * len(levels) else levels  # or it is no gap
        if not 2 <= len(levels) <= MOST_RATINGS:
            raise InputError(
                f"An ordinal response needs 2 to {MOST_RATINGS} ratings, and {name!r} has"
                f" {len(levels):,}. For measurements, use family='normal'."
            )
        own = all(type(x) is int for x in levels) and levels == sorted(levels)
        return levels, np.array(levels if own else range(len(levels)), dtype=np.int64)

    def values(self, y: pd.Series, encoding: Encoding) -> np.ndarray:
        levels, scores = self.scale(y.name, encoding)
        return scores[codes(labels(y) if y.name in encoding.orders else tables.numbers(y), levels)]

    def blank(self, rows: int) -> Any:
        raise InputError("To simulate ratings, give n a response column that holds each of them.")


REAL, OUTCOMES, RATINGS = Numbers(), Outcomes(), Ratings()
POSITIVE = Numbers(lambda y: y > 0, "positive")
FROM_ZERO = Numbers(lambda y: y >= 0, "zero or positive")
SHARES = Numbers(lambda y: (y > 0) & (y < 1), "a share strictly between 0 and 1")
COUNTS = Numbers(lambda y: (y >= 0) & (y % 1 == 0), "a count (a whole number, 0 or more)", True)


def sides(values: pd.Series) -> pd.Series:
    """1 where the truth is above the value, -1 where below, and 0 where it is the value."""
    text = values.astype("str").str.strip().str.lower().str.removesuffix(".0").replace("", None)
    found = text.map(SIDES).astype(float)
    remedy = (
        "Use 1 or 'right' where the truth is above the value, -1 or 'left' where below, else 0."
    )
    tables.refuse(values, found.isna() & text.notna(), "does not say how it is censored", remedy)
    # Where only the censored rows are marked, a blank is no missing value.
    return found if (found == 0).any() else found.fillna(0.0)
