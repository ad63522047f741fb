"""What a part of a graph is, in whichever way the model has spelled it."""

from typing import Any

import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, get_idx_list
from pytensor.tensor.type import DenseTensorType

# Not their subclasses, some of which stop a gradient.
WRAPPING = DimShuffle, SpecifyShape, ScalarFromTensor, ViewOp


def core(node: Apply) -> Any:
    """The operation that is applied to each entry or to each block."""
    op = node.op
    return op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)


def is_float(x: Variable) -> bool:
    return getattr(x.type, "dtype", "").startswith("float")


def is_single(x: Variable) -> bool:
    """Whether it is known to have one entry."""
    return all(getattr(x.type, "broadcastable", ()))


def is_vector(x: Variable) -> bool:
    """Whether it holds real numbers along one axis at most, as a column or a scalar does."""
    real = isinstance(x.type, DenseTensorType) and "complex" not in x.dtype
    return real and x.type.broadcastable.count(False) <= 1


def unwrapped(x: Variable) -> Variable:
    """A vector without the axes of length one that were given to it or taken from it."""
    while type(x.owner_op) in WRAPPING:
        inner = x.owner.inputs[0]
        if not is_vector(inner) or is_single(inner) != is_single(x):
            break
        x = inner
    return x


def product_in(x: Variable) -> tuple[Variable, Variable] | None:
    """The matrix and the vector, if x is their product."""
    if not x.owner or is_single(x):
        return None
    inputs = x.owner.inputs
    if isinstance(core(x.owner), Dot) and x.ndim == 2:
        if inputs[1].broadcastable[1]:
            return inputs[0], inputs[1]
        if inputs[0].broadcastable[0] and getattr(inputs[1].owner_op, "new_order", ()) == (1, 0):
            return inputs[1].owner.inputs[0], inputs[0]
    if isinstance(x.owner_op, Sum) and x.owner_op.axis == (1,) and inputs[0].owner_op == pt.mul:
        factors = sorted(inputs[0].owner.inputs, key=lambda y: y.broadcastable)
        if [y.broadcastable for y in factors] == [(False, False), (True, False)]:
            return factors[0], factors[1]
    return None


def index_in(x: Variable) -> Variable | slice | None:
    """If x is entries of a vector: which, as an integer, a vector of them, or a plain slice."""
    if not isinstance(x.owner_op, Subtensor | AdvancedSubtensor) or len(x.owner_op.idx_list) != 1:
        return None
    if x.owner.inputs[0].ndim != 1 or not is_vector(x):
        return None
    (index,) = get_idx_list(x.owner.inputs, x.owner.op.idx_list)
    if not isinstance(index, slice):
        index = unwrapped(index)
        usable = "int" in index.dtype and (isinstance(index, Constant) or is_vector(index))
        return index if usable else None
    ends = index.start, index.stop
    if index.step is None and all(isinstance(end, Constant | None) for end in ends):
        return slice(*(None if end is None else int(end.data) for end in ends))
    return None
