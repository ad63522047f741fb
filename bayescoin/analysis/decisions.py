"""Decisions and probabilities from one parameter's posterior."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from bayescoin.analysis.result import Result
from bayescoin.errors import InputError, check_known, hushed
from bayescoin.startup import array_stats

MOST_COUNTS = 200  # more different whole numbers than this are smoothed as any others


def _marginal(fit: Result, parameter: str) -> tuple[np.ndarray, Any]:
    """Its draws, and its frozen SciPy distribution if it has one."""
    at = fit.place(parameter)
    if count := np.isnan(draws := fit.draws.linear[:, at]).sum():
        raise InputError(f"{parameter} is not a number in {count:,} of {len(draws):,} draws.")
    return draws, fit.marginal(at)


def probability(fit: Result, parameter: str, above: float | None, below: float | None) -> float:
    exact, given = _marginal(fit, parameter)[1], [x for x in (above, below) if x is not None]
    if not given or not all(isinstance(end, Real) and end == end for end in given):
        raise InputError(f"Give a number for above=, below= or both, not {above!r} and {below!r}.")
    low, high = -np.inf if above is None else above, np.inf if below is None else below
    if low > high:
        raise InputError(
            f"Nothing is above {low:g} and below {high:g}. Swap them, or add two calls."
        )
    if exact is None:
        draws = fit.draws.flat[:, fit.place(parameter)]  # an angle as it is, between -π and π
        return float(((draws > low) & (draws < high)).mean())
    if low > exact.median():  # subtract in the tail, where the digits are
        return float(exact.sf(low) - exact.sf(high))
    return float(exact.cdf(high) - exact.cdf(low))


def decide(fit: Result, parameter: str, loss: str | Callable[[Any, Any], Any]) -> float:
    draws, exact = _marginal(fit, parameter)
    if np.isinf(draws).any():
        raise InputError(f"{parameter} is infinite in some draws, so no loss has a least value.")
    if callable(loss):
        return _least(loss, exact.ppf((np.arange(20_000) + 0.5) / 20_000) if exact else draws)
    check_known("loss", [loss], ["squared", "absolute", "zero_one"])
    if loss == "squared":
        return float((exact or draws).mean())
    if loss == "absolute":
        return float(exact.median() if exact else np.median(draws))
    # The marginal's mode is known in a closed form, and where it is the only marginal.
    modes, at = fit.exact.mode() if fit.exact else fit.map.values.to_numpy(), fit.place(parameter)
    problem = fit.maxima.at_hand
    alone = at == 0 and len(problem.own_labels if problem else modes) == 1
    if (exact or alone) and np.isfinite(modes[at]):
        return float(modes[at])
    grid, heights = smoothed(draws, 2.0) if np.ptp(draws) else (draws, draws)
    return float(grid[heights.argmax()])


def smoothed(draws: np.ndarray, width: float = 1.3) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's kernel estimate, in any unit, with far outliers kept from coarsening its grid."""
    if not (draws % 1).any() and np.ptp(draws) < MOST_COUNTS:  # whole numbers: their shares
        shares = np.bincount((draws - draws.min()).astype(int)) / len(draws)
        return draws.min() + np.arange(len(shares)), shares
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
    scale = high - low or np.ptp(draws)
    z = (draws - middle) / scale
    kept = z[np.abs(z) < 4] if high > low else z
    stats = array_stats()
    # Silverman's rule is smooth, but would run separate modes together; Sheather and Jones's not.
    with hushed(), np.errstate(all="ignore"):
        apart = stats.bw_isj(kept) < stats.bw_silverman(kept) / 4
    grid, heights, _ = stats.kde(kept, bw="isj" if apart else "silverman", bw_fct=width)
    return middle + scale * grid, heights / scale * len(kept) / len(z)


def _least(loss: Callable[[Any, Any], Any], truths: np.ndarray) -> float:
    try:
        whole = np.shape(loss(float(truths[0]), truths)) == truths.shape
    except TypeError, ValueError:  # it is written for one truth at a time
        whole = False
    each = loss if whole else np.vectorize(loss, otypes=[float])
    middle = float(np.median(truths))
    scale = float(np.ptp(truths)) or abs(middle) or 1.0

    def risk(z: float) -> float:
        return float(np.mean(each(middle + scale * z, truths)))

    far = 2.0 ** np.arange(1, 40, 2)
    grid = np.sort([*(np.quantile(truths, np.linspace(0, 1, 41)) - middle) / scale, *far, *-far])
    with np.errstate(all="ignore"):
        risks = np.nan_to_num([risk(z) for z in grid], nan=np.inf, posinf=np.inf)
        at = int(risks.argmin())
        if at in (0, len(grid) - 1) or not np.isfinite(risks[at]):
            remedy = "It must grow as the estimate leaves the truth."
            raise InputError(f"This loss has no least expected value. {remedy}")
        best = minimize_scalar(risk, bounds=(grid[at - 1], grid[at + 1]), options={"xatol": 1e-10})
    return middle + scale * float(best.x if best.fun <= risks[at] else grid[at])
