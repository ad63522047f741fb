"""Several rows' numbers in one vector, whose arithmetic writes LLVM's instructions.

LLVM splits a vector to suit the processor, so nothing here asks for one kind of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

BOOL, INT, FLOAT = KINDS = ir.IntType(1), ir.IntType(64), ir.DoubleType()
LANE = ir.IntType(32)  # the type of a place in a vector
# A product and a sum may be rounded once. Nothing may be reordered: `exp` relies on that.
FLAGS = ("contract",)


def kind_of(dtype: Any) -> ir.Type:
    return {"b": BOOL, "f": FLOAT}.get(np.dtype(dtype).kind, INT)


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        x, y = alike(*((other, self) if reflected else (self, other)), at_least=INT)
        if x.kind == FLOAT:
            return x.holding(getattr(x.builder, f"f{name}")(x.value, y.value, flags=FLAGS))
        return x.holding(getattr(x.builder, name)(x.value, y.value))

    return method


def _bitwise(name: str) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        x, y = alike(self, other)
        return x.holding(getattr(x.builder, name)(x.value, y.value))

    return method


def _comparison(sign: str) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        x, y = alike(self, other, at_least=INT)
        compare = x.builder.fcmp_ordered if x.kind == FLOAT else x.builder.icmp_signed
        return x.holding(compare(sign, x.value, y.value))

    return method


@dataclass(frozen=True, eq=False)
class Lanes:
    """One lane stands for all of them, as a scalar does in NumPy."""

    builder: ir.IRBuilder
    value: ir.Value

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", reflected=True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", reflected=True)
    __rtruediv__ = _arithmetic("div", reflected=True)
    __and__, __or__ = _bitwise("and_"), _bitwise("or_")
    __lshift__, __rshift__ = _bitwise("shl"), _bitwise("lshr")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ["<", "<=", ">", ">=", "=="])

    @classmethod
    def constant(cls, builder: ir.IRBuilder, number: Any, width: int = 1) -> Lanes:
        number = np.asarray(number)
        return cls(builder, ir.VectorType(kind_of(number.dtype), width)([number.item()] * width))

    @classmethod
    def joined(cls, builder: ir.IRBuilder, *each: ir.Value) -> Lanes:
        vector = ir.VectorType(each[0].type, len(each))(ir.Undefined)
        for k, x in enumerate(each):
            vector = builder.insert_element(vector, x, LANE(k))
        return cls(builder, vector)

    @property
    def kind(self) -> ir.Type:
        return self.value.type.element

    @property
    def width(self) -> int:
        return self.value.type.count

    def holding(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)

    def each(self) -> list[ir.Value]:
        return [self.builder.extract_element(self.value, LANE(k)) for k in range(self.width)]

    def first(self) -> ir.Value:
        return self.builder.extract_element(self.value, LANE(0))

    def to(self, kind: ir.Type) -> Lanes:
        if kind == self.kind:
            return self
        if kind == BOOL:
            return ~self.equals(0)
        casts = {(BOOL, INT): "zext", (BOOL, FLOAT): "uitofp", (INT, FLOAT): "sitofp"}
        cast = getattr(self.builder, casts.get((self.kind, kind), "fptosi"))
        return self.holding(cast(self.value, ir.VectorType(kind, self.width)))

    def bits(self) -> Lanes:
        """A float's bits as an integer, or the other way about."""
        other = ir.VectorType(INT if self.kind == FLOAT else FLOAT, self.width)
        return self.holding(self.builder.bitcast(self.value, other))

    def widened(self, width: int) -> Lanes:
        if width == self.width:
            return self
        first = ir.VectorType(LANE, width)(None)
        return self.holding(self.builder.shuffle_vector(self.value, self.value, first))

    def folded(self, width: int) -> Lanes:
        """Fewer lanes, with the same sum."""
        starts, lanes = range(0, self.width, width), ir.VectorType(LANE, width)
        picks = (lanes(list(range(at, at + width))) for at in starts)
        first, *others = (self.builder.shuffle_vector(self.value, self.value, x) for x in picks)
        return sum(map(self.holding, others), self.holding(first))

    def __neg__(self) -> Lanes:
        return self.holding(self.builder.fneg(self.value)) if self.kind == FLOAT else 0 - self

    def __invert__(self) -> Lanes:
        return self.holding(self.builder.not_(self.value))

    def __abs__(self) -> Lanes:
        return self.built_in("fabs") if self.kind == FLOAT else where(self < 0, -self, self)

    def __truediv__(self, other: Any) -> Lanes:
        if isinstance(other, Lanes) and other.width < self.width:  # one division serves all rows
            return self * (1.0 / other)
        return _arithmetic("div")(self.to(FLOAT), other)

    def built_in(self, name: str) -> Lanes:
        """One of LLVM's own functions of a float."""
        x = self.to(FLOAT).value
        return self.holding(call(self.builder, f"llvm.{name}.v{self.width}f64", x.type, x))

    def any(self) -> ir.Value:
        return call(self.builder, f"llvm.vector.reduce.or.v{self.width}i1", BOOL, self.value)

    def sum(self) -> Lanes:
        name = f"llvm.vector.reduce.fadd.v{self.width}f64"
        total = call(self.builder, name, FLOAT, FLOAT(0), self.value, fastmath=("reassoc",))
        return Lanes.joined(self.builder, total)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *given: ir.Value, **how: Any) -> Any:
    kind = ir.FunctionType(result, [x.type for x in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given, **how)


def alike(*given: Any, at_least: ir.Type = BOOL) -> list[Lanes]:
    """Lanes and numbers, brought to one kind and one width."""
    builder = next(x.builder for x in given if isinstance(x, Lanes))
    each = [x if isinstance(x, Lanes) else Lanes.constant(builder, x) for x in given]
    kind = max(at_least, *(x.kind for x in each), key=KINDS.index)
    return [x.to(kind).widened(max(x.width for x in each)) for x in each]


def where(case: Lanes, chosen: Any, other: Any) -> Lanes:
    case = case.to(BOOL)
    _, chosen, other = alike(case, chosen, other)
    case = case.widened(chosen.width)
    return case.holding(case.builder.select(case.value, chosen.value, other.value))


def seldom(case: Lanes, chosen: Callable[[], Lanes], other: Lanes) -> Lanes:
    """The same, but `chosen` is worked out only if some lane needs it."""
    builder = case.builder
    result = cgutils.alloca_once_value(builder, other.value)
    with builder.if_then(case.any(), likely=False):
        builder.store(where(case, chosen(), other).value, result)
    return other.holding(builder.load(result))


def library(name: str, *given: Lanes) -> Lanes:
    """A function of the C library's, called for each lane in turn."""
    builder, each = given[0].builder, [x.each() for x in alike(*given, at_least=FLOAT)]
    results = (call(builder, name, FLOAT, *lane) for lane in zip(*each, strict=True))
    return Lanes.joined(builder, *results)
