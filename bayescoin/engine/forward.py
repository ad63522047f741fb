"""Run a PyMC model forwards from many draws at once, on NumPy, with nothing to compile."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from bayescoin.engine import graphs

Draws = Mapping[str, np.ndarray]  # a variable's name -> its values, draws first

_STABLE = RewriteDatabaseQuery(include=["canonicalize", "stabilize", "local_check_parameter_to_ninf_switch"])


def _run(
    model: Any, draws: Draws, outputs: Sequence[Variable], seed: Any = 0, optimizer: Any = None
) -> list[np.ndarray]:
    count = len(next(iter(draws.values())))
    with graphs.BUILDING:
        named = [model[name] for name in draws]
        needed = set(ancestors(outputs, blockers=named))
        batches = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in named if x in needed}
        streams = [x for x in needed if isinstance(x.type, RandomType) and not x.owner]
        seeds = np.random.default_rng(seed).spawn(len(streams))
        order = {x: i for i, x in enumerate(ancestors(outputs, blockers=named))}
        fresh = dict(zip(sorted(streams, key=order.__getitem__), map(pytensor.shared, seeds), strict=True))
        batched = vectorize_graph(list(outputs), batches | fresh)
        function = graphs.interpreted(list(batches.values()), batched, optimizer)
    results = function(*(np.asarray(draws[x.name], dtype=x.dtype) for x in batches))
    return [
        np.broadcast_to(result, (count, *result.shape)) if result.ndim == x.ndim else result
        for x, result in zip(outputs, results, strict=True)
    ]


def _each(model: Any, draws: Draws, variables: Sequence[Variable], make: Callable, **options: Any) -> dict:
    with graphs.BUILDING:
        outputs = [make(x) for x in variables]
    values = _run(model, draws, outputs, **options) if outputs else []
    return {x.name: value for x, value in zip(variables, values, strict=True)}


def _given_data(model: Any, x: Variable) -> Variable:
    """The graph with every observed variable that it depends on replaced by its data."""
    data = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs if rv is not x}
    return graph_replace(x, data, strict=False)


def log_likelihood(model: Any, draws: Draws) -> dict[str, np.ndarray]:
    def pointwise(rv: Variable) -> Variable:
        logp = pm.logp(_given_data(model, rv), model.rvs_to_values[rv], warn_rvs=False)
        return graphs.widened(logp, [model[name] for name in draws])

    return _each(model, draws, model.observed_RVs, pointwise, optimizer=_STABLE)


def log_prior(model: Any, draws: Draws, potentials: Sequence[Variable] = ()) -> dict[str, np.ndarray]:
    def term(x: Variable) -> Variable:
        logp = x if x in potentials else pm.logp(x, x, warn_rvs=False)
        return graphs.widened(logp, [model[name] for name in draws])

    terms = [*(rv for rv in model.free_RVs if rv.name in draws), *potentials]
    return _each(model, draws, terms, term, optimizer=_STABLE)


def expected(model: Any, draws: Draws) -> dict[str, np.ndarray]:
    """The mean of each observed variable. NotImplementedError where PyMC knows none."""
    return _each(model, draws, model.observed_RVs, mean)


def simulated(model: Any, draws: Draws, seed: Any) -> dict[str, np.ndarray]:
    return _each(model, draws, model.observed_RVs, lambda rv: rv, seed=seed)


def deterministics(model: Any, draws: Draws) -> dict[str, np.ndarray]:
    """Those that the drawn variables settle."""
    rvs = set(model.basic_RVs)
    settled = [
        x
        for x in model.deterministics
        if all(rv.name in draws for rv in ancestors([x], blockers=rvs) if rv in rvs)
    ]
    return _each(model, draws, settled, lambda x: x)


def from_prior(model: Any, names: Sequence[str], count: int, seed: int) -> dict[str, np.ndarray]:
    with graphs.BUILDING:
        values = pm.draw([model[name] for name in names], count, random_seed=seed, mode="FAST_COMPILE")
    return dict(zip(names, values, strict=True))
