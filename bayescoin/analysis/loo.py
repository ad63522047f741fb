"""Leave-one-out cross-validation by ArviZ's PSIS, without ever holding every draw of every row."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayescoin.analysis.result import Result
from bayescoin.compile import forward
from bayescoin.errors import LOCK, InputError, listed
from bayescoin.startup import array_stats

AT_ONCE, HELD = 500_000, 80_000_000  # log-likelihoods that are worked out together; that are kept
# Smoothing costs most of the time. Past so many rows it is left out of those whose log weights lie
# so close that no draw can dominate. In any fit, it is left out where they differ only by rounding.
MANY_ROWS, CLOSE, SAME = 5000, 1.0, 1e-12
MOST_K = 0.7  # of Pareto's, however many draws there are (Vehtari and others, 2024)

Batches = Callable[[], Iterator[np.ndarray]]


class Loo(NamedTuple):
    elpd: np.ndarray  # of each row
    unreliable: int  # rows whose Pareto-k is above `good_k`
    good_k: float


def loo(fit: Result, posterior: xr.DataTree, names: list[str]) -> Loo:
    """Over the rows of these observed variables."""
    batches, draws = _log_likelihoods(fit, names), len(fit.draws.flat)
    elpd, spread = _unsmoothed(batches, draws)
    if len(elpd) == 1:
        raise InputError("LOO needs several rows that are independent given the parameters.")
    k, rough = np.zeros(len(elpd)), ~(spread < (CLOSE if len(elpd) > MANY_ROWS else SAME))
    efficiency = _efficiency(posterior) / draws if rough.any() else 1.0
    for some in itertools.batched(np.flatnonzero(rough), HELD // draws + 1, strict=False):
        rows, done = np.array(some), 0
        held = np.empty((len(rows), draws))
        for batch in batches():
            held[:, done : (done := done + len(batch))] = batch[:, rows].T
        try:
            elpd[rows], k[rows], _ = array_stats().loo(held[:, None], r_eff=efficiency)
        except ValueError as error:
            raise InputError(f"ArviZ could not estimate LOO: {error}") from None
        del held  # before the next is made
    good_k = min(1 - 1 / np.log10(draws), MOST_K)
    return Loo(elpd, int((k > good_k).sum()), good_k)


def _log_likelihoods(fit: Result, names: list[str]) -> Batches:
    """Of each row, for a few draws at a time."""
    problem, flat = fit.problem, fit.draws.flat
    if potentials := listed([x.name for x in problem.roles.data_terms] + problem.roles.unmarked):
        raise InputError(
            f"LOO is not given: the Potential {potentials} holds part of the likelihood, and"
            " nothing says which rows its terms belong to. Declare those data as observed."
        )
    model, first = problem.pymc(), problem.variables(flat[:1])
    function = forward.log_density(model, first, [model[name] for name in names])
    step = AT_ONCE // sum(x.size for x in function(first)) + 1

    def batches() -> Iterator[np.ndarray]:
        for at in range(0, len(flat), step):
            parts = [
                x.reshape(len(x), -1) for x in function(problem.variables(flat[at : at + step]))
            ]
            yield np.hstack(parts) if parts[1:] else parts[0]

    return batches


def _unsmoothed(batches: Batches, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's elpd by plain importance sampling, and the range of its log weights."""
    first = next(batches())[0]
    total, low, high = np.zeros(len(first)), first.copy(), first.copy()
    for logs in itertools.chain.from_iterable(batches()):
        total += np.exp(first - logs)
        np.minimum(low, logs, out=low)
        np.maximum(high, logs, out=high)
    return first - np.log(total / draws), high - low


def _efficiency(posterior: xr.DataTree) -> float:
    """The mean effective sample size, as ArviZ's `loo` takes it."""
    if posterior.sizes["chain"] == 1:
        return posterior.sizes["draw"]
    each = (array_stats().ess(x.values, 0, 1, method="mean") for x in posterior.data_vars.values())
    with LOCK:  # as in `diagnose`
        return float(np.concatenate(list(each), axis=None).mean())
