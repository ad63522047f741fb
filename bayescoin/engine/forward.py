"""Run a PyMC model forwards from many draws at once, on NumPy, with nothing to compile."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.pytensorf import replace_rng_nodes
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace, graph_replace, vectorize_graph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp

from bayescoin.engine import graphs

Draws = Mapping[str, np.ndarray]  # a variable's name -> its values, draws first

_STABLE = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")


def _run(
    model: Any, draws: Draws, outputs: Sequence[Variable], rewrites: Any = ()
) -> list[np.ndarray]:
    """Graphs with no randomness left in them, at every draw."""
    count = len(next(iter(draws.values())))
    with graphs.BUILDING:
        batches = {
            x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape))
            for x in _used(model, draws, outputs)
        }
        batched = vectorize_graph(list(outputs), batches)
        function = graphs.interpreted(list(batches.values()), batched, rewrites)
    results = function(*(np.asarray(draws[x.name], dtype=x.dtype) for x in batches))
    return [
        np.broadcast_to(result, (count, *result.shape)) if result.ndim == x.ndim else result
        for x, result in zip(outputs, results, strict=True)
    ]


def _used(model: Any, draws: Draws, outputs: Sequence[Variable]) -> list[Variable]:
    named = [model[name] for name in draws]
    needed = set(ancestors(outputs, blockers=named))
    return [x for x in named if x in needed]


def _each(
    model: Any, draws: Draws, variables: Sequence[Variable], make: Callable, **options: Any
) -> dict:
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

    return _each(model, draws, model.observed_RVs, pointwise, rewrites=_STABLE)


def log_prior(
    model: Any, draws: Draws, potentials: Sequence[Variable] = ()
) -> dict[str, np.ndarray]:
    def term(x: Variable) -> Variable:
        logp = x if x in potentials else pm.logp(x, x, warn_rvs=False)
        return graphs.widened(logp, [model[name] for name in draws])

    terms = [*(rv for rv in model.free_RVs if rv.name in draws), *potentials]
    return _each(model, draws, terms, term, rewrites=_STABLE)


def expected(model: Any, draws: Draws) -> dict[str, np.ndarray]:
    """The mean of each observed variable. NotImplementedError where PyMC knows none."""
    return _each(model, draws, model.observed_RVs, mean)


def simulated(model: Any, draws: Draws, seed: Any) -> dict[str, np.ndarray]:
    """New values of each observed variable, a set for each draw."""
    observed, rng = model.observed_RVs, np.random.default_rng(seed)
    named = [model[name] for name in draws]
    above = ancestors([x for rv in observed for x in rv.owner.inputs], blockers=named)
    chained = any(
        x.owner and isinstance(x.owner.op, RNGConsumerOp) and x not in named for x in above
    )
    if chained or not all(
        isinstance(rv.owner.op, RandomVariable) and not rv.owner.op.ndim_supp for rv in observed
    ):
        return _one_by_one(model, draws, int(rng.integers(2**31)))
    out = {}
    for rv in observed:
        op, value = rv.owner.op, model.rvs_to_values[rv]
        size = op.size_param(rv.owner)
        shape, *arguments = _run(
            model,
            draws,
            [
                size if isinstance(size.type, pt.TensorType) else value.shape,
                *op.dist_params(rv.owner),
            ],
        )
        out[rv.name] = np.asarray(
            op.rng_fn(rng, *arguments, (len(shape), *shape[0].tolist())), dtype=rv.dtype
        )
    return out


def _one_by_one(model: Any, draws: Draws, seed: int) -> dict[str, np.ndarray]:
    """For compound distributions, whose inner randomness would be shared among a batch of draws."""
    observed = model.observed_RVs
    with graphs.BUILDING:
        inputs = {x: x.type() for x in _used(model, draws, observed)}
        outputs = replace_rng_nodes(clone_replace(observed, inputs))
        function = pm.compile(
            list(inputs.values()),
            outputs,
            random_seed=seed,
            mode=Mode("py", RewriteDatabaseQuery(include=[])),
        )
    rows = zip(*(np.asarray(draws[x.name], dtype=x.dtype) for x in inputs), strict=True)
    columns = zip(*(function(*row) for row in rows), strict=True)
    return {rv.name: np.array(column) for rv, column in zip(observed, columns, strict=True)}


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
        values = pm.draw(
            [model[name] for name in names], count, random_seed=seed, mode="FAST_COMPILE"
        )
    return dict(zip(names, values, strict=True))
