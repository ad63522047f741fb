"""From a start to a verdict: a maximum, a ridge, a limit that is never reached, or no bound at all.

A soft direction is judged by its profile: hold its coordinate at other values, maximise over the
rest, and see whether the density falls on both sides, on one, or on neither.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from bayescoin.engine import creases
from bayescoin.engine.corners import KINK, ascend
from bayescoin.engine.density import Density
from bayescoin.engine.newton import REACH, Peak, climb, roughness, scales


@dataclass(frozen=True)
class Optimum:
    peak: Peak  # over the coordinates that a smooth maximum determines
    corners: np.ndarray  # KINK or WALL for each coordinate held on one
    runs: np.ndarray  # ±1 for each coordinate that the maximum takes to that end of its range
    ridges: list[np.ndarray] = field(default_factory=list)  # moves that cost nothing
    behind: np.ndarray | None = None  # a point further back along the run
    unbounded: bool = False
    failure: str = ""

    @property
    def u(self) -> np.ndarray:
        return self.peak.u

    @property
    def value(self) -> float:
        return np.inf if self.unbounded else -np.inf if self.failure else self.peak.value

    @property
    def regular(self) -> bool:
        return not (self.failure or self.unbounded or self.ridges or self.runs.any())


def shifted(density: Density, peak: Peak, move: np.ndarray) -> Peak:
    """The maximum over the peak's own coordinates after a move."""
    u = peak.u + move
    if np.isfinite(density.values(u[None])[0]):
        return climb(density, u, peak.free, peak.frame, patience=60)
    return replace(peak, u=u, value=-np.inf)


def _moved(peak: Peak, move: np.ndarray, threshold: float = 1e-2) -> np.ndarray:
    """The move, less the parts that are small beside what the peak leaves uncertain."""
    return np.where(np.abs(move) > threshold * np.abs(peak.frame).max(axis=1, initial=0.0), move, 0.0)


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
        if peak.state == "escaped":
            return _escaped(density, found, start, free)
        if peak.state == "stuck" and (corners < 0).any():
            return _on_creases(density, found, free)
        if peak.state == "stuck":
            why = "it stalled" if np.isfinite(peak.value) else "the density is zero at every start"
            return replace(found, failure=why)
        verdict = _soft(density, found, start)
        if isinstance(verdict, Optimum):
            return verdict
        u, frame = verdict, None
    return replace(found, failure="the density kept rising")


def _on_creases(density: Density, found: Optimum, free: np.ndarray) -> Optimum:
    sharp = None
    if len(free) <= creases.MOST_COORDINATES:
        u = creases.dilate(density, found.u, scales(density, found.u, free))
        frame = scales(density, u, free)
        u = creases.dilate(density, u, frame)
        sharp = creases.jumps(density, u, frame)
    if sharp is None or not (peak := climb(density, u, free[~sharp])).regular:
        return replace(found, failure="it met a corner or wall that moves with several parameters at once")
    corners = np.zeros(len(u), dtype=int)
    corners[free[sharp]] = KINK
    # A level top shows as other ends of the same height.
    ends = [creases.dilate(density, u + frame @ np.cos(k * (1.0 + free)), frame) for k in (1, 2, 3)]
    level = [end - u for end in ends if density.values(end[None])[0] > peak.value - 1e-10 * (1 + abs(peak.value))]
    ridges = [np.where(np.abs(move) > 1e-4 * np.abs(frame).max(axis=1), move, 0.0) for move in level]
    return replace(found, peak=peak, corners=corners, ridges=[move for move in ridges if move.any()])


def _soft(density: Density, found: Optimum, start: np.ndarray) -> Optimum | np.ndarray:
    """The verdict on a peak with soft columns, or a higher point to climb on from."""
    top = found.peak
    soft = top.soft
    firm = climb(density, top.u, top.free[~soft], top.frame[:, ~soft])
    noise = 1e-11 + 1e-15 * abs(firm.value) + 10 * roughness(density, firm.u, top.free)
    ridges, push, cone, hollow = [], np.zeros(len(start)), np.zeros(len(start)), False

    def fall(move: np.ndarray) -> tuple[float, Peak]:
        """How far the profile drops over a move, beyond what rounding explains."""
        other = shifted(density, firm, move)
        drop = firm.value - other.value
        slack = noise + 10 * roughness(density, other.u, top.free) if np.isfinite(drop) else 0
        return (drop if abs(drop) > slack else 0.0), other

    for k in np.flatnonzero(soft):
        j, column = top.free[k], top.frame[:, k]
        if top.singular[k]:
            ridges.append(_moved(firm, column, 10.0))
            continue
        column = np.where(np.isin(np.arange(len(start)), [j, *firm.free]), column, 0.0)
        travel = (firm.u - start)[j] / column[j]
        (ahead, there), (back, here) = fall(column), fall(-column)
        if min(ahead, back) < -1e-6:
            return there.u if ahead < back else here.u
        one_sided = (ahead > 0) != (back > 0)
        out = 1.0 if back > 0 else -1.0
        if one_sided and travel * out > 0.5:
            push += out * column
            continue
        near = [fall(sign * column / 30) for sign in (1, -1)]
        level = [other for drop, other in near if drop == 0]
        far_level = ahead == back == 0
        if far_level and abs(travel) > 2 and fall(-travel * column)[0] > 0:
            push += np.sign(travel) * column  # so far out that nothing nearby differs
        elif far_level or (level and abs(travel) < 2 and top.hessian[k, k] < 1e-7):
            ridges.append(_moved(firm, (there if far_level else level[0]).u - firm.u, 1e-5))
        elif one_sided or min(ahead, back) < 0:
            push += (out if one_sided else np.sign(back - ahead)) * column
        elif level and fall(travel * column)[0] > 0 and top.hessian[k, k] < 1e-11:
            ridges.append(_moved(firm, level[0].u - firm.u, 1e-5))
            cone[j] = 1
        else:
            hollow, cone[j] = True, 1

    # Coordinates may rise only together, as separating lines do: try the way that they came.
    if cone.any() or np.count_nonzero(soft & ~top.singular) > 1:
        onward = np.zeros(len(start))
        held = top.free[soft & ~top.singular]
        onward[held] = (firm.u - start)[held]
        onward *= min(1.0, 2 * REACH / np.abs(onward[density.bent]).max(initial=1e-300))
        if (cone.any() or fall(push)[0] > 0) and fall(onward)[0] <= 0 < fall(-onward)[0]:
            push, hollow = onward, False
            ridges = [ridge for ridge in ridges if not (ridge * cone).any()]
    if hollow and not push.any():  # a true maximum, only flatter than a parabola
        free = top.free[~soft | (cone[top.free] > 0)]
        return replace(found, peak=climb(density, firm.u, free, enough=0.0), ridges=ridges)
    found = replace(found, peak=firm, ridges=ridges)
    if not push.any():
        return found
    drop, further = fall(2 * push)
    if drop > 0 or further.state != "top":
        drop, further = fall(push)
    if drop > 0 or (np.abs(push).max() < 0.1 and not push[~density.bent].any()):
        return replace(found, failure="the density is too flat to locate a maximum")
    # A long step may have jumped over a maximum onto the flat beyond it.
    way_in = np.where(np.isin(np.arange(len(start)), top.free[soft]) & (push != 0), start - firm.u, 0)
    for change, other in [(drop, further), *(fall(share * way_in) for share in (0.3, 0.6, 0.9))]:
        if change < -1e-6:
            return other.u
    # The value is taken before the push: noise grows out there, and the gain is nothing.
    further = replace(further, value=further.value if drop else firm.value)
    runs = np.sign(_moved(firm, further.u - firm.u))
    return replace(found, peak=further, runs=runs, behind=firm.u)


def _escaped(density: Density, found: Optimum, start: np.ndarray, free: np.ndarray) -> Optimum:
    """Step an escaping coordinate back to where the numbers are sound, and watch its profile."""
    j, way = found.peak.escape
    u = found.u.copy()
    near_bound = density.grain(u)[j] > 1e-4
    u[j] -= way * (12 if near_bound else max(16, abs(u[j] - start[j]) - 40))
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
    runs = np.where(rest.runs, rest.runs, np.sign(_moved(rest.peak, second.u - rest.u, 0.5)))
    runs[~density.bent & (rest.runs == 0)] = 0
    unbounded = rest.unbounded or rises[1] > max(0.8 * rises[0], 1e-4)
    return replace(rest, peak=second, runs=runs, behind=rest.u, unbounded=unbounded)
