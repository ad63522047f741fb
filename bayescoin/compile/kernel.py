"""One compiled function for a weighted sum of log-density terms and its gradient.

It is cached on disk under the structure of the undifferentiated graph, so that a later process
skips the gradient, the rewrites and the compiler alike.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from pytensor.graph.rewriting.basic import PatternNodeRewriter, in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.cache import compile_numba_function_src

from bayescoin.compile import cache, graphs, native
from bayescoin.compile.graphs import Graph, building, without_trigamma
from bayescoin.errors import hushed

_RECIPE = cache.source_of(__file__, graphs.__file__)
_KERNELS: dict[str, Any] = {}


def compile_kernel(parameters: Graph, numbers: Graph, terms: Graph, held: Graph = ()) -> Any:
    """A C function of four addresses: `table`, the terms' weights, the point, and the gradient.

    The parameters that are `held` get no gradient.
    """
    needs = (set(ancestors([term])).difference(held) for term in terms)
    uses = [[x for x in parameters if x in own] for own in needs]
    inputs, source = [*parameters, *numbers], _source(parameters, numbers, uses)
    try:
        key = "".join([cache.fingerprint(inputs, terms), source, native.SOURCE, _RECIPE])
    except cache.Opaque:
        key = None
    if key in _KERNELS:
        return _KERNELS[key]
    scope = {"__name__": __name__, "np": np, "carray": numba.carray, "native": native, "add": _add}
    function = compile_numba_function_src(source, "kernel", scope)

    def attempt(parts_cached: bool) -> Any:
        def prepare() -> None:
            with building(numba__cache=parts_cached, numba__fastmath=True), pm.Model(model=None):
                scope["graph"] = _differentiate(inputs, terms, uses)

        with hushed():
            return cache.compiled(function, types.float64(*[types.int64] * 4), key, prepare)

    # PyTensor keeps each operation's code too, but under weaker keys and with no checksum.
    parts_cached = key is not None and pytensor.config.numba__cache
    try:
        kernel = attempt(parts_cached)
    except Exception:
        if not parts_cached:
            raise
        kernel = attempt(False)
    return _KERNELS.setdefault(key, kernel) if key else kernel


def table(shapes: Sequence[tuple[int, ...]], numbers: Sequence[np.ndarray]) -> np.ndarray:
    """Each parameter's offset and each array's address, with their shapes, for the kernel."""
    entries, offset = [], 0
    for shape in shapes:
        entries += [offset, *shape]
        offset += int(np.prod(shape, dtype=int)) if shape else 1
    for array in numbers:
        entries += [array.ctypes.data, *array.shape]
    return np.array(entries, dtype=np.int64)


def _differentiate(inputs: Graph, terms: Graph, uses: Sequence[Graph]) -> Any:
    from pytensor.link.numba.dispatch import numba_funcify

    # A Bernoulli row needs the log-probability of its own outcome only, which halves its cost.
    one_softplus = PatternNodeRewriter(
        (pt.switch, "case", (pt.neg, (pt.softplus, "a")), (pt.neg, (pt.softplus, "b"))),
        (pt.neg, (pt.softplus, (pt.switch, "case", "a", "b"))),
    )
    outputs = []
    for term, used in zip(terms, uses, strict=True):
        term = rewrite_graph(
            graphs.stabilised(term), include=(), custom_rewrite=in2out(one_softplus)
        )
        slopes = pytensor.grad(term, used, disconnected_inputs="ignore") if used else []
        outputs += [term, *(slope.ravel() if slope.ndim else slope for slope in slopes)]
    function = pm.compile(inputs, without_trigamma(outputs), mode="NUMBA", on_unused_input="ignore")
    return numba_funcify(function.maker.fgraph)


@native.inner
def _add(gradient: Any, offset: int, weight: float, slope: np.ndarray) -> None:
    for i in range(len(slope)):
        gradient[offset + i] += weight * slope[i]


def _source(parameters: Graph, numbers: Graph, uses: Sequence[Graph]) -> str:
    arguments, place, at = [], {}, 0
    for x in [*parameters, *numbers]:
        address = f"point + 8 * t[{at}]" if x in parameters else f"t[{at}]"
        shape = "".join(f"t[{at + 1 + axis}], " for axis in range(x.ndim))
        arguments.append(f"carray(native.anything({address}), ({shape}), np.{x.dtype})")
        place[x] = f"t[{at}]"
        at += 1 + x.ndim
    # Python builds a call or a tuple of more than 30 items in a way that Numba cannot follow.
    tuples = [f"({', '.join(some)},)" for some in itertools.batched(arguments, 30)]
    lines = [
        "def kernel(table, weights, point, gradient):",
        "    t, w, g = native.ints(table), native.floats(weights), native.floats(gradient)",
        f"    arguments = {' + '.join(tuples)}",
        "    try:",
        "        out = graph(*arguments)",
        "    except Exception:",
        "        w[native.RAISED] = 1.0",
        "        return np.nan",
        # Numba does not catch what an Op's Python code raises: it goes on with empty results.
        "    if out[0].size == 0:",
        "        native.clear_python_error()",
        "        w[native.RAISED] = 1.0",
        "        return np.nan",
        "    value = 0.0",
    ]
    at = 0
    for k, used in enumerate(uses):
        # A term of weight zero is left out, not multiplied: it may be infinite.
        lines += [f"    if w[{k}] != 0:", f"        value += w[{k}] * out[{at}].item()"]
        for i, x in enumerate(used, at + 1):
            vector = f"        add(g, {place[x]}, w[{k}], out[{i}])"
            lines.append(vector if x.ndim else f"        g[{place[x]}] += w[{k}] * out[{i}].item()")
        at += 1 + len(used)
    return "\n".join([*lines, "    return value"])
