"""From a start to a verdict: a maximum, a ridge, a limit never reached, or no bound at all."""

from dataclasses import replace

import numpy as np

from bayescoin.engine import creases
from bayescoin.engine.corners import KINK, ascend, level_tops
from bayescoin.engine.density import Density
from bayescoin.engine.limits import TOO_FLAT, NotOver, Optimum, classify, moved, shifted
from bayescoin.engine.newton import Peak, climb, scales


@np.errstate(all="ignore")
def optimise(
    density: Density, start: np.ndarray, free: np.ndarray, frame: np.ndarray | None = None
) -> Optimum:
    """The end of a climb over the coordinates `free`. A climb that breaks down is a lost start."""
    try:
        return _optimise(density, start, free, frame)
    except (ArithmeticError, np.linalg.LinAlgError):
        held, none = climb(density, start, free[:0]), np.zeros(len(start), dtype=int)
        return Optimum(held, none, none, failure="its arithmetic broke down")


def _optimise(
    density: Density, start: np.ndarray, free: np.ndarray, frame: np.ndarray | None
) -> Optimum:
    u = start
    for _ in range(8):
        peak, corners = ascend(density, u, free, frame)
        found = Optimum(peak, corners, np.zeros(len(u)), level_tops(density, peak.u, corners))
        if peak.regular:
            return found
        if peak.state == "escaped":
            return _escaped(density, found, free)
        if peak.state == "stuck" and (corners < 0).any():
            return _on_creases(density, found, free)
        if peak.state == "stuck":
            why = "it stalled" if np.isfinite(peak.value) else "the density is zero at every start"
            return replace(found, failure=why)
        try:
            limit = classify(density, replace(found, peak=_least_soft(density, peak)))
            if _against_the_prior(density, limit):
                return replace(found, failure=TOO_FLAT)
            return replace(limit, ridges=[*limit.ridges, *found.ridges])
        except NotOver as higher:
            u, frame = higher.args[0], None
    return replace(found, failure="the density kept rising")


def _on_creases(density: Density, found: Optimum, free: np.ndarray) -> Optimum:
    sharp = None
    if len(free) <= creases.MOST_COORDINATES:
        u = creases.dilate(density, found.u, scales(density, found.u, free))
        frame = scales(density, u, free)
        u = creases.dilate(density, u, frame)
        sharp = creases.jumps(density, u, frame)
    if sharp is None or not (peak := climb(density, u, free[~sharp])).regular:
        return replace(
            found, failure="it met a corner or wall that moves with several parameters at once"
        )
    corners = np.zeros(len(u), dtype=int)
    corners[free[sharp]] = KINK
    # A level top shows as other ends of the same height.
    ends = [creases.dilate(density, u + frame @ np.cos(k * (1.0 + free)), frame) for k in (1, 2, 3)]
    level = [
        end - u
        for end in ends
        if density.values(end[None])[0] > peak.value - 1e-10 * (1 + abs(peak.value))
    ]
    ridges = [
        np.where(np.abs(move) > 1e-4 * np.abs(frame).max(axis=1), move, 0.0) for move in level
    ]
    return replace(
        found, peak=peak, corners=corners, ridges=[move for move in ridges if move.any()]
    )


def _least_soft(density: Density, peak: Peak) -> Peak:
    """The peak with each soft log-like coordinate last, where that leaves fewer soft columns.

    A column lets the earlier coordinates follow. Following a scale that is on its way to zero, it
    is cut short by that scale's reach, and so looks soft although its own coordinate is firm.
    """
    for j in peak.free[peak.soft & density.bent[peak.free]].tolist():
        if peak.soft.sum() > 1:
            other = climb(density, peak.u, np.append(peak.free[peak.free != j], j))
            peak = other if other.state == "top" and other.soft.sum() < peak.soft.sum() else peak
    return peak


def _against_the_prior(density: Density, limit: Optimum) -> bool:
    """Whether the limit takes a coordinate to an infinity at which its prior vanishes."""
    endless = np.isinf(np.where(limit.runs > 0, density.upper, density.lower))
    ways = limit.runs * (endless & ~density.target.tangled)
    if not (density.prior and ways.any()):
        return False
    far = limit.u + ways * np.where(density.bent, 20, 1e9 * (1 + np.abs(limit.u)))
    here, there = Density(density.target, 1.0, likelihood=0.0).values(np.array([limit.u, far]))
    return bool(there < here - 10)


def _escaped(density: Density, found: Optimum, free: np.ndarray) -> Optimum:
    """Step an escaping coordinate back to where the numbers are sound, and watch its profile."""
    j, way = found.peak.escape
    u = found.u.copy()
    grain = density.grain(u)[j]
    travel = u - density.origin
    u[j] -= way * (np.log(grain / 3e-5) if grain > 1e-4 else max(16, abs(travel[j]) - 40))
    rest = optimise(density, u, free[free != j])
    if rest.failure:
        return rest
    move = np.zeros(len(u))
    move[j] = way
    first = shifted(density, rest.peak, move)
    second = shifted(density, first, move)
    rises = first.value - rest.peak.value, second.value - first.value
    if not rises[0] > -1e-6:
        return replace(rest, failure="it ran out of floating-point precision")
    runs = np.where(rest.runs, rest.runs, np.sign(moved(rest.peak, second.u - rest.u, 0.5)))
    runs[~density.bent & (rest.runs == 0)] = 0
    unbounded = rest.unbounded or rises[1] > max(0.8 * rises[0], 1e-4)
    return replace(rest, peak=second, runs=runs, behind=rest.u, unbounded=unbounded)
