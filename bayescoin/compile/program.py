"""A PyMC model's structure, split into likelihood, prior and Jacobian, and compiled once."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pymc.logprob.utils import CheckParameterValue, ParameterValueError, replace_rvs_by_values
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MethodNotDefined, MissingInputError
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.type import DenseTensorType

from bayescoin.compile import densities, graphs, squares
from bayescoin.compile.centring import Switched, is_scaled_normal
from bayescoin.compile.kernel import compile_kernel
from bayescoin.compile.predictor import Cut, Parts, cut
from bayescoin.errors import InputError, first_line, hushed

PRIOR_DRAWS = 3000
UNBOUNDED = -np.inf, np.inf
NUMERICAL = r"(?i)math domain|expected a (positive|nonnegative)|\b(nans?|infs?|finite)\b"
# What a flat prior raises, or a CustomDist that has only a density. Those get no draws.
CANNOT_DRAW = (NotImplementedError, ValueError, TypeError, AttributeError, MissingInputError)


class Values(dict):
    """A model's data by variable: as given by name, or else as it held them when first asked."""

    def __init__(self, named: Mapping[str, np.ndarray]) -> None:
        self.named = named

    def __missing__(self, x: Variable) -> np.ndarray:
        return self.setdefault(x, self.named[x.name] if x.name in self.named else x.get_value())


class Function:
    """Graphs evaluated for given values of the model's data, which they never keep."""

    def __init__(self, outputs: Sequence[Variable], inputs: Collection[Variable] = ()) -> None:
        shared = (x for x in ancestors(outputs) if isinstance(x, SharedVariable))
        self.shared = [x for x in shared if isinstance(x.type, DenseTensorType)]
        new = {x: graphs.wide_type(x)() for x in inputs} | {x: x.type() for x in self.shared}
        self.run = outputs and graphs.interpreted(list(new.values()), graphs.rebuild(outputs, new))

    def __call__(self, values: Values, *inputs: np.ndarray) -> list[np.ndarray]:
        return self.run(*inputs, *(values[x] for x in self.shared)) if self.run else []


def _built_once[T](build: Callable[[Any], T]) -> cached_property[T]:
    return cached_property(graphs.building()(build))


def interval(rv: Variable, transform: Any, others: Collection[Variable] = ()) -> tuple | None:
    """The fixed bounds that a variable's transform keeps to, or None if it does something else."""
    transform = transform or _default_transform(rv.owner.op, rv)
    if transform is None:
        return UNBOUNDED
    if isinstance(transform, LogTransform | LogOddsTransform):
        return 0.0, np.inf if isinstance(transform, LogTransform) else 1.0
    if isinstance(transform, IntervalTransform):
        ends = [pt.as_tensor_variable(end) for end in transform.get_a_and_b(rv.owner.inputs)[:2]]
        if not set(others).intersection(ancestors(ends)):
            return tuple(ends)
    return None


class Program:
    """Everything about a model that does not depend on its numbers.

    A variable with fixed bounds enters the kernel on its declared scale, so that its bounds can
    differ by task. Any other (a simplex, an ordered vector) keeps PyMC's transform.
    """

    def __init__(self, model: Any, free: list, prior: list, weights: Any, checked: bool) -> None:
        """`prior` holds the variables and Potentials that the flat-prior variant leaves out.

        `checked=False` drops PyMC's checks of arguments, for a model whose bounds imply them.
        """
        self.model, self.free = model, free
        self.latent = [rv for rv in free if rv not in prior]
        transforms = {rv: model.rvs_to_transforms[rv] for rv in self.free}
        transforms |= {rv: Switched(rv.name) for rv in self.latent if is_scaled_normal(rv, model)}
        self.intervals = {rv: interval(rv, t, model.free_RVs) for rv, t in transforms.items()}
        self.transforms = {rv: t for rv, t in transforms.items() if self.intervals[rv] is None}
        self._declared = {rv: rv.astype("float64").type() for rv in self.free}
        behind = {rv: model.rvs_to_values[rv] for rv, t in self.transforms.items() if t}
        self._inputs = self._declared | behind
        self._values = self._inputs | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self._prior, self._weights, self._checked = prior, weights, checked

    def _on_values(self, outputs: Sequence[Variable]) -> list[Variable]:
        maps = {"rvs_to_values": self._values, "rvs_to_transforms": self.transforms}
        return replace_rvs_by_values(outputs, **maps) if outputs else []

    def _given_others(self, rv: Variable) -> Variable:
        return graphs.rebuild([rv], {x: new for x, new in self._declared.items() if x is not rv})[0]

    @_built_once
    def parts(self) -> Parts:
        model, values = self.model, self._values
        # Missing values may share a node with the observed ones, which then needs a value.
        fillers = {
            rv: pt.as_tensor(graphs.evaluate([support_point(rv)])[0], dtype=rv.dtype)
            for rv in model.free_RVs
            if rv not in values and values.keys() & rv.owner.outputs
        }
        # PyMC takes no transform that reads data, so those are put in afterwards.
        switched = {
            rv: self._declared[rv] for rv, t in self.transforms.items() if isinstance(t, Switched)
        }
        others = {rv: t for rv, t in self.transforms.items() if rv not in switched}
        maps = {"rvs_to_values": values | fillers | switched, "rvs_to_transforms": others}
        try:
            logps = transformed_conditional_logp(list(values), **maps, jacobian=False)
        except (NotImplementedError, RuntimeError) as error:
            raise InputError(
                f"PyMC cannot derive the model's density: {first_line(error)}"
            ) from None
        if switched:
            undone = zip(switched.values(), self._on_values(list(switched)), strict=True)
            logps = clone_replace(logps, dict(undone))
        for k, rv in enumerate(values):
            if rv in model.observed_RVs and (ours := densities.logp(rv, values[rv])) is not None:
                (logps[k],) = self._on_values([ours])
            if (fewer := self._compressed(rv)) is not None:
                logps[k] = fewer
            if isinstance(transform := self.transforms.get(rv), Switched):
                (logps[k],) = self._on_values([transform.logp(values[rv], *rv.owner.inputs)])
        logps += self._on_values(model.potentials)
        parts = Parts([], [], [], [])
        for x, logp in zip([*values, *model.potentials], logps, strict=True):
            if self._weights is not None and x in model.observed_RVs:
                logp = self._weights * logp
            own = parts.latent if x in self.latent else parts.data
            (parts.prior if x in self._prior else own).append(pt.sum(logp))
        bent = {rv: t for rv, t in others.items() if t}
        jacobians = [t.log_jac_det(values[rv], *rv.owner.inputs) for rv, t in bent.items()]
        for rv, term in zip(bent, self._on_values(jacobians), strict=True):
            (parts.latent if rv in self.latent else parts.jacobian).append(pt.sum(term))
        return parts if self._checked else parts.rebuilt({}, skip=CheckParameterValue)

    def _compressed(self, rv: Variable) -> Variable | None:
        """Rows that have weights were the declaration's to compress."""
        normal = rv in self.model.observed_RVs and isinstance(rv.owner.op, NormalRV)
        if not normal or self._weights is not None or set(self.latent) & set(ancestors([rv])):
            return None
        mean, sd = self._on_values(rv.owner.op.dist_params(rv.owner))
        return squares.log_likelihood(self._values[rv], mean, sd, list(self._inputs.values()))

    @_built_once
    def terms(self) -> list[Variable]:
        return self.parts.terms

    @_built_once
    def _numbers(self) -> list[Variable]:
        return graphs.numbers_in(self.terms, list(self._inputs.values()))

    @_built_once
    def _general(self) -> tuple[list[Variable], list[Variable], Parts]:
        """The parameters and the numbers as inputs of any length, and the parts made of those."""
        new = {x: graphs.placeholder(x) for x in [*self._inputs.values(), *self._numbers]}
        if any(isinstance(x.owner_op, RNGConsumerOp) for x in ancestors(self.terms)):
            raise NotImplementedError("its density is simulated")
        sparse = (
            x for x in ancestors(self.terms) if isinstance(x, SharedVariable) and x not in new
        )
        parts = self.parts.rebuilt(new | {x: x.type.make_constant(x.get_value()) for x in sparse})
        return [new[x] for x in self._inputs.values()], [new[x] for x in self._numbers], parts

    @_built_once
    def _compiled(self) -> tuple[Any, Function]:
        parameters, numbers, parts = self._general
        derive = Function([x for x in self._numbers if x.owner])
        return compile_kernel(parameters, numbers, parts.terms), derive

    @_built_once
    def cut(self) -> Cut | None:
        """The density cut at the latents' linear predictor, where its rows have derivatives."""
        inputs = dict(zip(self.free, self._general[0], strict=True))
        ends = {rv: self.intervals[rv] or () for rv in self.latent}
        bounded = [rv for rv, x in ends.items() if x and x is not UNBOUNDED]
        with suppress(NotImplementedError, NullTypeGradError, MethodNotDefined):
            return cut(*self._general, *([inputs[rv] for rv in x] for x in (self.latent, bounded)))
        return None

    def bind(self, values: Values) -> tuple[Any, list[np.ndarray]]:
        """The kernel, and the arrays that it reads for these values of the model's data."""
        kernel, derive = self._compiled
        derived, arrays = iter(derive(values)), []
        for x in self._numbers:
            constant = isinstance(x, Constant)
            array = next(derived) if x.owner else x.data if constant else values[x]
            arrays.append(np.array(array, graphs.wide(x.dtype), order="F", copy=constant or None))
        return kernel, arrays

    @_built_once
    def _plain(self) -> Function:
        new = {x: graphs.wide_type(x)() for x in self._inputs.values()}
        total = sum(graphs.rebuild(self.terms, new))
        slopes = pytensor.grad(total, list(new.values()), disconnected_inputs="ignore")
        return Function([total, *slopes], new.values())

    def replay(self, values: Values, point: list[np.ndarray]) -> None:
        """Run the density in Python where the kernel raised, so that the error has its words."""
        plain = self._plain
        try:
            with hushed():
                total, *_ = plain(values, *point)
        except ArithmeticError, np.linalg.LinAlgError, ParameterValueError:
            return
        except ValueError as error:
            if re.search(NUMERICAL, first_line(error)):
                return
            raise
        if np.isfinite(total):
            raise RuntimeError("The compiled model raised an error, or was interrupted.")

    @_built_once
    def indexed(self) -> Function:
        """Compiled code reads past the end of an array without a word. This raises."""
        found = [x for x in ancestors(self.terms) if isinstance(x.owner_op, AdvancedSubtensor)]
        return Function(found, self._inputs.values())

    @_built_once
    def initial(self) -> Function:
        """For each variable in turn: its middle, its `initval` or middle, and its two bounds."""
        initvals, middle = self.model.rvs_to_initial_values, graphs.initial_points(self.model, {})
        given = {rv: x for rv, x in initvals.items() if not isinstance(x, str | None)}
        start = graphs.initial_points(self.model, given) if given else middle
        rows = [(middle[x], start[x], *(self.intervals[x] or (-np.inf, np.inf))) for x in self.free]
        return Function([pt.as_tensor(x) for row in rows for x in row])

    @_built_once
    def _forward(self) -> Function:
        outputs = dict(self._declared)
        for rv, transform in self.transforms.items():
            if transform:
                outputs[rv] = transform.forward(outputs[rv], *self._given_others(rv).owner.inputs)
        return Function(list(outputs.values()), self._declared.values())

    def inputs(self, values: Values, declared: list[np.ndarray]) -> list[np.ndarray]:
        """What the kernel takes for each variable at these declared values."""
        return self._forward(values, *declared) if self.transforms else declared

    @_built_once
    def _backward(self) -> Function:
        new = {x: graphs.wide_type(x)() for x in self._inputs.values()}
        batches = {x: pt.tensor(shape=(None, *x.type.shape)) for x in new.values()}
        outputs = graphs.rebuild(self._on_values(list(self.transforms)), new)
        return Function(vectorize_graph(outputs, batches), batches.values())

    def declared(self, values: Values, points: list[np.ndarray]) -> list[np.ndarray]:
        """Each variable on its declared scale, from a batch of what the kernel takes for it."""
        undone = iter(self._backward(values, *points))
        pairs = zip(self.free, points, strict=True)
        return [next(undone) if rv in self.transforms else point for rv, point in pairs]

    @_built_once
    def _draws(self) -> dict[Variable, Function]:
        """Draws of what the kernel takes for each variable that has any, given the others."""
        functions = {}
        for seed, rv in enumerate(self.free):
            with suppress(*CANNOT_DRAW):
                if rv in self._prior:
                    size = pt.lvector(shape=(1 + rv.ndim - rv.owner.op.ndim_supp,))
                    many = change_dist_size(self._given_others(rv), tuple(size))
                    if transform := self.transforms.get(rv):
                        many = transform.forward(many, *many.owner.inputs)
                    inputs = [size, *self._declared.values()]
                    functions[rv] = Function(graphs.seeded([many], seed), inputs)
        return functions

    def drawn(self, values: Values, middle: list[np.ndarray], shapes: list) -> np.ndarray:
        """Rows of the inputs that are not latent, from the prior. NaN for one with no draws."""
        columns = []
        for rv, x, shape in zip(self.free, middle, shapes, strict=True):
            column = np.full((PRIOR_DRAWS, math.prod(shape) * (rv in self._prior)), np.nan)
            if draw := self._draws.get(rv):
                with suppress(*CANNOT_DRAW), hushed():
                    size = np.array([PRIOR_DRAWS, *x.shape[: x.ndim - rv.owner.op.ndim_supp]])
                    column = draw(values, size, *middle)[0].reshape(column.shape)
            columns.append(column)
        return np.hstack(columns)
