"""A declaration as a PyMC model: an ordinary one, and a general one that is compiled once."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms

from bayescoin.compile.graphs import building
from bayescoin.problem.correlations import lkj
from bayescoin.problem.hooks import Arrays, Declaration
from bayescoin.problem.parameters import Parameter
from bayescoin.problem.roles import Roles

Parameters = Sequence[Parameter]
Coords = Mapping[str, Any]

_GENERAL: dict[Any, Roles] = {}


def ordinary(model: Declaration, parameters: Parameters, arrays: Arrays, coords: Coords) -> Any:
    """On these rows, with priors that are cut to the parameters' ranges."""
    return _declared(model.declare, parameters, arrays, coords, cut=True)


def general(
    model: Declaration, parameters: Parameters, arrays: Arrays, coords: Coords, whole: bool = False
) -> Roles:
    """With no size or number baked in: one for each set of prior families and of data types.

    `whole` keeps the latents that the model would integrate out.
    """
    marginal = None if whole else model.marginal
    layout = tuple((name, x.dtype.str, x.ndim) for name, x in arrays.items())
    # `declare` may branch on any argument but a constant's value and the one that picks the data.
    first = [name for name, x in list(model.arguments.items())[:1] if isinstance(x, str)]
    picks = [name for name in first if model.arguments[name] == model.reader.column]
    options = {k: x for k, x in model.arguments.items() if k not in (*picks, *model.constants())}
    key = type(model), not marginal, repr(options), layout, tuple(x.structure for x in parameters)
    if key not in _GENERAL:
        declared = _declared(marginal or model.declare, parameters, arrays, coords, cut=False)
        weights = pytensor.shared(np.ones(2), "weights") if model.compress else None
        _GENERAL.setdefault(key, roles_of(declared, parameters, weights))
    return _GENERAL[key]


def numbers(parameters: Parameters, arrays: Arrays, coords: Coords) -> Arrays:
    """What the general model leaves open, by name."""
    named = {dim: np.array(len(labels)) for dim, labels in coords.items()}
    named |= {f"{name}_data": x for name, x in arrays.items()}
    return named | {name: value for x in parameters for name, value in x.numbers.items()}


def roles_of(declared: Any, parameters: Parameters, weights: Any = None) -> Roles:
    marks = {x.name: "likelihood" for x in declared.potentials}
    return Roles(declared, (), marks, [name for x in parameters for name, _ in x.pieces], weights)


def _declared(
    declare: Callable, parameters: Parameters, arrays: Arrays, coords: Coords, cut: bool
) -> Any:
    by_name = {x.name: x for x in parameters}
    with building(), pm.Model(coords=coords, model=None) as model:
        columns = {name: _data(f"{name}_data", value) for name, value in arrays.items()}
        declare(lambda name: _prior(by_name[name], cut), columns)
    return model


def _data(name: str, value: np.ndarray) -> Any:
    """pm.Data would narrow counts to 32 bits."""
    pm.modelcontext(None).register_data_var(variable := pytensor.shared(value, name, borrow=True))
    return variable


def _prior(x: Parameter, cut: bool) -> Any:
    """Declare the parameter in the current model. The engine keeps bounds, and needs no cut."""
    known = {name: value if cut else _data(name, value) for name, value in x.numbers.items()}
    parts, dims = list[Any](), tuple(x.coords) or None
    for name, at in x.pieces:
        prior, options = x.prior[at[0] if at else 0], {"dims": dims if name == x.name else None}
        own = [value for key, value in known.items() if key.startswith(f"{name}_prior_")]
        if at and at == x.anchored:
            own[0] = own[0] - (known[f"{x.name}_anchor"] * pt.concatenate(parts)).sum(1)
            if len(at) > 1:
                parts.append(_mixed_normal(name, *own, mixing=known[f"{x.name}_mixing"]))
                continue
        if x.follows:
            own[0] = own[0] + (known[f"{x.name}_means"] * pm.modelcontext(None)["beta"]).sum()
        if cut and prior.family == "DiracDelta":  # PyMC can neither search nor sample a point
            parts.append(pm.Deterministic(name, pt.as_tensor(own[0]), **options))
            continue
        if prior.family == "LKJ":
            parts.append(lkj(name, own[0], len(at), dims))
            continue
        size: Any = (len(at),) if x.coords and x.kind != "simplex" else None
        if size and not cut and prior.dist is None:  # its numbers give the size, if it has any
            size = None if own else (known[f"{name}_count"],)
        rv, bounds = prior.variable(own, size), {}
        if x.kind == "ordered":
            start = np.array(x.start) if cut else None
            bounds = {"default_transform": transforms.ordered, "initval": start}
        elif cut and any(x.prior[i].lower < x.lower or x.prior[i].upper > x.upper for i in at):
            rv, bounds = _cut(rv, max(prior.lower, x.lower), min(prior.upper, x.upper), size or ())
        parts.append(pm.modelcontext(None).register_rv(rv, name, **options, **bounds))
    if len(parts) == 1:
        return parts[0]
    return pm.Deterministic(x.name, pt.concatenate(parts)[known[f"{x.name}_order"]], dims=dims)


def _mixed_normal(name: str, *moments: Any, mixing: Any) -> Any:
    """A vector v with mixing @ v ~ Normal(*moments), where the mixing has determinant one.

    `pm.MvNormal` would square the mixing, which for a polynomial in years leaves no digits.
    """

    def logp(value: Any, mean: Any, sd: Any, mixing: Any) -> Any:
        return pm.logp(pm.Normal.dist(mean, sd), (mixing * value[..., None, :]).sum(-1)).sum(-1)

    def middle(rv: Any, size: Any, mean: Any, sd: Any, mixing: Any) -> Any:
        return pt.linalg.solve(mixing, mean, b_ndim=1) + pt.zeros_like(rv)

    def random(mean: Any, sd: Any, mixing: Any, rng: Any, size: Any) -> np.ndarray:
        values = rng.normal(mean, sd, (*size, mean.shape[-1]) if size else None)
        return np.linalg.solve(mixing, values[..., None])[..., 0]

    parts = {"logp": logp, "random": random, "support_point": middle}
    return pm.CustomDist(name, *moments, mixing, **parts, signature="(n),(n),(n,n)->(n)")


def _cut(rv: Any, lower: float, upper: float, size: tuple) -> tuple[Any, dict[str, Any]]:
    ends = [None if math.isinf(end) else end for end in (lower, upper)]
    try:
        cut = pm.Truncated.dist(rv, *ends)
        pm.logp(cut, cut.type())
    except NotImplementedError, ValueError:  # it has no CDF, so cut it by its transform
        start = np.full(size, (lower + min(upper, lower + 2)) / 2)
        return rv, {"default_transform": transforms.Interval(*ends), "initval": start}
    return cut, {}
