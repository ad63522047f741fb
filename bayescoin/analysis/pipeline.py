"""The one way from a problem to its MLE, its MAP and its posterior, and their table."""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayescoin.data.angles import circular_moments, wrapped
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.base import Problem
from bayescoin.problem.closed_forms import Exact
from bayescoin.progress import searching
from bayescoin.sample.geometry import NoPosterior
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import DIAGNOSTICS, PROB, Posterior
from bayescoin.startup import array_stats

SUMMARY = ["mean", "sd", "median", "lower", "upper", *DIAGNOSTICS, "is an angle"]
COLUMNS = ["mle", "mle_se", "map", "map_se", *SUMMARY[:5], "prior_pull", "map_gap", *DIAGNOSTICS]
AT_ONCE = 1_000_000  # drawn values, of which a summary makes several copies


class Finding(NamedTuple):
    code: str
    parameter: str | None
    message: str


class Solution(NamedTuple):
    problem: Problem
    mle: Maximum
    mode: Maximum
    exact: Exact | None = None
    posterior: Posterior | None = None
    no_posterior: Finding | None = None  # why not, where one was asked for

    @property
    def points(self) -> np.ndarray:
        return np.array([self.mle.values, self.mle.se, self.mode.values, self.mode.se]).T


def solve(
    problem: Problem,
    settings: Settings | None,
    progress: bool | None = False,
    *,
    quick: bool = True,
    one_of_many: bool = False,
) -> Solution:
    """With no settings, only the maxima. `quick` goes straight to Newton's method.

    One of many takes a closed form in place of draws, and keeps to one core.
    """
    with searching(progress):
        mle = problem.maximum(0.0, quick)
        mode = problem.maximum(1.0, quick, mle)
    mle = problem.checked(mle, [mode.peak.inputs[None]]) if mode.peak else mle
    exact = problem.exact(mode) if settings else None
    if not settings or (one_of_many and exact and not problem.derived):
        return Solution(problem, mle, mode, exact)
    if one_of_many:  # the seed follows the data, and not their place in the queue
        salt = zlib.crc32(str([f"{x:.4g}" for x in (*mode.values[:50], *mode.se[:50])]).encode())
        settings = replace(settings, seed=settings.seed * 2**32 + salt, cores=1)
    try:
        posterior = problem.posterior(mode, settings, progress)
        mle, better = (problem.checked(maximum, posterior.seen) for maximum in (mle, mode))
        if better is not mode:  # the draws began from a lesser mode
            mode, exact = better, problem.exact(better)
            posterior = problem.posterior(mode, settings, progress)
    except NoPosterior as none:
        return Solution(problem, mle, mode, exact, None, Finding(none.args[0], None, none.args[1]))
    return Solution(problem, mle, mode, exact, posterior)


@np.errstate(invalid="ignore", over="ignore")
def summary(posterior: Posterior | Exact, prob: float = PROB, kind: str = "eti") -> np.ndarray:
    """The SUMMARY of each label. A closed form has no Monte Carlo error."""
    if isinstance(posterior, Exact):
        dist = posterior.marginal()
        diagnostics = np.tile([np.nan, np.nan, np.nan, 0, False], (len(posterior.first), 1))
        return np.column_stack(
            [dist.mean(), dist.std(), *map(dist.ppf, _levels(prob)), diagnostics]
        )
    labels, step = np.arange(len(posterior.diagnostics)), AT_ONCE // len(posterior.flat) + 1
    parts = np.split(labels, labels[step::step])
    return np.vstack([_of_draws(posterior, some, prob, kind) for some in parts])


def _levels(prob: float) -> list[float]:
    return [0.5, (1 - prob) / 2, (1 + prob) / 2]


def _of_draws(posterior: Posterior, labels: np.ndarray, prob: float, kind: str) -> np.ndarray:
    draws = np.ascontiguousarray(posterior.linear[:, labels].T)
    ends = np.quantile(draws, _levels(prob), axis=1).T
    if kind == "hdi":
        ends[:, 1:] = array_stats().hdi(draws, prob=prob)
    spread = draws - ends[:, :1]  # about the median, so that a constant stays exactly itself
    mean, sd = ends[:, 0] + spread.mean(axis=1), spread.std(axis=1, ddof=1)
    angles = np.isin(labels, posterior.angles)
    mean[angles], sd[angles] = circular_moments(draws[angles], axis=1)
    return np.column_stack([mean, sd, ends, posterior.diagnostics[labels], angles])


@np.errstate(invalid="ignore")
def side_by_side(points: np.ndarray, summaries: np.ndarray | None) -> np.ndarray:
    """COLUMNS, from each label's (mle, mle_se, map, map_se) and its summary."""
    summaries = np.full((len(points), len(SUMMARY)), np.nan) if summaries is None else summaries
    sd = np.where(summaries[:, 1] > 0, summaries[:, 1], np.nan)
    moves = points[:, [2]] - np.column_stack([points[:, 0], summaries[:, 0]])  # to the MAP
    moves = np.where(summaries[:, [-1]] == 1, wrapped(moves), moves) / sd[:, None]
    return np.column_stack([points, summaries[:, :5], moves, summaries[:, 5:-1]])
