"""A model together with its checked data: what every analysis is given."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
from pytensor.gradient import NullTypeGradError
from scipy.special import ndtri

from bayescoin.compile import forward
from bayescoin.compile.target import Target
from bayescoin.data.tables import require_size
from bayescoin.errors import InputError, listed
from bayescoin.optimise import delta, profile, search
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.tolerances import STEP
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.hooks import Arrays, Declaration
from bayescoin.problem.labels import Labels
from bayescoin.problem.observations import Observations
from bayescoin.problem.parameters import Block
from bayescoin.problem.priors import Prior
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import Posterior, draw
from bayescoin.sample.steppers import step

Predicting = tuple[Any, np.ndarray, Callable[[int], Iterator[tuple[Any, slice]]]]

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
    derived: list[tuple[str, str]] = field(default_factory=list)  # each name, and any text for it
    latents: int = 0  # how many of the labels are, which come last in that order


class Problem(Labels):
    model: Declaration
    target: Target
    key: Any = None  # equal for problems that have the same answer

    @abstractmethod
    def described(self) -> Heading:
        """Its title, priors and data."""

    @abstractmethod
    def pymc(self) -> Any:
        """The ordinary PyMC model on the original rows."""

    @abstractmethod
    def observed(self) -> dict[str, dict[Block, np.ndarray]]:
        """ArviZ's groups that describe the data."""

    @abstractmethod
    def observations(
        self, point: np.ndarray, most: int | None
    ) -> tuple[list[Observations], int | None]:
        """The rows at these values of the labels. If they are a sample of about `most`, also how
        many of them were picked at random: the others are those with the most extreme responses.
        """

    @abstractmethod
    def extended(self, more: Any) -> Problem:
        """The old and the new data together, under these priors."""

    @abstractmethod
    def first(self, count: int) -> Problem:
        """The first rows alone, under these priors."""

    @abstractmethod
    def at(self, new: Any, probe: Arrays) -> Predicting:
        """For prediction: the index of the new rows, the place of each (-1 if it is incomplete)
        among the distinct ones, and PyMC models of about so many of those, each with their slice.
        `probe` holds a few draws, at which a model can be tried.
        """

    @abstractmethod
    def with_responses(self, responses: Iterator[Arrays]) -> Iterator[Problem]:
        """Problems like this one, with other values of the observed variables."""

    def with_new_group(self, variables: Arrays, seed: Any) -> Arrays:
        """With one more of each group effect, drawn; or with no seed, at its population's mean."""
        return variables

    def as_given(self) -> Any:
        """The PyMC model to hand to the user."""
        return self.pymc()

    def generative(self) -> Any:
        """The PyMC model from which new responses are drawn, none of them censored."""
        return self.pymc()

    def flat_variant(self) -> Any:
        return self.roles.flat_variant()

    def thinned(self, most: int | None) -> Any:
        """The PyMC model on about so many rows, where they can be thinned; or on any few."""
        return self.pymc()

    def exact(self, mode: Maximum) -> Exact | None:
        return None

    def __getstate__(self) -> dict[str, Any]:
        compiled = ("roles", "values", "target", "_conditional", "implied", "derived")
        return {name: x for name, x in vars(self).items() if name not in compiled}

    @cached_property
    def heading(self) -> Heading:
        latents = sum(len(x.labels) for x in self.latent_blocks)
        return replace(self.described(), order=self.order, derived=self.texts, latents=latents)

    # Its priors.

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

    def replicas(self, truth: np.ndarray, repeats: int, seed: int) -> Iterator[Problem]:
        """Problems like this one, with responses drawn at the given values.

        Latents whose values are NaN are drawn too.
        """
        model, observed = self.pymc(), self.observed().get("observed_data", {})
        size = sum(x.size for x in observed.values())
        batch = max(1, SIMULATED_BATCH // max(size, 1))

        def responses() -> Iterator[Arrays]:
            for at in range(0, repeats, batch):
                count = min(batch, repeats - at)
                values = self.variables(np.tile(truth, (count, 1)))
                if gaps := [x.name for x in self.blocks if np.isnan(values[x.name]).all()]:
                    given = {name: x for name, x in values.items() if name not in gaps}
                    values |= zip(
                        gaps, forward.completed(model, given, gaps, [seed, at, 1]), strict=True
                    )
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
        except NotImplementedError, NullTypeGradError:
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
        maximum = self.with_derived(maximum)
        # What stands in for a covariance's factor says better than that which edge was reached.
        shown = {label for x in self.derived if x.replaces for label in x.block.labels}
        edge = np.flatnonzero(np.isnan(maximum.se) & np.isfinite(maximum.values))
        reached = (i for i in edge if self.labels[i] in shown)
        if places := listed(f"{self.labels[i]} = {maximum.values[i]:.6g}" for i in reached):
            maximum = replace(maximum, reason=f"{maximum.reason} That makes {places}.")
        return maximum

    def with_derived(self, maximum: Maximum) -> Maximum:
        if not maximum.peak:
            return Maximum.failed(len(self.labels), maximum.reason)
        own = maximum.first(len(self.own_labels))
        return own.appended(*self.linearised(own, self.derive)) if self.derived else own

    def linearised(self, maximum: Maximum, function: delta.Function) -> delta.Linearised:
        """A function of rows of the labels that are not derived, at a maximum that did not fail."""
        maximum = maximum.first(len(self.own_labels))
        return delta.linearised(maximum, function, self.with_modes, self._latent_steps(maximum))

    def _latent_steps(self, maximum: Maximum) -> Iterator[np.ndarray]:
        if self.integrated:
            (row,), first = self.with_modes(outer := maximum.probes()[:1]), len(self.target.labels)
            steps = STEP * np.append(np.zeros(first), self.conditional(outer).marginal(0).std())
            at_once = max(1, SIMULATED_BATCH // len(row))
            for some in batched(range(first, len(row)), at_once, strict=False):
                moves = np.equal.outer(some, range(len(row))) * np.nan_to_num(steps)
                yield row + np.vstack([moves, -moves])

    def witnesses(self, maximum: Maximum) -> np.ndarray:
        """Two rows of values that it leaves open. Whatever they agree on, it determines."""
        own = maximum.values[: len(self.own_labels)]
        settled = not maximum.peak or np.isfinite(own).all()
        return np.array([own, own]) if settled else self.with_modes(maximum.witnesses())

    def _profiled(self, label: int) -> Any:
        """What a profile holds: a label of the target, or a function of those."""
        return label if label < len(self.own_labels) else self.quantity(self.labels[label])

    def profile(self, maximum: Maximum, label: int, places: np.ndarray) -> np.ndarray:
        """How far the profile has fallen at each value of a label. NaN where it has none."""
        if not maximum.peak or self.labels[label] in self.latent_labels:
            return np.full(len(places), np.nan)
        return profile.profile_at(maximum, self._profiled(label), places)

    def intervals(self, maximum: Maximum, prob: float) -> np.ndarray:
        """Lower and upper profile limits. What is latent gets the normal interval."""
        z, peak, values = ndtri((1 + prob) / 2), maximum.peak, maximum.values
        limits = values[:, None] + z * np.outer(maximum.se, [-1, 1])
        for i in np.flatnonzero(~np.isnan(values)).tolist():
            if peak and not peak.unbounded and self.labels[i] not in self.latent_labels:
                limits[i] = profile.interval(peak, self._profiled(i), values[i], z)
        if self.integrated and peak:
            latents = limits[len(self.target.labels) : len(self.own_labels)]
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
            latents = (self.conditional(x).marginal().rvs(random_state=rng) for x in batches)
            drawn = drawn.joined(np.concatenate(list(latents), axis=None))
        drawn = drawn.joined(self.derive(drawn.flat)) if self.derived else drawn
        angles = {label for x in self.blocks if x.name in self.roles.angles for label in x.labels}
        return (
            drawn.with_angles([i for i, x in enumerate(self.labels) if x in angles])
            if angles
            else drawn
        )
