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

EPSILON = 2.0**-53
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

    @property
    def log_volume(self) -> float:
        """Half the log determinant of the covariance of the peak's coordinates."""
        lengths = np.abs(self.frame[self.free].diagonal())
        return np.log(lengths).sum() - np.linalg.slogdet(self.hessian)[1] / 2

    def whitening(self) -> np.ndarray:
        """L such that L L' is the covariance of u, with soft coordinates held."""
        firm = ~self.soft
        scales, axes = np.linalg.eigh(self.hessian[firm][:, firm])
        return self.frame[:, firm] @ (axes / np.sqrt(np.abs(scales))) @ axes.T


def _unit(value: float) -> float:
    """Far from the top, a bend of one would be lost in the value's rounding."""
    return max(1.0, 1e-6 * abs(value))


def calibrate(
    density: Density, u: np.ndarray, value: float, frame: np.ndarray, limit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, a factor up to `limit` that gives a bend of about one; and that bend."""
    unit = _unit(value)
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


def reach(density: Density, frame: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """How far each column may grow before it leaves its scale, or is all rounding error."""
    size = np.abs(frame)
    by_scale = 1 / (size / np.where(density.bent, REACH, 1e110)[:, None]).max(axis=0)
    return np.minimum(by_scale, SINGULAR / (precision @ size))


@np.errstate(all="ignore")
def scales(density: Density, u: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A diagonal frame along whose columns the density bends by about one."""
    axes = np.zeros((len(u), len(free)))
    axes[free, np.arange(len(free))] = 1.0
    limit = np.minimum(reach(density, axes, np.zeros(len(u))), 1e12 * (1 + np.abs(u[free])))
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
    grain = density.grain(u)[free]
    grain = np.where(density.bent[free], np.minimum(grain, 1e-7), grain)
    points[:, free] += np.outer([0, -3, 3, 17, -61, 230, -870, 1700, 3100], grain)
    values, slopes = density(points)
    errors = np.abs(
        values - values[0] - ((points - u) * np.nan_to_num(slopes + slopes[0])).sum(axis=1) / 2
    )
    return float(errors[np.isfinite(errors)].max(initial=0.0))


def _eliminate(hessian: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Unit upper-triangular T that makes T'HT diagonal, but for pivots too weak to use."""
    root, failed = lapack.dpotrf(hessian)
    if not failed and (root.diagonal() ** 2 > doubt).all():
        return lapack.dtrtri(root)[0] * root.diagonal()
    turn, rest = np.eye(len(hessian)), hessian.copy()
    for j in range(len(hessian) - 1):
        pivot, row = rest[j, j], rest[j, j + 1 :].copy()
        if abs(pivot) > doubt[j]:
            ratio = np.where(
                row**2 <= 4 * np.abs(pivot * hessian.diagonal()[j + 1 :]), row / pivot, 0
            )
            turn[:, j + 1 :] -= np.outer(turn[:, j], ratio)
            rest[:, j + 1 :] -= np.outer(rest[:, j], ratio)
            rest[j + 1 :] -= np.outer(ratio, rest[j])
    return turn


def _direction(hessian: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The Newton step, turned uphill and kept finite where the curvature is wrong or missing."""
    scale = np.sqrt(np.maximum(np.abs(hessian).max(axis=0), 1e-300))
    bends, axes = np.linalg.eigh(hessian / scale / scale[:, None])
    step = axes @ ((axes.T @ (slope / scale)) / np.maximum(np.abs(bends), 1e-8)) / scale
    return np.where(scale < 1e-3, np.clip(step, -0.5, 0.5), step)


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
    if not len(shares):  # the move is not finite
        return u, 0.0
    values = density.values(u + shares[:, None] * move)
    best = values.argmax()
    return (
        (u + shares[best] * move, shares[best] / min(1.0, room))
        if values[best] > value
        else (u, 0.0)
    )


@dataclass
class _Shape:
    """The curvature around a point, in a frame that has been turned to make it diagonal."""

    frame: np.ndarray
    hessian: np.ndarray
    slope: np.ndarray
    precision: np.ndarray  # of each coordinate with all the others held
    grain: np.ndarray
    singular: np.ndarray  # columns that are all rounding error
    unknown: np.ndarray  # columns that must be measured again before they are used
    loose: np.ndarray  # for each column, the stretch that would calibrate it if turning undid that
    blur: float  # one rounding error in u, in standard deviations
    noise: float  # the same, or more where the gradient cancels along a column


def _measure(
    density: Density,
    u: np.ndarray,
    value: float,
    gradient: np.ndarray,
    free: np.ndarray,
    last: _Shape,
) -> _Shape | None:
    unit, grain, own = _unit(value), density.grain(u), (free, np.arange(len(free)))
    factor, bends = calibrate(
        density, u, value, last.frame, reach(density, last.frame, last.precision / unit**0.5)
    )
    frame = last.frame * factor
    # A step must stand clear of rounding, yet be short where the density is not quadratic.
    width = np.abs(frame.T) @ last.precision / unit**0.5
    step = np.clip(np.cbrt(np.maximum(last.blur, EPSILON * width)), 1e-4, 0.1)
    step = np.maximum(step, 4 * grain[free] / np.abs(frame[own]))
    frame, fall, middle = differences(density, u, frame, step)
    raw = frame.T @ (fall := np.nan_to_num(fall, posinf=0.0, neginf=0.0))
    if not np.isfinite(raw).all():
        return None
    before, precision = np.abs(raw.diagonal()), np.zeros(len(u))
    precision[free] = (np.abs(fall[free]) / np.sqrt(np.maximum(before, unit))).max(axis=1)
    # A column many times wider than its coordinates' own sds sums gradients that nearly cancel.
    width = np.abs(frame.T) @ precision / unit**0.5
    share = (trust := (step / (1 + width))[:, None] ** 2) / (trust + trust.T)
    raw = share * raw + (share * raw).T
    singular = width > 0.3 * SINGULAR
    steep = np.abs(gradient @ frame)[~singular].max(initial=0.0) / unit
    doubt = np.maximum(30 * EPSILON * width * (1 + steep) / step * unit, 1e-4 * before)

    # Curvature that the values do not bear out, or that the gradient's noise explains, is none.
    void = singular | ((bends < 0.1) & (before > 10 * bends))
    if (faint := before < 0.05 * unit).any():
        jitter = np.abs(frame.T @ np.nan_to_num(middle - gradient[:, None])).diagonal()
        void |= faint & (10 * jitter > step * before)
    singular = singular | (void & (width > 1e-3 * SINGULAR))
    raw[void] = raw[:, void] = 0.0
    turn = _eliminate(raw, doubt)
    frame, hessian = frame @ turn, turn.T @ raw @ turn
    unknown = (
        ((before > 0.01 * unit) | (doubt > 0.01 * unit))
        & (np.abs(hessian.diagonal()) < doubt)
        & ~void
    )
    left = np.abs(hessian.diagonal()) / before
    loose = np.where(
        unknown, 1e3, np.where((left < 0.3) & (before > 0.01 * unit) & ~void, left**-0.5, 1.0)
    )
    blur = float(grain @ precision) / unit**0.5
    noise = max(blur, EPSILON * width[~singular].max(initial=0.0))
    return _Shape(
        frame, hessian, gradient @ frame, precision, grain, singular, unknown, loose, blur, noise
    )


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
        frame[free, np.arange(count)] = np.where(
            density.bent[free], 0.3, 1 + 1e-3 * np.abs(u[free])
        )
    none = np.zeros(count, dtype=bool)
    zeros, ones = np.zeros(len(u)), np.ones(count)
    shape = _Shape(frame, np.eye(count), 0 * ones, zeros, zeros, none, none, ones, 0.0, 0.0)
    last, stalls = np.inf, 0

    def peak(state: State, escape: tuple[int, float] = (0, 0.0)) -> Peak:
        return Peak(
            u,
            float(value),
            state,
            free,
            shape.frame,
            shape.hessian,
            shape.singular,
            shape.noise,
            escape,
        )

    for _ in range(patience):
        density.focus(u)
        (value,), (gradient,) = density(u[None])
        if not (np.isfinite(value) and np.isfinite(gradient[free]).all()):
            return peak("stuck")
        if not count:
            return peak("top")
        gradient[~np.isfinite(gradient)] = 0.0
        if (measured := _measure(density, u, value, gradient, free, shape)) is None:
            return peak("stuck")
        shape = measured
        if escape := _escaping(density, u, origin, free, gradient, shape):
            return peak("escaped", escape)

        soft, unknown = np.abs(shape.hessian.diagonal()) < SOFT, shape.unknown.any()
        rests = (
            max(enough, 100 * roughness(density, u, free))
            if (soft & ~shape.singular).any()
            else 0.0
        )
        active = ~(
            shape.unknown | shape.singular | (soft & (np.abs(shape.slope) <= min(rests, 0.01)))
        )
        move = np.zeros(count)
        if active.any():
            move[active] = _direction(shape.hessian[active][:, active], shape.slope[active])
        # The Newton decrement decides: it is the same in any units, which the gradient is not.
        rise = float(move @ shape.slope)
        noise = max(1e-8, 2 * min(shape.noise, 0.5))
        level, last = rise < noise**2 or last / 4 < rise < 1e-10, rise
        if not level:
            u, share = _advance(density, u, value, shape.frame @ move, rise)
            stalls = stalls + 1 if share < 1e-2 else 0
            level = not share and rise < max(1e-10, 10 * min(rests, 0.01), noise)
            if not level and (stalls > 6 or (not share and stalls > 1 and not unknown)):
                return peak("stuck")
        if shape.loose.max() > 1:
            shape.frame = shape.frame * shape.loose
        elif level and (uphill := _saddle(shape.hessian)) is None:
            # An exact start is better than a step made of rounding error.
            if u is not origin or rise > (4 * shape.noise) ** 2:
                final = u + shape.frame @ np.where(soft, 0.0, move)
                u = final if density.values(final[None])[0] > value - 1e-4 - shape.noise else u
            return peak("top")
        elif level:
            ways = np.outer(np.concatenate([_LADDER[3:14], -_LADDER[3:14]]), shape.frame @ uphill)
            if (values := density.values(u + ways)).max() <= value:
                return peak("stuck")
            u = u + ways[values.argmax()]
    return peak("stuck")


def _escaping(
    density: Density,
    u: np.ndarray,
    origin: np.ndarray,
    free: np.ndarray,
    gradient: np.ndarray,
    shape: _Shape,
) -> tuple[int, float] | None:
    """A log-like coordinate that has run out of floating point on its way to a bound."""
    bent = free[density.bent[free]]
    travel, grain = (u - origin)[bent], shape.grain
    if np.abs(travel).max(initial=0.0) > FAR:
        at = np.abs(travel).argmax()
        return int(bent[at]), float(np.sign(travel[at]))
    for j in bent[(grain[bent] > 1e-3) & (gradient[bent] * u[bent] > 0)]:
        return int(j), float(np.sign(u[j]))
    if shape.blur > 1e-2:
        # A scale whose slope turns on the last bits of the other parameters measures only rounding.
        nudge = np.zeros(len(u))
        nudge[free] = 2 * grain[free] * (-1.0) ** np.arange(len(free))
        shaken = np.abs(density(np.array([u + nudge, u - nudge, u + np.abs(nudge)]))[1] - gradient)
        scale = np.maximum(np.abs(gradient), shape.precision**2)
        for j in bent[(shaken.max(axis=0) > 0.01 * scale)[bent] & (density.lower[bent] == 0)]:
            if density.upper[j] > 1e6 * density.constrain(u[None])[0][0, j]:
                return int(j), -1.0
    return None
