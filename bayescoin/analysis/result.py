"""What is kept of a fit: all that its verbs, its pictures and its file are given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from bayescoin.analysis import checks, on_groups
from bayescoin.analysis.arms import Arms, Comparison
from bayescoin.analysis.findings import findings_of
from bayescoin.analysis.pipeline import COLUMNS, Finding, Solution, side_by_side, summary
from bayescoin.errors import InputError, check_known, check_probability, inert
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.base import Heading, Problem
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.from_table import FromTable
from bayescoin.problem.observations import Observations
from bayescoin.progress import searching
from bayescoin.sample.geometry import NoPosterior
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import PROB, Posterior

MOST_IN_COV = 1000
MANY_LATENTS, FEW_LATENTS = 30, 6  # of more than the first, a table shows only the second


class Maxima:
    """A problem's maxima. They hold machine code, so a copy or a loaded fit finds them again."""

    def __init__(self, problem: Problem | None, known: dict[float, Maximum], seen: Sequence = ()):
        """`problem` is None where the model is not at hand. No maximum lies below `seen`."""
        self.at_hand, self._known, self._seen = problem, known, list(seen)

    @property
    def problem(self) -> Problem:
        if self.at_hand is None:
            raise InputError(
                "This needs the model, which is code and so is not in the saved file. Pass it: "
                "bc.load(path, model=bc.from_pymc(...), data=...)."
            )
        return self.at_hand

    def __getitem__(self, prior: float) -> Maximum:
        """With the prior raised to this power: 0 for the MLE, 1 for the MAP."""
        if prior not in self._known:
            with searching():
                found = self.problem.maximum(prior)
            self._known[prior] = self.problem.checked(found, self._seen) if self._seen else found
        return self._known[prior]

    def deriving(self, problem: Problem) -> Maxima:
        """The same maxima, with the quantities that this version of the problem derives."""
        known = {prior: problem.with_derived(self[prior]) for prior in (0.0, 1.0)}
        return Maxima(problem, known, self._seen)

    @np.errstate(over="ignore", invalid="ignore")
    def estimate(self, prior: float) -> Estimate:
        x, labels = self[prior], self.problem.labels
        kept = list(range(len(labels)))
        if len(labels) > MOST_IN_COV:  # thousands of groups: keep to the hyperparameters
            kept = [i for i in kept if x.peak and not x.peak.density.target.is_latent(i)]
        root, se = x.root[kept], x.se[kept]
        cov = root @ root.T + 0 * np.outer(se, se)  # NaN wherever a standard error is
        np.fill_diagonal(cov, se**2)
        tables = labelled(labels, [labels[i] for i in kept], x.values, x.se, cov)
        return Estimate(*tables, x.log_density, x.status, x.reason, self, prior)

    def __getstate__(self) -> tuple[bytes, list[np.ndarray]]:
        # A user's model may be a local function or a pm.Model, which only cloudpickle can carry.
        points = [x.peak.inputs[None] for x in self._known.values() if x.peak]
        return cloudpickle.dumps(self.at_hand), [*self._seen, *points]

    def __setstate__(self, state: tuple[bytes, list[np.ndarray]]) -> None:
        self.at_hand, self._known, self._seen = cloudpickle.loads(state[0]), {}, state[1]


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """An MLE or a MAP. `status` says what kind of answer it is, and `reason` says why."""

    values: pd.Series
    se: pd.Series
    cov: pd.DataFrame
    log_density: float
    status: str
    reason: str
    _maxima: Maxima
    _prior: float

    def interval(self, prob: float = 0.95) -> pd.DataFrame:
        """Where the profile of this estimate's objective has fallen by the chi-squared amount."""
        check_probability(prob)
        with searching():
            limits = self._maxima.problem.intervals(self._maxima[self._prior], prob)
        return pd.DataFrame(limits, self.values.index, ["lower", "upper"])

    def __repr__(self) -> str:
        table = pd.DataFrame({"value": self.values, "se": self.se}).rename(index=inert)
        return f"{self.status}: {inert(self.reason)}\n{table.to_string(max_rows=40)}"


def labelled(labels: list[str], kept: list[str], *arrays: np.ndarray) -> tuple[Any, Any, Any]:
    """An estimate's values, se and covariance, the last of the labels `kept`."""
    index, some = (pd.Index(x, name="parameter") for x in (labels, kept))
    values, se = pd.Series(arrays[0], index, name="value"), pd.Series(arrays[1], index, name="se")
    return values, se, pd.DataFrame(arrays[2], some, some)


@dataclass(frozen=True)
class Result:
    heading: Heading
    mle: Estimate
    map: Estimate
    findings: list[Finding]
    settings: Settings
    posterior: Posterior | None
    maxima: Maxima
    made_with: dict[str, str] | None = None  # the versions that made a loaded fit
    definitions: Sequence[dict[str, Any]] = ()  # of its derived quantities, as its file has them

    @classmethod
    def of(cls, solution: Solution, settings: Settings) -> Result:
        maxima = Maxima(solution.problem, {0.0: solution.mle, 1.0: solution.mode})
        mle, mode, findings = maxima.estimate(0.0), maxima.estimate(1.0), findings_of(solution)
        posterior = solution.posterior and replace(solution.posterior, modes=None)
        return cls(solution.problem.heading, mle, mode, findings, settings, posterior, maxima)

    @property
    def problem(self) -> Problem:
        return self.maxima.problem

    @property
    def draws(self) -> Posterior:
        if self.posterior is None:
            why = [x.message for x in self.findings if x.code in NoPosterior.CODES]
            raise InputError(f"This needs draws, and the fit has none. {why[0]}")
        return self.posterior

    @cached_property
    def exact(self) -> Exact | None:
        known = self.maxima.at_hand and self.posterior
        return self.problem.exact(self.maxima[1.0]) if known else None

    def marginal(self, label: int) -> Any:
        """Its posterior as a frozen SciPy distribution, or None."""
        return self.exact.marginal(label) if self.exact and label < len(self.exact.first) else None

    @property
    def labels(self) -> pd.Index:
        return self.map.values.index

    def place(self, parameter: str) -> int:
        name, problem = str(parameter).partition("[")[0], self.maxima.at_hand
        if (
            problem
            and name in problem.deterministics
            and name not in {x.block.name for x in problem.derived}
        ):
            raise InputError(
                f"The Deterministic {name!r} is no label yet. Add it: derive({name!r})."
            )
        check_known(
            "parameter", [parameter if isinstance(parameter, str) else repr(parameter)], self.labels
        )
        return self.labels.get_loc(parameter)

    def places(self, parameters: Any) -> list[int]:
        """Of a label or several, where a variable's name stands for all its entries."""
        found, names = list[int](), [parameters] if isinstance(parameters, str) else parameters
        for name in names:
            entries = (
                []
                if name in self.labels
                else self.labels.str.startswith(f"{name}[").nonzero()[0].tolist()
            )
            found += entries or [self.place(name)]
        return list(dict.fromkeys(found))

    def compare(self, prob: float = PROB, kind: str = "eti") -> pd.DataFrame:
        points = np.transpose([self.mle.values, self.mle.se, self.map.values, self.map.se])
        summaries = summary(self.posterior, prob, kind) if self.posterior else None
        return pd.DataFrame(side_by_side(points, summaries), self.labels.copy(), COLUMNS)

    table = cached_property(compare)

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The table in the order in which it is printed."""
        return self.table.iloc[self.heading.order] if self.heading.order else self.table

    def first_shown(self, most: int) -> pd.DataFrame:
        """So many rows of that, among which are the single quantities that the user derived."""
        if self.heading.latents > MANY_LATENTS:
            most = min(most, len(self.shown) - self.heading.latents + FEW_LATENTS)
        asked = self.shown.index.isin([name for name, _ in self.heading.derived])
        return self.shown.iloc[np.sort(np.argsort(~asked, kind="stable")[:most])]

    @cached_property
    def comparison(self) -> Comparison | None:
        """Of its groups, if it has several."""
        arms = Arms.of(self.maxima.at_hand)
        return (
            arms.comparison(self.posterior) if arms and self.posterior and arms.levels[1:] else None
        )

    def observations(self, most: int | None = None) -> list[Observations]:
        """The rows, or a sample of about so many, with their residuals at the MAP."""
        return checks.residuals(
            self.problem, checks.points_for(self.problem, [self.map], self.posterior), most
        )

    @property
    def details(self) -> dict[str, Any]:
        problem, values = self.problem, self.map.values.to_numpy()
        if isinstance(problem, FromTable) and problem.model.reader.groups:
            point = values if np.isfinite(values).all() else self.draws.flat.mean(axis=0)
            return {"raw": on_groups.raw(problem, point)}
        if not (isinstance(problem, FromTable) and problem.model.details):
            return {}
        mode = {name: x[0] for name, x in problem.variables(values[None]).items()}
        return problem.model.details(problem.original(), problem.encoding, mode)

    @property
    def versions(self) -> dict[str, str]:
        names = ("bayescoin-pymc", "pymc", "pytensor", "nutpie", "arviz", "numpy")
        return self.made_with or {name: metadata.version(name) for name in names}
