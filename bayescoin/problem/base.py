"""A model together with its checked data: what every analysis is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.gradient import NullTypeGradError

from bayescoin.compile import forward
from bayescoin.compile.program import Values
from bayescoin.compile.target import Target, split
from bayescoin.data.tables import require_size
from bayescoin.errors import InputError, listed
from bayescoin.optimise import search
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.profile import intervals
from bayescoin.problem import builder
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.derived import Derived
from bayescoin.problem.hooks import Arrays, Declaration
from bayescoin.problem.parameters import Block, Parameter
from bayescoin.problem.priors import Prior
from bayescoin.problem.roles import Roles
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import Posterior, draw
from bayescoin.sample.steppers import step

Predicting = tuple[Any, np.ndarray, Iterator[tuple[Any, slice]]]

LATENT_BATCH = 500  # draws whose latents' distributions are held at once
SIMULATED_BATCH = 2_000_000  # simulated values that are held at once


@dataclass(frozen=True)
class Heading:
    """What is printed above a fit's table."""

    title: str
    priors: list[tuple[str, str]]
    rows: int
    dropped: int
    data: str  # the rows in words
    order: list[int] = field(default_factory=list)  # of the labels, where it is not their own


class Problem(ABC):
    model: Declaration
    heading: Heading
    roles: Roles
    values: Values
    target: Target
    coords: dict[str, Any]
    parameters: list[Parameter]  # those that take their priors as text
    integrated: Block | None = None  # latents that the target has integrated out exactly
    derived: Sequence[Derived] = ()
    key: Any = None  # equal for problems that have the same answer

    @abstractmethod
    def pymc(self) -> Any:
        """The ordinary PyMC model on the original rows."""

    @abstractmethod
    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        """ArviZ's groups that describe the data."""

    @abstractmethod
    def extended(self, more: Any) -> "Problem":
        """The old and the new data together, under these priors."""

    @abstractmethod
    def first(self, count: int) -> "Problem":
        """The first rows alone, under these priors."""

    @abstractmethod
    def at(self, new: Any, chunk: int, probe: Arrays) -> Predicting:
        """For prediction: the index of the new rows, the place of each (-1 if it is incomplete)
        among the distinct ones, and PyMC models of about `chunk` of those, each with their slice.
        `probe` holds a few draws, at which a model can be tried.
        """

    @abstractmethod
    def with_responses(self, responses: Iterator[Arrays]) -> Iterator["Problem"]:
        """Problems like this one, with other values of the observed variables."""

    def as_given(self) -> Any:
        """The PyMC model to hand to the user."""
        return self.pymc()

    def flat_variant(self) -> Any:
        return self.roles.flat_variant()

    def thinned(self, most: int | None) -> Any:
        """The PyMC model on about so many rows, where they can be thinned; or on any few."""
        return self.pymc()

    def exact(self, mode: Maximum) -> Exact | None:
        return None

    def conditional(self, values: np.ndarray) -> Exact:
        """The distribution of `integrated`, given rows of the other labels' values."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        compiled = ("roles", "values", "target", "_conditional")
        return {name: x for name, x in vars(self).items() if name not in compiled}

    # Its labels and priors.

    @cached_property
    def read(self) -> dict[str, builder.Free]:
        """The variables that are known from the graph alone."""
        return builder.from_graph(self.roles, self.values, self.coords)

    @cached_property
    def blocks(self) -> list[Block]:
        own = [x.block for x in self.parameters] + [x.block for x in self.read.values()]
        return [*own, self.integrated] if self.integrated else own

    @cached_property
    def labels(self) -> list[str]:
        own = [label for block in self.blocks for label in block.labels]
        return own + [label for x in self.derived for label in x.labels]

    @cached_property
    def latent_labels(self) -> set[str]:
        names = {rv.name for rv in self.roles.latent}
        blocks = [x for x in self.blocks if x.name in names or x is self.integrated]
        return {label for block in blocks for label in block.labels}

    def derive(self, values: np.ndarray) -> np.ndarray:
        """The derived labels, from rows of the others."""
        with np.errstate(all="ignore"):
            return np.hstack([x.function(self.variables(values)) for x in self.derived])

    def variables(self, values: np.ndarray) -> Arrays:
        """Rows of labelled values as the PyMC model's variables."""
        own = sum(len(block.labels) for block in self.blocks)
        parts = split(values[:, :own], [block.shape for block in self.blocks])
        named = {block.name: part for block, part in zip(self.blocks, parts, strict=True)}
        pieced = [x for x in self.parameters if len(x.pieces) > 1]
        return named | {name: named[x.name][:, at] for x in pieced for name, at in x.pieces}

    @cached_property
    def priors(self) -> dict[str, Prior]:
        return dict(pair for x in self.parameters for pair in zip(x.labels, x.prior, strict=True))

    @property
    def scaled(self) -> list[str]:
        """The labels whose default priors were scaled to the data."""
        return [label for label, prior in self.priors.items() if prior.origin == "scaled"]

    @property
    def improper(self) -> list[str]:
        flat = [rv.name for rv in self.roles.flat if rv in self.roles.read]
        return [label for label, prior in self.priors.items() if not prior.proper] + flat

    @property
    def proper(self) -> bool:
        """Whether the prior is known to be a distribution."""
        return not (self.improper or self.roles.prior_terms or self.roles.unmarked)

    def log_prior(self, values: np.ndarray) -> Arrays:
        model = self.thinned(None)
        draws, marked = self.variables(values), [model[x.name] for x in self.roles.prior_terms]
        drawn = [rv for rv in model.free_RVs if rv.name in draws]
        terms = forward.log_densities(model, draws, drawn + marked)
        for x in (x for x in self.parameters if len(x.pieces) > 1):
            terms[x.name] = np.zeros((len(values), len(x.labels)))
            for name, at in x.pieces:
                term = terms.pop(name, np.zeros(len(values)))
                terms[x.name][:, at] = term if term.ndim == 2 else term[:, None] / len(at)
        return terms

    def replicas(self, truth: np.ndarray, repeats: int, seed: int) -> Iterator["Problem"]:
        """Problems like this one, with responses drawn at the given values."""
        model, observed = self.pymc(), self.observed().get("observed_data", {})
        size = sum(x.size for x in observed.values())
        batch = max(1, SIMULATED_BATCH // max(size, 1))

        def responses() -> Iterator[Arrays]:
            for at in range(0, repeats, batch):
                count = min(batch, repeats - at)
                values = self.variables(np.tile(truth, (count, 1)))
                drawn = forward.simulated(model, values, [seed, at])
                yield from ({name: x[k] for name, x in drawn.items()} for k in range(count))

        return self.with_responses(responses())

    # Its answers: the engine's, with what was integrated out put back.

    @cached_property
    def obstacle(self) -> str:
        """Why no gradient-based method applies."""
        if names := self.roles.discrete:
            return f"{listed(names)} {'are' if names[1:] else 'is'} discrete"
        target = self.target
        try:
            columns = target.machine and self.roles.read and target.columns
        except (NotImplementedError, NullTypeGradError):
            return "part of the model has no gradient"
        for column in columns or ():
            require_size("a column of the model's data", column)
        return ""

    def require_gradient(self, verb: str) -> None:
        if self.obstacle:
            raise InputError(f"{verb} needs a gradient for every parameter, and {self.obstacle}.")

    def maximum(self, prior: float, quick: bool = False, near: Maximum | None = None) -> Maximum:
        """The mode with the prior raised to a power: 0 for the MLE, 1 for the MAP."""
        blocked = f"No maximum can be verified, as {self.obstacle}. Rely on the posterior."
        if why := blocked if self.obstacle else "" if prior else self.roles.no_mle:
            return Maximum.failed(len(self.labels), why)
        return self._completed(search.maximise(self.target, prior, quick, near))

    def checked(self, maximum: Maximum, seen: list[np.ndarray]) -> Maximum:
        """The same, unless one of these rows of the kernel's inputs leads higher."""
        better = search.checked(maximum, seen)
        return maximum if better is maximum else self._completed(better)

    def _completed(self, maximum: Maximum) -> Maximum:
        if not maximum.peak:
            return Maximum.failed(len(self.labels), maximum.reason)
        if self.integrated:
            given = self.conditional(maximum.probes())
            maximum = maximum.joined(given.mode(), given.marginal(0).std(), given.support)
        if self.derived:
            probes, witnesses = map(self._with_modes, (maximum.probes(), maximum.witnesses()))
            direct = self.derive(maximum.values[None])[0]
            maximum = maximum.derived(self.derive(probes), self.derive(witnesses), direct)
            edge = np.isnan(maximum.se) & np.isfinite(maximum.values)
            limits = [i for i in range(-len(direct), 0) if edge[i]]
            if places := listed(f"{self.labels[i]} = {maximum.values[i]:.6g}" for i in limits):
                maximum = replace(maximum, reason=f"{maximum.reason} That makes {places}.")
        return maximum

    def _with_modes(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, self.conditional(values).mode()]) if self.integrated else values

    def witnesses(self, maximum: Maximum) -> np.ndarray:
        """Two rows of values that it leaves open. Whatever they agree on, it determines."""
        own = maximum.values[: len(self.labels) - sum(len(x.labels) for x in self.derived)]
        settled = not maximum.peak or np.isfinite(own).all()
        return np.array([own, own]) if settled else self._with_modes(maximum.witnesses())

    def intervals(self, maximum: Maximum, prob: float) -> np.ndarray:
        limits = intervals(maximum, prob)
        if self.integrated and maximum.peak:
            latents = limits[len(self.target.labels) :]
            latents.clip(*self.conditional(maximum.probes()).support, out=latents)
        return limits

    def posterior(self, mode: Maximum, settings: Settings, progress: bool | None) -> Posterior:
        """Raises NoPosterior if there is none."""
        if self.obstacle:
            drawn = step(self.pymc(), [x.name for x in self.blocks], settings, progress)
        else:
            drawn = draw(self.target, mode, settings, progress)
        if self.integrated and not self.obstacle:
            rng = np.random.default_rng([settings.seed, 1])
            batches = np.array_split(drawn.flat, len(drawn.flat) // LATENT_BATCH + 1)
            latents = [self.conditional(x).marginal().rvs(random_state=rng) for x in batches]
            drawn = drawn.joined(np.concatenate(latents, axis=None))
        drawn = drawn.joined(self.derive(drawn.flat)) if self.derived else drawn
        angles = {label for x in self.blocks if x.name in self.roles.angles for label in x.labels}
        return (
            drawn.with_angles([i for i, x in enumerate(self.labels) if x in angles])
            if angles
            else drawn
        )
