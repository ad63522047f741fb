"""PyTensor's scalar operations on lanes.

The C library takes one number at a time, so the functions that densities lean on are written out.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from scipy import special

from bayescoin.compile.lanes import FLOAT, Lanes, alike, library, seldom, where

FRACTION, BIAS = 52, 1023  # of a float: the bits of its fraction, and what its exponent adds
ROUNDER = 1.5 * 2.0**FRACTION  # a sum with it is rounded to an integer, which its last bits hold
# log 2 in two parts. The first ends in zeros, so that its product with an exponent is exact.
LOG_2, LOG_2_REST = 6.93147180369123816490e-01, 1.90821492927058770002e-10
EXP_RANGE = -746.0, 710.0  # beyond it, the result is 0 or infinite
# Each series stops where its next term is below 1e-16 of the whole.
EXPM1 = [1 / math.factorial(k) for k in range(1, 14)]  # within log(2) / 2 of zero
ATANH = [2 / (2 * k + 1) for k in range(1, 11)]  # of (m - 1) / (m + 1), for m within √2 of one
STIRLING = 8  # from here on, so many terms of his series do
BERNOULLI = {k: float(special.bernoulli(k)[k]) for k in range(2, 2 * STIRLING + 1, 2)}
# Shepherd and Laframboise (1981): (1 + 2x) erfcx(x) is nearly a polynomial in (x - k) / (x + k).
ERFCX_MIDDLE, ERFCX_DEGREE = 3.75, 24


def _bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


def _polynomial(x: Lanes, coefficients: Sequence[Any]) -> Any:
    """Estrin's scheme, whose steps need not wait for each other. The constant term comes first."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = itertools.batched(coefficients, 2, strict=False)
    return _polynomial(x * x, [pair[0] + pair[1] * x if pair[1:] else pair[0] for pair in pairs])


def _for(name: str) -> Callable[[Callable], Callable]:
    """The decorated function stands in for the C library's, where there is more than one lane."""

    def decorate(wide: Callable) -> Callable:
        def function(*given: Lanes) -> Lanes:
            each = alike(*given, at_least=FLOAT)
            return library(name, *each) if each[0].width == 1 else wide(*each)

        return function

    return decorate


def maximum(x: Lanes, y: Any) -> Lanes:
    return where((x >= y) | ~x.equals(x), x, y)


def minimum(x: Lanes, y: Any) -> Lanes:
    return where((x <= y) | ~x.equals(x), x, y)


def clip(x: Lanes, low: Any, high: Any) -> Lanes:
    return where(x < low, low, where(x > high, high, x))


def _expm1_near_zero(x: Lanes) -> Lanes:
    return x * _polynomial(x, EXPM1)


@_for("exp")
def exp(x: Lanes) -> Lanes:
    """2^k exp(r), for the integer k that leaves the least r."""
    x = clip(x, *EXP_RANGE)
    rounded = x * (1 / math.log(2)) + ROUNDER
    k = rounded - ROUNDER
    result = 1 + _expm1_near_zero(x - k * LOG_2 - k * LOG_2_REST)
    # 2^k is applied in two halves, as it may itself be too large or too small for a float.
    exponents = rounded.bits() + (2 * BIAS - _bits(ROUNDER))
    half = exponents >> 1
    return result * (half << FRACTION).bits() * ((exponents - half) << FRACTION).bits()


@_for("expm1")
def expm1(x: Lanes) -> Lanes:
    return where(abs(x) < math.log(2) / 2, _expm1_near_zero(x), exp(x) - 1)


@_for("log")
def log(x: Lanes) -> Lanes:
    """k log 2 + log(1 + f), for the integer k that leaves the least f."""
    subnormal = x < np.finfo(float).tiny
    bits = where(subnormal, x * 2.0**FRACTION, x).bits()
    exponent = (bits + (_bits(1.0) - _bits(math.sqrt(0.5)))) >> FRACTION
    f = (bits - ((exponent - BIAS) << FRACTION)).bits() - 1
    k = (exponent + _bits(ROUNDER)).bits() - where(subnormal, FRACTION + ROUNDER, ROUNDER) - BIAS
    s = f / (2 + f)
    result = k * LOG_2 + (f - s * (f - s * s * _polynomial(s * s, ATANH)) + k * LOG_2_REST)
    return where(x > 0, where(x < np.inf, result, x), where(x.equals(0), -np.inf, np.nan))


@_for("log1p")
def log1p(x: Lanes) -> Lanes:
    u = 1 + x
    lost = (x - (u - 1)) * (1 / u)  # in rounding that sum
    return log(u) + where(lost.equals(lost), lost, 0.0)


@_for("pow")
def power(x: Lanes, y: Lanes) -> Lanes:
    exponent = y * log(x)
    return seldom(~(abs(exponent) < np.inf), lambda: library("pow", x, y), exp(exponent))


def softplus(x: Lanes) -> Lanes:
    return where(x > 0, x, 0.0) + log1p(exp(-abs(x)))


def sigmoid(x: Lanes) -> Lanes:
    odds = exp(-abs(x))
    return where(x < 0, odds, 1.0) * (1 / (1 + odds))


def log1mexp(x: Lanes) -> Lanes:
    return where(x < -math.log(2), log1p(-exp(x)), log(-expm1(x)))


def _stepped_up(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A z for Stirling's series, with Γ(z) / Γ(x) and the derivative of that."""
    product, slope = x, Lanes.constant(x.builder, 1.0)
    for k in range(1, STIRLING):
        product, slope = product * (x + k), slope * (x + k) + product
    small = x < STIRLING
    return where(small, x + STIRLING, x), where(small, product, 1.0), where(small, slope, 0.0)


@_for("lgamma")
def gammaln(x: Lanes) -> Lanes:
    z, product, _ = _stepped_up(x)
    w = 1 / z
    series = w * _polynomial(w * w, [b / (k * (k - 1)) for k, b in BERNOULLI.items()])
    result = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series - log(product)
    return seldom(x < 0, lambda: library("lgamma", x), result)


def digamma(x: Lanes) -> Lanes:
    x = x.to(FLOAT)
    z, product, slope = _stepped_up(where(x < 0, 1 - x, x))
    w = 1 / z
    series = w * w * _polynomial(w * w, [b / k for k, b in BERNOULLI.items()])
    result = log(z) - w / 2 - series - slope / product

    def reflected() -> Lanes:
        return result - math.pi / library("tan", math.pi * (x - x.built_in("rint")))

    return seldom(x < 0, reflected, result)


@functools.cache
def _erfcx_series() -> list[float]:
    def scaled(t: Any) -> Any:
        x = ERFCX_MIDDLE * (1 + t) / (1 - t)
        return (1 + 2 * x) * special.erfcx(x)

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(scaled, ERFCX_DEGREE)).tolist()


def erfcx(x: Lanes) -> Lanes:
    size = abs(x.to(FLOAT))
    t = 1 - 2 * ERFCX_MIDDLE / (size + ERFCX_MIDDLE)
    tail = _polynomial(t, _erfcx_series()) / 2 / (size + 0.5)
    return seldom(x < 0, lambda: 2 * exp(x * x) - tail, tail)


@_for("erfc")
def erfc(x: Lanes) -> Lanes:
    tail = exp(-(x * x)) * erfcx(abs(x))
    return where(x < 0, 2 - tail, tail)


def _product(*factors: Lanes) -> Lanes:
    """Those that all rows share come first, so that they are multiplied only once."""
    return functools.reduce(operator.mul, sorted(factors, key=lambda x: x.width))


OPERATIONS: dict[type, Callable[..., Lanes]] = {
    ps.Add: lambda *terms: functools.reduce(operator.add, terms),
    ps.Mul: _product,
    ps.Sub: operator.sub,
    ps.TrueDiv: operator.truediv,
    ps.Neg: operator.neg,
    ps.Abs: abs,
    ps.Sign: lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    ps.Sqr: lambda x: x * x,
    ps.Sqrt: lambda x: x.built_in("sqrt"),
    ps.Floor: lambda x: x.built_in("floor"),
    ps.Reciprocal: lambda x: 1.0 / x,
    ps.Maximum: lambda *each: functools.reduce(maximum, each),
    ps.Minimum: lambda *each: functools.reduce(minimum, each),
    ps.Clip: clip,
    ps.Switch: where,
    ps.Second: lambda shape, x: x,
    ps.Identity: lambda x: x,
    ps.Cast: lambda x: x,  # every result is then brought to its own kind
    ps.LT: operator.lt,
    ps.LE: operator.le,
    ps.GT: operator.gt,
    ps.GE: operator.ge,
    ps.EQ: Lanes.equals,
    ps.NEQ: lambda x, y: ~x.equals(y),
    ps.IsNan: lambda x: ~x.equals(x),
    ps.IsInf: lambda x: abs(x).equals(np.inf),
    ps.AND: lambda *each: functools.reduce(operator.and_, each),
    ps.OR: lambda *each: functools.reduce(operator.or_, each),
    ps.Invert: operator.invert,
    ps.Exp: exp,
    ps.Expm1: expm1,
    ps.Log: log,
    ps.Log1p: log1p,
    ps.Pow: power,
    ps.Softplus: softplus,
    ps.Sigmoid: sigmoid,
    ps.Log1mexp: log1mexp,
    ps.GammaLn: gammaln,
    ps.Psi: digamma,
    ps.Erfc: erfc,
    ps.Erfcx: erfcx,
    ps.Erf: functools.partial(library, "erf"),
    ps.Sin: functools.partial(library, "sin"),
    ps.Cos: functools.partial(library, "cos"),
    ps.Sinh: functools.partial(library, "sinh"),
    ps.Cosh: functools.partial(library, "cosh"),
    ps.Tanh: functools.partial(library, "tanh"),
}
