"""Find a hierarchy in non-centred form: `tau * z`, `z @ chol.T`, a Gaussian process."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Shape, Shape_i

from bayescoin.compile import graphs
from bayescoin.compile.matching import core
from bayescoin.compile.predictor import ADDING, MOVING, MULTIPLYING


def non_centred(model: Any, roots: Collection[Variable], latent: Collection[Variable]) -> list:
    """Those of `roots` that are vectors about zero, and reach the data only times a parameter.

    `roots` have fixed priors. No latent or discrete variable counts as such a multiplier.
    """
    vectors = [rv for rv in roots if rv.ndim and "float" in rv.dtype]
    parameters = {rv for rv in model.free_RVs if "float" in rv.dtype}.difference(latent)
    if not (vectors and parameters):
        return []

    @functools.cache
    def middles() -> dict[Variable, Variable]:
        return graphs.initial_points(model, {}) | {
            x: model.rvs_to_values[x] for x in model.observed_RVs
        }

    def size(x: Variable) -> int:
        return int(graphs.evaluate(graphs.rebuild([x.size], middles()))[0])

    found = [rv for rv in vectors if _only_scaled(rv, model, parameters - {rv}, size)]
    values = graphs.evaluate([middles()[rv] for rv in found])
    found = [rv for rv, x in zip(found, values, strict=True) if x.size > 1 and not x.any()]
    return [rv for rv in found if _only_scaled(rv, model, parameters.difference(found), size)]


def _only_scaled(z: Variable, model: Any, parameters: set[Variable], size: Callable) -> bool:
    """Follow whatever is proportional to z, until each branch meets a parameter as a factor."""
    rvs, bare, scaled = set(model.basic_RVs), {z}, False
    if any(z in ancestors(rv.owner.inputs, rvs) for rv in model.free_RVs if rv in parameters):
        return False  # it is a hyperparameter
    for node in toposort([*model.observed_RVs, *model.potentials], blockers=[z]):
        op, others = core(node), [x for x in node.inputs if x not in bare]
        if len(others) == len(node.inputs) or isinstance(op, Shape | Shape_i):
            continue
        if isinstance(op, MULTIPLYING) and len(others) == len(node.inputs) - 1:
            if isinstance(op, ps.TrueDiv) and node.inputs[1] in bare:
                return False
            if parameters.intersection(ancestors(others, rvs)):
                # Amplitudes of curves, as in A @ exp(-k * t), are a regression's coefficients.
                if _curved_in_data(others, rvs) and size(node.outputs[0]) > size(z):
                    return False
                scaled = True
                continue
        elif isinstance(op, ADDING):
            placing = isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
            terms = node.inputs[:2] if placing else node.inputs  # the rest are indexes
            if not all(x in bare or _is_zero(x) for x in terms):
                return False
        elif not isinstance(op, MOVING):
            return False
        bare.update(node.outputs)
    return scaled and not bare.intersection(model.potentials)


def _is_zero(x: Variable) -> bool:
    while x.owner and isinstance(x.owner.op, DimShuffle | basic.Alloc):
        x = x.owner.inputs[0]
    return isinstance(x, Constant) and not np.any(x.data)


def _curved_in_data(factors: list[Variable], rvs: set[Variable]) -> bool:
    """Whether a factor is a nonlinear function of both a parameter and a column of data."""
    for node in toposort(factors, blockers=rvs):
        if not isinstance(core(node), MOVING + ADDING + MULTIPLYING):
            above = list(ancestors(node.inputs, rvs))
            column = any(not x.owner and getattr(x, "ndim", 0) for x in above)
            if column and rvs.intersection(above):
                return True
    return False
