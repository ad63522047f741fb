"""Fit: a frozen result, and a thin front on the analyses, the display and the file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.analysis import (
    checks,
    contrasts,
    decisions,
    deriving,
    hypotheses,
    prediction,
    ranking,
    sensitivity,
    terms,
    trees,
)
from bayescoin.analysis.arms import Comparison
from bayescoin.analysis.evidence import Evidence, evidence
from bayescoin.analysis.findings import UNTRUSTWORTHY
from bayescoin.analysis.pipeline import Finding, solve
from bayescoin.analysis.result import Estimate, Result
from bayescoin.display import markup, text
from bayescoin.errors import LOCK, InputError, check_known, check_probability, warn
from bayescoin.problem.base import Problem
from bayescoin.problem.derived import Definition, require_functions
from bayescoin.problem.hooks import Declaration
from bayescoin.problem.posing import posed
from bayescoin.progress import searching
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import PROB
from bayescoin.storage import atomic, saving


def fitted(problem: Problem, settings: Settings, progress: bool | None, quick: bool) -> Fit:
    settings.check_size(len(problem.labels))
    result = Result.of(solve(problem, settings, progress, quick=quick), settings)
    idata = result.posterior and trees.posterior_tree(result)
    _warn_of(result.findings)
    return Fit(result.mle, result.map, idata, result.findings, result)


def _warn_of(findings: list[Finding]) -> None:
    if doubts := [x.message for x in findings if x.code in UNTRUSTWORTHY]:
        warn(" ".join(dict.fromkeys(doubts)))


def write_report(
    fit: Result,
    path: str | os.PathLike,
    comparison: Comparison | None,
    contrast: pd.DataFrame | None,
) -> None:
    from bayescoin.charts import kinds
    from bayescoin.display.report import page

    with atomic.replacing(path) as draft:
        content = page(fit, comparison, contrast, *kinds.for_report(fit, contrast))
        draft.write_text(content, encoding="utf-8")


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The MLE, the MAP and the posterior of one model on one set of data."""

    mle: Estimate
    map: Estimate
    idata: Any
    findings: list[Finding]
    _result: Result
    _stored: saving.Stored | None = None  # what a loaded file holds of a model that is not at hand

    @property
    def model(self) -> Declaration:
        return self._result.problem.model

    @property
    def exact(self) -> dict[str, Any] | None:
        """Each parameter's posterior as a frozen SciPy distribution, under a conjugate prior."""
        result = self._result
        return result.exact and {
            k: result.marginal(i) for i, k in enumerate(result.problem.own_labels)
        }

    @cached_property
    def details(self) -> dict[str, Any]:
        """Tables particular to the model, such as a mixture's `membership` and `em` trace."""
        return self._result.details

    def compare(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        """A row for each parameter: the MLE, the MAP and the posterior, unrounded."""
        check_probability(prob)
        check_known("kind of interval", [kind], ["eti", "hdi"])
        return self._result.compare(prob, kind)

    def summary(self, **options: Any) -> pd.DataFrame:
        """ArviZ's own table, with the default interval and the diagnostics of `compare`."""
        import arviz

        # ArviZ takes its tail ESS from this setting alone, whatever `ci_prob` it is given.
        defaults = arviz.rc_context({"stats.ci_prob": PROB, "stats.ci_kind": "eti"})
        with LOCK, defaults, np.errstate(all="ignore"):
            return arviz.summary(trees.with_linear_angles(self.to_arviz()), **options)

    def to_arviz(self, *groups: str) -> Any:
        """A copy of `idata` with any of log_likelihood, log_prior, prior, posterior_predictive."""
        tree = self._result.draws and self.idata.copy()
        return trees.with_groups(self._result, tree, groups) if groups else tree

    def _again(self, problem: Problem, seed: int | None, progress: bool | None) -> Fit:
        settings = self._result.settings
        settings = settings if seed is None else replace(settings, seed=seed)
        require_functions(asked := self._result.problem.asked)
        return fitted(problem.deriving(asked), settings, progress, quick=True)

    def derive(self, /, *names: str, **quantities: Definition) -> Fit:
        """The fit with further labels, as in `derive(lift="theta[B] / theta[A] - 1")`.

        A quantity is text over labels, or a function of a mapping from each variable to one value
        of it. `names` are Deterministics of your own model.
        """
        result = deriving.derive(self._result, names, quantities)
        _warn_of([x for x in result.findings if x not in self.findings])
        idata = self.idata and trees.with_derived(result, self.idata.copy())
        return Fit(result.mle, result.map, idata, result.findings, result)

    def refit(self, data: Any, *, seed: int | None = None, progress: bool | None = None) -> Fit:
        """The same model and settings on other data. Default priors are scaled afresh."""
        return self._again(posed(self.model, data), seed, progress)

    def update(self, more: Any, *, seed: int | None = None, progress: bool | None = None) -> Fit:
        """The fit of the old and the new data together, under this fit's priors."""
        return self._again(self._result.problem.extended(more), seed, progress)

    def predict(self, new: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """For each row, the expected response by each estimate, and a new observation's spread."""
        check_probability(prob)
        return prediction.predict(self._result, new, prob, self._result.draws.flat)

    def residuals(self) -> pd.Series:
        """Each row's quantile residual, which is standard normal if the model holds."""
        return checks.as_series(self._result.observations())

    @searching()
    def evidence(self) -> Evidence:
        """The log marginal likelihood of the data as given, with its standard error."""
        return evidence(self._result)

    def decide(self, parameter: str, loss: str | Callable[[Any, Any], Any] = "squared") -> float:
        """The estimate with the least expected loss."""
        return decisions.decide(self._result, parameter, loss)

    def prob(self, parameter: str, above: float | None = None, below: float | None = None) -> float:
        """The posterior probability that the parameter lies in a range."""
        return decisions.probability(self._result, parameter, above, below)

    @searching()
    def test(self, parameter: str, null: float | None = None) -> pd.Series:
        """Classical tests of `parameter == null`, its posterior probability and a Bayes factor.

        With no null, the classical test of a whole term, such as a factor or an interaction.
        """
        if null is None:
            return terms.test(self._result, parameter)
        return hypotheses.test(self._result, parameter, null)

    def contrast(
        self,
        column: str | None = None,
        *,
        levels: Any = None,
        baseline: Any = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        best: str = "high",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The expected response with `column` at each level in every row, against a baseline."""
        options = {"levels": levels, "baseline": baseline, "at": at, "by": by}
        return contrasts.contrast(self._result, column, **options, best=best, prob=prob)

    def table(self, format: str = "markdown", parameters: Any = None) -> str:
        """The printed table as "markdown", "latex" or "html"."""
        return markup.table(self._result, format, parameters)

    @searching()
    def sensitivity(self) -> pd.DataFrame:
        """The mode at each power of the prior. `attrs["psense"]` holds ArviZ's diagnostic."""
        return sensitivity.path(self._result)

    def plot(
        self, kind: str = "overview", parameters: Any = None, *, ax: Any = None, **contrast: Any
    ) -> Any:
        """A Matplotlib figure. A plot of one panel can be drawn on your own `ax`.

        The plot "contrast" takes a column in place of `parameters`, and `contrast`'s options.
        """
        from bayescoin.charts import kinds
        from bayescoin.display.plots import figure

        panels = kinds.panels(self._result, kind, parameters, ax is not None, **contrast)
        return figure(kind, panels, ax)

    def report(self, path: str | os.PathLike, *, contrast: str | Mapping | None = None) -> None:
        """Write one self-contained HTML page. `contrast` is a column, or `contrast`'s arguments."""
        write_report(self._result, path, *contrasts.asked(self._result, contrast))

    def save(self, path: str | os.PathLike) -> None:
        """Write one netCDF file, which holds the data too. `bc.load` and ArviZ both open it."""
        saving.save(path, self._result, self.idata, self._stored)

    def __repr__(self) -> str:
        return text.printed(self._result, self._result.comparison)

    def _repr_html_(self) -> str:
        from bayescoin.display.report import snippet

        return snippet(self._result)


def compare_models(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Evidence, Bayes factors, model probabilities and LOO of fits of the same data, best first."""
    if not (isinstance(fits, Mapping) and len(fits) > 1 and {*map(type, fits.values())} == {Fit}):
        example = "{'small': a, 'large': b}"
        raise InputError(f"compare_models takes two or more fits by name, as in {example}.")
    results = {name: fit._result for name, fit in fits.items()}
    return ranking.table(results, {name: fit.to_arviz() for name, fit in fits.items()})
