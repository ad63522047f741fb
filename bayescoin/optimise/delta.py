"""Any function of the parameters at a maximum: its value, and its error by the delta method."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.peak import Peak

Function = Callable[[np.ndarray], np.ndarray]  # from rows of labelled values to rows


class Linearised(NamedTuple):
    values: np.ndarray
    se: np.ndarray
    root: np.ndarray  # as a Maximum's


@np.errstate(all="ignore")
def linearised(
    maximum: Maximum, function: Function, completed: Function, latents: Iterable[np.ndarray]
) -> Linearised:
    """`completed` adds the labels that the target has integrated out. `latents` holds batches of
    rows with one of those a STEP of its own sd ahead, and then as many back.

    A value is NaN unless the maximum determines it, which it may without determining its parts.
    """
    peak = maximum.peak
    assert peak
    probes = completed(np.vstack([maximum.probes(), maximum.witnesses()[1], _uneven(peak)]))
    found, steps = function(probes), maximum.root.shape[1]
    (values,), ahead, back, ridges, runs = np.split(found, [1, 1 + steps, 1 + 2 * steps, -2])
    root = (ahead - back).T / (2 * peak.step)
    se = np.hypot.reduce(root, axis=1, initial=0.0)
    se = np.hypot(se, peak.density.latent_sd(peak.u, lambda rows: function(completed(rows))))
    for rows in latents:
        ahead, back = np.split(function(rows), 2)
        se = np.hypot(se, np.linalg.norm(ahead - back, axis=0) / (2 * tol.STEP))
    se = np.where(se * peak.step > 4 * np.spacing(np.abs(values)), se, 0.0)  # else it is rounding
    slack = tol.MARGIN * tol.ON_RIDGE * np.nan_to_num(se)
    on_ridge = ~(np.abs(ridges - values) <= slack + tol.SAME * np.abs(values)).all(axis=0)
    if (unsure := np.isnan(maximum.se)).any():
        settled = (np.abs(runs - values) <= slack + tol.ON_RIDGE * np.abs(values)).all(axis=0)
        shrinking = np.abs(values) < np.minimum(np.abs(runs[0]) / tol.MARGIN, tol.SAME)
        shrinking &= peak.earlier is not None
        settled &= (se > 0) | (peak.earlier is not None)  # a step may lie further along a ridge
        limits = np.where(shrinking, 0.0, np.where(settled, values, np.nan))
        # The parameters' own limits give a function's exactly, unless they are such as 0 / 0.
        own, cornered = maximum.values, _cornered(peak, unsure)
        nudged = np.where(cornered & np.isfinite(own), own + tol.NUDGE * (1 + np.abs(own)), own)
        direct, beside = _at_limits(function, np.array([own, nudged]), len(values))
        values = np.where(np.isnan(direct), limits, direct)
        moved = ~np.isclose(direct, beside, rtol=tol.LAST_DIGIT, atol=0, equal_nan=True)
        se = np.where(moved | shrinking | ~settled | peak.unbounded, np.nan, se)
    values = np.where(on_ridge, np.nan, values)
    return Linearised(values, np.where(np.isfinite(values + se) & (se > 0), se, np.nan), root)


def _cornered(peak: Peak, unsure: np.ndarray) -> np.ndarray:
    """Those of the labels with no standard error that a point prior does not simply hold."""
    at, cornered = peak.density.target.coordinate, unsure.copy()
    cornered[: len(at)] &= peak.density.free[at] | (at < 0)
    return cornered


def _at_limits(function: Function, rows: np.ndarray, count: int) -> np.ndarray:
    try:
        return function(rows)
    except ValueError, ArithmeticError:  # linear algebra takes no NaN or infinity
        return np.full((len(rows), count), np.nan)


def _uneven(peak: Peak) -> np.ndarray:
    """The labelled values with each coordinate that runs by itself taken on by its own amount."""
    density, u = peak.density, peak.u
    if peak.earlier is not None and not peak.unbounded:
        onward = density.axes(np.flatnonzero(peak.runs)).T * (peak.u - peak.earlier)
        alone = onward[density.values(u + onward) > peak.value - tol.NOISY_TIE]
        u = u + np.abs(np.cos(1 + np.arange(len(alone)))) @ alone
    return density.declared(density.modes(u[None]))
