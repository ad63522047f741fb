"""PyTensor graphs: free them of their numbers, name their structure, run them without compiling."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.ops import FromFunctionOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable, clone
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.raise_op import Assert
from pytensor.tensor.basic import Join, Nonzero
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.extra_ops import CumOp, SearchsortedOp, Unique
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.tensor.type import DenseTensorType

from bayescoin.compile.matching import is_float
from bayescoin.errors import LOCK, hushed

Graph = Sequence[Variable]

# The settings that change what a graph computes, at PyTensor's defaults.
_NEUTRAL = {"floatX": "float64", "cast_policy": "custom", "warn_float64": "ignore"}
_NEUTRAL |= dict.fromkeys(("optimizer_excluding", "optimizer_including", "optimizer_requiring"), "")
SHIFT = 12  # from here on, the series for the trigamma function is good to 1e-13
ON_NUMPY = Mode("py", None)
MOST_OPERANDS = 31  # of a sum or a product that PyTensor will run on NumPy
_COSTLY: tuple = (ps.GammaLn, ps.Log, ps.Log1p, ps.Exp, ps.Sin, ps.Cos, ps.Pow, ps.TrueDiv)
_COSTLY += (Blockwise, Dot, Unique, SearchsortedOp, Nonzero, CumOp, FromFunctionOp)
_PICKING = Subtensor, AdvancedSubtensor, CAReduce, Join


@contextmanager
def configured(**more: Any) -> Iterator[None]:
    """PyTensor for this thread alone, under settings that are the same for every user."""
    with LOCK:
        config = pytensor.config
        changes = {k: x for k, x in (_NEUTRAL | more).items() if getattr(config, k) != x}
        with config.change_flags(**changes):
            yield


@contextmanager
def building(**more: Any) -> Iterator[None]:
    """The same, in silence. A rewrite that fails is only left out, and no user can mend it."""
    with configured(on_opt_error="ignore", **more), hushed():
        yield


def wide(dtype: str) -> str:
    return "float64" if dtype.startswith("float") else "int64" if "int" in dtype else dtype


def inlined(outputs: Graph) -> list[Variable]:
    """Without the inner graphs of PyMC's compound distributions, which would go to Numba."""
    new: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        inputs = [new.get(x, x) for x in node.inputs]
        if isinstance(node.op, RandomVariable):  # inner graphs may give two of them one generator
            inputs[0] = pytensor.shared(np.random.default_rng(0))
            # PyMC's draws of a CAR have the wrong covariance if its matrix is sparse.
            inputs = [x.toarray() if hasattr(x.type, "format") else x for x in inputs]
        if isinstance(node.op, Assert):  # of shapes; a multivariate random walk's is mistaken
            new[node.outputs[0]] = inputs[0]
        elif isinstance(node.op, OpFromGraph):
            new.update(zip(node.outputs, inlined(node.op.fgraph.bind(inputs)), strict=True))
        elif inputs != node.inputs:
            new.update(zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True))
    return [new.get(x, x) for x in outputs]


def seeded(outputs: Graph, seed: int) -> list[Variable]:
    """Random graphs that give the same draws at every call, and run on NumPy alone."""
    outputs = inlined(outputs)
    variables = list(ancestors(outputs))
    if any(x.owner and isinstance(x.owner.op, HasInnerGraph) for x in variables):
        raise NotImplementedError("a loop would have to be compiled")
    rngs = [x for x in variables if isinstance(x.type, RandomType) and not x.owner]
    fresh = {x: pytensor.shared(np.random.default_rng([seed, k])) for k, x in enumerate(rngs)}
    return clone_replace(outputs, fresh)


def second(first: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.broadcast_arrays(first, other)[1].copy()


def softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < np.log(0.5), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


# PyTensor would run these an element at a time.
_ON_NUMPY = {
    op: Elemwise(op.scalar_op, nfunc_spec=(f"{__name__}.{f.__name__}", op.scalar_op.nin, 1))
    for op, f in (
        (pt.second, second),
        (pt.softplus, softplus),
        (pt.sigmoid, sigmoid),
        (pt.log1mexp, log1mexp),
    )
}


def interpreted(inputs: Graph, outputs: Graph, rewrites: Sequence[str] = ()) -> Callable[..., list]:
    """The graph as a function that runs on NumPy, ready in milliseconds."""
    with building(cxx=""):  # or an inner graph, such as a logsumexp's, would go to a C compiler
        outputs = rewritten(outputs, rewrites) if rewrites else outputs
        outputs = rebuild(outputs, {}, swap=_ON_NUMPY)
        function = pytensor.function(
            list(inputs), outputs, mode=ON_NUMPY, on_unused_input="ignore", accept_inplace=True
        )
    lock = threading.Lock()

    def call(*values: Any) -> list[np.ndarray]:
        with lock, np.errstate(all="ignore"):
            return function(*values)

    return call


def evaluate(outputs: Sequence[Any]) -> list[np.ndarray]:
    """The values of graphs that have no inputs."""
    outputs = [pt.as_tensor_variable(output) for output in outputs]
    if all(isinstance(output, Constant) for output in outputs):
        return [output.data for output in outputs]
    return interpreted([], outputs)()


def initial_points(model: Any, initvals: dict[Variable, Any]) -> dict[Variable, Variable]:
    """Each free variable's given start, or else the middle of its prior, on its declared scale."""
    none = dict.fromkeys(model.free_RVs)
    points = make_initial_point_expression(
        free_rvs=model.free_RVs, rvs_to_transforms=none, initval_strategies=none | initvals
    )
    return dict(zip(model.free_RVs, points, strict=True))


def rebuild(outputs: Graph, new: dict, skip: Any = (), swap: Any = ()) -> list[Variable]:
    """A copy in 64-bit arithmetic, with variables replaced, assertions skipped and ops swapped.

    PyTensor stores 100 as an int8, so that Beta(100, 100) overflows on adding its arguments.
    """
    new = dict(new)
    for node in toposort(outputs, blockers=list(new)):
        inputs = [new.get(x, x) for x in node.inputs]
        if isinstance(node.op, skip):
            new[node.outputs[0]] = inputs[0]
            continue
        if isinstance(getattr(node.op, "scalar_op", None), ps.Cast):  # PyMC casts counts to 32 bits
            new[node.outputs[0]] = inputs[0].astype(wide(node.outputs[0].dtype))
            continue
        if isinstance(node.op, Elemwise):
            inputs = [x.astype(wide(x.dtype)) for x in inputs]
        elif isinstance(node.op, HasInnerGraph):
            inputs = [
                x if x.type == old.type else old.type.filter_variable(x.astype(old.dtype))
                for x, old in zip(inputs, node.inputs, strict=True)
            ]
        op = swap[node.op] if isinstance(node.op, Elemwise) and node.op in swap else node.op
        if op in (pt.add, pt.mul) and len(inputs) > MOST_OPERANDS:
            new[node.outputs[0]] = functools.reduce(op, inputs)
        elif op is not node.op or inputs != node.inputs:
            for old, fresh in zip(node.outputs, op.make_node(*inputs).outputs, strict=True):
                new.setdefault(old, fresh)
    return [new.get(output, output) for output in outputs]


def _copied(outputs: Graph) -> list[Variable]:
    return clone(list(graph_inputs(outputs)), list(outputs), copy_inputs=False)[1]


def stabilised(output: Variable) -> Variable:
    """A copy that is ready to be differentiated. PyMC would rewrite the graph itself."""
    return rewrite_pregrad(*_copied([output]))


def rewritten(outputs: Graph, stages: Sequence[str], *rules: Any, **more: Any) -> list[Variable]:
    """A copy, of the same inputs, after those stages of PyTensor's rewrites and these rules."""
    return rewrite_graph(_copied(outputs), stages, in2out(*rules) if rules else None, **more)


def varying(outputs: Graph, inputs: Graph) -> set[Variable]:
    """Those inputs, and all that follows from them on the way to the outputs."""
    found = set(inputs)
    for node in toposort(outputs):
        found.update(node.outputs if found.intersection(node.inputs) else ())
    return found


def without_trigamma(outputs: Graph) -> list[Variable]:
    """Numba has neither it nor its derivative, so it is written out."""
    while found := [x for x in ancestors(outputs) if x.owner_op == pt.tri_gamma]:
        (x,) = found[0].owner.inputs
        w, polynomial = 1 / (x + SHIFT), np.polynomial.polynomial.polyval
        far = w + w**2 / 2 + w**3 * polynomial(w**2, [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66])
        outputs = rebuild(outputs, {found[0]: sum(1 / pt.sqr(x + k) for k in range(SHIFT)) + far})
    return list(outputs)


def wide_type(like: Variable) -> Any:
    return like.type.clone(dtype=wide(like.dtype))


def placeholder(like: Variable) -> Variable:
    """An input of the same rank with no length baked in, but for those that broadcast."""
    shape = tuple(length if length == 1 or _is_size(like) else None for length in like.type.shape)
    return pt.tensor(dtype=wide(like.dtype), shape=shape)


def numbers_in(outputs: Graph, parameters: Graph) -> list[Variable]:
    """The parts of a graph to make inputs of: its data, and costly functions of data alone."""
    moving = varying(outputs, parameters)
    costly = {x for x in ancestors(outputs) if x.owner and x not in moving and _is_costly(x)}
    dense = (x for x in ancestors(outputs, blockers=costly) if isinstance(x.type, DenseTensorType))
    return [x for x in dense if x in costly or isinstance(x, SharedVariable) or _is_data(x)]


def _is_costly(x: Variable) -> bool:
    op = getattr(x.owner.op, "scalar_op", x.owner.op)
    if isinstance(op, _PICKING):  # but not from a shape, which the compiler needs to see
        return is_float(x) or (x.ndim > 0 and x.owner.inputs[0].ndim > 1)
    return isinstance(op, _COSTLY) and x.ndim > 0


def _is_data(x: Variable) -> bool:
    if not isinstance(x, Constant) or not x.ndim:
        return False
    # A short integer vector may be a shape, whose ones and small lengths the compiler needs to see.
    return x.data.size > 4 or (x.data.size > 1 if "float" in x.dtype else _is_size(x))


def _is_size(x: Variable) -> bool:
    short = isinstance(x, Constant) and x.dtype == "int64" and x.ndim == 1 and 0 < x.data.size <= 4
    return short and x.data.min() > 1 and x.data.max() > 4
