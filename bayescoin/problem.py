"""A model together with checked data: what the engine and the analyses are given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayescoin.analysis.conjugate import Exact
from bayescoin.engine.estimate import Verdict, failed
from bayescoin.engine.points import checked, maximise
from bayescoin.engine.posterior import Posterior, draw
from bayescoin.engine.sampler import Settings
from bayescoin.engine.target import Block, Target, split


@dataclass(frozen=True)
class Heading:
    """What is printed above a fit's table."""

    title: str
    priors: list[tuple[str, str]]
    rows: int
    dropped: int = 0
    data: str = ""  # the rows in words


class Cut(NamedTuple):
    """A path through the predictors along which to draw the fitted line, and the data near it."""

    title: str
    grid: Any
    x: Any
    y: Any
    scatter: bool  # whether a band for new rows means anything
    held: str  # the values of the other predictors, in words


class Problem(ABC):
    model: Any
    heading: Heading
    blocks: list[Block]
    obstacle = ""  # why no gradient-based method applies
    no_evidence = ""  # why the marginal likelihood means nothing under these priors

    @property
    def labels(self) -> list[str]:
        return [label for block in self.blocks for label in block.labels]

    @property
    def default_priors(self) -> list[str]:
        """The labels whose priors the user did not choose."""
        return []

    @property
    def scaled_priors(self) -> list[str]:
        """Those of them that were scaled to the data."""
        return []

    @property
    @abstractmethod
    def target(self) -> Target: ...

    @abstractmethod
    def pymc(self, flat: bool = False) -> Any:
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
    def at(self, new: Any, chunk: int) -> tuple[Any, np.ndarray, Iterator[Any]]:
        """For prediction: the index of the new rows, the place of each (-1 if it is incomplete)
        among the distinct ones, and PyMC models of about `chunk` of those, each with their slice.
        """

    @abstractmethod
    def replicas(self, truth: np.ndarray, repeats: int, seed: int) -> Iterator["Problem"]:
        """Problems like this one, with responses drawn at the given values."""

    def maximum(self, prior: float, quick: bool = False, near: Verdict | None = None) -> Verdict:
        """The mode with the prior raised to a power: 0 for the MLE, 1 for the MAP."""
        if self.obstacle:
            return failed(len(self.labels), self.obstacle)
        return maximise(self.target, prior, quick, near)

    def maxima(self, quick: bool = False) -> tuple[Verdict, Verdict]:
        """The MLE and the MAP, neither of which the other's point can beat."""
        mle = self.maximum(0.0, quick)
        mode = self.maximum(1.0, quick, mle)
        return checked(mle, [mode.found.inputs()[None]]) if mode.found else mle, mode

    def answers(
        self,
        maxima: tuple[Verdict, Verdict],
        settings: Settings,
        progress: bool | None = False,
        cores: int | None = None,
    ) -> tuple[Verdict, Verdict, Posterior | tuple[str, str]]:
        """The maxima, which no draw beats, and the posterior or the reason why there is none."""
        mle, mode = maxima
        if self.obstacle:
            return mle, mode, ("not_sampled", self.obstacle)
        drawn = draw(self.target, mode.found, settings, progress, cores)
        if isinstance(drawn, Posterior):
            mle, better = (checked(verdict, drawn.seen) for verdict in maxima)
            if better is not mode:  # the draws began from a lesser mode
                mode, drawn = better, draw(self.target, better.found, settings, progress, cores)
        return mle, mode, drawn

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "target"}  # machine code

    def variables(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Rows of labelled values as the PyMC model's variables."""
        parts = split(values, [block.shape for block in self.blocks])
        return {block.name: part for block, part in zip(self.blocks, parts, strict=True)}

    @abstractmethod
    def log_prior(self, values: np.ndarray) -> dict[str, np.ndarray]: ...

    def within_range(self, draws: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Draws from the PyMC model's priors, less those that a transform rules out."""
        return draws

    def derived(self, values: np.ndarray) -> dict[Block, np.ndarray]:
        """Further variables for the posterior group."""
        return {}

    def sample(self, most: int) -> Any:
        """The PyMC model on about so many of the rows, where they can be thinned."""
        return self.pymc()

    def lines(self) -> list[Cut]:
        return []

    def univariate(self) -> np.ndarray | None:
        """The data, if they are continuous values from one distribution."""
        return None

    def exact(self, mode: Verdict) -> Exact | None:
        return None

    def tests(self, mle: Verdict, label: int, null: float) -> dict[str, float]:
        return {}

    def details(self, values: np.ndarray) -> dict[str, Any]:
        return {}

    @property
    def key(self) -> Any:
        """Equal for problems that have the same answer."""
        return self
