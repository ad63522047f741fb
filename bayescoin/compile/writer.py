"""A plan's loops in LLVM's instructions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort

from bayescoin.compile.elementary import OPERATIONS, clip
from bayescoin.compile.graphs import Graph
from bayescoin.compile.lanes import INT, Lanes, kind_of, where
from bayescoin.compile.loops import Loop, Plan, Read, Stage, View
from bayescoin.compile.memory import LINE, Array, Memory

WIDTH = 32  # rows at a time: enough to keep the widest processors busy while one step waits


class Span(NamedTuple):
    start: Lanes
    stop: Lanes
    step: int = 1


class Writer:
    def __init__(self, context: Any, builder: ir.IRBuilder, leaves: Mapping[Variable, Array]):
        self.context, self.builder, self.arrays = context, builder, dict(leaves)
        self.number = partial(Lanes.constant, builder)

    def total(self, plan: Plan, weight: Lanes) -> Lanes:
        """The plan's value. Its gradient, times the weight, is added to the leaves' slopes."""
        for x, stage in plan.stages.items():
            if isinstance(stage, View):
                self.arrays[x] = self._view(stage)
            else:
                self.arrays[x] = self._made(x, stage, x in plan.moving)
        total = Memory.holding(self.number(0.0))
        self._run(plan.main, True, total, Memory.holding(weight))
        for x, stage in reversed(plan.stages.items()):
            if isinstance(stage, Stage):
                values, _, slopes, _ = self.arrays[x]
                if slopes:
                    for loop, start, _ in self._parts(stage):
                        self._run(loop, stage.summed, None, slopes.after(start))
                    slopes.free()
                values.free()
        return total.load()

    def _require(self, case: Lanes) -> None:
        """If it fails, the graph is run again in Python, which puts the fault into words."""
        with self.builder.if_then((~case).any(), likely=False):
            self.context.call_conv.return_user_exc(self.builder, IndexError)

    @contextmanager
    def _counting(self, span: Span) -> Iterator[Lanes]:
        limits = span.start.first(), span.stop.first(), INT(span.step)
        with cgutils.for_range_slice(self.builder, *limits) as (at, _):
            yield Lanes.joined(self.builder, at)

    # The stages.

    def _array(self, x: Variable) -> Array:
        if isinstance(x, Constant):
            return Array(Memory.of(self.builder, x.data), self.number(np.size(x.data)))
        return self.arrays[x]

    def _view(self, view: View) -> Array:
        whole = self._array(view.array)

        def place(end: int) -> Lanes:
            return clip(whole.size + end if end < 0 else self.number(end), 0, whole.size)

        start, stop = place(view.start or 0), whole.size if view.stop is None else place(view.stop)
        return whole.part(start, where(stop > start, stop - start, 0))

    def _made(self, x: Variable, stage: Stage, moving: bool) -> Array:
        parts = list(self._parts(stage))
        *_, size = parts[-1]
        values = Memory.zeros(size, kind_of(x.dtype))
        for loop, start, _ in parts:
            self._run(loop, stage.summed, values.after(start), None)
        return Array(values, size, Memory.zeros(size) if moving else None)

    def _parts(self, stage: Stage) -> Iterator[tuple[Loop, Lanes, Lanes]]:
        """Each loop, with where its values start and stop."""
        stop = self.number(0)
        for loop in stage.loops:
            start, stop = stop, stop + (1 if stage.summed else self._length(loop))
            yield loop, start, stop

    # One loop.

    def _length(self, loop: Loop) -> Lanes:
        lengths = []
        for read in (x for x in loop.reads.values() if x.by_row):
            if read.matrix is None:
                lengths.append(self._array(read.array if read.places is None else read.places).size)
            else:
                matrix = self.arrays[read.matrix]
                lengths.append(matrix.height)
                self._require(matrix.size.equals(matrix.height * self._array(read.array).size))
        for other in lengths[1:]:
            self._require(other.equals(lengths[0]))
        return lengths[0] if lengths else self.number(1)

    def _run(self, loop: Loop, summed: bool, values: Memory | None, pulls: Memory | None) -> None:
        """Work out its values; or its gradient, from the slopes in those values; or both."""
        start, length = self.number(0), self._length(loop)
        for width in (WIDTH, 1) if any(x.by_row for x in loop.reads.values()) else (1,):
            stop = length & -width
            with self.builder.if_then((start < stop).any()):
                self._rows(loop, Span(start, stop, width), summed, values, pulls)
            start = stop

    def _rows(
        self, loop: Loop, span: Span, summed: bool, values: Memory | None, pulls: Memory | None
    ) -> None:
        width, reads, first = span.step, loop.reads, self.number(0)
        wanted = [x for x in loop.slopes if pulls and self._array(reads[x].array).slopes]
        outputs = [*(loop.slopes[x] for x in wanted), *([loop.value] if values else [])]
        known = {x: self._load(read, first, 1) for x, read in reads.items() if not read.by_row}
        known |= {loop.pull: pulls.load()} if pulls and summed else {}
        self._evaluate(outputs, known)  # what all rows share
        # A sum over the rows is kept for each lane apart, until the end.
        total = Memory.holding(self.number(0.0, width))
        sums = {x: self._sums(reads[x], width) for x in wanted}
        with self._counting(span) as row:
            known |= {x: self._load(read, row, width) for x, read in reads.items() if read.by_row}
            known |= {loop.pull: pulls.after(row).load(width)} if pulls and not summed else {}
            self._evaluate(outputs, known)
            if values and summed:
                total.add(self._value(loop.value, known).widened(width))
            elif values:
                values.after(row).store(self._value(loop.value, known).widened(width))
            for x in wanted:
                self._add(reads[x], row, self._value(loop.slopes[x], known).widened(width), sums[x])
        if values and summed:
            values.add(total.load(width).sum())
        for x in wanted:
            self._collect(reads[x], sums[x], width)

    def _value(self, x: Variable, known: Mapping[Variable, Lanes]) -> Lanes:
        return self.number(x.data) if isinstance(x, Constant) else known[x]

    def _evaluate(self, outputs: Graph, known: dict[Variable, Lanes]) -> None:
        """As much of the graph as follows from what is known."""
        for node in toposort(outputs, blockers=known):
            if all(isinstance(x, Constant) or x in known for x in node.inputs):
                given = [self._value(x, known) for x in node.inputs]
                result = OPERATIONS[type(node.op.scalar_op)](*given)
                known[node.outputs[0]] = result.to(kind_of(node.outputs[0].dtype))

    # One read.

    def _places(self, read: Read, row: Lanes, width: int) -> Lanes:
        size = self._array(read.array).size
        places = self._array(read.places).values.after(row).load(width)
        places = where(places < 0, places + size, places)
        self._require((places >= 0) & (places < size))
        return places

    def _columns(self, read: Read) -> Span:
        return Span(self.number(0), self._array(read.array).size)

    def _cells(self, read: Read, row: Lanes, column: Lanes, width: int) -> Lanes:
        matrix = self.arrays[read.matrix]
        return matrix.values.after(column * matrix.height + row).load(width)

    def _load(self, read: Read, row: Lanes, width: int) -> Lanes:
        values = self._array(read.array).values
        if read.matrix is not None:
            product = Memory.holding(self.number(0.0, width))
            with self._counting(self._columns(read)) as column:
                product.add(self._cells(read, row, column, width) * values.after(column).load())
            return product.load(width)
        if read.places is not None:
            each = values.each(self._places(read, row, width))
            return Lanes.joined(self.builder, *(x.load().first() for x in each))
        return values.after(row).load(width)

    def _sums(self, read: Read, width: int) -> Memory:
        if read.matrix is None:
            return Memory.holding(self.number(0.0, width))
        return Memory.zeros(self._array(read.array).size * min(width, LINE))

    def _add(self, read: Read, row: Lanes, slope: Lanes, sums: Memory) -> None:
        slopes, width = self._array(read.array).slopes, slope.width
        if not read.by_row:
            sums.add(slope)
        elif read.matrix is not None:
            kept = min(width, LINE)
            with self._counting(self._columns(read)) as column:
                products = self._cells(read, row, column, width) * slope
                sums.after(column * kept).add(products.folded(kept))
        elif read.places is not None:  # one by one, as two rows may be of one group
            places = slopes.each(self._places(read, row, width))
            for place, x in zip(places, slope.each(), strict=True):
                place.add(Lanes.joined(self.builder, x))
        else:
            slopes.after(row).add(slope)

    def _collect(self, read: Read, sums: Memory, width: int) -> None:
        """Add the lanes' sums to the gradient."""
        array = self._array(read.array)
        if not read.by_row:
            place = 0 if read.places is None else self._places(read, self.number(0), 1)
            array.slopes.after(place).add(sums.load(width).sum())
        elif read.matrix is not None:
            kept = min(width, LINE)
            with self._counting(self._columns(read)) as column:
                array.slopes.after(column).add(sums.after(column * kept).load(kept).sum())
            sums.free()
