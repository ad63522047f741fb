"""How much of each row's distribution lies below its observed value, at it, and above it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import DenseTensorType

from bayescoin.compile import densities, graphs
from bayescoin.compile.program import Function, Values

# What PyMC raises where it has none, one only of a single value, or none with missing rows.
NO_CDF = NotImplementedError, RuntimeError, TypeError, ValueError


class Rowwise(NamedTuple):
    y: np.ndarray
    below: np.ndarray  # these three are logs of chances, and NaN where PyMC has no CDF
    at: np.ndarray
    above: np.ndarray
    zero: np.ndarray  # the chance of a zero; NaN unless it is a count
    mean: np.ndarray  # NaN where PyMC knows none


class Tails:
    """Of one observed variable, as a function of the variables `names` and of the model's data."""

    @graphs.building()
    def __init__(self, model: Any, rv: Variable, names: Sequence[str]) -> None:
        inputs = {model[name]: graphs.wide_type(model[name])(name) for name in names}
        seen = {x: model.rvs_to_values[x] for x in model.observed_RVs}
        y, (given,) = seen.pop(rv), graphs.rebuild([rv], inputs | seen)
        base, *limits = given.owner.inputs if isinstance(given.owner_op, CensoredRV) else [given]
        self.inputs, self.discrete = list(inputs.values()), "float" not in base.dtype
        y, nan = y.astype(graphs.wide(base.dtype)), pt.constant(np.nan, dtype="float64")
        below = at = above = zero = mean = nan
        with suppress(*NO_CDF):
            below, at, above = _chances(base, y, limits)
        if self.discrete:
            with suppress(*NO_CDF):
                zero = pt.exp(pm.logp(base, pt.zeros_like(y), warn_rvs=False))
        with suppress(*densities.NO_MEAN):
            mean = densities.mean(base)
        shapes = [x for x in ancestors([base]) if isinstance(x.owner_op, Shape | Shape_i)]
        leaves = (x for x in ancestors(base.owner.inputs, shapes) if not x.owner)
        columns = [
            x
            for x in leaves
            if x not in inputs.values() and isinstance(x.type, DenseTensorType) and x.ndim in (1, 2)
        ]
        self.columns = [(x.name or "").removesuffix("_data") for x in columns]
        outputs = graphs.rebuild(
            [y, below, at, above, zero, mean, *columns], {}, CheckParameterValue
        )
        self._run = Function(outputs, inputs.values())

    def __call__(
        self, values: Values, point: Mapping[str, np.ndarray]
    ) -> tuple[Rowwise, list[tuple[str, np.ndarray]]]:
        """Also the data that its distribution reads, by their names if they have any."""
        found = self._run(values, *(np.asarray(point[x.name], x.dtype) for x in self.inputs))
        own, columns = found[: len(Rowwise._fields)], found[len(Rowwise._fields) :]
        rows = Rowwise(*(np.broadcast_to(x, own[0].shape).ravel() for x in own))
        return rows, [
            (name, x)
            for name, x in zip(self.columns, columns, strict=True)
            if len(x) == len(rows.y)
        ]


def _chances(rv: Variable, y: Variable, limits: Sequence[Variable]) -> list[Variable]:
    """A censored row may be anywhere from its limit on."""
    at, before = pt.constant(-np.inf, dtype="float64"), y
    if "float" not in rv.dtype:
        at, before = pm.logp(rv, y, warn_rvs=False), y - 1
    elif densities.spare_zeros(rv):
        at, before = pt.switch(pt.eq(y, 0), pm.logp(rv, y, warn_rvs=False), at), y - pt.eq(y, 0)
    below, above = pm.logcdf(rv, before, warn_rvs=False), pm.logccdf(rv, y, warn_rvs=False)
    if limits:
        left, right = (pt.eq(y, x) for x in limits)
        at = pt.switch(left, pt.logaddexp(below, at), pt.switch(right, pt.logaddexp(at, above), at))
        below, above = pt.switch(left, -np.inf, below), pt.switch(right, -np.inf, above)
    return [below, at, above]
