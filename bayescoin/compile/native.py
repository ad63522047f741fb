"""The machine code that every model shares: bounds, Jacobians and whitening around its kernel.

These functions take raw pointers, because nutpie calls them from its own threads and because
Numba compiles pointer arithmetic several times faster than array code.
"""

import functools
import hashlib
import math
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from bayescoin.compile import cache

FLOATS, INTS = types.CPointer(types.float64), types.CPointer(types.int64)
SOURCE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()

# A context is an array of addresses and counts, in this order.
KERNEL, TABLE, SIZE, WEIGHTS, LOWER, UPPER, JACOBIAN = range(7)
CENTRE, ENTRIES, ROWS, COLUMNS, FRAME = range(7, 12)  # the sampler's whitening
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


@intrinsic
def _stack(context: Any, count: Any) -> Any:
    """The address of scratch space that lasts until the function returns."""

    def build(codegen: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.alloca(ir.DoubleType(), args[0]), ir.IntType(64))

    return types.int64(types.int64), build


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
def _bound(u: float, lower: float, upper: float) -> tuple[float, float, float]:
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
def _point(context: Any, at: int, out: int) -> float:
    n, u, slope = context[SIZE], floats(at), floats(out)
    lower, upper = floats(context[LOWER]), floats(context[UPPER])
    jacobian, scratch = floats(context[JACOBIAN]), _stack(3 * n)
    x = floats(scratch)
    for i in range(n):
        x[i], x[n + i], x[2 * n + i] = _bound(u[i], lower[i], upper[i])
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
    return value


def _points(address: int, count: int, at: int, values: int, slopes: int) -> None:
    context, out = ints(address), floats(values)
    for i in range(count):
        offset = 8 * i * context[SIZE]
        value = _point(context, at + offset, slopes + offset)
        out[i] = value if math.isfinite(value) else -np.inf


def _bounded(address: int, count: int, at: int, values: int, slopes: int) -> None:
    context, u, x, slope = ints(address), floats(at), floats(values), floats(slopes)
    n, lower, upper = context[SIZE], floats(context[LOWER]), floats(context[UPPER])
    for i in range(count * n):
        x[i], slope[i], _ = _bound(u[i], lower[i % n], upper[i % n])


def _whitened(size: int, z: Any, gradient: Any, value: Any, context: Any) -> int:
    n, centre, frame = context[SIZE], floats(context[CENTRE]), floats(context[FRAME])
    rows, columns = ints(context[ROWS]), ints(context[COLUMNS])
    scratch = _stack(2 * n)
    u = floats(scratch)
    for i in range(n):
        u[i] = 0.0
    for k in range(context[ENTRIES]):
        u[rows[k]] += frame[k] * z[columns[k]]
    for i in range(n):
        u[i] += centre[i]
    value[0] = total = _point(context, scratch, scratch + 8 * n)
    for j in range(size):
        gradient[j] = 0.0
    for k in range(context[ENTRIES]):
        gradient[columns[k]] += frame[k] * u[n + rows[k]]
    for j in range(size):
        total += gradient[j]
    return 0 if math.isfinite(total) else 4  # a positive code is a divergence to nutpie


def _copy(size: int, expanded: int, z: Any, out: Any, context: Any) -> int:
    for j in range(size):
        out[j] = z[j]
    return 0


_BATCH = types.void(*[types.int64] * 5)
_SHARED: dict[str, Any] = {
    "points": (_points, _BATCH),
    "bounded": (_bounded, _BATCH),
    "whitened": (_whitened, types.int64(types.int64, FLOATS, FLOATS, FLOATS, INTS)),
    "copy": (_copy, types.int64(types.int64, types.int64, FLOATS, FLOATS, INTS)),
}


@functools.cache
def shared(name: str) -> Any:
    function, signature = _SHARED[name]
    return cache.compiled(function, signature, SOURCE + name)
