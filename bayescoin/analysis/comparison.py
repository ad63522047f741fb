"""The table of MLE, MAP and posterior."""

import numpy as np

from bayescoin.analysis.conjugate import Exact
from bayescoin.engine.posterior import DIAGNOSTICS, Posterior
from bayescoin.startup import array_stats

COLUMNS = ["mle", "mle_se", "map", "map_se", "mean", "sd", "median", "lower", "upper"]
COLUMNS += ["prior_pull", "map_gap", *DIAGNOSTICS]


def of_draws(
    posterior: Posterior | None, prob: float = 0.95, kind: str = "eti"
) -> np.ndarray | None:
    """Mean, sd, median, lower, upper and the diagnostics of each label."""
    if posterior is None:
        return None
    draws = np.ascontiguousarray(posterior.flat.T)
    ends = np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=1).T
    if kind == "hdi":
        ends[:, 1:] = array_stats().hdi(draws, prob=prob)
    spread = draws - ends[:, :1]  # about the median, so that a constant stays exactly itself
    return np.column_stack(
        [ends[:, 0] + spread.mean(axis=1), spread.std(axis=1, ddof=1), ends, posterior.diagnostics]
    )


def of_exact(exact: Exact, prob: float = 0.95) -> np.ndarray:
    """The same from a closed form, which has no Monte Carlo error."""
    dist, nothing = exact.marginal(), np.full(len(exact.first), np.nan)
    ends = [dist.ppf(q) for q in (0.5, (1 - prob) / 2, (1 + prob) / 2)]
    return np.column_stack(
        [dist.mean(), dist.std(), *ends, nothing, nothing, nothing, np.zeros_like(nothing)]
    )


def table(points: np.ndarray, posterior: np.ndarray | None) -> np.ndarray:
    """COLUMNS, from each label's (mle, mle_se, map, map_se) and its row of the posterior."""
    if posterior is None:
        posterior = np.full((len(points), 9), np.nan)
    sd = np.where(posterior[:, 1] > 0, posterior[:, 1], np.nan)
    with np.errstate(invalid="ignore"):
        pull, gap = (points[:, 2] - points[:, 0]) / sd, (points[:, 2] - posterior[:, 0]) / sd
    return np.column_stack([points, posterior[:, :5], pull, gap, posterior[:, 5:]])
