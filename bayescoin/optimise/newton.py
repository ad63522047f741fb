"""Damped Newton steps, until the decrement is at the noise floor."""

import numpy as np

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import Curvature, eigen, measure, value_noise
from bayescoin.optimise.density import Density
from bayescoin.optimise.peak import ESCAPED, STALLED, Peak


@np.errstate(all="ignore")
def climb(
    density: Density,
    u: np.ndarray,
    free: np.ndarray,
    frame: np.ndarray | None = None,
    *,
    resting: float = tol.RESTING,
    steps: int = tol.MOST_STEPS,
) -> Peak:
    """Climb over the coordinates `free`. Soft columns rest once their slope is below `resting`."""
    if doubtful := frame is None:
        lengths = np.where(density.log_scale, tol.FIRST_LOG_COLUMN, 1 + tol.SLIGHT * np.abs(u))
        frame = density.axes(free) * lengths[free]
    start, here, runs = u, Curvature.unmeasured(frame), np.zeros(len(u))
    last, stalls = np.inf, 0
    near = density.converged

    def end(failure: str = "") -> Peak:
        return Peak(density, u, float(value), free, here, np.zeros(len(u), int), runs, failure)

    for _ in range(steps):
        density.focus(u)
        (value,), (gradient,) = density(u[None])
        if not np.isfinite(value):
            return end("the density is zero at every start")
        if not len(free):
            return end()
        finite = np.isfinite(gradient)
        gradient[~finite] = 0.0
        new = finite[free].all() and measure(density, u, free, (value, gradient), here, doubtful)
        if not new:
            return end(STALLED)
        here, doubtful = new, bool((np.abs(new.hessian.diagonal()) < 1 / tol.BEND_RANGE).any())
        if escape := _escaping(density, u, u - start, free, gradient, here):
            runs[escape[0]] = escape[1]
            return end(ESCAPED)

        slope, soft = gradient @ here.frame, np.abs(here.hessian.diagonal()) < tol.SOFT
        rests = 0.0
        if (soft & ~here.singular).any():
            rests = min(max(resting, tol.MARGIN**2 * value_noise(density, u, free)), tol.SLOPING)
        active = ~(here.unknown | here.singular | (soft & (np.abs(slope) <= rests)))
        move = np.zeros(len(free))
        if active.any():
            move[active] = direction(here.hessian[active][:, active], slope[active])
        # The Newton decrement decides: it is the same in any units, which the gradient is not.
        decrement, floor = float(move @ slope), np.clip(2 * here.noise_floor, near, 1.0)
        level, last = decrement < floor**2 or last / 4 < decrement < tol.STAGNANT, decrement
        if not level:
            u, share = _line_search(density, u, value, here.frame @ move, decrement)
            stalls = stalls + 1 if share < tol.NEGLIGIBLE else 0
            level = not share and decrement < max(tol.MARGIN * rests, floor)
            hopeless = not share and stalls > 1 and not here.unknown.any()
            if not level and (hopeless or stalls > tol.MOST_STALLS):
                return end(STALLED)
        if here.stretch.max() > 1:
            here = here._replace(frame=here.frame * here.stretch)
        elif level:
            bends, axes = eigen(here.hessian)
            if not bends[0] < -tol.SOFT:
                # An exact start is better than a step made of rounding error.
                if u is not start or decrement > (4 * here.noise_floor) ** 2:
                    final = u + here.frame @ np.where(soft, 0.0, move)
                    u = final if density.value(final) > value - tol.DIP - here.noise_floor else u
                return end()
            ways = np.outer([*tol.SADDLE_SHARES, *-tol.SADDLE_SHARES], here.frame @ axes[:, 0])
            if (values := density.values(u + ways)).max() <= value:
                return end(STALLED)
            u = u + ways[values.argmax()]
    return end(STALLED)


def shifted(peak: Peak, move: np.ndarray) -> Peak:
    """The maximum over the peak's own coordinates after a move."""
    return climb(peak.density, peak.u + move, peak.free, peak.frame, steps=tol.MOST_ITERATIONS)


def direction(hessian: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The Newton step, turned uphill and kept finite where the curvature is wrong or missing."""
    scale = np.sqrt(np.maximum(np.abs(hessian).max(axis=0), tol.TINY))
    bends, axes = eigen(hessian / scale / scale[:, None])
    step = axes @ ((axes.T @ (slope / scale)) / np.maximum(np.abs(bends), tol.SOFT**2)) / scale
    return np.where(scale < tol.SLIGHT, np.clip(step, -0.5, 0.5), step)


def _line_search(
    density: Density, u: np.ndarray, value: float, move: np.ndarray, decrement: float
) -> tuple[np.ndarray, float]:
    """The next point along a move, and the share of the move that leads there."""
    room = 2 * tol.REACH / np.abs(move[density.log_scale]).max(initial=tol.TINY)
    if room >= 1:
        (new,), (slope,) = density((u + move)[None])
        enough = tol.AS_PROMISED * decrement
        # Near the top the values are mostly rounding, and the gradient is the better judge.
        settled = decrement < tol.DIP and new > value - tol.DIP and abs(slope @ move) < enough
        if settled or enough < new - value < 2 * enough:
            return u + move, 1.0
    shares = tol.STEP_SHARES * min(1.0, room)
    shares = shares[shares <= min(room, np.inf if decrement > 1 else 2)]
    values = density.values(u + shares[:, None] * move)
    if not values.max(initial=-np.inf) > value:
        return u, 0.0
    return u + shares[values.argmax()] * move, shares[values.argmax()] / min(1.0, room)


def _escaping(
    density: Density,
    u: np.ndarray,
    travel: np.ndarray,
    free: np.ndarray,
    gradient: np.ndarray,
    here: Curvature,
) -> tuple[int, float] | None:
    """A coordinate that has run out of floating point on its way to a bound, and that way."""
    if not len(logs := free[density.log_scale[free]]):
        return None
    furthest, ulp = logs[np.abs(travel[logs]).argmax()], density.ulp(u)
    if abs(travel[furthest]) > tol.ESCAPED:
        return furthest, np.sign(travel[furthest])
    for j in logs[(ulp[logs] > tol.SLIGHT) & (gradient[logs] * u[logs] > 0)]:
        return j, np.sign(u[j])
    if here.rounding > tol.NEGLIGIBLE:
        # A scale whose slope turns on the last bits of the other parameters measures only rounding.
        nudge = density.axes(free) @ (2 * ulp[free] * (-1.0) ** np.arange(len(free)))
        slopes = density(u + np.array([nudge, -nudge, np.abs(nudge)]))[1]
        size = np.maximum(np.abs(gradient), here.precision**2)
        shaken = np.abs(slopes - gradient).max(axis=0) > tol.NEGLIGIBLE * size
        near_zero = density.constrain(u)[0] < tol.NUDGE * density.upper
        for j in logs[(shaken & near_zero & (density.lower == 0))[logs]]:
            return j, -1.0
    return None
