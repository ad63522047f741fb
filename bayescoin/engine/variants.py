"""Read a user's PyMC model: what is prior, what is latent, and what its flat-prior variant is."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import MixtureRV
from pymc.initial_point import make_initial_point_expression
from pymc.model.fgraph import clone_model
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from bayescoin.engine import graphs
from bayescoin.engine.program import Program
from bayescoin.engine.target import Block, Target
from bayescoin.errors import InputError, listed, unknown

MOST_PARAMETERS, MOST_LATENTS = 1000, 10_000


def parents(x: Variable, model: Any) -> list[Variable]:
    """The random variables that x depends on directly."""
    rvs = set(model.basic_RVs)
    inputs = [x] if x in model.potentials else x.owner.inputs
    return [parent for parent in ancestors(inputs, blockers=rvs) if parent in rvs]


class Roles:
    """The part that each variable and Potential of a model plays."""

    def __init__(self, model: Any, latent: Collection[str], potentials: Mapping[str, str]) -> None:
        self.model = model
        names = {rv.name: rv for rv in model.free_RVs}
        marks = {term.name: term for term in model.potentials}
        for kind, given, valid in (
            ("free variable", latent, names),
            ("Potential", potentials, marks),
        ):
            for name in given:
                if name not in valid:
                    raise unknown(kind, name, valid)
        above = {x: set(parents(x, model)) for x in [*model.basic_RVs, *model.potentials]}
        used = set().union(*above.values())
        # PyMC makes missing data free variables. Missing responses integrate to one: drop them.
        missing = [
            rv
            for name, rv in names.items()
            if name.endswith("_unobserved") and name.removesuffix("_unobserved") in model.named_vars
        ]
        # So does a forecast: a variable that depends on others, and that no data depend on.
        informed = set(ancestors([*model.observed_RVs, *model.potentials]))
        forecasts = [rv for rv in model.free_RVs if informed and above[rv] and rv not in informed]
        self.ignored = [
            rv
            for rv in model.free_RVs
            if rv not in used
            and (
                (rv in missing and not rv.owner.op.ndim_supp)
                or (rv in forecasts and rv not in missing and "float" not in rv.dtype)
            )
        ]
        self.missing = [rv for rv in self.ignored if rv in missing]
        self.free = [rv for rv in model.free_RVs if rv not in self.ignored]
        self.unmarked = [name for name in marks if name not in potentials]
        prior_terms = [marks[name] for name, role in potentials.items() if role == "prior"]
        data = [*model.observed_RVs, *(x for x in model.potentials if x not in prior_terms)]
        direct = set().union(*(above[x] for x in data))
        informed = set(ancestors(data))
        hyper = {rv for rv in self.free if rv in informed and rv not in direct}
        below = [rv for rv in self.free if rv in informed and above[rv] & hyper]
        named = [names[name] for name in latent]
        self.latent = [rv for rv in self.free if rv in [*below, *named, *missing, *forecasts]]
        self.prior = [rv for rv in self.free if rv not in self.latent] + prior_terms
        self.pinned = [rv for rv in self.free if isinstance(rv.owner.op, DiracDeltaRV)]
        self.discrete = [
            rv.name for rv in self.free if "float" not in rv.dtype and rv not in self.pinned
        ]
        self.flat = [rv.name for rv in self.free if isinstance(rv.owner.op, FlatRV | HalfFlatRV)]
        if not self.free:
            raise InputError("The model has no free variables, so there is nothing to estimate.")

    @property
    def no_mle(self) -> str:
        if not self.unmarked:
            return ""
        example = ", ".join(f"{name!r}: 'prior'" for name in self.unmarked)
        return (
            f"The Potential {listed(self.unmarked)} may be prior or likelihood, so the flat-prior"
            f" variant is unknown. Mark each: from_pymc(model, potentials={{{example}}}), or"
            " 'likelihood'."
        )


def block(model: Any, x: Variable, shape: tuple[int, ...]) -> Block:
    dims = model.named_vars_to_dims.get(x.name, ())
    coords = {}
    for axis, (dim, length) in enumerate(itertools.zip_longest(dims, shape)):
        labels = model.coords.get(dim)
        dim = f"{x.name}_dim_{axis}" if dim is None or dim in coords else dim
        coords[dim] = (
            list(labels) if labels is not None and len(labels) == length else list(range(length))
        )
    return Block(x.name, coords)


def _starts(model: Any, free: list[Variable], transforms: dict, initvals: dict) -> list[np.ndarray]:
    """The kernel's inputs at PyMC's initial point."""
    everything = dict.fromkeys(model.free_RVs) | transforms
    points = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=everything,
        initval_strategies=dict.fromkeys(model.free_RVs) | initvals,
        jitter_rvs=set(),
        default_strategy="support_point",
        return_transformed=True,
    )
    return graphs.evaluate([points[model.free_RVs.index(rv)] for rv in free])


def _flat(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parts]).astype(float)


def blocks_of(roles: Roles) -> list[Block]:
    points = _starts(roles.model, roles.free, {}, {})
    return [block(roles.model, rv, x.shape) for rv, x in zip(roles.free, points, strict=True)]


def _spikes(model: Any) -> str:
    """Only a continuous component can shrink onto one value; a zero-inflated count's cannot."""
    free = set(model.free_RVs)
    above = ancestors(model.observed_RVs, blockers=free)
    nodes = [
        x.owner for x in above if x.owner and x not in free and "float" in getattr(x, "dtype", "")
    ]
    if any(isinstance(node.op, MixtureRV) for node in nodes):
        return "mixture"
    nus = [
        node.op.dist_params(node)[0] for node in nodes if isinstance(node.op, pm.StudentT.rv_type)
    ]
    return "tails" if free.intersection(ancestors(nus)) else ""


def target_of(roles: Roles, blocks: list[Block]) -> Target:
    """The model as it stands: later changes to its data do not reach the target."""
    model, free = roles.model, roles.free
    program = Program(model, roles.prior, ignore=roles.ignored)
    initvals = {
        rv: x for rv, x in model.rvs_to_initial_values.items() if not isinstance(x, str | None)
    }
    centre = _starts(model, free, program.transforms, {})
    start = _starts(model, free, program.transforms, initvals) if initvals else centre
    ends = graphs.evaluate(
        [end for rv in free for end in program.intervals[rv] or (-np.inf, np.inf)]
    )

    def spread(per_variable: list) -> np.ndarray:
        return _flat(
            [np.broadcast_to(x, like.shape) for x, like in zip(per_variable, centre, strict=True)]
        )

    natural = np.array([spread(ends[0::2]), spread(ends[1::2])])
    latent = spread([rv in roles.latent for rv in free]) > 0
    count, outer = len(latent), int((~latent).sum())
    if outer > MOST_PARAMETERS or count - outer > MOST_LATENTS:
        raise InputError(
            f"The model has {outer:,} parameters and {count - outer:,} latent variables; the limits"
            f" are {MOST_PARAMETERS:,} and {MOST_LATENTS:,}. Name group effects with latent=."
        )
    # Ordering a prior, or adding a Potential to it, changes its total by an unknown factor.
    changed = [rv for rv, t in program.transforms.items() if t and t.name in ("ordered", "chain")]
    unnormalised = changed or set(model.potentials) & set(roles.prior)
    values = {x: x.get_value() for x in program.shared}
    program.check_indexes(values, [x.astype(float) for x in centre])
    return Target(
        program,
        values,
        [x.shape for x in centre],
        blocks,
        np.arange(sum(len(block.labels) for block in blocks)),
        natural,
        np.where(spread([rv in roles.pinned for rv in free]) > 0, _flat(centre), natural),
        [_flat(start)],
        _flat(centre),
        latent,
        proper=not roles.flat
        and not set(model.potentials) & set(roles.prior)
        and not roles.unmarked,
        log_mass=None if unnormalised else float,
        extra_starts=1,
        spikes=_spikes(model),
        bounded_by_prior=True,
        no_mle=roles.no_mle,
    )


def without_initvals(model: Any) -> Any:
    """A copy of the model. PyMC cannot copy one that has `initval=`, so these are left out."""
    initvals = dict(model.rvs_to_initial_values)
    try:
        model.rvs_to_initial_values.update(dict.fromkeys(initvals))
        return clone_model(model)
    finally:
        model.rvs_to_initial_values.update(initvals)


def flat_variant(roles: Roles) -> Any:
    """The model with a Potential that cancels its prior. Transforms and starts stay as declared."""
    if roles.no_mle:
        raise InputError(roles.no_mle)
    copy = without_initvals(roles.model)
    with copy:
        terms = [copy[x.name] for x in roles.prior]
        logps = [x if x in copy.potentials else pm.logp(x, x, warn_rvs=False) for x in terms]
        pm.Potential("flat_prior", -sum(pt.sum(logp) for logp in logps))
    for rv, value in roles.model.rvs_to_initial_values.items():
        copy.set_initval(copy[rv.name], value)
    return copy
