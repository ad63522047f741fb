"""A plan as machine code: called by the kernel itself, or as one node of the kernel's graph."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch import numba_funcify

from bayescoin.compile import native
from bayescoin.compile.graphs import Graph, wide
from bayescoin.compile.lanes import INT, Lanes, kind_of
from bayescoin.compile.loops import Plan
from bayescoin.compile.memory import Array, Memory
from bayescoin.compile.writer import Writer


def on_table(plans: list[Plan], places: Mapping[Variable, int], parameters: Graph) -> Any:
    """The sum of plans whose leaves are all the kernel's inputs, at these places of its table.

    It is a function of the table, a weight, the point and the gradient, as the kernel is.
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        table = Memory.at(builder, given[0], INT)
        point, gradient = (Memory.at(builder, x) for x in given[2:])
        one, weight = Lanes.constant(builder, 1), Lanes.joined(builder, given[1])

        def array(x: Variable, moving: bool) -> Array:
            at, *shape = (table.after(places[x] + k).load() for k in range(1 + x.ndim))
            size = math.prod(shape, start=one)
            if x in parameters:
                return Array(point.after(at), size, gradient.after(at) if moving else None)
            values = Memory.at(builder, at.first(), kind_of(x.dtype))
            return Array(values, size, height=shape and shape[0])

        total = Lanes.constant(builder, 0.0)
        for plan in plans:
            leaves = {x: array(x, x in plan.moving) for x in plan.leaves}
            total += Writer(context, builder, leaves).total(plan, weight)
        return total.first()

    signature = types.float64(types.int64, types.float64, types.int64, types.int64)
    return intrinsic(lambda context, table, weight, point, gradient: (signature, build))


class Fused(Op):
    """A plan's value, and its slopes in each leaf that moves."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.moving = plan, [x for x in plan.leaves if x in plan.moving]

    def make_node(self, *leaves: Variable) -> Apply:
        slopes = (x.type.clone(dtype="float64")() for x in self.moving)
        return Apply(self, [x.astype(wide(x.dtype)) for x in leaves], [pt.dscalar(), *slopes])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        raise NotImplementedError("it is only ever compiled")

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[x in self.moving] + [False] * len(self.moving) for x in self.plan.leaves]

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        slopes = {x: cotangents[0] * y for x, y in zip(self.moving, outputs[1:], strict=True)}
        return [slopes.get(x, DisconnectedType()()) for x in self.plan.leaves]


@numba_funcify.register(Fused)
def _(op: Fused, **options: Any) -> Any:
    leaves, count = op.plan.leaves, len(op.plan.leaves)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        each = zip(signature.args[0], cgutils.unpack_tuple(builder, given[0]), strict=True)
        made = [context.make_array(kind)(context, builder, x) for kind, x in each]
        moving = zip(op.moving, made[count:], strict=True)
        slopes, arrays = {x: Memory.at(builder, array.data) for x, array in moving}, {}
        for x, array in zip(leaves, made[:count], strict=True):
            values = Memory.at(builder, array.data, kind_of(x.dtype))
            height = Lanes.joined(builder, builder.extract_value(array.shape, 0))
            arrays[x] = Array(values, Lanes.joined(builder, array.nitems), slopes.get(x), height)
        writer = Writer(context, builder, arrays)
        return writer.total(op.plan, writer.number(1.0)).first()

    names = [f"x{k}" for k in range(count)]
    slopes = {f"slope{k}": name for k, name in enumerate(names) if leaves[k] in op.moving}
    arrays = [*(f"np.asfortranarray({x})" for x in names), *slopes]
    lines = [
        f"def fused({', '.join(names)}):",
        *(f"    {slope} = np.zeros({x}.shape)" for slope, x in slopes.items()),
        f"    value = np.array(total({native.tuple_of(arrays)}))",
        f"    return {', '.join(['value', *slopes])}",
    ]
    total = intrinsic(lambda context, arrays: (types.float64(arrays), build))
    scope = {"__name__": native.__name__, "np": np, "total": total}
    return native.inner(compile_numba_function_src("\n".join(lines), "fused", scope))
