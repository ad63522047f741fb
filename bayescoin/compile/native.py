"""The machine code that every model shares: bounds and Jacobians around its kernel.

These functions take raw pointers, because nutpie calls them from its own threads and because
Numba compiles pointer arithmetic several times faster than array code.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bayescoin.compile import cache

FLOATS, INTS = types.CPointer(types.float64), types.CPointer(types.int64)
SOURCE = cache.source_of(__file__)

# A context is an array of addresses and counts, in this order.
KERNEL, TABLE, SIZE, WEIGHTS, LOWER, UPPER, JACOBIAN = range(7)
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
def _call(context: Any, kernel: Any, table: Any, weights: Any, x: Any, slope: Any) -> Any:
    def build(codegen: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [arg.type for arg in args[1:]])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.float64(*[types.int64] * 5), build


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


inner = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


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


@inner
def point(context: Any, at: int, out: int) -> float:
    n, u, slope = context[SIZE], floats(at), floats(out)
    lower, upper = floats(context[LOWER]), floats(context[UPPER])
    jacobian, scratch = floats(context[JACOBIAN]), malloc(8 * 3 * n)
    x = floats(scratch)
    for i in range(n):
        x[i], x[n + i], x[2 * n + i] = bound(u[i], lower[i], upper[i])
        slope[i] = 0.0
    value = _call(context[KERNEL], context[TABLE], context[WEIGHTS], scratch, out)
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


def _points(address: int, count: int, at: int, values: int, slopes: int) -> None:
    context, out = ints(address), floats(values)
    for i in range(count):
        offset = 8 * i * context[SIZE]
        value = point(context, at + offset, slopes + offset)
        out[i] = value if math.isfinite(value) else -np.inf


def _bounded(address: int, count: int, at: int, values: int, slopes: int) -> None:
    context, u, x, slope = ints(address), floats(at), floats(values), floats(slopes)
    n, lower, upper = context[SIZE], floats(context[LOWER]), floats(context[UPPER])
    for i in range(count * n):
        x[i], slope[i], _ = bound(u[i], lower[i % n], upper[i % n])


@functools.cache
def shared(name: str) -> Any:
    function = {"points": _points, "bounded": _bounded}[name]
    return cache.compiled(function, types.void(*[types.int64] * 5), SOURCE + name)
