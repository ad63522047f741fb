"""The machine code that every model shares: bounds and Jacobians around its kernel.

These functions take raw pointers, because nutpie calls them from its own threads and because
Numba compiles pointer arithmetic several times faster than array code.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayescoin.compile import cache

FLOATS, INTS = types.CPointer(types.float64), types.CPointer(types.int64)
SOURCE = cache.source_of(__file__)

# A context is an array of addresses and counts, in this order.
POINT, KERNEL, TABLE, SIZE, WEIGHTS, LOWER, UPPER, JACOBIAN, STOPPED = range(LENGTH := 9)
DIVERGED = 4  # to nutpie, any positive code
# After the terms' three weights comes a flag that the kernel raised, then the inputs it raised at.
RAISED = 3


def _caster(kind: Any) -> Any:
    def cast(context: Any, address: Any) -> Any:
        def build(codegen: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], codegen.get_value_type(kind))

        return kind(types.int64), build

    return intrinsic(cast)


floats, ints, anything = _caster(FLOATS), _caster(INTS), _caster(types.voidptr)


@intrinsic
def _call(context: Any, function: Any, arguments: Any) -> Any:
    """The C function at an address, which gives a float."""

    def build(codegen: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.DoubleType(), [x.type for x in given])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), given)

    return types.float64(types.int64, arguments), build


malloc = types.ExternalFunction("malloc", types.int64(types.int64))
free = types.ExternalFunction("free", types.void(types.int64))


@intrinsic
def clear_python_error(context: Any) -> Any:
    def build(codegen: Any, builder: Any, signature: Any, args: Any) -> None:
        python = codegen.get_python_api(builder)
        state = python.gil_ensure()
        python.err_clear()
        python.gil_release(state)

    return types.void(), build


def tuple_of(items: list[str]) -> str:
    """In source text. Python builds one of over 30 items in a way that Numba cannot follow."""
    parts = itertools.batched(items, 30, strict=False)
    return " + ".join(f"({', '.join(some)},)" for some in parts)


_UNWRAPPED: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
_UNWRAPPED["forceinline"] = True  # a call might raise, for which Numba would start its runtime
inner = numba.njit(**_UNWRAPPED)
reordered = numba.njit(**_UNWRAPPED, fastmath={"reassoc", "contract"})  # for a quick sum


@inner
def bound(u: float, lower: float, upper: float) -> tuple[float, float, float]:
    """The value within its bounds, its derivative, and the derivative of that one's log."""
    if lower == upper:
        return lower, 1.0, 0.0
    if lower == -np.inf and upper == np.inf:
        return u, 1.0, 0.0
    if upper == np.inf:
        return lower + math.exp(u), math.exp(u), 1.0
    if lower == -np.inf:
        return upper - math.exp(-u), math.exp(-u), -1.0
    width, share, tilt = upper - lower, 1 / (1 + math.exp(abs(u))), math.tanh(u / 2)
    # Measure from the nearest of the two ends and the middle, where the digits are.
    x = lower + width * share if u < 0 else upper - width * share
    if abs(u) < 1:
        x = (lower + upper) / 2 + width / 2 * tilt
    return x, width * share * (1 - share), -tilt


def _point(context: Any, at: int, out: int) -> float:
    n, u, slope = context[SIZE], floats(at), floats(out)
    lower, upper = floats(context[LOWER]), floats(context[UPPER])
    jacobian, scratch = floats(context[JACOBIAN]), malloc(8 * 3 * n)
    x = floats(scratch)
    for i in range(n):
        x[i], x[n + i], x[2 * n + i] = bound(u[i], lower[i], upper[i])
        slope[i] = 0.0
    value = _call(context[KERNEL], (context[TABLE], context[WEIGHTS], scratch, out))
    weights = floats(context[WEIGHTS])
    if weights[RAISED] == 1:
        weights[RAISED] = 2
        for i in range(n):
            weights[RAISED + 1 + i] = x[i]
    for i in range(n):
        slope[i] = slope[i] * x[n + i] if lower[i] < upper[i] else 0.0
        if jacobian[i]:
            value += math.log(x[n + i])
            slope[i] += x[2 * n + i]
    free(scratch)
    return value


@inner
def evaluated(context: Any, at: int, out: int) -> float:
    """The density at one point, with its slopes. Called by address, it is compiled only once."""
    return np.nan if context[STOPPED] else _call(context[POINT], (context, at, out))


@inner
def status(size: int, gradient: Any, value: float) -> int:
    for j in range(size):
        value += gradient[j]
    return 0 if math.isfinite(value) else DIVERGED


def _points(address: int, count: int, at: int, values: int, slopes: int) -> None:
    context, out = ints(address), floats(values)
    for i in range(count):
        offset = 8 * i * context[SIZE]
        value = evaluated(context, at + offset, slopes + offset)
        out[i] = value if math.isfinite(value) else -np.inf


def _bounded(address: int, count: int, at: int, values: int, slopes: int) -> None:
    context, u, x, slope = ints(address), floats(at), floats(values), floats(slopes)
    n, lower, upper = context[SIZE], floats(context[LOWER]), floats(context[UPPER])
    for i in range(count * n):
        x[i], slope[i], _ = bound(u[i], lower[i % n], upper[i % n])


@functools.cache
def shared(name: str) -> Any:
    batch, one = types.void(*[types.int64] * 5), types.float64(INTS, types.int64, types.int64)
    each: dict = {"point": (_point, one), "points": (_points, batch), "bounded": (_bounded, batch)}
    function, signature = each[name]
    return cache.compiled(lambda: function, signature, SOURCE + name)


def for_nutpie(density: Callable, coordinates: Callable, key: str) -> tuple[Any, Any]:
    """The density with its gradient at the sampler's z, and u there."""
    count, key = types.int64, SOURCE + key
    return (
        cache.compiled(lambda: density, count(count, FLOATS, FLOATS, FLOATS, INTS), key),
        cache.compiled(lambda: coordinates, count(count, count, FLOATS, FLOATS, INTS), key),
    )
