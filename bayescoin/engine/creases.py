"""Maxima on creases that run across the coordinates, as least absolute deviations have."""

import numpy as np
from scipy.optimize import nnls

from bayescoin.engine.density import Density

MOST_COORDINATES = 60


def dilate(density: Density, u: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Shor's r-algorithm: climb, and shrink the frame across each jump of the gradient."""
    size = np.abs(frame).max(axis=1) + 1e-300
    stride, best = 1.0, (density.values(u[None])[0], u)
    before = np.nan_to_num(density(u[None])[1][0])
    for _ in range(150 * frame.shape[1] + 200):
        slope = before @ frame
        way = stride * frame @ slope / np.linalg.norm(slope)
        points = u + np.outer([1, 2, 3, 4.5, 7, 11, 20, 50, 200, 1e3, 1e4], way)
        values, slopes = density(points)
        past = np.flatnonzero(~(slopes @ way > 0) | ~np.isfinite(values))
        if not len(past) or not np.isfinite(values[past[0]]) or np.abs(way / size).max() < 1e-14:
            break
        u, after = points[past[0]], slopes[past[0]]
        stride *= 0.95 if past[0] == 0 else 1.2 ** (past[0] // 2)
        best = (values[past[0]], u) if values[past[0]] >= best[0] - 1e-13 * abs(best[0]) else best
        across = (after - before) @ frame
        across /= np.linalg.norm(across)
        frame, before = frame - np.outer(frame @ across, across) * 2 / 3, after
    return best[1]


def jumps(density: Density, u: np.ndarray, frame: np.ndarray) -> np.ndarray | None:
    """If u is a maximum, the columns in which the gradient jumps there; otherwise None.

    It is one when zero lies in the convex hull of the gradients just around it.
    """
    count = frame.shape[1]
    rng, slopes = np.random.default_rng(0), np.empty((0, count))
    ways = rng.normal(size=(20 * count, count))
    for _ in range(20 * count):
        values, more = density(u + 1e-8 * ways @ frame.T)
        if not (np.isfinite(values).all() and np.isfinite(more @ frame).all()):
            return None
        slopes = np.vstack([slopes, more @ frame])
        weights = nnls(
            np.vstack([slopes.T, np.ones(len(slopes))]), np.eye(count + 1)[-1], maxiter=10_000
        )[0]
        uphill = weights @ slopes
        if np.linalg.norm(uphill) < 1e-6:
            return np.ptp(slopes, axis=0) > 1e-5
        ways = uphill / np.linalg.norm(uphill) + 0.1 * rng.normal(size=(4, count))
    return None
