"""Read a PyMC model: what is prior, what is latent, and what its flat-prior variant is."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Literal

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.mixture import MixtureRV
from pymc.model.fgraph import clone_model
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from bayescoin.compile import graphs
from bayescoin.compile.program import Program
from bayescoin.compile.tails import Tails
from bayescoin.errors import InputError, check_known, listed
from bayescoin.problem.hierarchy import non_centred


def _parents(x: Variable, model: Any) -> set[Variable]:
    """The random variables that x depends on directly."""
    rvs = set(model.basic_RVs)
    return rvs.intersection(ancestors([x] if x in model.potentials else x.owner.inputs, rvs))


def _has_density(rv: Variable) -> bool:
    """Not if it is discrete, or mixes point masses in, as a censored or hurdle variable does."""
    parts = [x.owner_op for x in rv.owner.inputs if not x.name]
    lumps = isinstance(rv.owner.op, CensoredRV) or any(isinstance(op, DiracDeltaRV) for op in parts)
    return "float" in rv.dtype and not lumps


class Roles:
    """The part that each variable and Potential of a model plays, and its program."""

    _tails: dict[Variable, Tails] | None = None

    @graphs.building()
    def __init__(
        self,
        model: Any,
        latent: Collection[str] | None,
        potentials: Mapping[str, str],
        parameters: Collection[str] = (),
        weights: Variable | None = None,
    ) -> None:
        """`latent` overrides the search for a hierarchy.

        Where `parameters` are named, all else is latent. `weights` are of the observed rows.
        """
        self.model, rvs = model, model.free_RVs
        check_known("free variable", latent or (), [rv.name for rv in rvs])
        check_known("Potential", potentials, [x.name for x in model.potentials])
        self.unmarked = [x.name for x in model.potentials if x.name not in potentials]
        self.prior_terms = [x for x in model.potentials if potentials.get(x.name) == "prior"]
        self.data_terms = [x for x in model.potentials if potentials.get(x.name) == "likelihood"]
        above = {x: _parents(x, model) for x in [*model.basic_RVs, *model.potentials]}
        # PyMC makes missing data free variables. Missing responses integrate to one: drop them.
        gaps = {f"{name}_unobserved" for name in model.named_vars}
        missing = [rv for rv in rvs if rv.name in gaps]
        # So does a forecast: a variable that depends on others, and that no data depend on.
        informed = set(ancestors([*model.observed_RVs, *model.potentials]))
        forecasts = [rv for rv in rvs if informed and above[rv] and rv not in informed]
        ignored = {rv for rv in missing if not rv.owner.op.ndim_supp}
        ignored |= {rv for rv in forecasts if rv not in missing and not _has_density(rv)}
        ignored = ignored.difference(*above.values())
        self.missing = [rv for rv in missing if rv in ignored]
        self.free = [rv for rv in rvs if rv not in ignored]
        if not self.free:
            raise InputError("The model has no free variables, so there is nothing to estimate.")
        if lumpy := [rv.name for rv in self.free if "float" in rv.dtype and not _has_density(rv)]:
            raise InputError(
                f"The prior of {listed(lumpy)} puts mass on single values beside a density, and no"
                " sampler visits those. Write it as a continuous variable times a Bernoulli one,"
                " or clip one."
            )
        self.flat = [rv for rv in self.free if isinstance(rv.owner.op, FlatRV | HalfFlatRV)]
        self.read = [rv for rv in self.free if rv.name not in parameters]  # from the graph alone
        found = {*missing, *forecasts, *(self.read if parameters else ())}
        if latent is None:
            found |= self._hierarchy(above, found)
        found |= {model[name] for name in latent or ()}
        self.latent = [rv for rv in self.free if rv in found]
        self.prior = [rv for rv in self.free if rv not in self.latent] + self.prior_terms
        self.pinned = [rv for rv in self.read if isinstance(rv.owner.op, DiracDeltaRV)]
        moving = [rv for rv in self.read if rv not in self.pinned]
        self.discrete = [rv.name for rv in moving if "float" not in rv.dtype]
        self.angles = [
            x.name for x in self.read if model.rvs_to_transforms[x] is transforms.circular
        ]
        self.program = Program(model, self.free, self.prior, weights, checked=bool(self.read))

    def _hierarchy(
        self, above: dict[Variable, set[Variable]], latent: set[Variable]
    ) -> set[Variable]:
        model = self.model
        data = [*model.observed_RVs, *(x for x in model.potentials if x not in self.prior_terms)]
        informed = set(ancestors(data)).intersection(self.free)
        # A hyperparameter reaches the data only through other variables, which are latent.
        hyper = informed.difference(*(above[x] for x in data))
        centred = {rv for rv in informed if above[rv] & hyper}
        roots = [x for x in self.free if x in informed and not above[x] and x not in self.flat]
        return centred.union(non_centred(model, roots, latent | centred))

    @property
    def no_mle(self) -> str:
        """Why the flat-prior variant is not known."""
        example = ", ".join(f"{name!r}: 'prior'" for name in self.unmarked)
        return example and (
            f"The Potential {listed(self.unmarked)} may be prior or likelihood, so the flat-prior"
            f" variant is unknown. Mark each: from_pymc(model, potentials={{{example}}}), or"
            " 'likelihood'."
        )

    def tails(self, names: list[str]) -> dict[Variable, Tails]:
        """Of each observed variable whose rows are independent, given the variables `names`."""
        if self._tails is None:
            rvs = (rv for rv in self.model.observed_RVs if not rv.owner.op.ndim_supp)
            self._tails = {rv: Tails(self.model, rv, names) for rv in rvs}
        return self._tails

    @cached_property
    def spikes(self) -> Literal["", "mixture", "tails"]:
        """Only a continuous component can shrink onto one value; a zero-inflated count's cannot."""
        free = set(self.model.free_RVs)
        above = set(ancestors(self.model.observed_RVs, blockers=free)) - free
        nodes = [x.owner for x in above if x.owner and "float" in getattr(x, "dtype", "")]
        if any(isinstance(node.op, MixtureRV) for node in nodes):
            return "mixture"
        nus = [x.op.dist_params(x)[0] for x in nodes if isinstance(x.op, pm.StudentT.rv_type)]
        return "tails" if free.intersection(ancestors(nus)) else ""

    @graphs.building()
    def flat_variant(self) -> Any:
        """The model with a Potential that cancels its prior. Transforms and starts stay."""
        if self.no_mle:
            raise InputError(self.no_mle)
        with without_initvals(self.model) as copy:
            if terms := [copy[x.name] for x in self.prior if x not in self.flat]:
                logps = [pm.logp(x, x, warn_rvs=False) if x in copy.free_RVs else x for x in terms]
                pm.Potential("flat_prior", -sum(pt.sum(logp) for logp in logps))
        for rv, value in self.model.rvs_to_initial_values.items():
            copy.set_initval(copy[rv.name], value)
        return copy


@graphs.building()
def without_initvals(model: Any) -> Any:
    """A copy of the model. PyMC cannot copy one that has `initval=`, so these are left out."""
    initvals = dict(model.rvs_to_initial_values)
    try:
        model.rvs_to_initial_values.update(dict.fromkeys(initvals))
        return in_order_of(model, clone_model(model))
    finally:
        model.rvs_to_initial_values.update(initvals)


def in_order_of(model: Any, copy: Any) -> Any:
    """PyMC reorders the free variables of a copy."""
    names = [rv.name for rv in model.free_RVs]
    copy.free_RVs.sort(key=lambda rv: names.index(rv.name))
    return copy
