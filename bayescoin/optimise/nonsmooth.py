"""Maxima where Newton's method stalls.

A kink (a lasso zero, a median) or a wall lies across one coordinate, which is held there. A crease
runs across several, as least absolute deviations have.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import calibrate, differences, reach, scales, unit_bend
from bayescoin.optimise.density import Density
from bayescoin.optimise.newton import climb
from bayescoin.optimise.peak import ESCAPED, KINK, STALLED, WALL, Peak

MOVING_CORNER = "it met a corner or wall that moves with several parameters at once"


@np.errstate(all="ignore")
def ascend(density: Density, u: np.ndarray, free: np.ndarray, frame: np.ndarray | None) -> Peak:
    """Climb, holding each coordinate that belongs on a corner."""
    peak = climb(density, u, free, frame)
    if not np.isfinite(peak.value) or peak.failure == ESCAPED or _smooth(peak):
        return peak
    for attempt in range(tol.MOST_ITERATIONS):
        u, marks = _sweep(density, peak.u, free)
        if marks is None:
            return _on_creases(peak, free)
        same = (marks == peak.corners).all()
        still = np.allclose(u[marks > 0], peak.u[marks > 0], tol.MARGIN * tol.LAST_DIGIT, 0.0)
        # Rounding in the slope may send each sweep to the other end of a level top.
        still |= marks.any() and density.value(u) <= peak.value + tol.ROUNDING * abs(peak.value)
        if same and still and not peak.failure and (attempt or marks.any()):
            return peak
        before, peak = peak, replace(climb(density, u, free[marks[free] == 0]), corners=marks)
        if peak.failure == ESCAPED or (not marks.any() and (_smooth(peak) or attempt > 2)):
            return peak
        if peak.failure and peak.value <= before.value and same:
            break
    return replace(peak, failure=peak.failure or STALLED)


def _smooth(peak: Peak) -> bool:
    """Across a kink the curvature is far above the calibrated one; a wall cuts a column short."""
    bends, noise = peak.curvature.hessian.diagonal(), peak.curvature.noise_floor
    if peak.failure or bends.max(initial=0) > tol.MARGIN * unit_bend(peak.value):
        return False
    if tol.SMOOTHED[0] < noise < tol.SMOOTHED[1]:
        frame, fall, _ = differences(peak.density, peak.u, peak.frame, tol.MARGIN**2 * noise)
        finer = (np.einsum("ij,ij->j", frame, fall) / bends)[~peak.soft]
        if not ((finer > 1 / tol.MARGIN) & (finer < tol.MARGIN)).all():
            return False
    ways = 2 * peak.frame[:, peak.soft & ~peak.curvature.singular].T
    return not len(ways) or all(np.isfinite(peak.density.values(peak.u + np.vstack([ways, -ways]))))


def _slopes(density: Density, u: np.ndarray, j: int, places: np.ndarray) -> np.ndarray:
    """The slope in coordinate j at each place; beyond a wall, an infinite slope back."""
    points = np.tile(u, (len(places), 1))
    points[:, j] = places
    values, slopes = density(points)
    back = np.where(places > u[j], -np.inf, np.inf)
    return np.where(np.isfinite(values), np.nan_to_num(slopes[:, j]), back)


def _turn(density: Density, u: np.ndarray, j: int, sd: float) -> tuple[float, float] | None:
    """Neighbouring places between which the slope in coordinate j turns downhill."""
    spread = sd * (tol.LOG_KINK_SEARCH if density.log_scale[j] else tol.KINK_SEARCH)
    places, finest = u[j] + np.concatenate([-spread[::-1], [0], spread]), tol.FINEST_KINK * sd
    for _ in range(tol.MOST_ITERATIONS):
        rising = _slopes(density, u, j, places) > 0
        if not len(turns := np.flatnonzero(rising[:-1] & ~rising[1:])):
            return None
        at = turns[np.abs(places[turns] - u[j]).argmin()]
        low, high = places[at : at + 2]
        if high - low <= max(2 * np.spacing(max(abs(low), abs(high))), finest):
            break
        places = np.linspace(low, high, tol.SECTIONS)
        if low <= 0 <= high:  # the commonest kink deserves a direct look
            places = np.sort([*places, max(low, -finest / 3), min(high, finest / 3)])
    return low, high


def _gap(density: Density, u: np.ndarray, j: int, sd: float) -> float:
    """How far from a corner the slope is that of its side."""
    return max(tol.KINK_GAP * density.ulp(u)[j], tol.LAST_DIGIT * sd)


def _corner(density: Density, u: np.ndarray, j: int, sd: float) -> tuple[int, bool]:
    """KINK or WALL where the slope jumps at u[j], else 0; and whether it turns downhill there."""
    gaps = _gap(density, u, j, sd) * np.array([-1, 1, -tol.WIDER_GAP, tol.WIDER_GAP])
    before, after, far_before, far_after = sd * _slopes(density, u, j, u[j] + gaps)
    least = tol.SLOPING if density.log_scale[j] else tol.SAME
    jumps = before - after > max((far_before - far_after) / 2, least)
    return WALL if np.isinf([before, after]).any() else KINK * int(jumps), before > 0 > after


def _sweep(density: Density, u: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, Any]:
    """Maximise in each coordinate in turn, and mark those that end on a corner.

    None for marks if a corner moves with other parameters, and so cannot be held.
    """
    marks, sd, axes = np.zeros(len(u), dtype=int), np.ones(len(u)), density.axes(free)
    value, typical = density.value(u), np.where(density.log_scale, 1.0, np.abs(u))
    sd[free] = calibrate(density, u, value, axes, reach(density, axes, np.zeros(len(u))))[0]
    sd = np.maximum(sd, tol.NEAREST_WALL * typical)
    for j in free.tolist():
        if ends := _turn(density, u, j, sd[j]):
            # Among places a rounding error apart, prefer zero, the start, then a short number.
            slack = max(4 * np.spacing(abs(ends[0])), tol.EPSILON * sd[j])
            short = float(f"{ends[0]:.{tol.DIGITS}g}")
            places = [*(x for x in (0.0, u[j], short) if abs(x - ends[0]) <= slack), *ends]
            tries = np.tile(u, (len(places), 1))
            tries[:, j] = places
            values = density.values(tries)
            best = np.argmax(values >= values.max() - tol.ROUNDING * (1 + abs(value)))
            if values[best] >= value - tol.SAME * (1 + abs(value)):
                u, value = tries[best], values[best]
                kind, turns = _corner(density, u, j, sd[j])
                marks[j] = kind if kind == KINK or turns else 0  # a kink may end a level top
    moved = u + tol.NUDGE * np.maximum(sd, tol.SLIGHT * typical) * (axes @ np.cos(1.0 + free))
    for j in np.flatnonzero(marks == WALL).tolist():  # walls give way inwards
        if np.isinf(_slopes(density, u, j, moved[[j]]))[0]:
            moved[j] = 2 * u[j] - moved[j]
    for j in np.flatnonzero(marks).tolist():
        if _corner(density, np.where(np.arange(len(u)) == j, u, moved), j, sd[j])[0] != marks[j]:
            return u, None
    return u, marks


@np.errstate(all="ignore")
def level_tops(peak: Peak) -> tuple[np.ndarray, ...]:
    """A move that costs nothing from each kink that has a level side, as an even median has.

    Where a side only begins level, its slope doubles with the distance; a level top ends abruptly.
    """
    density, u, moves = peak.density, peak.u, []
    for j in np.flatnonzero(peak.corners == KINK).tolist():
        first = _gap(density, u, j, scales(density, u, np.array([j]))[j, 0])
        distances = first * 2.0 ** np.arange(tol.MOST_DOUBLINGS)
        sides = {way: np.abs(_slopes(density, u, j, u[j] + way * distances)) for way in (-1, 1)}
        way = -1 if sides[-1][0] < sides[1][0] else 1
        noise = tol.SAME * (sides[-1][0] + sides[1][0])
        end = int(np.argmax(sides[way] > noise))
        if end and tol.SLIGHT * sides[way][end] > noise:
            moves.append(way * distances[end - 1] * (np.arange(len(u)) == j))
    return tuple(moves)


def _on_creases(stalled: Peak, free: np.ndarray) -> Peak:
    density, sharp = stalled.density, None
    if len(free) <= tol.MOST_ON_CREASES:
        u = shor(density, stalled.u, scales(density, stalled.u, free))
        frame = scales(density, u, free)
        u = shor(density, u, frame)
        sharp = jumps_at_maximum(density, u, frame)
    if sharp is None or not (peak := climb(density, u, free[~sharp])).regular:
        return replace(stalled, failure=MOVING_CORNER)
    # A level top shows as other ends of the same height.
    ends = [shor(density, u + frame @ np.cos(k * (1.0 + free)), frame) for k in (1, 2, 3)]
    lowest = peak.value - tol.STAGNANT * (1 + abs(peak.value))
    moves = [end - u for end in ends if density.value(end) > lowest]
    moves = [np.where(np.abs(x) > tol.STEP * np.abs(frame).max(axis=1), x, 0.0) for x in moves]
    corners = KINK * np.isin(np.arange(len(u)), free[sharp])
    return replace(peak, corners=corners, ridges=tuple(x for x in moves if x.any()))


def shor(density: Density, u: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Shor's r-algorithm: climb, and shrink the frame across each jump of the gradient."""
    finest = tol.MARGIN * tol.LAST_DIGIT * (np.abs(frame).max(axis=1) + tol.TINY)
    (height,), (before,) = density(u[None])
    stride, best, before = 1.0, u, np.nan_to_num(before)
    for _ in range(tol.SHOR_STEPS[0] * frame.shape[1] + tol.SHOR_STEPS[1]):
        slope = before @ frame
        way = stride * frame @ slope / np.linalg.norm(slope)
        points = u + np.outer(tol.SHOR_STRIDES, way)
        values, slopes = density(points)
        past = np.flatnonzero(~(slopes @ way > 0) | ~np.isfinite(values))
        if not len(past) or not np.isfinite(values[k := past[0]]) or (np.abs(way) < finest).all():
            break
        u, across, before = points[k], (slopes[k] - before) @ frame, slopes[k]
        stride *= tol.SHOR_FASTER ** (k // 2) if k else tol.SHOR_SLOWER
        if values[k] >= height - tol.ROUNDING / tol.MARGIN * abs(height):
            height, best = values[k], u
        across /= np.linalg.norm(across)
        frame = frame - np.outer(frame @ across, across) * tol.SHOR_DILATION
    return best


def jumps_at_maximum(density: Density, u: np.ndarray, frame: np.ndarray) -> np.ndarray | None:
    """If u is a maximum, the columns in which the gradient jumps there; otherwise None.

    It is one when zero lies in the convex hull of the gradients just around it.
    """
    count, rng = frame.shape[1], np.random.default_rng(0)
    slopes, ways = np.empty((0, count)), rng.normal(size=(tol.HULL_POINTS * count, count))
    for _ in range(len(ways)):
        values, more = density(u + tol.CONVERGED * ways @ frame.T)
        if not (np.isfinite(values).all() and np.isfinite(more @ frame).all()):
            return None
        slopes = np.vstack([slopes, more @ frame])
        system = np.vstack([slopes.T, np.ones(len(slopes))])
        uphill = nnls(system, np.eye(count + 1)[-1], maxiter=tol.HULL_STEPS)[0] @ slopes
        if np.linalg.norm(uphill) < tol.HULL_MISS:
            return np.ptp(slopes, axis=0) > tol.MARGIN * tol.HULL_MISS
        ways = uphill / np.linalg.norm(uphill) + tol.HULL_JITTER * rng.normal(size=(4, count))
    return None
