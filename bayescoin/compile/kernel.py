"""One compiled function for a weighted sum of log-density terms and its gradient.

It is cached on disk under the structure of the undifferentiated graph, so that a later process
skips the gradient, the rewrites and the compiler alike.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from numba import types

from bayescoin.compile import cache
from bayescoin.compile.graphs import Graph, building
from bayescoin.errors import hushed

_RECIPE = cache.source_of(*sorted(Path(__file__).parent.glob("*.py")))
_KERNELS: dict[str, Any] = {}


def compile_kernel(parameters: Graph, numbers: Graph, terms: Graph, held: Graph = ()) -> Any:
    """A C function of four addresses: `table`, the terms' weights, the point, and the gradient.

    The parameters that are `held` get no gradient.
    """
    try:
        about = cache.fingerprint([*parameters, *numbers], terms), [x in held for x in parameters]
        key = f"{about}{_RECIPE}"
    except cache.Opaque:
        key = None
    if key in _KERNELS:
        return _KERNELS[key]

    def attempt(parts_cached: bool) -> Any:
        def written() -> Any:
            from bayescoin.compile import source  # which a cached kernel does not need

            with building(numba__cache=parts_cached, numba__fastmath=True), pm.Model(model=None):
                return source.kernel(parameters, numbers, terms, held)

        with hushed():
            return cache.compiled(written, types.float64(*[types.int64] * 4), key)

    # PyTensor keeps each operation's code too, but under weaker keys and with no checksum.
    parts_cached = key is not None and pytensor.config.numba__cache
    try:
        kernel = attempt(parts_cached)
    except Exception:
        if not parts_cached:
            raise
        kernel = attempt(False)
    return _KERNELS.setdefault(key, kernel) if key else kernel


def is_plain(kernel: Any) -> bool:
    """Whether it holds no code of the user's, which might not bear being run in two threads."""
    return kernel in _KERNELS.values()


def table(shapes: Sequence[tuple[int, ...]], numbers: Sequence[np.ndarray]) -> np.ndarray:
    """Each parameter's offset and each array's address, with their shapes, for the kernel.

    The arrays are stored by column.
    """
    entries, offset = [], 0
    for shape in shapes:
        entries += [offset, *shape]
        offset += int(np.prod(shape, dtype=int)) if shape else 1
    for array in numbers:
        entries += [array.ctypes.data, *array.shape]
    return np.array(entries, dtype=np.int64)
