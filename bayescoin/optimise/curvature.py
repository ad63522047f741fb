"""The Hessian from differences of the gradient, in a frame that whitens the density.

A frame's columns are directions in u. Column j moves free coordinate j and lets the earlier ones
follow, and its length is calibrated so that the density bends by about one along it. Differences
along such columns are accurate at any scale, and a column that stays soft names the one coordinate
to hold in order to see why.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.density import Density


class Curvature(NamedTuple):
    """At a point, in a frame that has been turned to make the Hessian diagonal."""

    frame: np.ndarray
    hessian: np.ndarray  # of minus the density
    singular: np.ndarray  # columns that are all rounding error
    unknown: np.ndarray  # columns that must be measured again before they are used
    stretch: np.ndarray  # for each column, what would calibrate it again after the turn
    precision: np.ndarray  # 1 / sd of each coordinate, with all the others held
    rounding: float  # one ulp of u, in sd
    noise_floor: float  # the same, or more where the gradient cancels along a column

    @classmethod
    def unmeasured(cls, frame: np.ndarray) -> Curvature:
        size, count = frame.shape
        none = np.zeros(count, dtype=bool)
        return cls(frame, np.eye(count), none, none, np.ones(count), np.zeros(size), 0.0, 0.0)


def unit_bend(value: float) -> float:
    return max(1.0, tol.LEAST_BEND * abs(value))


def reach(density: Density, frame: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """How far each column may grow before it leaves its scale, or is all rounding error."""
    size, longest = np.abs(frame), np.where(density.log_scale, tol.REACH, tol.HUGE)
    return np.minimum(1 / (size / longest[:, None]).max(axis=0), tol.SINGULAR / (precision @ size))


def calibrate(
    density: Density, u: np.ndarray, value: float, frame: np.ndarray, limit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, a factor up to `limit` that gives a bend of about one; and that bend."""
    unit, factor = unit_bend(value), np.minimum(1.0, limit)
    short, long = np.zeros_like(factor), np.full_like(factor, np.inf)
    todo, bends = np.arange(len(factor)), np.zeros_like(factor)
    for _ in range(tol.MOST_ITERATIONS):
        now = factor[todo]
        steps = (frame[:, todo] * now).T
        ends = density.values(np.concatenate([u + steps, u - steps]))
        bends[todo] = bend = np.abs(ends[: len(todo)] + ends[len(todo) :] - 2 * value) / unit
        small = bend < 1 / tol.BEND_RANGE
        done = (bend <= tol.BEND_RANGE) & (~small | (now >= limit[todo]))
        if done.all():
            break
        short[todo[small]], long[todo[~small]] = now[small], now[~small]
        low, high = short[todo], long[todo]
        guess = now * np.clip(bend, tol.MOST_RESCALE**-2, tol.MOST_RESCALE**2) ** -0.5
        guess = np.where((low > 0) & (high < np.inf), np.sqrt(low * high), guess)
        closed = high < tol.BRACKET * low
        factor[todo] = np.where(done, now, np.where(closed, low, np.minimum(guess, limit[todo])))
        if not len(todo := todo[~(done | closed)]):
            break
    return factor, bends * unit


@np.errstate(all="ignore")
def scales(density: Density, u: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A diagonal frame along whose columns the density bends by about one."""
    axes, widest = density.axes(free), (1 + np.abs(u[free])) / tol.ROUNDING
    limit = np.minimum(reach(density, axes, np.zeros(len(u))), widest)
    return axes * calibrate(density, u, density.value(u), axes, limit)[0]


def differences(
    density: Density,
    u: np.ndarray,
    frame: np.ndarray,
    step: Any,
    gradient: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame as floating point takes its steps; the gradient's fall and mean across each.

    Given the `gradient` at u, the steps are taken one way only.
    """
    steps = (u + (frame * step).T) - u
    if gradient is not None:
        before, after = gradient[:, None], density(u + steps)[1].T
        return steps.T / step, (before - after) / step, (before + after) / 2
    slopes = density(np.concatenate([u - steps, u + steps]))[1].T
    before, after = slopes[:, : len(steps)], slopes[:, len(steps) :]
    return steps.T / step, (before - after) / (2 * step), (before + after) / 2


def value_noise(density: Density, u: np.ndarray, free: np.ndarray) -> float:
    """The rounding noise in the density's value near u."""
    ulp = np.minimum(density.ulp(u), np.where(density.log_scale, tol.FINEST_LOG, np.inf))
    points = np.tile(u, (len(tol.NOISE_PROBES), 1))
    points[:, free] += np.outer(tol.NOISE_PROBES, ulp[free])
    values, slopes = density(points)
    expected = ((points - u) * np.nan_to_num(slopes + slopes[0])).sum(axis=1) / 2
    errors = np.abs(values - values[0] - expected)
    return float(errors[np.isfinite(errors)].max(initial=0.0))


def eliminate(hessian: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Unit upper-triangular T that makes T'HT diagonal, but for pivots within their error."""
    root, failed = lapack.dpotrf(hessian)
    if not failed and (root.diagonal() ** 2 > error).all():
        return lapack.dtrtri(root)[0] * root.diagonal()
    turn, rest = np.eye(len(hessian)), hessian.copy()
    for j in range(len(hessian) - 1):
        pivot, row = rest[j, j], rest[j, j + 1 :].copy()
        if abs(pivot) > error[j] and row.any():
            stable = row**2 <= 4 * np.abs(pivot * hessian.diagonal()[j + 1 :])
            ratio, later = np.where(stable, row / pivot, 0), slice(j + 1, None)
            turn[: j + 1, later] -= np.outer(turn[: j + 1, j], ratio)
            rest[j:, later] -= np.outer(rest[j:, j], ratio)
            rest[later, later] -= np.outer(ratio, rest[j, later])
    return turn


def eigen(hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.linalg.eigh`, which is slow to see that elimination has left nothing to do."""
    bends = hessian.diagonal()
    if (
        np.abs(hessian - np.diag(bends)) <= tol.ROUNDING * np.abs(np.outer(bends, bends)) ** 0.5
    ).all():
        return np.sort(bends), np.eye(len(bends))[:, np.argsort(bends)]
    return np.linalg.eigh(hessian)


def measure(
    density: Density,
    u: np.ndarray,
    free: np.ndarray,
    at: tuple[float, np.ndarray],
    last: Curvature,
    doubtful: bool = False,
) -> Curvature | None:
    """The curvature at u, whose value and gradient are `at`. None if it overflows.

    Where each value is an integral, the last frame is used as it is, unless it proves `doubtful`.
    """
    (value, gradient), ulp = at, density.ulp(u)
    unit = unit_bend(value)
    limit = reach(density, last.frame, last.precision / unit**0.5)
    factor, bends = np.ones((2, len(free)))
    if not (trusted := density.target.latent.any() and not doubtful and (limit >= 1).all()):
        factor, bends = calibrate(density, u, value, last.frame, limit)
    frame = last.frame * factor
    # A step must stand clear of rounding, yet be short where the density is not quadratic.
    width = np.abs(frame.T) @ last.precision / unit**0.5
    step = np.cbrt(np.maximum(last.rounding, tol.EPSILON * width)).clip(tol.STEP, tol.LONGEST_STEP)
    step = np.maximum(step, 4 * ulp[free] / np.abs(frame[free].diagonal()))
    if trusted and density.target.cost > tol.SMALL_COST:
        frame, fall, middle = differences(density, u, frame, step / tol.MARGIN, gradient)
    else:
        frame, fall, middle = differences(density, u, frame, step)
    fall = np.nan_to_num(fall, posinf=0.0, neginf=0.0)
    if not np.isfinite(raw := frame.T @ fall).all():
        return None
    own, precision = np.abs(raw.diagonal()), np.zeros(len(u))
    if trusted and not (np.abs(np.log(own)) < np.log(tol.BEND_RANGE)).all():
        return measure(density, u, free, at, last, doubtful=True)
    precision[free] = (np.abs(fall[free]) / np.sqrt(np.maximum(own, unit))).max(axis=1)
    # A column many times wider than its coordinates' own sds sums gradients that nearly cancel,
    # so each pair of entries is averaged by how far its two measurements can be trusted.
    width = np.abs(frame.T) @ precision / unit**0.5
    trust = (step / (1 + width))[:, None] ** 2
    raw *= trust / (trust + trust.T)
    raw, singular = raw + raw.T, width > tol.NEARLY_SINGULAR
    steep = np.abs(gradient @ frame)[~singular].max(initial=0.0) / unit
    error = np.maximum(tol.HESSIAN_ERROR * width * (1 + steep) / step * unit, tol.SOFT * own)

    # Curvature that the values do not bear out, or that the gradient's noise explains, is none.
    void = singular | ((bends < tol.UNBENT) & (own > tol.MARGIN * bends))
    if (faint := own < tol.FAINT * unit).any():
        jitter = np.abs(frame.T @ np.nan_to_num(middle - gradient[:, None])).diagonal()
        void |= faint & (tol.MARGIN * jitter > step * own)
    singular = singular | (void & (width > tol.SLIGHT * tol.SINGULAR))
    raw[void] = raw[:, void] = 0.0
    turn = eliminate(raw, error)
    hessian = turn.T @ raw @ turn
    left, matters = np.abs(hessian.diagonal()), tol.NEGLIGIBLE * unit
    unknown = (np.maximum(own, error) > matters) & (left < error) & ~void
    shrunk = (left < tol.SHRUNK * own) & (own > matters) & ~void
    stretch = np.where(unknown, tol.REGROWTH, np.where(shrunk, (left / own) ** -0.5, 1.0))
    rounding = float(ulp @ precision) / unit**0.5
    floor = max(rounding, tol.EPSILON * width[~singular].max(initial=0.0))
    return Curvature(frame @ turn, hessian, singular, unknown, stretch, precision, rounding, floor)
