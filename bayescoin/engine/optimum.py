"""From a start to a verdict: a maximum, a ridge, a limit never reached, or no bound at all."""

from dataclasses import replace

import numpy as np

from bayescoin.engine import creases
from bayescoin.engine.corners import KINK, ascend
from bayescoin.engine.density import Density
from bayescoin.engine.limits import NotOver, Optimum, classify, moved, shifted
from bayescoin.engine.newton import climb, scales


@np.errstate(all="ignore")
def optimise(
    density: Density, start: np.ndarray, free: np.ndarray, frame: np.ndarray | None = None
) -> Optimum:
    u = start
    for _ in range(8):
        peak, corners = ascend(density, u, free, frame)
        found = Optimum(peak, corners, np.zeros(len(u)))
        if peak.regular:
            return found
        if limit := _left_together(density, found, free):
            return limit
        if peak.state == "escaped":
            return _escaped(density, found, free)
        if peak.state == "stuck" and (corners < 0).any():
            return _on_creases(density, found, free)
        if peak.state == "stuck":
            why = "it stalled" if np.isfinite(peak.value) else "the density is zero at every start"
            return replace(found, failure=why)
        try:
            return classify(density, found)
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


def _left_together(density: Density, found: Optimum, free: np.ndarray) -> Optimum | None:
    """An unbounded rise behind a transform, as a Dirichlet(0.5) has where a count is zero.

    No one coordinate is the entry that vanishes, and the others' limits depend on the path taken.
    """
    origin, curved = density.origin, density.target.curved
    travel = (found.u - origin) * curved
    if np.abs(travel).max() < 15:
        return None
    path = found.u - np.outer([0.2, 0.1, 0], travel)
    first, second = np.diff(density.values(path))
    if not (first > 0.05 and second > 0.8 * first):
        return None
    held = climb(density, path[1], free[:0])
    ridges = [np.isin(np.arange(density.size), free) * np.cos(np.arange(density.size))]
    return Optimum(held, 0 * found.corners, np.sign(travel), ridges, path[0], unbounded=True)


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
