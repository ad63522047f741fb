"""The map from the sampler's z to a density's u where that is linear, as it is with no latents."""

import functools
from typing import Any, NamedTuple

import numpy as np

from bayescoin.compile import cache, native
from bayescoin.compile.native import floats, free, inner, ints, malloc

# What follows a density's context.
CENTRE, FRAME, ENDS = range(native.LENGTH, native.LENGTH + 3)


class Whitening(NamedTuple):
    """u = centre + frame @ z."""

    centre: np.ndarray
    frame: np.ndarray

    @property
    def dimension(self) -> int:
        return self.frame.shape[1]

    def packed(self) -> tuple[list[int], list[np.ndarray]]:
        """Its part of a context, and the arrays which that points into."""
        # The frame is mostly triangular, so each column is read only to its last entry.
        ends = (np.arange(1, len(self.frame) + 1)[:, None] * (self.frame != 0)).max(axis=0)
        arrays = [*(np.array(x, float, order="F") for x in self), ends.astype(np.int64)]
        return [x.ctypes.data for x in arrays], arrays

    @staticmethod
    @functools.cache
    def compiled() -> tuple[Any, Any]:
        return native.for_nutpie(_density, _coordinates, cache.source_of(__file__))


@inner
def _place(context: Any, size: int, z: Any) -> int:
    """The address of u, which is followed by room for its slopes."""
    n, centre = context[native.SIZE], floats(context[CENTRE])
    work = malloc(16 * n)
    u = floats(work)
    for i in range(n):
        u[i] = centre[i]
    for k in range(size):
        column, step = floats(context[FRAME] + 8 * n * k), z[k]
        for i in range(ints(context[ENDS])[k]):
            u[i] += column[i] * step
    return work


@native.reordered
def _dot(n: int, x: Any, y: Any) -> float:
    total = 0.0
    for i in range(n):
        total += x[i] * y[i]
    return total


def _density(size: int, z: Any, gradient: Any, value: Any, context: Any) -> int:
    n, work = context[native.SIZE], _place(context, size, z)
    value[0] = native.evaluated(context, work, work + 8 * n)
    for k in range(size):
        column = floats(context[FRAME] + 8 * n * k)
        gradient[k] = _dot(ints(context[ENDS])[k], column, floats(work + 8 * n))
    free(work)
    return native.status(size, gradient, value[0])


def _coordinates(size: int, expanded: int, z: Any, out: Any, context: Any) -> int:
    work = _place(context, size, z)
    for i in range(expanded):
        out[i] = floats(work)[i]
    free(work)
    return 0
