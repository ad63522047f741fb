"""Bayes' rule over named hypotheses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescoin.errors import InputError, check_known, listed


class Update(NamedTuple):
    table: pd.DataFrame  # prior, likelihood, log_likelihood and posterior of each hypothesis
    total: float  # the probability of the observations
    log_total: float

    @property
    def posterior(self) -> pd.Series:
        return self.table["posterior"]

    def __repr__(self) -> str:
        return f"{self.table}\ntotal probability {self.total:.6g} (log {self.log_total:.6g})"


def _checked(what: str, values: Any) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"The {what} must be numbers, as many for one as for another.") from None
    if (bad := ~((array >= 0) & np.isfinite(array))).any():
        raise InputError(f"The {what} holds {array[bad][0]}; it must be finite and not negative.")
    return array


@np.errstate(divide="ignore", over="ignore")
def bayes_rule(prior: Mapping[Any, float], likelihood: Any) -> Update:
    """The posterior of each hypothesis, and the total probability of what was seen.

    `likelihood` maps each hypothesis to the probability of the observation under it. For several
    independent observations, give a list of such mappings, or a list for each hypothesis.
    """
    if not hasattr(prior, "keys") or not len(prior):
        raise InputError("The prior maps hypotheses to probabilities: {'fair': 0.9, 'bent': 0.1}.")
    names = list(prior.keys())
    before = _checked("prior", [prior[name] for name in names])
    if abs(before.sum() - 1) > 1e-6:
        raise InputError(f"The prior sums to {before.sum():g}, not 1. Include every hypothesis.")
    logs = np.zeros(len(names))
    for seen in [likelihood] if hasattr(likelihood, "keys") else likelihood:
        if not hasattr(seen, "keys"):
            raise InputError(f"The likelihood maps each of {listed(names)} to a probability.")
        check_known("hypothesis", seen.keys(), names)
        if absent := listed(name for name in names if name not in seen):
            raise InputError(
                f"The likelihood says nothing of {absent}. Give it for every hypothesis."
            )
        each = _checked("likelihood", [seen[name] for name in names])
        logs += np.log(each).reshape(len(names), -1).sum(axis=1)
    joint = logs + np.log(before)
    if (log_total := float(np.logaddexp.reduce(joint))) == -np.inf:
        raise InputError(
            "The observations are impossible under every hypothesis that the prior allows."
        )
    table = pd.DataFrame({"prior": before}, pd.Index(names, name="hypothesis"))
    table["likelihood"], table["log_likelihood"] = np.exp(logs), logs
    table["posterior"] = np.exp(joint - log_total)
    return Update(table, float(np.exp(log_total)), log_total)
