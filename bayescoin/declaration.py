"""Turn a Model's declaration into a PyMC model, and its numbers into a target for the engine."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms

from bayescoin.engine.graphs import building
from bayescoin.engine.program import Program
from bayescoin.engine.target import Target
from bayescoin.inputs.parameters import Parameter
from bayescoin.inputs.priors import Prior, dirichlet
from bayescoin.inputs.rows import Rows

_PROGRAMS: dict[Any, Program] = {}


def _prior_numbers(x: Parameter) -> dict[str, np.ndarray]:
    """Everything about a parameter's priors that may change without a new compile."""
    numbers: dict[str, np.ndarray] = {}
    for name, at in x.pieces:
        priors = [x.prior[i] for i in at]
        if x.kind == "simplex" or not x.coords:
            columns = [np.array(number, dtype=float) for number in priors[0].numbers]
        else:
            columns = list(np.array([p.numbers for p in priors]).T) if at else [np.empty(0)] * 2
        numbers |= {f"{name}_prior_{k}": column for k, column in enumerate(columns)}
    if len(x.pieces) > 1:
        entries = [i for _, at in x.pieces for i in at]
        numbers[f"{x.name}_order"] = np.argsort(entries)
        if x.anchor is not None and (at := x.anchored):
            numbers[f"{x.name}_anchor"] = x.anchor[at][:, entries[: -len(at)]]
            if len(at) > 1:
                numbers[f"{x.name}_mixing"] = np.eye(len(at)) + x.anchor[at][:, at]
    return numbers


def _prior(x: Parameter, number: Callable[[str], Any], cut: bool) -> Any:
    """Declare the parameter in the current model. The engine keeps bounds, and needs no cut."""
    model, names = pm.modelcontext(None), list(_prior_numbers(x))
    parts: list[Any] = []
    dims = tuple(x.coords) or None
    for name, at in x.pieces:
        prior = x.prior[at[0] if at else 0]
        numbers = [number(key) for key in names if key.startswith(f"{name}_prior_")]
        if at and at == x.anchored:
            numbers[0] = numbers[0] - (number(f"{x.name}_anchor") * pt.concatenate(parts)).sum(1)
            if len(at) > 1:
                parts.append(_mixed_normal(name, *numbers, mixing=number(f"{x.name}_mixing")))
                continue
        size = (len(at),) if x.coords and x.kind != "simplex" else None
        rv = prior.variable(numbers, size if cut or not numbers else None)
        options: dict[str, Any] = {"dims": dims if name == x.name else None}
        if cut and prior.family == "DiracDelta":  # PyMC can neither search nor sample a point
            parts.append(pm.Deterministic(name, pt.as_tensor(numbers[0]), **options))
            continue
        if x.kind == "ordered":
            options |= {
                "default_transform": transforms.ordered,
                "initval": np.array(x.start) if cut else None,
            }
        elif cut and any(x.prior[i].lower < x.lower or x.prior[i].upper > x.upper for i in at):
            rv, bounds = _cut(rv, x, max(prior.lower, x.lower), min(prior.upper, x.upper), len(at))
            options |= bounds
        parts.append(model.register_rv(rv, name, **options))
    if len(parts) == 1:
        return parts[0]
    return pm.Deterministic(x.name, pt.concatenate(parts)[number(f"{x.name}_order")], dims=dims)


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


def _cut(
    rv: Any, x: Parameter, lower: float, upper: float, count: int
) -> tuple[Any, dict[str, Any]]:
    ends = [None if math.isinf(end) else end for end in (lower, upper)]
    try:
        cut = pm.Truncated.dist(rv, *ends)
        pm.logp(cut, cut.type())
    except (NotImplementedError, ValueError):  # it has no CDF, so cut it by its transform
        inside = (lower + min(upper, lower + 2)) / 2
        start = np.full(count, inside) if x.coords else inside
        return rv, {"default_transform": transforms.Interval(*ends), "initval": start}
    return cut, {}


def pymc_model(
    declare: Callable,
    parameters: Sequence[Parameter],
    arrays: dict[str, np.ndarray],
    coords: dict[str, Any] | None = None,
) -> Any:
    """The declaration on these rows. Without `coords` it has no size or prior number baked in."""
    by_name = {x.name: x for x in parameters}
    numbers = {name: value for x in parameters for name, value in _prior_numbers(x).items()}
    general = coords is None
    coords = {dim: labels for x in parameters for dim, labels in x.coords.items()} | (coords or {})
    with building(), pm.Model(coords=coords, model=None) as model:

        def data(name: str, value: np.ndarray) -> Any:
            # pm.Data would narrow counts to 32 bits.
            model.register_data_var(variable := pytensor.shared(value, name, borrow=True))
            return variable

        def number(name: str) -> Any:
            return data(name, numbers[name]) if general else numbers[name]

        columns = {name: data(f"{name}_data", value) for name, value in arrays.items()}
        declare(lambda name: _prior(by_name[name], number, not general), columns)
    return model


def flattened(x: Parameter) -> Parameter:
    """The parameter under a flat prior on its natural range."""
    flat = Prior("Flat", (), "Flat").within(x.lower, x.upper)
    flat = dirichlet(np.ones(len(x.labels)), "Flat") if x.kind == "simplex" else flat
    return replace(x, prior=[flat] * len(x.labels), tiers=None, anchor=None)


def _inputs(x: Parameter, values: Any) -> np.ndarray:
    """What the kernel takes for these values of a parameter."""
    values = np.ravel(values).astype(float)
    if x.kind == "simplex":
        return (np.log(values) - np.log(values).mean())[:-1]
    if x.kind == "ordered":
        return np.array(
            [values[0], *np.log(np.maximum(np.diff(values), 1e-6 * (np.ptp(values) or 1)))]
        )
    return values[[i for _, at in x.pieces for i in at]] if len(x.pieces) > 1 else values


def _centre(x: Parameter) -> np.ndarray:
    centre = np.zeros(len(x.prior))
    for _, at in x.pieces:
        priors = [x.prior[i] for i in at]
        centre[at] = priors[0].centre if at and priors[0].joint else [p.centre for p in priors]
    if x.tiers is not None:
        wanted = centre.copy()
        for _ in range(x.tiers.max()):  # each pass settles one more tier
            centre += wanted - x.under_prior(centre)
    return np.array(x.start) if x.kind == "ordered" else centre


def _program(model: Any, parameters: Sequence[Parameter], rows: Rows) -> Program:
    """Compiled once for each declaration, set of prior families and layout of the data."""
    families = tuple(
        (
            (
                name,
                x.prior[at[0]].family,
                x.prior[at[0]].dist,
                x.prior[at[0]].dist is not None and len(at),
            )
            if at
            else (name, "Normal", None, False)
        )
        for x in parameters
        for name, at in x.pieces
    )
    anchors = tuple(min(len(x.anchored), 2) for x in parameters)
    layout = tuple((name, x.dtype.str, x.ndim) for name, x in rows.arrays.items())
    # `declare` may branch on any argument, but for a constant's value and the formula.
    options = {
        k: x
        for k, x in model.arguments.items()
        if k not in ("formula", "column", *model.constants())
    }
    key = (type(model), repr(options), tuple(model.constants()), families, anchors, layout)
    with building():
        if key not in _PROGRAMS:
            declared = pymc_model(
                model.marginal or model.declare, parameters, rows.arrays | model.constants()
            )
            weights = pytensor.shared(rows.weights, "weights") if model.compress else None
            _PROGRAMS[key] = Program(declared, declared.free_RVs, weights=weights, checked=False)
        return _PROGRAMS[key]


def target_of(model: Any, parameters: Sequence[Parameter], rows: Rows, **more: Any) -> Target:
    program = _program(model, parameters, rows)
    named = {f"{name}_data": value for name, value in (rows.arrays | model.constants()).items()}
    named["weights"] = rows.weights
    owners = {name: (x, at) for x in parameters for name, at in x.pieces}
    # The engine's coordinates follow the order in which the declaration asked for its priors.
    asked = list({owners[rv.name][0].name: owners[rv.name][0] for rv in program.free}.values())
    shapes: list[Any] = []
    natural: list[Any] = []
    support: list[Any] = []
    places: dict[tuple[str, int], int] = {}
    for rv in program.free:
        x, at = owners[rv.name]
        hidden, count = x.kind in ("simplex", "ordered"), len(at) - (x.kind == "simplex")
        shapes.append((count,) if x.coords else ())
        natural += [(-np.inf, np.inf) if hidden else (x.lower, x.upper)] * count
        within = [(max(x.lower, x.prior[i].lower), min(x.upper, x.prior[i].upper)) for i in at]
        support += natural[-count:] if hidden else within
        places |= {(x.name, i): len(places) + k for k, i in enumerate(at)}
    for x in parameters:
        named |= _prior_numbers(x)

    def inputs(values: dict[str, Any]) -> np.ndarray:
        return np.concatenate([_inputs(x, values.get(x.name, x.start)) for x in asked])

    def log_mass() -> float:
        return sum(prior.log_mass(x.lower, x.upper) for x in parameters for prior in x.prior)

    return Target(
        program,
        {variable: named[variable.name] for variable in program.shared},
        shapes,
        [x.block for x in parameters],
        np.array([places[x.name, i] for x in parameters for i in range(len(x.prior))]),
        np.array(natural, dtype=float).T.copy(),
        np.array(support, dtype=float).T.copy(),
        [inputs(start) for start in model.starts(rows)],
        inputs({x.name: _centre(x) for x in parameters}),
        np.zeros(len(natural), dtype=bool),
        constant=rows.constant,
        proper=all(prior.proper for x in parameters for prior in x.prior),
        log_mass=None if any(x.kind == "ordered" for x in parameters) else log_mass,
        extra_starts=model.extra_starts,
        unimodal=model.unimodal(rows, parameters),
        spikes=model.spikes,
        **more,
    )
