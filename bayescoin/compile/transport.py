"""The map from the sampler's z, in which a hierarchy is nearly round, to a density's u.

Given the other parameters, latents are nearly normal, with a mean and a Cholesky factor that change
with the scales of the hierarchy. Splines follow that change, so that each latent is centred where
its data are strong and non-centred where they are not.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from bayescoin.compile import cache, native
from bayescoin.compile.native import floats, free, inner, ints, malloc

# What follows a density's context: three counts, and then the address of each array.
DIMENSION, WIDTH, SCALES, LEVEL, FRAME, INNER, FACTOR, WARPS, SPLINES = range(
    native.LENGTH, native.LENGTH + 9
)


class Sparse(NamedTuple):
    """A matrix's entries, in the order in which they are applied."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Sparse:
        rows, columns = matrix.nonzero()
        return cls(rows, columns, matrix[rows, columns])


class Spline(NamedTuple):
    """Of one entry of z."""

    entry: int
    first: float  # its first knot,
    step: float  # and the distance to each next one
    powers: np.ndarray  # for each interval, and each power from the third down


class Transport(NamedTuple):
    """With y = frame @ (exp(stretch) × z), u is mean + y.

    But a latent is exp(centring) × (mean + lean × y) + exp(sd) × x, where x starts as exp(pivot) ×
    the last entries of z, and takes x[row] += value × x[column] for each entry of `factor`.

    The *curves* are `level` plus the splines. They hold the mean; the latents' lean, centring, sd
    and pivot; the stretch of z's other entries; and, if they go on, the factor's values.
    A spline stays level past its ends. Before all this, each one's entry of z goes through its
    *warp*, which makes that scale's skewed posterior normal, and goes on straight past its ends.
    """

    centre: np.ndarray  # u where z is zero
    level: np.ndarray
    frame: Sparse
    dimension: int
    inner: np.ndarray = np.empty(0, int)  # the latent coordinates
    factor: Sparse = Sparse(inner, inner, np.empty(0))
    splines: tuple[Spline, ...] = ()
    warps: tuple[Spline, ...] = ()

    @classmethod
    def linear(cls, centre: np.ndarray, frame: Sparse, dimension: int) -> Transport:
        return cls(centre, np.append(centre, np.zeros(dimension)), frame, dimension)

    @staticmethod
    @functools.cache
    def compiled() -> tuple[Any, Any]:
        return native.for_nutpie(_density, _coordinates, cache.source_of(__file__))

    def packed(self) -> tuple[list[int], list[np.ndarray]]:
        """Its part of a context, and the arrays which that points into."""
        kept = list[np.ndarray]()

        def address(array: Any, kind: type = np.int64) -> int:
            kept.append(np.ascontiguousarray(array, kind))
            return kept[-1].ctypes.data

        def matrix(x: Sparse) -> int:
            parts = address(x.rows), address(x.columns), address(x.values, float)
            return address([len(x.values), *parts])

        def curves(each: tuple[Spline, ...]) -> int:
            about = [(address(x[1:3], float), address(x.powers, float)) for x in each]
            return address(
                [(x.entry, len(x.powers), *at) for x, at in zip(each, about, strict=True)]
            )

        counts = self.dimension, len(self.level), len(self.splines)
        latents = address(np.append(len(self.inner), self.inner)), matrix(self.factor)
        linear = address(self.level, float), matrix(self.frame)
        return [*counts, *linear, *latents, curves(self.warps), curves(self.splines)], kept


@inner
def _parts(context: Any, work: int) -> tuple:
    """Of a workspace: u, y, x and the curves; the latents' curves; the stretch and the values."""
    n, q = context[native.SIZE], ints(context[INNER])[0]
    vectors = floats(work), floats(work + 8 * n), floats(work + 16 * n), floats(work + 24 * n)
    at, each, fixed = work + 32 * n, 8 * q, n + 3 * q + context[DIMENSION]
    latents = floats(at), floats(at + each), floats(at + 2 * each), floats(at + 3 * each)
    values = work + 8 * (3 * n + fixed) if context[WIDTH] > fixed else ints(context[FACTOR])[3]
    return vectors, latents, floats(at + 4 * each), floats(values)


@inner
def _entries(address: int) -> tuple:
    matrix = ints(address)
    return matrix[0], ints(matrix[1]), ints(matrix[2]), floats(matrix[3])


@inner
def _interval(spline: Any, z: Any, width: int) -> tuple[Any, float, bool]:
    """The powers that hold at z, the distance into their interval, and whether z is inside."""
    first, step = floats(spline[2])[0], floats(spline[2])[1]
    place = (z[spline[0]] - first) / step
    inside = 0 < place < spline[1]
    place = place if inside else 0.0 if place <= 0 else float(spline[1])
    k = min(int(place), spline[1] - 1)
    return floats(spline[3] + 8 * 4 * width * k), (place - k) * step, inside


@inner
def _warp(context: Any, k: int, z: Any) -> tuple[int, float, float, float]:
    """Its entry of z, and its value and first two derivatives there."""
    spline = ints(context[WARPS] + 32 * k)
    p, t, inside = _interval(spline, z, 1)
    first, step, slope = (
        floats(spline[2])[0],
        floats(spline[2])[1],
        (3 * t * p[0] + 2 * p[1]) * t + p[2],
    )
    beyond = z[spline[0]] - min(max(z[spline[0]], first), first + spline[1] * step)
    value = ((p[0] * t + p[1]) * t + p[2]) * t + p[3] + slope * beyond
    return spline[0], value, slope, (6 * t * p[0] + 2 * p[1]) * inside


@inner
def _forward(context: Any, given: Any, z: Any, work: int) -> float:
    """Fill z and the workspace from what the sampler has `given`, and return the log Jacobian."""
    total = 0.0
    for i in range(context[DIMENSION]):
        z[i] = given[i]
    for k in range(context[SCALES]):
        entry, value, slope, _ = _warp(context, k, given)
        z[entry], total = value, total + math.log(slope)
    (u, y, x, curves), (lean, centring, sd, pivot), stretch, values = _parts(context, work)
    latents, width, level = ints(context[INNER]), context[WIDTH], floats(context[LEVEL])
    n, q, outer = context[native.SIZE], latents[0], context[DIMENSION] - latents[0]
    for i in range(width):
        curves[i] = level[i]
    for k in range(context[SCALES]):
        p, t, _ = _interval(ints(context[SPLINES] + 32 * k), z, width)
        for i in range(width):
            curves[i] += ((p[i] * t + p[width + i]) * t + p[2 * width + i]) * t + p[3 * width + i]
    for i in range(2 * q + outer):  # the sd, the pivot and the stretch
        total += sd[i]
    for i in range(3 * q + outer):
        centring[i] = math.exp(centring[i]) if centring[i] else 1.0
    for i in range(n):
        y[i] = 0.0
    count, rows, columns, frame = _entries(context[FRAME])
    for k in range(count):
        y[rows[k]] += frame[k] * stretch[columns[k]] * z[columns[k]]
    for i in range(n):
        u[i] = curves[i] + y[i]
    for i in range(q):
        x[i] = pivot[i] * z[outer + i]
    count, rows, columns, _ = _entries(context[FACTOR])
    for k in range(count):
        x[rows[k]] += values[k] * x[columns[k]]
    for i in range(q):
        j = latents[1 + i]
        u[j] = centring[i] * (curves[j] + lean[i] * y[j]) + sd[i] * x[i]
    return total


@inner
def _backward(context: Any, given: Any, z: Any, work: int, slopes: Any, gradient: Any) -> None:
    """From the density's slopes in u to those, with the Jacobian's, in z.

    Each curve gives way to the slope in it, `slopes` to those in y, and u to those in x.
    """
    (pull, y, x, curves), (lean, centring, sd, pivot), stretch, values = _parts(context, work)
    latents, width = ints(context[INNER]), context[WIDTH]
    n, q, outer = context[native.SIZE], latents[0], context[DIMENSION] - latents[0]
    for i in range(q):
        j = latents[1 + i]
        pull[i], slopes[j] = slopes[j] * sd[i], slopes[j] * centring[i]
        sd[i], centring[i] = pull[i] * x[i] + 1, slopes[j] * (curves[j] + lean[i] * y[j])
    for i in range(n):
        curves[i] = slopes[i]
    for i in range(q):
        j = latents[1 + i]
        slopes[j], lean[i] = slopes[j] * lean[i], slopes[j] * y[j]
    count, rows, columns, _ = _entries(context[FACTOR])
    for k in range(count - 1, -1, -1):
        pull[columns[k]] += values[k] * pull[rows[k]]
    for k in range(width - n - 4 * q - outer):
        values[k] = pull[rows[k]] * x[columns[k]]
    for i in range(q):
        gradient[outer + i] = pull[i] * pivot[i]
        pivot[i] = gradient[outer + i] * z[outer + i] + 1
    for i in range(outer):
        gradient[i] = 0.0
    count, rows, columns, frame = _entries(context[FRAME])
    for k in range(count):
        gradient[columns[k]] += frame[k] * slopes[rows[k]]
    for i in range(outer):
        gradient[i] *= stretch[i]
        stretch[i] = gradient[i] * z[i] + 1
    for k in range(context[SCALES]):
        spline, total = ints(context[SPLINES] + 32 * k), 0.0
        p, t, inside = _interval(spline, z, width)
        for i in range(width * inside):
            total += curves[i] * ((3 * t * p[i] + 2 * p[width + i]) * t + p[2 * width + i])
        entry, _, slope, bend = _warp(context, k, given)
        gradient[entry] = (gradient[entry] + total) * slope + bend / slope


@inner
def _workspace(context: Any) -> tuple[int, Any, int]:
    """Its address, and two spare vectors at its end: one as it is, and the other's address."""
    n, used = context[native.SIZE], 8 * (3 * context[native.SIZE] + context[WIDTH])
    work = malloc(used + 16 * n)
    return work, floats(work + used), work + used + 8 * n


def _density(size: int, given: Any, gradient: Any, value: Any, context: Any) -> int:
    work, z, slopes = _workspace(context)
    value[0] = _forward(context, given, z, work) + native.evaluated(context, work, slopes)
    _backward(context, given, z, work, floats(slopes), gradient)
    free(work)
    return native.status(size, gradient, value[0])


def _coordinates(size: int, expanded: int, given: Any, out: Any, context: Any) -> int:
    work, z, _ = _workspace(context)
    _forward(context, given, z, work)
    for i in range(expanded):
        out[i] = floats(work)[i]
    free(work)
    return 0
