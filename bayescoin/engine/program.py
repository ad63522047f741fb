"""A PyMC model's structure, split into likelihood, prior and Jacobian, and compiled once."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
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
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.graph.utils import MissingInputError
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayescoin.engine import graphs
from bayescoin.engine.kernel import compile_kernel
from bayescoin.errors import hushed

Values = Mapping[Any, np.ndarray]

PRIOR_DRAWS = 3000
NUMERICAL = re.compile(
    r"(?i)math domain|expected a (positive|nonnegative)|\b(nans?|infs?|finite)\b"
)
# What a flat prior raises, or a CustomDist that has only a density. Those get no draws.
CANNOT_DRAW = (NotImplementedError, ValueError, TypeError, AttributeError, MissingInputError)


def interval(rv: Variable, transform: Any, others: Collection[Variable] = ()) -> tuple | None:
    """The fixed bounds that a variable's transform keeps to, or None if it does something else."""
    transform = transform or _default_transform(rv.owner.op, rv)
    if transform is None:
        return -np.inf, np.inf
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

    def __init__(
        self,
        model: Any,
        prior: Collection[Variable],
        *,
        ignore: Collection[Variable] = (),
        weights: Variable | None = None,
        checked: bool = True,
    ) -> None:
        """`prior` holds the variables and Potentials that the flat-prior variant leaves out.

        `checked=False` drops PyMC's checks of arguments, for a model whose bounds imply them.
        """
        self.model = model
        self.free = [rv for rv in model.free_RVs if rv not in ignore]
        self.intervals = {
            rv: interval(rv, model.rvs_to_transforms[rv], model.free_RVs) for rv in self.free
        }
        self.transforms = {
            rv: model.rvs_to_transforms[rv] for rv in self.free if self.intervals[rv] is None
        }
        self._values = {
            rv: model.rvs_to_values[rv] if self.transforms.get(rv) else rv.astype("float64").type()
            for rv in self.free
        }
        self._prior, self._weights, self._checked = prior, weights, checked

    def _on_values(self, outputs: Sequence[Variable]) -> list[Variable]:
        if not outputs:
            return []
        values = self._values | {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        return replace_rvs_by_values(
            outputs, rvs_to_values=values, rvs_to_transforms=self.transforms
        )

    @cached_property
    def terms(self) -> list[Variable]:
        model = self.model
        values = self._values | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        # Missing values may share a node with the observed ones, which then needs a value.
        partial = [
            rv for rv in model.free_RVs if rv not in values and values.keys() & rv.owner.outputs
        ]
        fillers = {
            rv: pt.as_tensor(graphs.evaluate([support_point(rv)])[0], dtype=rv.dtype)
            for rv in partial
        }
        logps = transformed_conditional_logp(
            list(values),
            rvs_to_values=values | fillers,
            rvs_to_transforms=self.transforms,
            jacobian=False,
        )
        logps += self._on_values(model.potentials)
        jacobians = self._on_values(
            [t.log_jac_det(values[rv], *rv.owner.inputs) for rv, t in self.transforms.items() if t]
        )
        sums: list[list[Variable]] = [[], [], [pt.sum(term) for term in jacobians]]
        for owner, logp in zip([*values, *model.potentials], logps, strict=True):
            if self._weights is not None and owner in model.observed_RVs:
                logp = self._weights * logp
            sums[owner in self._prior].append(pt.sum(logp))
        terms = [
            sum(parts[1:], parts[0]) if parts else pt.constant(np.float64(0)) for parts in sums
        ]
        return terms if self._checked else graphs.rebuild(terms, {}, skip=CheckParameterValue)

    @cached_property
    def shared(self) -> list[Variable]:
        """The variables that hold the model's data."""
        with graphs.building():
            return shared_in([*self.terms, *self._on_values(list(self.transforms))])

    @cached_property
    def _compiled(self) -> tuple[Any, list[Variable], Any]:
        parameters = list(self._values.values())
        numbers = graphs.numbers_in(self.terms, parameters)
        new = {x: graphs.placeholder(x) for x in [*parameters, *numbers]}
        terms = graphs.rebuild(self.terms, new)
        kernel = compile_kernel([new[x] for x in parameters], [new[x] for x in numbers], terms)
        return kernel, numbers, _Function([x for x in numbers if x.owner])

    def bind(self, values: Values) -> tuple[Any, list[np.ndarray]]:
        """The kernel, and the arrays that it reads for these values of the model's data."""
        with graphs.building():
            kernel, numbers, derive = self._compiled
        derived = iter(derive(values))
        arrays = [
            next(derived) if x.owner else x.data if isinstance(x, Constant) else values[x]
            for x in numbers
        ]
        return kernel, [
            np.array(array, graphs.wide(x.dtype), order="C", copy=isinstance(x, Constant) or None)
            for x, array in zip(numbers, arrays, strict=True)
        ]

    @cached_property
    def _plain(self) -> "_Function":
        new = {x: graphs.wide_type(x)() for x in self._values.values()}
        total = sum(graphs.rebuild(self.terms, new))
        slopes = pytensor.grad(total, list(new.values()), disconnected_inputs="ignore")
        return _Function([total, *slopes], list(new.values()))

    def replay(self, values: Values, point: list[np.ndarray]) -> None:
        """Run the density in Python where the kernel raised, so that the error has its words."""
        with graphs.building():
            plain = self._plain
        try:
            with hushed():
                total, *_ = plain(values, *point)
        except (ArithmeticError, np.linalg.LinAlgError, ParameterValueError):
            return
        except ValueError as error:
            if NUMERICAL.search(str(error).partition("\n")[0]):
                return
            raise
        if np.isfinite(total):
            raise RuntimeError("The compiled model raised an error, or was interrupted.")

    def check_indexes(self, values: Values, point: list[np.ndarray]) -> None:
        """Compiled code reads past the end of an array without a word, so index once in Python."""
        new = {x: graphs.wide_type(x)() for x in self._values.values()}
        indexed = [x for x in ancestors(self.terms) if isinstance(x.owner_op, AdvancedSubtensor)]
        _Function(graphs.rebuild(indexed, new), list(new.values()))(values, *point)

    @cached_property
    def _backward(self) -> "_Function":
        new = {x: graphs.wide_type(x)() for x in self._values.values()}
        batches = {x: pt.tensor(shape=(None, *x.type.shape)) for x in new.values()}
        outputs = graphs.rebuild(self._on_values(list(self.transforms)), new)
        outputs = vectorize_graph(outputs, batches)
        return _Function(outputs, list(batches.values()))

    def declared(self, values: Values, points: list[np.ndarray]) -> list[np.ndarray]:
        """Each variable on its declared scale, from a batch of what the kernel takes for it."""
        with graphs.building():
            backward = self._backward
        undone = iter(backward(values, *points))
        pairs = zip(self.free, points, strict=True)
        return [next(undone) if rv in self.transforms else point for rv, point in pairs]

    @cached_property
    def _draws(self) -> list["_Function | None"]:
        given = {rv: graphs.wide_type(rv)() for rv in self.free}
        return [self._draw(rv, given) if rv in self._prior else None for rv in self.free]

    def _draw(self, rv: Variable, given: dict[Variable, Variable]) -> "_Function | None":
        """PRIOR_DRAWS of what the kernel takes for a variable, given the values of the others."""
        try:
            (alone,) = graphs.rebuild([rv], {x: value for x, value in given.items() if x is not rv})
            size = pt.lvector(shape=(1 + rv.ndim - rv.owner.op.ndim_supp,))
            many = change_dist_size(alone, tuple(size))
            if transform := self.transforms.get(rv):
                many = transform.forward(many, *many.owner.inputs)
            return _Function(graphs.seeded([many], self.free.index(rv)), [size, *given.values()])
        except CANNOT_DRAW:
            return None

    def drawn(self, values: Values, middle: list[np.ndarray], shapes: list) -> np.ndarray:
        """Rows of the kernel's inputs from the prior, with NaN for a variable that has no draws."""
        with graphs.building():
            functions = self._draws
        columns = []
        for rv, draw, x, shape in zip(self.free, functions, middle, shapes, strict=True):
            column = np.full((PRIOR_DRAWS, math.prod(shape)), np.nan)
            if draw:
                with suppress(*CANNOT_DRAW), hushed():
                    size = np.array([PRIOR_DRAWS, *x.shape[: x.ndim - rv.owner.op.ndim_supp]])
                    column = draw(values, size, *middle)[0].reshape(column.shape)
            columns.append(column)
        return np.hstack(columns)


def shared_in(outputs: Sequence[Variable]) -> list[Variable]:
    return [
        x
        for x in ancestors(outputs)
        if isinstance(x, SharedVariable) and isinstance(x.type, pt.TensorType)
    ]


class _Function:
    """Graphs evaluated for given values of the model's data, which they never keep."""

    def __init__(self, outputs: Sequence[Variable], inputs: Sequence[Variable] = ()) -> None:
        self.shared = shared_in(outputs)
        new = {x: x.type() for x in self.shared}
        outputs = graphs.rebuild(outputs, new)
        self.function = graphs.interpreted([*inputs, *new.values()], outputs) if outputs else None

    def __call__(self, values: Values, *inputs: np.ndarray) -> list[np.ndarray]:
        return self.function(*inputs, *(values[x] for x in self.shared)) if self.function else []
