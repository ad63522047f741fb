"""Decisions and probabilities from one parameter's posterior."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from bayescoin.errors import InputError, hushed, unknown
from bayescoin.startup import array_stats


class Marginal(NamedTuple):
    draws: np.ndarray
    exact: Any  # a frozen SciPy distribution, or None
    mode: float  # the marginal mode, where it is known exactly; else NaN

    def prob(self, above: float | None, below: float | None) -> float:
        given = [end for end in (above, below) if end is not None]
        if not given or not all(isinstance(end, Real) and end == end for end in given):
            raise InputError(
                f"Give a number for above=, below= or both, not {above!r} and {below!r}."
            )
        low, high = -np.inf if above is None else above, np.inf if below is None else below
        if low > high:
            raise InputError(
                f"Nothing is above {low:g} and below {high:g}. Swap them, or add two calls."
            )
        if self.exact is None:
            return float(((self.draws > low) & (self.draws < high)).mean())
        if low > self.exact.median():  # subtract in the tail, where the digits are
            return float(self.exact.sf(low) - self.exact.sf(high))
        return float(self.exact.cdf(high) - self.exact.cdf(low))

    def decide(self, loss: str | Callable[[Any, Any], Any]) -> float:
        if callable(loss):
            grid = (np.arange(20_000) + 0.5) / 20_000
            return _least(loss, self.draws if self.exact is None else self.exact.ppf(grid))
        if loss == "squared":
            return float((self.exact or self.draws).mean())
        if loss == "absolute":
            return float(np.median(self.draws) if self.exact is None else self.exact.median())
        if loss == "zero_one":
            return self._peak()
        raise unknown("loss", loss, ["squared", "absolute", "zero_one"])

    def _peak(self) -> float:
        if np.isfinite(self.mode) or not np.ptp(self.draws):
            return float(self.mode if np.isfinite(self.mode) else self.draws[0])
        grid, heights = smoothed(self.draws, 2.0)
        return float(grid[heights.argmax()])


def smoothed(draws: np.ndarray, width: float = 1.3) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's kernel estimate, in any unit, with far outliers kept from coarsening its grid."""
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
    except (TypeError, ValueError):  # it is written for one truth at a time
        whole = False
    each = loss if whole else np.vectorize(loss, otypes=[float])
    middle, scale = float(np.median(truths)), float(np.ptp(truths))

    def risk(z: float) -> float:
        return float(np.mean(each(middle + scale * z, truths)))

    if not scale:
        scale = abs(middle) or 1.0
    far = 2.0 ** np.arange(1, 40, 2)
    grid = np.sort([*(np.quantile(truths, np.linspace(0, 1, 41)) - middle) / scale, *far, *-far])
    with np.errstate(all="ignore"):
        risks = np.nan_to_num([risk(z) for z in grid], nan=np.inf, posinf=np.inf)
        at = int(risks.argmin())
        if at in (0, len(grid) - 1) or not np.isfinite(risks[at]):
            raise InputError(
                "This loss has no least expected value. It must grow as the estimate leaves the"
                " truth."
            )
        best = minimize_scalar(risk, bounds=(grid[at - 1], grid[at + 1]), options={"xatol": 1e-10})
    return middle + scale * float(best.x if best.fun <= risks[at] else grid[at])
