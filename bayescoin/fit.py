"""Fit: a frozen result, and a thin front on the analyses and the output."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayescoin import repeats, saving
from bayescoin.analysis import (
    comparison,
    decisions,
    evidence,
    hypotheses,
    prediction,
    sensitivity,
    trees,
)
from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.finding import Finding
from bayescoin.analysis.findings import UNTRUSTWORTHY, findings_of
from bayescoin.engine.estimate import Estimate, Verdict
from bayescoin.engine.posterior import PROB, Posterior
from bayescoin.engine.sampler import Settings
from bayescoin.errors import LOCK, InputError, check_probability, unknown, warn
from bayescoin.maxima import Maxima
from bayescoin.output import text
from bayescoin.output.view import View, need_draws
from bayescoin.problem import Heading, Problem


def fitted(
    problem: Problem, settings: Settings, progress: bool | None, quick: bool = False
) -> "Fit":
    settings.check_size(len(problem.labels))
    mle, mode, drawn = problem.answers(problem.maxima(quick), settings, progress)
    findings = findings_of(problem, problem.heading.dropped, mle, mode, drawn, problem.exact(mode))
    posterior = drawn if isinstance(drawn, Posterior) else None
    maxima = Maxima(problem, {0.0: mle, 1.0: mode})
    fit = Fit(
        maxima.estimate(0.0),
        maxima.estimate(1.0),
        posterior and trees.posterior_tree(problem, posterior, settings),
        findings,
        problem.heading,
        settings,
        posterior and replace(posterior, modes=None),  # the findings have what those showed
        maxima,
    )
    if doubts := [finding.message for finding in findings if finding.code in UNTRUSTWORTHY]:
        warn(" ".join(dict.fromkeys(doubts)))
    return fit


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The MLE, the MAP and the posterior of one model on one set of data."""

    mle: Estimate
    map: Estimate
    idata: Any
    findings: list[Finding]
    _heading: Heading
    _settings: Settings
    _posterior: Posterior | None
    _maxima: Maxima
    _versions: dict[str, str] | None = None
    _stored: Any = None  # what a loaded file holds of a model that is not at hand

    @property
    def _problem(self) -> Problem:
        return self._maxima.need_problem()

    @property
    def _draws(self) -> Posterior:
        return need_draws(self._posterior, self.findings)

    def _verdict(self, prior: float) -> Verdict:
        return self._maxima.verdict(prior)

    @cached_property
    def _exact(self) -> Exact | None:
        problem = self._maxima.problem
        return problem.exact(self._verdict(1.0)) if problem and self._posterior else None

    def _label(self, parameter: str) -> int:
        if parameter not in self.map.values.index:
            raise unknown("parameter", parameter, self.map.values.index)
        return self.map.values.index.get_loc(parameter)

    def _marginal(self, parameter: str) -> decisions.Marginal:
        at = self._label(parameter)
        draws, exact = self._draws.flat, self._exact
        mode = (
            exact.mode()[at]
            if exact
            else self.map.values.iloc[0]
            if draws.shape[1] == 1
            else np.nan
        )
        return decisions.Marginal(draws[:, at], exact and exact.marginal(at), mode)

    def _view(self) -> View:
        return View(
            self._heading, self.compare(), self.mle, self.map, self.findings, self._settings,
            self._posterior, self._maxima, self._versions, lambda: self._exact,
        )  # fmt: skip

    @property
    def model(self) -> Any:
        return self._problem.model

    @property
    def exact(self) -> dict[str, Any] | None:
        """Each parameter's posterior as a frozen SciPy distribution, under a conjugate prior."""
        exact = self._exact
        return exact and {label: exact.marginal(i) for i, label in enumerate(self.map.values.index)}

    @cached_property
    def details(self) -> dict[str, Any]:
        """Tables particular to the model, such as a mixture's `membership` and `em` trace."""
        return self._problem.details(self.map.values.to_numpy())

    def compare(self, prob: float = 0.95, kind: str = "eti") -> pd.DataFrame:
        """A row for each parameter: the MLE, the MAP and the posterior, unrounded."""
        check_probability(prob)
        if kind not in ("eti", "hdi"):
            raise unknown("kind of interval", kind, ["eti", "hdi"])
        points = [x.to_numpy() for e in (self.mle, self.map) for x in (e.values, e.se)]
        table = comparison.table(
            np.transpose(points), comparison.of_draws(self._posterior, prob, kind)
        )
        return pd.DataFrame(table, self.map.values.index.copy(), comparison.COLUMNS)

    def summary(self, **options: Any) -> pd.DataFrame:
        """ArviZ's own table, with the default interval and the diagnostics of `compare`."""
        import arviz

        # ArviZ takes its tail ESS from this setting alone, whatever `ci_prob` it is given.
        defaults = arviz.rc_context({"stats.ci_prob": PROB, "stats.ci_kind": "eti"})
        with LOCK, defaults, np.errstate(all="ignore"):
            return arviz.summary(self.to_arviz(), **options)

    def to_arviz(self, *groups: str) -> Any:
        """A copy of `idata` with any of log_likelihood, log_prior, prior, posterior_predictive."""
        draws = self._draws
        return (
            trees.with_groups(self.idata, groups, self._problem, draws, self._settings.seed)
            if groups
            else self.idata.copy()
        )

    def _again(self, problem: Problem, seed: int | None, progress: bool | None) -> "Fit":
        settings = self._settings if seed is None else replace(self._settings, seed=seed)
        return fitted(problem, settings, progress, quick=True)

    def refit(self, data: Any, *, seed: int | None = None, progress: bool | None = None) -> "Fit":
        """The same model and settings on other data. Default priors are scaled afresh."""
        return self._again(self.model._problem(data), seed, progress)

    def update(self, more: Any, *, seed: int | None = None, progress: bool | None = None) -> "Fit":
        """The fit of the old and the new data together, under this fit's priors."""
        return self._again(self._problem.extended(more), seed, progress)

    def predict(self, new: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """For each row, the expected response by each estimate, and a new observation's spread."""
        check_probability(prob)
        points = [self._verdict(0.0), self._verdict(1.0)]
        return prediction.predict(
            self._problem, new, points, self._draws.flat, prob, self._settings.seed
        )

    def evidence(self) -> evidence.Evidence:
        """The log marginal likelihood of the data as given, with its standard error."""
        return evidence.evidence(
            self._problem, self._verdict(1.0), self._draws, self._exact, self._settings
        )

    def decide(self, parameter: str, loss: str | Callable[[Any, Any], Any] = "squared") -> float:
        """The estimate with the least expected loss."""
        return self._marginal(parameter).decide(loss)

    def prob(self, parameter: str, above: float | None = None, below: float | None = None) -> float:
        """The posterior probability that the parameter lies in a range."""
        return self._marginal(parameter).prob(above, below)

    def test(self, parameter: str, null: float) -> pd.Series:
        """Classical tests of `parameter == null`, its posterior probability and a Bayes factor."""
        at, greater = self._label(parameter), self.prob(parameter, above=null)
        return hypotheses.test(
            self._problem,
            at,
            float(null),
            self._verdict(0.0),
            self._draws,
            self._exact,
            greater,
            self._settings,
        )

    def sensitivity(self) -> pd.DataFrame:
        """The mode at each power of the prior. `attrs["psense"]` holds ArviZ's diagnostic."""
        return sensitivity.path(
            self._problem, self._verdict(0.0), self._verdict(1.0), self._posterior
        )

    def plot(self, kind: str = "overview", parameters: Any = None, *, ax: Any = None) -> Any:
        """A Matplotlib figure. A plot of one panel can be drawn on your own `ax`."""
        from bayescoin.output import plots

        extra = {
            "sensitivity": self.sensitivity,
            "learning_curve": lambda: repeats.learning_curve(
                self._problem, None, self._settings.seed
            ),
        }
        table = extra[kind]() if kind in extra else None
        return plots.plot(self._view(), kind, parameters, table, ax)

    def report(self, path: str | os.PathLike) -> None:
        """Write one self-contained HTML page."""
        from bayescoin.output import report

        report.write(self._view(), path)

    def save(self, path: str | os.PathLike) -> None:
        """Write one netCDF file, which holds the data too. `bc.load` and ArviZ both open it."""
        saving.save(path, self._view(), self.idata, self._stored)

    def __repr__(self) -> str:
        return text.printed(self._view())

    def _repr_html_(self) -> str:
        from bayescoin.output import report

        return report.snippet(self._view())


def load(path: str | os.PathLike, *, model: Any = None, data: Any = None) -> Fit:
    """A fit from `Fit.save`. Pass your own `model` and its `data` for the verbs that need them."""
    return Fit(*saving.restored(path, model, data))


def compare_models(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Evidence, Bayes factors, model probabilities and LOO of fits of the same data, best first."""
    from bayescoin.analysis import ranking

    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(x, Fit) for x in fits.values())
    ):
        raise InputError(
            "compare_models takes two or more fits by name, as in {'small': a, 'large': b}."
        )
    ranking.require_same_data({name: fit.to_arviz() for name, fit in fits.items()})
    return ranking.table(
        {
            name: (fit.evidence, lambda fit=fit: fit.to_arviz("log_likelihood"))
            for name, fit in fits.items()
        }
    )
