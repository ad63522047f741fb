"""A term of a density as loops over rows, each with the derivatives of one row.

Most terms are a sum of f(y, eta, a few scalars), where eta is made of products X @ beta and of
effects[group]. One loop then gives the value and the gradient, and stores nothing for a row.
Whatever else it needs is a *stage*, which an earlier loop makes, or a *leaf*, which it is given.
"""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.basic import PatternNodeRewriter, node_rewriter
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All, Sum
from pytensor.tensor.special import LogAddExp

from bayescoin.compile import graphs
from bayescoin.compile.elementary import OPERATIONS
from bayescoin.compile.graphs import Graph
from bayescoin.compile.matching import (
    WRAPPING,
    index_in,
    is_float,
    is_single,
    is_vector,
    product_in,
    unwrapped,
)


class Unfit(Exception):
    """A row needs an operation that lanes do not have."""


class Read(NamedTuple):
    """For row i: array[i], or array[places[i]], or matrix[i] @ array."""

    array: Variable
    places: Variable | None = None
    matrix: Variable | None = None

    @property
    def by_row(self) -> bool:
        own = self.array if self.places is None else self.places
        return self.matrix is not None or not is_single(own)


class Loop(NamedTuple):
    """Its graphs are of one row: of a scalar for each read, and for the slope in the value."""

    reads: dict[Variable, Read]
    pull: Variable
    value: Variable
    slopes: dict[Variable, Variable]  # in each read that moves with the parameters


class Stage(NamedTuple):
    """The values of some loops, end to end or else summed."""

    loops: list[Loop]
    summed: bool = False


class View(NamedTuple):
    array: Variable
    start: int | None
    stop: int | None


@dataclass
class Plan:
    """For the sum of the entries of `rows`, and its gradient in the parameters."""

    rows: Variable
    parameters: Graph
    numbers: Graph
    leaves: list[Variable] = field(default_factory=list)
    stages: dict[Variable, Stage | View] = field(default_factory=dict)  # each after what it reads

    def __post_init__(self) -> None:
        self.moving = {x for x in graphs.varying([self.rows], self.parameters) if is_float(x)}
        self.main = self._loop(self.rows)

    def _loop(self, x: Variable) -> Loop:
        ends = [y for y in walk([x], _operands) if not _operands(y)]
        scalars = {y: pt.constant(y.data.reshape(())) for y in ends if _is_number(y)}
        read = {y: pt.scalar(dtype=y.dtype) for y in ends if y not in scalars}
        scalars |= read
        for y in _in_order(x):
            given = [scalars[operand] for operand in _operands(y)]
            scalars[y] = y.owner.op(*given) if isinstance(y.owner.op, Elemwise) else given[0]
        pull, value = pt.dscalar(), scalars[x]
        moving = [scalar for y, scalar in read.items() if y in self.moving and x in self.moving]
        slopes = moving and pytensor.grad(
            None, moving, known_grads={value: pull}, disconnected_inputs="ignore"
        )
        value, *slopes = _simplified([value, *slopes])
        reads = {scalar: self._read(y) for y, scalar in read.items()}
        return Loop(reads, pull, value, dict(zip(moving, slopes, strict=True)))

    def _product(self, x: Variable) -> tuple[Variable, Variable] | None:
        found = product_in(x)
        return found if found and found[0] in self.numbers else None

    def _read(self, x: Variable) -> Read:
        if found := self._product(x):
            return Read(self._stored(found[1]), matrix=self._stored(found[0]))
        if isinstance(index := index_in(x), Variable):
            return Read(self._stored(x.owner.inputs[0]), places=self._stored(index))
        return Read(self._stored(x))

    def _stored(self, x: Variable) -> Variable:
        x = unwrapped(x)
        if x not in self.stages and x not in self.leaves and not isinstance(x, Constant):
            if stage := self._stage(x):
                self.stages[x] = stage
            else:
                self.leaves.append(x)
        return x

    def _stage(self, x: Variable) -> Stage | View | None:
        op, index = x.owner_op, index_in(x)
        if isinstance(index, slice):
            return View(self._stored(x.owner.inputs[0]), index.start, index.stop)
        if _operands(x) or self._product(x) or index is not None:
            return Stage([self._loop(x)])
        if isinstance(op, Join | MakeVector) and is_vector(x):
            return Stage([self._loop(part) for part in x.owner.inputs])
        if isinstance(op, Sum) and is_single(x) and is_float(x) and is_vector(x.owner.inputs[0]):
            return Stage([self._loop(x.owner.inputs[0])], summed=True)
        return None


def planned(rows: Variable, parameters: Graph, numbers: Graph) -> Plan | None:
    try:
        return Plan(rows, parameters, numbers) if is_vector(rows) else None
    except Unfit, RecursionError:  # the second is a long chain of stages, as a time series makes
        return None


def _is_number(x: Variable) -> bool:
    return isinstance(x, Constant) and is_single(x)


def _operands(x: Variable) -> Graph:
    """What each entry of x is worked out from, if that is the same entry of each."""
    op = x.owner_op
    if not (op and is_vector(x)):
        return []
    if isinstance(op, Elemwise):
        known = type(op.scalar_op) in OPERATIONS and all(map(is_vector, x.owner.inputs))
        inexact = op == pt.pow and not is_float(x)  # a power of integers must not go through exp
        return x.owner.inputs if known and not inexact else []
    same = type(op) in (*WRAPPING, Alloc) and is_vector(x.owner.inputs[0])
    return x.owner.inputs[:1] if same and is_single(x) == is_single(x.owner.inputs[0]) else []


def _in_order(x: Variable) -> Graph:
    """The entrywise steps that make x."""
    steps = {y for y in walk([x], _operands) if _operands(y)}
    return [node.outputs[0] for node in toposort([x]) if node.outputs[0] in steps]


def _simplified(outputs: Graph) -> list[Variable]:
    """By PyTensor's own rewrites, which keep digits and keep 0 × inf out of a gradient."""
    stages = "canonicalize", "stabilize", "specialize"
    outputs = graphs.rewritten(
        graphs.without_trigamma(outputs), stages, exclude=["local_log_add_exp"]
    )
    if not all(type(getattr(x.op, "scalar_op", None)) in OPERATIONS for x in toposort(outputs)):
        raise Unfit
    return outputs


def _conditions(x: Variable) -> list[Variable]:
    """What must be true in every entry, for x to be true."""
    if isinstance(x.owner_op, Alloc):
        return _conditions(x.owner.inputs[0])
    if isinstance(x.owner_op, All | MakeVector | ScalarFromTensor):
        return [each for part in x.owner.inputs for each in _conditions(part)]
    return [pt.as_tensor(x)]


def _rows_read(x: Variable) -> set[Variable]:
    return {y for y in walk([x], _operands) if not _operands(y) and not is_single(y)}


@node_rewriter([CheckParameterValue])
def _check_each_row(fgraph: object, node: Apply) -> list[Variable] | None:
    """PyMC checks all rows' arguments at once, which would take a second pass over them."""
    logp, *checks = node.inputs
    if not (node.op.can_be_replaced_by_ninf and logp.ndim <= 1 and is_float(logp)):
        return None
    rows = _rows_read(logp)
    each = (x.squeeze().astype(bool) for check in checks for x in _conditions(check))
    valid = (x if not x.ndim or (x.ndim == 1 and _rows_read(x) & rows) else x.all() for x in each)
    return [pt.switch(functools.reduce(pt.and_, valid), logp, -np.inf)]


@node_rewriter([LogAddExp])
def _written_out(fgraph: object, node: Apply) -> list[Variable]:
    return node.op.build_inner_graph(*node.inputs)


def prepared(rows: Variable) -> Variable:
    """A copy that is ready to be differentiated."""
    # A Bernoulli row needs the log-probability of its own outcome only, which halves its cost.
    one_softplus = PatternNodeRewriter(
        (pt.switch, "case", (pt.neg, (pt.softplus, "a")), (pt.neg, (pt.softplus, "b"))),
        (pt.neg, (pt.softplus, (pt.switch, "case", "a", "b"))),
    )
    (rows,) = graphs.rewritten([graphs.stabilised(rows)], (), one_softplus, _written_out)
    return graphs.rewritten([rows], (), _check_each_row)[0]


def summands(term: Variable) -> list[Variable]:
    """Arrays whose entries add up to the term."""
    if term.owner_op == pt.add:
        return [x for part in term.owner.inputs for x in summands(part)]
    return [term.owner.inputs[0] if isinstance(term.owner_op, Sum) else term]
