"""The map from the sampler's coordinates z, in which a posterior is nearly round, to a density's u.

It is u = centre + frame @ z, but for latents. Given the other parameters those are nearly normal,
with a mean and a Cholesky factor that change with the scales of the hierarchy. Splines follow that
change, so that each latent is centred where its data are strong and non-centred where they are not.
"""

import functools
import hashlib
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import types

from bayescoin.compile import cache, native
from bayescoin.compile.native import FLOATS, INTS, floats, free, inner, ints, malloc

# What follows a density's context: these two counts, and then the address of each array.
DIMENSION, SCALES, CENTRE, FRAME, INNER, FACTOR, SPLINES = range(7, 14)
MEAN, LEAN, SD, PIVOT = range(4)  # a spline's curves, each with an entry for every latent


class Sparse(NamedTuple):
    """A matrix's entries, in the order in which they are applied."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Spline(NamedTuple):
    """Of how far one coordinate is from the centre. Past its ends it stays level."""

    coordinate: int
    first: float  # its first knot,
    step: float  # and the distance to each next one
    powers: np.ndarray  # for each interval and each power from the third down: the four curves


class Transport(NamedTuple):
    """With y = frame @ z, latent i is centre + MEAN + LEAN × y + exp(SD) × x, summed over splines.

    x starts as exp(PIVOT) × the last entries of z, and then takes x[row] += value × x[column] for
    each entry of `factor`.
    """

    centre: np.ndarray
    frame: Sparse
    dimension: int
    inner: np.ndarray = np.empty(0, int)  # the latent coordinates
    factor: Sparse = Sparse(inner, inner, np.empty(0))
    splines: tuple[Spline, ...] = ()

    def packed(self) -> tuple[list[int], list[np.ndarray]]:
        """Its part of a context, and the arrays which that points into."""
        kept = list[np.ndarray]()

        def address(array: Any, kind: type = np.int64) -> int:
            kept.append(np.ascontiguousarray(array, kind))
            return kept[-1].ctypes.data

        def matrix(x: Sparse) -> int:
            parts = address(x.rows), address(x.columns), address(x.values, float)
            return address([len(x.values), *parts])

        splines = [
            (x.coordinate, len(x.powers), address(x[1:3], float), address(x.powers, float))
            for x in self.splines
        ]
        arrays = address(self.centre, float), matrix(self.frame)
        latents = address([len(self.inner), *self.inner.tolist()]), matrix(self.factor)
        return [self.dimension, len(splines), *arrays, *latents, address(splines)], kept


@inner
def _apply(matrix: Any, out: Any, x: Any) -> None:
    rows, columns, values = ints(matrix[1]), ints(matrix[2]), floats(matrix[3])
    for k in range(matrix[0]):
        out[rows[k]] += values[k] * x[columns[k]]


@inner
def _apply_transposed(matrix: Any, out: Any, x: Any) -> None:
    rows, columns, values = ints(matrix[1]), ints(matrix[2]), floats(matrix[3])
    for k in range(matrix[0] - 1, -1, -1):
        out[columns[k]] += values[k] * x[rows[k]]


@inner
def _interval(spline: Any, y: Any, width: int) -> tuple[Any, float, bool]:
    """The powers that hold at y, the distance into their interval, and whether y is inside."""
    first, step = floats(spline[2])[0], floats(spline[2])[1]
    place = (y[spline[0]] - first) / step
    inside = 0 < place < spline[1]
    place = place if inside else 0.0 if place <= 0 else float(spline[1])
    k = min(int(place), spline[1] - 1)
    return floats(spline[3] + 8 * 4 * width * k), (place - k) * step, inside


@inner
def _forward(context: Any, z: Any, work: int) -> float:
    """The log Jacobian. `work` gets u, y, the latents' four curves, and x."""
    n, latents = context[native.SIZE], ints(context[INNER])
    q, centre = latents[0], floats(context[CENTRE])
    u, y, curves = floats(work), floats(work + 8 * n), floats(work + 16 * n)
    x, width, total = floats(work + 8 * (2 * n + 4 * q)), 4 * q, 0.0
    for i in range(2 * n + width):
        u[i] = 0.0
    _apply(ints(context[FRAME]), y, z)
    for i in range(n):
        u[i] = centre[i] + y[i]
    for k in range(context[SCALES]):
        p, t, _ = _interval(ints(context[SPLINES] + 32 * k), y, width)
        for i in range(width):
            curves[i] += ((p[i] * t + p[width + i]) * t + p[2 * width + i]) * t + p[3 * width + i]
    for i in range(SD * q, width):
        total += curves[i]
        curves[i] = math.exp(curves[i])
    for i in range(q):
        x[i] = curves[PIVOT * q + i] * z[context[DIMENSION] - q + i]
    _apply(ints(context[FACTOR]), x, x)
    for i in range(q):
        j = latents[1 + i]
        u[j] = centre[j] + curves[i] + curves[LEAN * q + i] * y[j] + curves[SD * q + i] * x[i]
    return total


@inner
def _backward(context: Any, z: Any, work: int, slopes: Any, gradient: Any) -> None:
    """From the density's slopes in u, which are overwritten, to those of it and the Jacobian in z."""
    n, latents = context[native.SIZE], ints(context[INNER])
    q, outer = latents[0], context[DIMENSION] - latents[0]
    y, curves, width = floats(work + 8 * n), floats(work + 16 * n), 4 * q
    x = floats(work + 8 * (2 * n + width))
    for i in range(q):  # each curve, and x, gives way to the slope in it
        j = latents[1 + i]
        slope, lean, sd = slopes[j], curves[LEAN * q + i], curves[SD * q + i]
        curves[i], curves[LEAN * q + i] = slope, slope * y[j]
        curves[SD * q + i], x[i], slopes[j] = slope * sd * x[i] + 1, slope * sd, slope * lean
    _apply_transposed(ints(context[FACTOR]), x, x)
    for i in range(q):
        gradient[outer + i] = x[i] * curves[PIVOT * q + i]
        curves[PIVOT * q + i] = gradient[outer + i] * z[outer + i] + 1
    for k in range(context[SCALES]):
        spline, total = ints(context[SPLINES] + 32 * k), 0.0
        p, t, inside = _interval(spline, y, width)
        for i in range(width * inside):
            total += curves[i] * ((3 * t * p[i] + 2 * p[width + i]) * t + p[2 * width + i])
        slopes[spline[0]] += total
    for i in range(outer):
        gradient[i] = 0.0
    _apply_transposed(ints(context[FRAME]), gradient, slopes)


@inner
def _workspace(context: Any) -> tuple[int, int]:
    """Its address, and that of the spare vector at its end."""
    used = 8 * (2 * context[native.SIZE] + 5 * ints(context[INNER])[0])
    work = malloc(used + 8 * context[native.SIZE])
    return work, work + used


def _density(size: int, z: Any, gradient: Any, value: Any, context: Any) -> int:
    work, slopes = _workspace(context)
    value[0] = total = _forward(context, z, work) + native.point(context, work, slopes)
    _backward(context, z, work, floats(slopes), gradient)
    free(work)
    for j in range(size):
        total += gradient[j]
    return 0 if math.isfinite(total) else 4  # a positive code is a divergence to nutpie


def _inputs(size: int, expanded: int, z: Any, out: Any, context: Any) -> int:
    work, _ = _workspace(context)
    _forward(context, z, work)
    u, lower, upper = floats(work), floats(context[native.LOWER]), floats(context[native.UPPER])
    for i in range(expanded):
        out[i] = native.bound(u[i], lower[i], upper[i])[0]
    free(work)
    return 0


@functools.cache
def compiled() -> tuple[Any, Any]:
    """For nutpie: the density with its gradient at z, and the kernel's inputs there."""
    key = native.SOURCE + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
    density = types.int64(types.int64, FLOATS, FLOATS, FLOATS, INTS)
    inputs = types.int64(types.int64, types.int64, FLOATS, FLOATS, INTS)
    return cache.compiled(_density, density, key), cache.compiled(_inputs, inputs, key)
