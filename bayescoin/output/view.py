"""What the text, the plots and the report are given of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayescoin.analysis.findings import Finding
from bayescoin.engine.estimate import Estimate, Verdict
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.sampler import Settings


@dataclass(frozen=True)
class View:
    heading: Any
    table: pd.DataFrame
    mle: Estimate
    map: Estimate
    findings: list[Finding]
    settings: Settings
    posterior: Posterior | None
    problem: Any  # None where a loaded fit lacks its model
    verdict: Callable[[float], Verdict]  # of the mode at a power of the prior
    versions: dict[str, str] | None  # those that made a loaded fit

    def made_with(self) -> dict[str, str]:
        from importlib.metadata import version

        names = ("bayescoin-pymc", "pymc", "pytensor", "nutpie", "arviz", "numpy")
        return self.versions or {name: version(name) for name in names}
