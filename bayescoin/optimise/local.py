"""From one start to its end: a maximum, a ridge, a limit never reached, or no bound at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.degenerate import NotOver, classify
from bayescoin.optimise.density import Density
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.newton import climb, shifted
from bayescoin.optimise.nonsmooth import ascend, level_tops
from bayescoin.optimise.peak import ESCAPED, Peak
from bayescoin.optimise.scoring import Approach, End


@np.errstate(all="ignore")
def optimise(
    density: Density,
    u: np.ndarray,
    free: np.ndarray | None = None,
    frame: np.ndarray | None = None,
    known: Sequence[Peak] = (),
) -> Peak:
    """The end of a climb over the coordinates `free`. A climb that breaks down is a lost start.

    A marginal density's raises Joined if it comes to one of the `known` peaks.
    """
    free = density.searched if free is None else free
    if isinstance(density, Marginal) and frame is None and len(free):
        end = Approach(density, free, known).end(u)
        if not (peak := _verified(density, end.u, end.free, end.frame)).failure:
            return _with_ends(peak, end) if end.runs.any() else peak
    return _verified(density, u, free, frame)


def _with_ends(peak: Peak, end: End) -> Peak:
    earlier = (peak.u if peak.earlier is None else peak.earlier) - 2 * tol.REACH * end.runs
    ridges = *peak.ridges, *peak.density.axes(end.moot).T
    return replace(peak, runs=peak.runs + end.runs, ridges=ridges, earlier=earlier)


def _verified(density: Density, u: np.ndarray, free: np.ndarray, frame: np.ndarray | None) -> Peak:
    for _ in range(tol.MOST_RESTARTS):
        try:
            peak = ascend(density, u, free, frame)
            if peak.failure:
                return _escaped(peak, free) if peak.failure == ESCAPED else peak
            if peak.corners.any() and not peak.ridges:
                peak = replace(peak, ridges=level_tops(peak))
            return classify(peak) if peak.soft.any() else peak
        except NotOver as higher:
            u, frame = higher.args[0], None
        except ArithmeticError, np.linalg.LinAlgError:
            return replace(climb(density, u, free[:0]), failure="its arithmetic broke down")
    return replace(peak, failure="the density kept rising")


def _escaped(peak: Peak, free: np.ndarray) -> Peak:
    """Step an escaping coordinate back to where the numbers are sound, and watch its profile."""
    density, way, j = peak.density, peak.runs, np.flatnonzero(peak.runs)[0]
    ulp, travel = density.ulp(peak.u)[j], abs(peak.u - density.origin)[j]
    retreat = max(tol.LEAST_RETREAT, travel - tol.SOUND_TRAVEL)
    retreat = np.log(ulp / tol.SOUND_RESOLUTION) if ulp > tol.STEP else retreat
    rest = optimise(density, peak.u - retreat * way, free[free != j])
    if rest.failure:
        return rest
    first = shifted(rest, way)
    second = shifted(first, way)
    rise, further = first.value - rest.value, second.value - first.value
    if not rise > -tol.TIE:
        return replace(rest, failure=ESCAPED)
    followers = np.sign(rest.notable(second.u - rest.u, 0.5)) * density.log_scale
    unbounded = rest.unbounded or further > max(tol.UNDIMINISHED * rise, tol.DIP)
    end = replace(rest, u=second.u, value=second.value, curvature=second.curvature, earlier=rest.u)
    return replace(end, runs=np.where(rest.runs, rest.runs, followers), unbounded=unbounded)
