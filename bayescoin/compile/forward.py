"""Run a PyMC model forwards from many draws at once, on NumPy, with nothing to compile."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import InterpolatedRV
from pymc.distributions.distribution import PartialObservedRV, support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.basic import conditional_logp
from pymc.pytensorf import replace_rng_nodes
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp

from bayescoin.compile import densities, graphs
from bayescoin.compile.simulating import drawn
from bayescoin.errors import InputError, first_line, hushed, listed

Draws = Mapping[str, np.ndarray]  # a variable's name -> its values, draws first
Batched = Callable[[Draws], list[np.ndarray]]

_STABLE = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")


def _mode(outputs: Sequence[Variable]) -> Any:
    """A loop, such as a truncated distribution's, keeps every step unless it is compiled."""
    loops = any(isinstance(x.owner_op, Scan) for x in ancestors(outputs))
    return "NUMBA" if loops else graphs.ON_NUMPY


@node_rewriter([Blockwise])
def _one_product(fgraph: Any, node: Apply) -> list[Variable] | None:
    """X @ beta for all the draws at once, where NumPy would go through X for each."""
    if not isinstance(node.op.core_op, Dot) or node.outputs[0].ndim != 3:
        return None
    X, betas = node.inputs
    if X.broadcastable[0] and betas.broadcastable[2]:
        return [(betas[:, :, 0] @ X[0].T)[:, :, None]]
    return None


def _count(draws: Draws) -> int:
    return len(next(iter(draws.values())))


def _arguments(inputs: Sequence[Variable], draws: Draws) -> list[np.ndarray]:
    return [np.asarray(draws[x.name], x.dtype) for x in inputs]


def _in_turn(function: Callable, inputs: Sequence[Variable], draws: Draws) -> list[np.ndarray]:
    arguments = _arguments(inputs, draws)
    rows = (function(*(x[k] for x in arguments)) for k in range(_count(draws)))
    return [np.array(column) for column in zip(*rows, strict=True)]


class _Given:
    """A model's graphs with the drawn variables cut out and made inputs.

    This must come before PyMC derives a density or a mean, because that may copy the graph.
    """

    def __init__(self, model: Any, draws: Draws, data: bool = True) -> None:
        self.draws, self.values = draws, model.rvs_to_values
        self.inputs = {model[name]: graphs.wide_type(model[name])(name) for name in draws}
        seen = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs} if data else {}
        self.known = self.inputs | seen

    def graph(self, x: Variable) -> Variable:
        """x as a function of the others."""
        return graphs.rebuild([x], {old: new for old, new in self.known.items() if old is not x})[0]

    def _used(self, outputs: Sequence[Variable]) -> list[Variable]:
        needed = set(ancestors(outputs))
        return [x for x in self.inputs.values() if x in needed]

    def function(self, make: Callable[[], Sequence[Variable]], rewrites: Any = ()) -> Batched:
        """The graphs that `make` builds, as a function of any draws."""
        with graphs.building():
            if not (outputs := graphs.rebuild(make(), {})):
                return lambda draws: []
            used = self._used(outputs)
            batches = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in used}
            try:
                batched = graphs.rewritten(vectorize_graph(outputs, batches), (), _one_product)
            except TypeError, NotImplementedError:  # as a sparse matrix cannot be
                return partial(_in_turn, graphs.interpreted(used, outputs, rewrites), used)
            function = graphs.interpreted(list(batches.values()), batched, rewrites)

        def run(draws: Draws) -> list[np.ndarray]:
            pairs = zip(outputs, function(*_arguments(used, draws)), strict=True)
            count = _count(draws)
            return [
                np.broadcast_to(y, (count, *y.shape)) if y.ndim == x.ndim else y for x, y in pairs
            ]

        return run

    def run(self, make: Callable[[], Sequence[Variable]], rewrites: Any = ()) -> list[np.ndarray]:
        return self.function(make, rewrites)(self.draws)

    def logp(self, rv: Variable, given: Variable) -> Variable:
        """Of a variable at its value. One that has missing entries shares a node with those."""
        node = given.owner
        if isinstance(node.op, InterpolatedRV):  # its density needs its arguments as constants
            return conditional_logp({given: self.known[rv]}, warn_rvs=False).popitem()[1]
        if not isinstance(node.op, PartialObservedRV):
            return pm.logp(given, self.known[rv])
        pairs = zip(rv.owner.outputs, node.outputs, strict=True)
        values = [
            self.known[old] if old in self.known else support_point(new) for old, new in pairs
        ]
        return _logprob(node.op, values, *node.inputs)[rv.index]

    def each(self, variables: Sequence[Variable], make: Callable, rewrites: Any = ()) -> dict:
        values = self.run(lambda: [make(x, self.graph(x)) for x in variables], rewrites)
        return {x.name: value for x, value in zip(variables, values, strict=True)}

    def drawing(self, rv: Variable, rng: np.random.Generator, way: Callable = drawn) -> Batched:
        """Values of a variable that NumPy draws, a set for each draw of the others."""
        op, node = rv.owner.op, self.graph(rv).owner
        size = op.size_param(node)
        size = size if isinstance(size.type, pt.TensorType) else self.values[rv].shape
        function = self.function(lambda: [size, *op.dist_params(node)])

        def run(draws: Draws) -> list[np.ndarray]:
            shape, *arguments = function(draws)
            return [way(op, rng, arguments, (_count(draws), *shape[0].tolist()))]

        return run

    def one_by_one(self, observed: Sequence[Variable], seed: Any) -> Batched:
        """For compound distributions, whose inner randomness a batch of draws would share."""
        with graphs.building():
            outputs = graphs.inlined(replace_rng_nodes(graphs.rebuild(observed, self.inputs)))
            used = self._used(outputs)
            function = pm.compile(used, outputs, random_seed=int(seed), mode=_mode(outputs))
        return partial(_in_turn, function, used)


def log_density(model: Any, like: Draws, variables: Sequence[Variable]) -> Batched:
    """Of some of the model's variables and Potentials, term by term, for draws such as `like`."""
    cut = _Given(model, like)

    def terms() -> list[Variable]:
        return [cut.logp(x, cut.graph(x)) if x in cut.known else cut.graph(x) for x in variables]

    return cut.function(terms, _STABLE)


def log_densities(model: Any, draws: Draws, variables: Sequence[Variable]) -> dict[str, np.ndarray]:
    """The same at these draws."""
    values = log_density(model, draws, variables)(draws)
    return {x.name: value for x, value in zip(variables, values, strict=True)}


def expectation(model: Any, like: Draws) -> Batched:
    """The mean of each observed variable, as a function of draws such as `like`."""
    cut = _Given(model, like)
    return cut.function(lambda: [densities.mean(cut.graph(rv)) for rv in model.observed_RVs])


def _is_plain(rv: Variable) -> bool:
    """Whether NumPy draws it, with one number for each row."""
    op = rv.owner.op
    return isinstance(op, RandomVariable) and not (op.ndim_supp or "Custom" in type(op).__name__)


def simulator(model: Any, like: Draws, seed: Any, way: Callable = drawn) -> Batched:
    """New values of each observed variable, a set for each of some draws such as `like`."""
    observed, rng = model.observed_RVs, np.random.default_rng(seed)
    cut = _Given(model, like, data=False)
    above = ancestors([x for rv in observed for x in rv.owner.inputs], blockers=cut.inputs)
    chained = any(isinstance(x.owner_op, RNGConsumerOp) and x not in cut.inputs for x in above)
    plain = not chained and all(map(_is_plain, observed))
    each = cache(lambda: [cut.drawing(rv, rng, way) for rv in observed])
    in_turn = cache(lambda: cut.one_by_one(observed, rng.integers(2**31)))

    def run(draws: Draws) -> list[np.ndarray]:
        if plain:
            with suppress(NotImplementedError):  # some take no batch of arguments
                return [x for function in each() for x in function(draws)]
        try:
            with hushed(), np.errstate(all="ignore"):
                return in_turn()(draws)
        # A flat density, a CustomDist with no random=, a hopeless truncation.
        except Exception as error:
            names = listed(rv.name for rv in observed)
            raise InputError(f"PyMC cannot simulate {names}: {first_line(error)}") from None

    return run


def simulated(model: Any, draws: Draws, seed: Any) -> dict[str, np.ndarray]:
    """The same at these draws."""
    values = simulator(model, draws, seed)(draws)
    return {rv.name: x for rv, x in zip(model.observed_RVs, values, strict=True)}


def completed(model: Any, draws: Draws, names: Sequence[str], seed: Any) -> list[np.ndarray]:
    """These variables, where each that the draws lack is drawn; or with no seed, is its mean."""
    found, rng = dict(draws), np.random.default_rng(seed)
    for rv in (x for x in model.free_RVs if x.name not in draws):
        cut = _Given(model, found, data=False)
        if seed is None:
            found |= cut.each([rv], lambda _, given: densities.mean(given))
        else:
            (found[rv.name],) = cut.drawing(rv, rng)(found)
    cut = _Given(model, found, data=False)
    return cut.run(lambda: graphs.rebuild([model[x] for x in names], cut.known))


def by_row(model: Any, point: Draws, rows: int) -> np.ndarray:
    """Numbers that differ wherever a row's distribution does: its log density at a few values."""
    (rv,), cut = model.observed_RVs, _Given(model, point)
    values = [np.full(rows, x, dtype=rv.dtype) for x in (0, 0.5, 1, 30)]
    logps = cut.run(lambda: [pm.logp(cut.graph(rv), x) for x in values], _STABLE)
    return np.vstack(logps).T


def rows_depend(model: Any, point: Draws, y: np.ndarray) -> bool:
    """Whether the log density of a row changes with the value of the row before it."""
    (rv,), cut = model.observed_RVs, _Given(model, point)
    if _is_plain(rv) or not rv.ndim:
        return False
    y = np.resize(y, int(graphs.evaluate([model.rvs_to_values[rv].size])[0]))
    other = np.where(np.arange(len(y)) % 2, y, np.roll(y, 1))
    one, two = cut.run(lambda: [pm.logp(cut.graph(rv), x) for x in (y, other)], _STABLE)
    return one.shape[1:] == y.shape and not np.allclose(one[:, 1::2], two[:, 1::2], equal_nan=True)


def settled(model: Any, names: Collection[str]) -> list[str]:
    """The Deterministics that these variables settle."""
    rvs = set(model.basic_RVs)
    needs = {x: rvs.intersection(ancestors([x], blockers=rvs)) for x in model.deterministics}
    return [x.name for x, above in needs.items() if all(rv.name in names for rv in above)]


def deterministics(model: Any, names: Sequence[str], like: Draws, data: Draws) -> Batched:
    """These, as a function of draws such as `like`. `data` stands in for the model's pm.Data."""
    cut = _Given(model, like)
    cut.known |= {model[k]: model[k].type.make_constant(x) for k, x in data.items()}
    return cut.function(lambda: [cut.graph(model[name]) for name in names])


def from_prior(model: Any, names: Sequence[str], count: int, seed: int) -> dict[str, np.ndarray]:
    with graphs.building():
        variables = graphs.inlined([model[name] for name in names])
        try:
            values = pm.draw(variables, count, random_seed=seed, mode=_mode(variables))
        except Exception as error:
            raise InputError(f"This prior has no draws in PyMC: {first_line(error)}") from None
    return dict(zip(names, values, strict=True))
