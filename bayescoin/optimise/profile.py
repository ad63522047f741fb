"""Profiles: the highest density that each value of one parameter allows."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.local import optimise
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.peak import Peak
from bayescoin.optimise.tether import Quantity, Tether


def _held(peak: Peak, j: int) -> Callable[[float], float]:
    """How far the profile has fallen, as a function of coordinate j."""
    density, start, whitening = peak.density, peak.restart, peak.whitening()
    lean = whitening @ whitening[j]
    lean = lean / lean[j] if lean[j] > 0 else lean * 0

    def fall(place: float) -> float:
        tries = np.array([start + lean * (place - peak.u[j]), start])
        tries[:, j] = place
        values = density.values(tries)
        if np.isnan(place) or not np.isfinite(values.max()):
            return np.inf
        top = optimise(density, tries[values.argmax()], density.searched[density.searched != j])
        return -np.inf if top.unbounded else peak.value - top.value

    return fall


@np.errstate(all="ignore")
def profile_at(maximum: Maximum, label: int | Quantity, places: np.ndarray) -> np.ndarray:
    """How far the profile has fallen at each value of a parameter. NaN where it has none."""
    if not (peak := maximum.peak) or peak.unbounded:
        return np.full(len(places), np.nan)
    if callable(held := _coordinate(peak, label)):
        return np.array(list(map(Tether(peak, held).fall, places)))
    density, j = peak.density, held
    coordinates = density.unconstrain(places[:, None])[:, j]
    if density.bounded[j]:  # on the edge itself, come as close as floating point allows
        below = tol.NEAR_BOUND if density.lower[j] else tol.NEAR_ZERO
        above = tol.NEAR_BOUND if density.upper[j] < np.inf else tol.NEAR_ZERO
        coordinates = np.clip(coordinates, -below, above)
    return np.array(list(map(_held(peak, j), coordinates)))


def fall_at_zero(peak: Peak, labels: np.ndarray) -> float:
    """How far the maximum falls when these unbounded parameters are all held at zero."""
    density, whitening = peak.density, peak.whitening()
    held = density.target.coordinate[labels]
    # If the density is nearly normal, the others follow along their regression on those held.
    lean = whitening @ np.linalg.lstsq(whitening[held], -peak.u[held])[0]
    tries = np.array([peak.restart + lean * ~density.log_scale, density.origin])
    tries[:, held] = 0.0
    top = optimise(
        density, tries[density.values(tries).argmax()], np.setdiff1d(density.searched, held)
    )
    return np.nan if top.failure else peak.value - top.value


def _coordinate(peak: Peak, label: int | Quantity) -> int | Quantity:
    """The coordinate that is this label; or else the function that gives it."""
    if callable(label):
        return label
    j = int(peak.density.target.coordinate[label])
    return j if j >= 0 else lambda rows: rows[:, label]


def crossing(fall: Callable, z: float, start: float, step: float, most: float) -> float:
    """The first place, going from `start` by growing steps, where a profile has fallen by z²/2."""

    def excess(place: float) -> float:
        return np.sqrt(np.clip(2 * fall(place), 0, tol.DEEPEST_FALL)) - z

    near, distance = start, step
    while abs(distance) < most:
        if excess(far := start + distance) > 0:
            return brentq(excess, near, far, xtol=tol.SAME * abs(step), rtol=tol.LAST_DIGIT)
        near, distance = far, distance * (2 if distance / step < tol.DOUBLINGS else tol.FAR_STRIDE)
    return np.sign(step) * np.inf


@np.errstate(all="ignore")
def interval(peak: Peak, label: int | Quantity, value: float, z: float) -> list[float]:
    """The lower and the upper limit, where the profile has fallen by z²/2."""
    if callable(held := _coordinate(peak, label)):
        return Tether(peak, held).limits(value, z)
    return [_direct_limit(peak, held, value, side * z) for side in (-1, 1)]


def _direct_limit(peak: Peak, j: int, value: float, z: float) -> float:
    density, u = peak.density, peak.u.copy()
    if peak.runs[j] == np.sign(z) or not density.free[j]:
        return value
    sd = np.linalg.norm(peak.whitening()[j])
    if density.log_scale[j]:
        step = np.clip(tol.FIRST_GUESS * z * (sd or 0.5), -tol.REACH, tol.REACH)
        most = tol.FURTHEST_LOG
    else:
        sd = sd or tol.SLIGHT * (abs(u[j]) or 1.0)
        step, most = tol.FIRST_GUESS * z * sd, tol.FURTHEST_SD * sd
    if density.target.circular[j]:  # beside the value, even if that passes π
        move = crossing(_held(peak, j), abs(z), u[j], np.clip(step, -1, 1), np.pi) - u[j]
        return value + np.clip(move, -np.pi, np.pi)
    u[j] = crossing(_held(peak, j), abs(z), u[j], step, most)
    return density.constrain(u)[0][j]
