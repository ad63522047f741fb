"""Densities with no model behind them: a histogram, a kernel estimate, nearest neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayescoin.data import tables
from bayescoin.errors import InputError, check_count, check_known

METHODS = ("histogram", "kernel", "neighbours")
MOST_BINS = 10_000


@dataclass(frozen=True, eq=False)
class Curve:
    """Call it for the density at any points. `x` and `y` trace it over the data's range."""

    method: str
    width: float  # of a bin or of the kernel, or the number of neighbours
    dropped: int
    x: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    _at: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    def __call__(self, points: Any) -> np.ndarray:
        points = np.asarray(points, dtype=float)
        heights = self._at(np.nan_to_num(points).ravel()).reshape(points.shape)
        return np.where(np.isnan(points), np.nan, heights)


def density(
    values: Any,
    method: str = "kernel",
    *,
    bins: int | None = None,
    bandwidth: float | None = None,
    k: int | None = None,
) -> Curve:
    """The density of some numbers. Missing ones are dropped and counted."""
    check_known("method", [method], METHODS)
    column = tables.numbers(tables.one_column(values, None))
    data = np.sort(column.dropna().to_numpy())
    if len(data) < 2 or data[0] == data[-1]:
        raise InputError("A density needs at least two different values.")
    estimate = {"histogram": _histogram, "kernel": _kernel, "neighbours": _neighbours}[method]
    width, at = estimate(data, {"histogram": bins, "kernel": bandwidth, "neighbours": k}[method])
    margin = 4 * width if method == "kernel" else 0.05 * np.ptp(data)
    x = np.linspace(data[0] - margin, data[-1] + margin, 512)
    return Curve(method, float(width), len(column) - len(data), x, at(x), at)


def _spread(data: np.ndarray) -> float:
    """The sd, or less where outliers inflate it."""
    return min(data.std(ddof=1), np.subtract(*np.quantile(data, [0.75, 0.25])) / 1.349 or np.inf)


def _histogram(data: np.ndarray, bins: Any) -> tuple[float, Callable]:
    if (
        bins is None
    ):  # Freedman and Diaconis's, bounded: NumPy's "fd" has no limit beside an outlier
        count = np.ptp(data) / (2.7 * _spread(data) * len(data) ** (-1 / 3))
        bins = int(np.clip(count, np.log2(len(data)) + 1, 1000))
    check_count("bins", bins, 1)
    if bins > MOST_BINS:
        raise InputError(f"{bins:,} bins pass the limit of {MOST_BINS:,}.")
    heights, edges = np.histogram(data, bins, density=True)

    def at(x: np.ndarray) -> np.ndarray:
        inside = heights[np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(heights) - 1)]
        return np.where((x >= edges[0]) & (x <= edges[-1]), inside, 0.0)

    return edges[1] - edges[0], at


def _kernel(data: np.ndarray, width: Any) -> tuple[float, Callable]:
    """SciPy's takes its width from the covariance, which fails where the two are far apart."""
    width = 0.9 * _spread(data) * len(data) ** -0.2 if width is None else width  # Silverman's rule
    if not 0 < width < np.inf:
        raise InputError(f"bandwidth must be a positive number, not {width!r}.")
    weights, middle = np.full(len(data), 1 / len(data)), np.median(data)
    if len(data) > 5000:  # values within a hundredth of the kernel's width count as one
        cells = np.round((data - middle) / (width / 100))
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        data, weights = middle + np.bincount(cell, data - middle) / counts, counts / len(data)

    def at(x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, len(x) * len(data) // 2_000_000 + 1)
        z = (np.minimum(np.abs(part[:, None] - data) / width, 40) for part in parts)
        return (
            np.concatenate([np.exp(-(x**2) / 2) @ weights for x in z]) / width / np.sqrt(2 * np.pi)
        )

    return width, at


def _neighbours(data: np.ndarray, k: Any) -> tuple[float, Callable]:
    if k is None:  # more than any one value's ties, which would be at no distance
        ties = np.unique(data, return_counts=True)[1].max()
        k = min(len(data), max(round(len(data) ** 0.5), int(ties) + 1))
    check_count("k", k, 1)
    if k > len(data):
        raise InputError(f"k is {k:,}, and there are only {len(data):,} values.")
    # The k nearest are a run of the sorted values: the one whose middle is closest.
    first, last = data[: len(data) - k + 1], data[k - 1 :]

    def at(x: np.ndarray) -> np.ndarray:
        after = np.searchsorted((first + last) / 2, x)
        runs = np.clip([after - 1, after], 0, len(first) - 1)
        with np.errstate(divide="ignore", over="ignore"):
            return k / (2 * len(data) * np.maximum(x - first[runs], last[runs] - x).min(axis=0))

    return k, at
