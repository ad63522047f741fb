"""Arrays at addresses, which lanes are loaded from and stored to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from bayescoin.compile.lanes import BOOL, FLOAT, INT, Lanes, call, kind_of

BYTE = ir.IntType(8)  # in which NumPy keeps a bool
LINE = 8  # floats in a line of the cache. A store that straddles two lines is slow.


class Memory(NamedTuple):
    builder: ir.IRBuilder
    pointer: ir.Value
    kind: ir.Type
    allocated: Any = None  # the address to free

    @classmethod
    def at(cls, builder: ir.IRBuilder, address: ir.Value, kind: ir.Type = FLOAT) -> Memory:
        cast = builder.inttoptr if address.type == INT else builder.bitcast
        return cls(builder, cast(address, (BYTE if kind == BOOL else kind).as_pointer()), kind)

    @classmethod
    def of(cls, builder: ir.IRBuilder, numbers: Any) -> Memory:
        """Constants, kept with the code."""
        kind = kind_of(np.asarray(numbers).dtype)
        data = np.ravel(numbers).astype({BOOL: bool, INT: np.int64, FLOAT: float}[kind]).tobytes()
        constant = cgutils.global_constant(builder, "numbers", cgutils.make_bytearray(data))
        return cls.at(builder, constant, kind)

    @classmethod
    def holding(cls, x: Lanes) -> Memory:
        """A variable, which LLVM will keep in registers."""
        return cls.at(x.builder, cgutils.alloca_once_value(x.builder, x.value), x.kind)

    @classmethod
    def zeros(cls, size: Lanes, kind: ir.Type = FLOAT) -> Memory:
        """To be freed by the caller."""
        builder, line = size.builder, 8 * LINE
        address = call(builder, "calloc", INT, (size + LINE).first(), INT(8))
        aligned = (Lanes.joined(builder, address) + line) & -line
        return cls.at(builder, aligned.first(), kind)._replace(allocated=address)

    def free(self) -> None:
        call(self.builder, "free", ir.VoidType(), self.allocated)

    def after(self, count: Lanes | int) -> Memory:
        steps = [INT(count)] if isinstance(count, int) else count.each()
        return self._replace(pointer=self.builder.gep(self.pointer, steps))

    def each(self, places: Lanes) -> Iterator[Memory]:
        return (self.after(Lanes.joined(self.builder, at)) for at in places.each())

    def _as_lanes(self, width: int) -> ir.Value:
        vector = ir.VectorType(BYTE if self.kind == BOOL else self.kind, width)
        return self.builder.bitcast(self.pointer, vector.as_pointer())

    def load(self, width: int = 1) -> Lanes:
        loaded = self.builder.load(self._as_lanes(width), align=1)
        if self.kind == BOOL:
            loaded = self.builder.trunc(loaded, ir.VectorType(BOOL, width))
        return Lanes(self.builder, loaded)

    def store(self, x: Lanes) -> None:
        value = x.to(self.kind).value
        if self.kind == BOOL:
            value = self.builder.zext(value, ir.VectorType(BYTE, x.width))
        self.builder.store(value, self._as_lanes(x.width), align=1)

    def add(self, x: Lanes) -> None:
        self.store(self.load(x.width) + x)


class Array(NamedTuple):
    """A matrix is stored by column."""

    values: Memory
    size: Lanes
    slopes: Any = None  # the Memory to which the gradient is added, if that is wanted
    height: Any = None  # of a matrix

    def part(self, start: Lanes, size: Lanes) -> Array:
        return Array(self.values.after(start), size, self.slopes and self.slopes.after(start))
