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


def _histogram(data: np.ndarray, bins: Any) -> tuple[float, Callable]:
    if bins is None:  # Freedman and Diaconis's, within bounds that NumPy sets
        bins = min(len(np.histogram_bin_edges(data - data[0], "auto")) - 1, MOST_BINS)
    check_count("bins", bins, 1)
    if bins > MOST_BINS:
        raise InputError(f"{bins:,} bins pass the limit of {MOST_BINS:,}.")
    heights, edges = np.histogram(data, bins, density=True)

    def at(x: np.ndarray) -> np.ndarray:
        inside = heights[np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(heights) - 1)]
        return np.where((x >= edges[0]) & (x <= edges[-1]), inside, 0.0)

    return edges[1] - edges[0], at


def _kernel(data: np.ndarray, width: Any) -> tuple[float, Callable]:
    from scipy import stats

    if width is None:  # Silverman's rule
        spread = min(data.std(ddof=1), stats.iqr(data, scale="normal") or np.inf)
        width = 0.9 * spread * len(data) ** -0.2
    if not 0 < width < np.inf:
        raise InputError(f"bandwidth must be a positive number, not {width!r}.")
    z, counts = (data - data[0]) / width, np.ones_like(data)
    if len(z) > 5000:  # values within a hundredth of the kernel's width count as one
        _, cell, counts = np.unique(np.round(100 * z), return_inverse=True, return_counts=True)
        z = np.bincount(cell, z) / counts
    kernel = stats.gaussian_kde(z, lambda _: np.cov(z, aweights=counts) ** -0.5, counts)
    return width, lambda x: kernel(np.clip(x - data[0], -1e100, 1e100) / width) / width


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
