"""Maxima at kinks (a lasso zero, a median) and at walls, where Newton's method stalls."""

from dataclasses import replace

import numpy as np

from bayescoin.engine.density import Density
from bayescoin.engine.newton import Peak, calibrate, climb, differences, reach, scales

KINK, WALL = 1, 2
LEVEL = 1e-9  # a slope this small beside the jump at its kink is rounding


def _along(density: Density, u: np.ndarray, j: int, places: np.ndarray) -> np.ndarray:
    """The slope in coordinate j at each place; beyond a wall, an infinite slope back."""
    points = np.tile(u, (len(places), 1))
    points[:, j] = places
    values, slopes = density(points)
    back = np.where(places > u[j], -np.inf, np.inf)
    return np.where(np.isfinite(values), np.nan_to_num(slopes[:, j]), back)


def _summit(density: Density, u: np.ndarray, j: int, scale: float) -> tuple[float, float] | None:
    """Neighbouring places between which the slope in coordinate j turns downhill."""
    spread = scale * 4.0 ** np.arange(-6, 3 if density.bent[j] else 12)
    places = u[j] + np.concatenate([-spread[::-1], [0], spread])
    for _ in range(40):
        rising = _along(density, u, j, places) > 0
        turns = np.flatnonzero(rising[:-1] & ~rising[1:])
        if not len(turns):
            return None
        at = turns[np.abs(places[turns] - u[j]).argmin()]
        low, high = places[at : at + 2]
        if high - low <= max(2 * np.spacing(max(abs(low), abs(high))), 1e-18 * scale):
            break
        places = np.linspace(low, high, 17)
        if low <= 0 <= high:  # the commonest kink deserves a direct look
            places = np.sort([*places, max(low, -4e-19 * scale), min(high, 4e-19 * scale)])
    return low, high


def _corner(density: Density, u: np.ndarray, j: int, scale: float) -> tuple[int, bool]:
    """KINK or WALL where the slope jumps at u[j], else 0; and whether it turns downhill there."""
    gap = max(8 * density.grain(u)[j], 1e-15 * scale)
    before, after, wider, widest = scale * _along(
        density, u, j, u[j] + gap * np.array([-1, 1, -64, 64])
    )
    jump = before - after > max(0.5 * (wider - widest), 1e-2 if density.bent[j] else 1e-9)
    return WALL if np.isinf([before, after]).any() else KINK * int(jump), before > 0 > after


def _sweep(density: Density, u: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maximise in each coordinate in turn, and mark those that end on a corner of their own."""
    u, marks = u.copy(), np.zeros(len(u), dtype=int)
    axes = np.eye(len(u))[:, free]
    limit = reach(density, axes, np.zeros(len(u)))
    value = density.values(u[None])[0]
    widths = np.ones(len(u))
    widths[free] = calibrate(density, u, value, axes, limit)[0]
    # Against a wall the calibrated scale is the distance to it, which says nothing.
    typical = np.where(density.bent, 1.0, np.abs(u))
    widths = np.maximum(widths, 1e-7 * typical)
    for j in free.tolist():
        if ends := _summit(density, u, j, widths[j]):
            # Among places a rounding error apart, prefer zero, the start, then a short number.
            slack = max(4 * np.spacing(abs(ends[0])), 1e-16 * widths[j])
            plain = [x for x in (0.0, u[j], float(f"{ends[0]:.15g}")) if abs(x - ends[0]) <= slack]
            tries = np.tile(u, (len(plain) + 2, 1))
            tries[:, j] = *plain, *ends
            values = density.values(tries)
            best = np.argmax(values >= values.max() - 1e-12 * (1 + abs(value)))
            if values[best] >= value - 1e-9 * (1 + abs(value)):
                u, value = tries[best], values[best]
                kind, turns = _corner(density, u, j, widths[j])
                marks[j] = kind if kind == KINK or turns else 0  # a kink may end a level top
    # A corner that moves with the other parameters cannot be held by holding one coordinate.
    for j in np.flatnonzero(marks).tolist():
        moved = u.copy()
        moved[free] += 1e-6 * np.maximum(widths, 1e-3 * typical)[free] * np.cos(1.0 + free)
        for k in np.flatnonzero(marks == WALL).tolist():  # other walls give way inwards
            if np.isinf(_along(density, u, k, moved[[k]]))[0]:
                moved[k] = 2 * u[k] - moved[k]
        moved[j] = u[j]
        if _corner(density, moved, j, widths[j])[0] != marks[j]:
            return u, np.where(marks, -1, 0)
    return u, marks


@np.errstate(all="ignore")
def ascend(
    density: Density, u: np.ndarray, free: np.ndarray, frame: np.ndarray | None = None
) -> tuple[Peak, np.ndarray]:
    """Climb, holding each coordinate that belongs on a corner. Returns the peak and those marks."""
    peak = climb(density, u, free, frame)
    marks = np.zeros(len(u), dtype=int)
    if not np.isfinite(peak.value) or peak.state == "escaped" or _smooth(density, peak):
        return peak, marks
    for attempt in range(40):
        held, (u, marks) = marks, _sweep(density, peak.u, free)
        if (marks < 0).any():
            return replace(peak, state="stuck"), marks
        if (
            (marks == held).all()
            and peak.state == "top"
            and (attempt or marks.any())
            and _close(u, peak, marks)
        ):
            return peak, marks
        before, peak = peak.value, climb(density, u, free[marks[free] == 0])
        if peak.state == "escaped" or (not marks.any() and (_smooth(density, peak) or attempt > 2)):
            return peak, marks
        if peak.state == "stuck" and peak.value <= before and (marks == held).all():
            break
    return replace(peak, state="stuck"), marks


@np.errstate(all="ignore")
def level_tops(density: Density, u: np.ndarray, marks: np.ndarray) -> list[np.ndarray]:
    """A move that costs nothing from each kink that has a level side, as an even median has.

    Where a side only begins level, its slope doubles with the distance; a level top ends abruptly.
    """
    moves = []
    for j in np.flatnonzero(marks == KINK).tolist():
        first = max(8 * density.grain(u)[j], 1e-15 * scales(density, u, np.array([j]))[j, 0])
        distances = first * 2.0 ** np.arange(70)
        sides = [np.abs(_along(density, u, j, u[j] + way * distances)) for way in (-1, 1)]
        slopes, way = (sides[0], -1) if sides[0][0] < sides[1][0] else (sides[1], 1)
        noise = LEVEL * (sides[0][0] + sides[1][0])
        end = int(np.argmax(slopes > noise))
        if end and slopes[end] > 1e3 * noise:
            moves.append(way * distances[end - 1] * (np.arange(len(u)) == j))
    return moves


def _smooth(density: Density, peak: Peak) -> bool:
    """Across a kink the curvature is far above the calibrated one; a wall cuts a column short."""
    if peak.state != "top" or peak.hessian.diagonal().max(initial=0) > 10 * max(
        1, 1e-6 * abs(peak.value)
    ):
        return False
    if 1e-12 < peak.blur < 1e-5:  # its differences were long, and may have smoothed a kink over
        frame, fall, _ = differences(density, peak.u, peak.frame, 100 * peak.blur)
        finer = (np.einsum("ij,ij->j", frame, fall) / peak.hessian.diagonal())[~peak.soft]
        if not ((finer > 0.1) & (finer < 10)).all():
            return False
    soft = 2 * peak.frame[:, peak.soft & ~peak.singular].T
    return bool(
        not len(soft) or np.isfinite(density.values(peak.u + np.concatenate([soft, -soft]))).all()
    )


def _close(u: np.ndarray, peak: Peak, marks: np.ndarray) -> bool:
    return bool(np.allclose(u[marks > 0], peak.u[marks > 0], rtol=1e-14, atol=0.0))
