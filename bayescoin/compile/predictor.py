"""The rows of a model: terms that see its latents only through a linear predictor, eta = b + A u.

Their share of the latents' Hessian is A' W A, where W holds each row's own second derivative. So
the graph is cut at eta, and each side gets a kernel.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import pushforward
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import basic, extra_ops, math, subtensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayescoin.compile import cache, graphs
from bayescoin.compile.graphs import Graph
from bayescoin.compile.kernel import compile_kernel
from bayescoin.compile.matching import core, is_vector

# Operations that only move or sum the entries of their inputs.
MOVING: tuple = (DimShuffle, Reshape, SpecifyShape, basic.Alloc, basic.MakeVector)
MOVING += (subtensor.Subtensor, subtensor.AdvancedSubtensor, basic.ExtractDiag, math.Sum)
MOVING += (extra_ops.CumOp, ps.Cast, ps.Neg, ps.Identity, ps.Second)
ADDING = (ps.Add, ps.Sub, basic.Join, subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
MULTIPLYING = (ps.Mul, ps.TrueDiv, math.Dot)
_CUTS: dict[str, Cut | None] = {}


class Parts(NamedTuple):
    """A model's log densities, each summed."""

    data: list[Variable]
    latent: list[Variable]
    prior: list[Variable]
    jacobian: list[Variable]

    @property
    def terms(self) -> list[Variable]:
        """The log-likelihood, the log prior and the log Jacobian."""
        sums = self.latent + self.data, self.prior, self.jacobian
        return [sum(x[1:], x[0]) if x else pt.constant(np.float64(0)) for x in sums]

    def rebuilt(self, new: dict, skip: Any = ()) -> Parts:
        each = iter(graphs.rebuild([x for part in self for x in part], new, skip))
        return Parts(*([next(each) for _ in part] for part in self))


def _predictor(term: Variable, latents: Graph, others: Graph) -> Variable | None:
    """The last linear function of the latents through which the term sees them all, if any.

    It must not depend on `others`.
    """
    shapes = [x for x in ancestors([term]) if isinstance(x.owner_op, Shape | Shape_i)]
    linear, moved = list(latents), {*latents, *others}
    for node in toposort([term], blockers=shapes):
        op, own = core(node), [x for x in node.inputs if x in moved]
        scaling = isinstance(op, MULTIPLYING) and len(own) == 1
        scaling &= not (isinstance(op, ps.TrueDiv) and node.inputs[1] in own)
        if own and set(own) <= set(linear) and (scaling or isinstance(op, MOVING + ADDING)):
            linear += node.outputs
        moved.update(node.outputs if own else ())
    for eta in reversed(linear if term in moved else []):
        if eta.ndim and not {*latents, *others} & set(ancestors([term], [eta, *shapes])) - {eta}:
            return eta
    return None


class Cut(NamedTuple):
    """Kernels of the model's inputs, followed by the further ones that are named here."""

    rest: Any  # the density without the rows
    # The sum of f + along × f' + bend × f'' over the rows. Its slopes in those two are f' and f''.
    rowwise: Any  # of eta, along and bend
    # pull × eta, and pulls × (A @ move). Their slopes in those two are eta and A @ move.
    linear: Any  # of pull, pulls and a move of each latent
    batched: bool  # whether it takes several moves at once, each with its own pulls
    length: Callable[..., list]  # of eta, from the model's inputs and numbers


def cut(
    parameters: Graph, numbers: Graph, parts: Parts, latents: Graph, bounded: Graph
) -> Cut | None:
    """None if no term has this form. The engine bends the `bounded` latents, so those have none."""
    marks = [[x in own for x in parameters] for own in (latents, bounded)], list(map(len, parts))
    try:
        name = cache.fingerprint([*parameters, *numbers], parts.terms) + repr(marks)
    except cache.Opaque:
        return _cut(parameters, numbers, parts, latents, bounded)
    if name not in _CUTS:
        _CUTS[name] = _cut(parameters, numbers, parts, latents, bounded)
    return _CUTS[name]


def _cut(
    parameters: Graph, numbers: Graph, parts: Parts, latents: Graph, bounded: Graph
) -> Cut | None:
    plain = [x for x in latents if x not in bounded]
    found = {x: eta for x in parts.data if (eta := _predictor(x, plain, bounded)) is not None}
    if not found:
        return None
    eta, along, bend, pull = (pt.dvector() for _ in range(4))
    predictors = list(dict.fromkeys(found.values()))
    own = (graphs.rebuild([term], {x: _part(eta, predictors, x)})[0] for term, x in found.items())
    total = graphs.stabilised(sum(own))
    slopes = pytensor.grad(total, eta)
    (bends,) = graphs.without_trigamma([pytensor.grad(graphs.stabilised(slopes.sum()), eta)])
    rows = total + (along * slopes + bend * bends).sum()
    whole = pt.concatenate([x.ravel() for x in predictors])
    moves = {x: x.type() for x in latents}
    used = [x for x in plain if x in set(ancestors([whole]))]
    change = pushforward(whole, used, [moves[x] for x in used])
    # Loops over rows are quick to compile, but a matrix does better on all the moves at once.
    if batched := not all(map(is_vector, graphs.varying([whole], parameters))):
        several = {x: pt.tensor(shape=(None, *x.type.shape)) for x in moves.values()}
        change, moves = vectorize_graph(change, several), several
    pulls = pt.dmatrix() if batched else pt.dvector()
    linear = [(pull * whole).sum(), (pulls * change).sum()]
    rest = parts._replace(data=[x for x in parts.data if x not in found]).terms
    return Cut(
        rowwise=compile_kernel([*parameters, eta, along, bend], numbers, [rows], latents),
        linear=compile_kernel(
            [*parameters, pull, pulls, *moves.values()],
            numbers,
            linear,
            [*latents, *moves.values()],
        ),
        batched=batched,
        rest=compile_kernel(parameters, numbers, rest),
        length=graphs.interpreted([*parameters, *numbers], [whole.size]),
    )


def _part(flat: Variable, parts: Sequence[Variable], x: Variable) -> Variable:
    """The entries of x, in a vector that holds all the parts one after another."""
    start = sum(other.size for other in parts[: parts.index(x)])
    part = flat if len(parts) == 1 else flat[start : start + x.size]
    return pt.specify_shape(part if x.ndim == 1 else part.reshape(x.shape), x.type.shape)
