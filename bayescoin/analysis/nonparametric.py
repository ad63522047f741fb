"""Densities with no model behind them: a histogram, a kernel estimate, nearest neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayescoin.errors import InputError, check_count, unknown
from bayescoin.inputs import tables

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
        return np.where(
            np.isnan(points), np.nan, self._at(np.nan_to_num(points).ravel()).reshape(points.shape)
        )


def density(
    values: Any,
    method: str = "kernel",
    *,
    bins: int | None = None,
    bandwidth: float | None = None,
    k: int | None = None,
) -> Curve:
    """The density of some numbers. Missing ones are dropped and counted."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    column = tables.numbers(tables.one_column(values, None))
    data = np.sort(column.dropna().to_numpy())
    if len(data) < 2 or data[0] == data[-1]:
        raise InputError("A density needs at least two different values.")
    quartiles = np.subtract(*np.quantile(data, [0.75, 0.25]))
    spread = min(data.std(ddof=1), quartiles / 1.349 or np.inf)
    if method == "histogram":
        width, at = _histogram(data, spread, bins)
    elif method == "kernel":
        width, at = _kernel(
            data, 0.9 * spread * len(data) ** -0.2 if bandwidth is None else bandwidth
        )
    else:
        width, at = _neighbours(data, k)
    margin = 4 * width if method == "kernel" else 0.05 * np.ptp(data)
    x = np.linspace(data[0] - margin, data[-1] + margin, 512)
    return Curve(method, float(width), len(column) - len(data), x, at(x), at)


def _histogram(data: np.ndarray, spread: float, bins: int | None) -> tuple[float, Callable]:
    if bins is None:  # Freedman and Diaconis's width, and no fewer bins than Sturges's
        bins = int(
            np.clip(
                np.ptp(data) / (2.7 * spread * len(data) ** (-1 / 3)), np.log2(len(data)) + 1, 1000
            )
        )
    check_count("bins", bins, 1)
    if bins > MOST_BINS:
        raise InputError(f"{bins:,} bins pass the limit of {MOST_BINS:,}.")
    heights, edges = np.histogram(data, bins, density=True)

    def at(x: np.ndarray) -> np.ndarray:
        inside = heights[np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(heights) - 1)]
        return np.where((x >= edges[0]) & (x <= edges[-1]), inside, 0.0)

    return edges[1] - edges[0], at


def _kernel(data: np.ndarray, width: float) -> tuple[float, Callable]:
    if not 0 < width < np.inf:
        raise InputError(f"bandwidth must be a positive number, not {width!r}.")
    weights = np.full(len(data), 1 / len(data))
    if len(data) > 5000:  # values within a hundredth of the kernel's width count as one
        _, cell, counts = np.unique(
            np.round((data - data[0]) / (width / 100)), return_inverse=True, return_counts=True
        )
        data, weights = data[0] + np.bincount(cell, data - data[0]) / counts, counts / len(data)

    def at(x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, len(x) * len(data) // 2_000_000 + 1)
        sums = [
            np.exp(-(np.minimum(np.abs(part[:, None] - data) / width, 40) ** 2) / 2) @ weights
            for part in parts
        ]
        return np.concatenate(sums) / (width * np.sqrt(2 * np.pi))

    return width, at


def _neighbours(data: np.ndarray, k: int | None) -> tuple[float, Callable]:
    if k is None:  # more than any one value's ties, which would be at no distance
        k = min(
            len(data),
            max(round(len(data) ** 0.5), int(np.unique(data, return_counts=True)[1].max()) + 1),
        )
    check_count("k", k, 1)
    if k > len(data):
        raise InputError(f"k is {k:,}, and there are only {len(data):,} values.")
    # The k nearest are a run of the sorted values: the one whose middle is closest.
    first, last = data[: len(data) - k + 1], data[k - 1 :]

    def at(x: np.ndarray) -> np.ndarray:
        runs = np.clip(
            np.searchsorted((first + last) / 2, x) + np.array([[-1], [0]]), 0, len(first) - 1
        )
        with np.errstate(divide="ignore", over="ignore"):
            return k / (2 * len(data) * np.maximum(x - first[runs], last[runs] - x).min(axis=0))

    return k, at
