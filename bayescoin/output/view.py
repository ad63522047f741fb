"""What the text, the plots and the report are given of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.finding import Finding
from bayescoin.engine.estimate import Estimate, Verdict
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.sampler import Settings
from bayescoin.errors import InputError
from bayescoin.maxima import Maxima


def need_draws(posterior: Posterior | None, findings: list[Finding]) -> Posterior:
    if posterior is None:
        why = [x.message for x in findings if x.code in ("improper_posterior", "not_sampled")]
        raise InputError(f"This needs draws, and the fit has none. {why[0]}")
    return posterior


@dataclass(frozen=True)
class View:
    heading: Any
    table: pd.DataFrame
    mle: Estimate
    map: Estimate
    findings: list[Finding]
    settings: Settings
    posterior: Posterior | None
    maxima: Maxima
    versions: dict[str, str] | None  # those that made a loaded fit
    closed_form: Callable[[], Exact | None]

    @property
    def exact(self) -> Exact | None:
        return self.closed_form()

    @property
    def problem(self) -> Any:
        """None where a loaded fit lacks its model."""
        return self.maxima.problem

    def verdict(self, prior: float) -> Verdict:
        return self.maxima.verdict(prior)

    def need_model(self) -> Any:
        return self.maxima.need_problem()

    def need_draws(self) -> Posterior:
        return need_draws(self.posterior, self.findings)

    def made_with(self) -> dict[str, str]:
        from importlib.metadata import version

        names = ("bayescoin-pymc", "pymc", "pytensor", "nutpie", "arviz", "numpy")
        return self.versions or {name: version(name) for name in names}
