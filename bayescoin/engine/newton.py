"""Damped Newton steps in a frame that whitens the density as it goes.

The frame's columns are directions in u. Column j moves free coordinate j and lets the earlier
ones follow, and its length is set so that the density bends by about one along it. Differences
of the gradient along such columns give an accurate Hessian at any scale, and a column that
stays soft names the one coordinate to hold in order to see why.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from bayescoin.engine.density import Density

SOFT = 1e-4  # curvature below this, in a calibrated frame, proves no maximum
SINGULAR = 1e13  # a direction this much wider than its coordinates is rounding error
REACH = 4.0  # the longest column on a log-like scale
FAR = 100.0  # a log-like coordinate that has come this far is not coming back

State = Literal["top", "stuck", "escaped"]


@dataclass(frozen=True)
class Peak:
    """Where a climb ended: at the top, stuck, or with a coordinate escaping to its bound."""

    u: np.ndarray
    value: float
    state: State
    free: np.ndarray  # the coordinate of each column
    frame: np.ndarray
    hessian: np.ndarray  # of minus the density, in the frame
    singular: np.ndarray  # columns along which nothing changes
    blur: float = 0.0  # one rounding error in u, in standard deviations
    escape: tuple[int, float] = (0, 0.0)  # the escaping coordinate and its direction

    @property
    def soft(self) -> np.ndarray:
        return (self.hessian.diagonal() < SOFT) | self.singular

    @property
    def regular(self) -> bool:
        return self.state == "top" and not self.soft.any()

    def whitening(self) -> np.ndarray:
        """L such that L L' is the covariance of u, with soft coordinates held."""
        firm = ~self.soft
        scales, axes = np.linalg.eigh(self.hessian[firm][:, firm])
        return self.frame[:, firm] @ (axes / np.sqrt(np.abs(scales))) @ axes.T


def calibrate(
    density: Density, u: np.ndarray, value: float, frame: np.ndarray, limit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, a factor up to `limit` at which the density bends by about one; and the bend."""
    unit = max(1.0, 1e-6 * abs(value))  # far from the top, a bend of one is lost in rounding
    factor = np.minimum(1.0, limit)
    short, long = np.zeros_like(factor), np.full_like(factor, np.inf)
    todo, bends = np.arange(len(factor)), np.zeros_like(factor)
    for _ in range(60):
        now = factor[todo]
        steps = (frame[:, todo] * now).T
        ends = density.values(np.concatenate([u + steps, u - steps]))
        bends[todo] = bend = np.abs(ends[: len(todo)] + ends[len(todo) :] - 2 * value) / unit
        small = bend < 0.2
        done = (bend <= 5) & (~small | (now >= limit[todo]))
        if done.all():
            break
        short[todo[small]], long[todo[~small]] = now[small], now[~small]
        low, high = short[todo], long[todo]
        guess = now * np.clip(bend, 1e-8, 1e8) ** -0.5
        guess = np.where((low > 0) & (high < np.inf), np.sqrt(low * high), guess)
        cornered = high < 1.5 * low
        factor[todo] = np.where(done, now, np.where(cornered, low, np.minimum(guess, limit[todo])))
        todo = todo[~(done | cornered)]
        if not len(todo):
            break
    return factor, bends * unit


def reach(density: Density, frame: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, ...]:
    """How far each column may grow, and whether it is rounding error that stops it."""
    size = np.abs(frame)
    by_scale = 1 / (size / np.where(density.bent, REACH, 1e100)[:, None]).max(axis=0)
    by_rounding = SINGULAR / (size * precision[:, None]).max(axis=0)
    return np.minimum(by_scale, by_rounding), by_rounding < by_scale


@np.errstate(all="ignore")
def scales(density: Density, u: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A diagonal frame along whose columns the density bends by about one."""
    axes = np.zeros((len(u), len(free)))
    axes[free, np.arange(len(free))] = 1.0
    limit = np.minimum(reach(density, axes, np.zeros(len(u)))[0], 1e12 * (1 + np.abs(u[free])))
    return axes * calibrate(density, u, density.values(u[None])[0], axes, limit)[0]


def differences(
    density: Density, u: np.ndarray, frame: np.ndarray, step: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame as floating point takes its steps; the gradient's fall and mean across each."""
    steps = (u + (frame * step).T) - u
    slopes = density(np.concatenate([u - steps, u + steps]))[1].T
    before, after = slopes[:, : len(steps)], slopes[:, len(steps) :]
    return steps.T / step, (before - after) / (2 * step), (before + after) / 2


def roughness(density: Density, u: np.ndarray, free: np.ndarray) -> float:
    """The rounding noise in the density's value near u."""
    points = np.tile(u, (9, 1))
    points[:, free] += np.outer([0, -3, 3, 17, -61, 230, -870, 1700, 3100], density.grain(u)[free])
    values, slopes = density(points)
    errors = np.abs(values - values[0] - ((points - u) * np.nan_to_num(slopes + slopes[0])).sum(axis=1) / 2)
    return float(errors[np.isfinite(errors)].max(initial=0.0))


def _eliminate(hessian: np.ndarray) -> np.ndarray:
    """Unit upper-triangular T that makes T'HT diagonal, but for pivots too weak to use."""
    root, failed = lapack.dpotrf(hessian)
    if not failed and (root.diagonal() ** 2 > 1e-4 * hessian.diagonal()).all():
        return lapack.dtrtri(root)[0] * root.diagonal()
    turn, rest = np.eye(len(hessian)), hessian.copy()
    for j in range(len(hessian) - 1):
        pivot, row = rest[j, j], rest[j, j + 1 :].copy()
        if abs(pivot) > 1e-4 * abs(hessian[j, j]) and pivot != 0:
            ratio = np.where(row**2 <= 4 * np.abs(pivot * hessian.diagonal()[j + 1 :]), row / pivot, 0)
            turn[:, j + 1 :] -= np.outer(turn[:, j], ratio)
            rest[:, j + 1 :] -= np.outer(rest[:, j], ratio)
            rest[j + 1 :] -= np.outer(ratio, rest[j])
    return turn


def _direction(hessian: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The Newton step, turned uphill and kept finite where the curvature is wrong or missing."""
    scale = np.sqrt(np.maximum(np.abs(hessian).max(axis=0), 1e-300))
    bends, axes = np.linalg.eigh(hessian / scale / scale[:, None])
    step = axes @ ((axes.T @ (slope / scale)) / np.maximum(np.abs(bends), 1e-8)) / scale
    return np.where(scale < 1e-3, np.clip(step, -4, 4), step)


def _saddle(hessian: np.ndarray) -> np.ndarray | None:
    """A direction in which the density curves upwards."""
    bends, axes = np.linalg.eigh(hessian)
    return axes[:, 0] if bends[0] < -SOFT else None


_LADDER = 2.0 ** np.array([4, 3, 2, 1, 0.5, 0, -0.5, *range(-1, -12, -1), -14, -17, -21, -26, -32])


def _advance(
    density: Density, u: np.ndarray, value: float, move: np.ndarray, rise: float
) -> tuple[np.ndarray, float]:
    """The next point along a move for which Newton promises rise / 2, and the share taken."""
    room = 2 * REACH / max(np.abs(move[density.bent]).max(initial=0.0), 1e-300)
    if room >= 1:
        (new,), (slope,) = density((u + move)[None])
        # Near the top the values are mostly rounding, and the gradient is the better judge.
        settled = rise < 1e-4 and new > value - 1e-4 and abs(slope @ move) < 0.3 * rise
        if settled or 0.3 * rise < new - value < 0.6 * rise:
            return u + move, 1.0
    shares = _LADDER * min(1.0, room)
    shares = shares[shares <= min(room, 16 if rise > 1 else 2)]
    values = density.values(u + shares[:, None] * move)
    best = values.argmax()
    return (u + shares[best] * move, shares[best] / min(1.0, room)) if values[best] > value else (u, 0.0)


@np.errstate(all="ignore")
def climb(
    density: Density,
    u: np.ndarray,
    free: np.ndarray,
    frame: np.ndarray | None = None,
    *,
    enough: float = 1e-7,
    patience: int = 400,
) -> Peak:
    """Climb over the coordinates `free`. Soft columns rest once they promise less than `enough`."""
    origin, count = u, len(free)
    if frame is None:
        frame = np.zeros((len(u), count))
        frame[free, np.arange(count)] = np.where(density.bent[free], 0.3, 1 + 1e-3 * np.abs(u[free]))
    hessian, singular = np.eye(count), np.zeros(count, dtype=bool)
    precision, blur, last, stalls = np.zeros(len(u)), 0.0, np.inf, 0

    def peak(state: State, escape: tuple[int, float] = (0, 0.0)) -> Peak:
        return Peak(u, float(value), state, free, frame, hessian, singular, blur, escape)

    for _ in range(patience):
        density.focus(u)
        (value,), (gradient,) = density(u[None])
        if not (np.isfinite(value) and np.isfinite(gradient[free]).all()):
            return peak("stuck")
        if not count:
            return peak("top")
        gradient, grain = np.nan_to_num(gradient), density.grain(u)
        limit, rounding = reach(density, frame, precision)
        factor, bends = calibrate(density, u, value, frame, limit)
        frame, singular = frame * factor, rounding & (factor >= limit)

        # The step must stand clear of rounding in u, yet be short where the density is not quadratic.
        least = 4 * grain[free] / np.abs(frame[free, np.arange(count)])
        step = np.maximum(min(max(1e-4, blur ** (1 / 3)), 0.1), least)
        frame, fall, middle = differences(density, u, frame, step)
        fall = np.nan_to_num(fall, posinf=0.0, neginf=0.0)
        raw = frame.T @ fall
        raw = (raw + raw.T) / 2
        if not np.isfinite(raw).all():
            return peak("stuck")
        before = np.abs(raw.diagonal())
        precision[free] = (np.abs(fall[free]) / np.sqrt(np.maximum(before, 1.0))).max(axis=1)
        blur = float(grain @ precision) / max(1.0, 1e-6 * abs(value)) ** 0.5
        if escape := _escaping(density, u, origin, free, gradient, precision, grain, blur):
            return peak("escaped", escape)

        # A column whose curvature is lost in the gradient's own noise has none that we know of.
        void = singular
        if (faint := before < 0.05 * max(1.0, 1e-6 * abs(value))).any():
            jitter = np.abs(frame.T @ np.nan_to_num(middle - gradient[:, None])).diagonal() * faint
            void = singular | (10 * jitter > step * before)
        void = void | ((bends < 0.1) & (before > 10 * bends))
        raw[void] = raw[:, void] = 0.0
        turn = _eliminate(raw)
        frame, hessian = frame @ turn, turn.T @ raw @ turn
        slope, bend = frame.T @ gradient, hessian.diagonal()
        # A column that was mostly its predecessors must be measured again before it is used.
        doubt = np.clip(3e-14 * (np.abs(frame).T @ precision), 1e-4, 0.5)
        unknown = (before > 0.01) & (np.abs(bend) < doubt * before) & ~void
        soft = np.abs(bend) < SOFT
        rests = max(enough, 30 * roughness(density, u, free)) if soft.any() else 0.0
        active = ~(unknown | singular | (soft & (np.abs(slope) <= rests)))
        move = np.zeros(count)
        if active.any():
            move[active] = _direction(hessian[active][:, active], slope[active])
        rise = float(move @ slope)

        noise = max(1e-8, 2 * blur)
        level = rise < noise**2 or (rise < 1e-10 and rise > last / 4)
        last = rise
        if not level:
            u, share = _advance(density, u, value, frame @ move, rise)
            stalls = stalls + 1 if share < 1e-2 else 0
            level = not share and not unknown.any() and rise < max(1e-10, 10 * rests, noise)
            if not level and (stalls > 6 or (not share and stalls > 1 and not unknown.any())):
                return peak("stuck")
        if unknown.any():
            frame = frame * np.where(unknown, 1e3, 1.0)
        elif level:
            uphill = _saddle(hessian)
            if uphill is None:
                # An exact start is better than a step made of rounding error.
                if u is not origin or rise > (4 * blur) ** 2:
                    final = u + frame @ np.where(soft, 0.0, move)
                    u = final if density.values(final[None])[0] > value - 1e-4 - blur else u
                return peak("top")
            ways = np.outer(np.concatenate([_LADDER[3:14], -_LADDER[3:14]]), frame @ uphill)
            values = density.values(u + ways)
            if values.max() <= value:
                return peak("stuck")
            u = u + ways[values.argmax()]
    return peak("stuck")


def _escaping(
    density: Density,
    u: np.ndarray,
    origin: np.ndarray,
    free: np.ndarray,
    gradient: np.ndarray,
    precision: np.ndarray,
    grain: np.ndarray,
    blur: float,
) -> tuple[int, float] | None:
    """A log-like coordinate that has run out of floating point on its way to a bound."""
    bent = free[density.bent[free]]
    travel = (u - origin)[bent]
    gone = (np.abs(travel) > FAR) | ((grain[bent] > 1e-3) & (gradient[bent] * travel > 0))
    if gone.any():
        at = int(np.argmax(np.abs(travel) * gone))
        return int(bent[at]), float(np.sign(travel[at]))
    if blur > 1e-2:
        # A scale whose slope turns on the last bits of the other parameters measures only rounding.
        nudge = np.zeros(len(u))
        nudge[free] = 2 * grain[free] * (-1.0) ** np.arange(len(free))
        shaken = np.abs(density(np.array([u + nudge, u - nudge, u + np.abs(nudge)]))[1] - gradient)
        scale = np.maximum(np.abs(gradient), precision**2)
        for j in bent[(shaken.max(axis=0) > 0.01 * scale)[bent] & (density.lower[bent] == 0)]:
            if density.upper[j] > 1e6 * density.constrain(u[None])[0][0, j]:
                return int(j), -1.0
    return None
