"""Profiles: the highest density that each value of one parameter allows."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.density import Density
from bayescoin.optimise.local import optimise
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.peak import Peak


class _Tethered(Density):
    """A density less a spring that pulls one labelled value, which is no coordinate, to `goal`."""

    def __init__(self, density: Density, label: int, goal: float, slack: float) -> None:
        self.__dict__.update(density.__dict__)
        self.base, self.label, self.goal, self.slack = density, label, goal, slack
        self.ways = density.axes(density.target.sources[label]).T

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = self.base(points)
        step, count = tol.STEP / tol.MARGIN, len(self.ways)
        around = points[:, None] + step * np.vstack([0 * self.ways[0], self.ways, -self.ways])
        x = self.base.declared(np.concatenate(around))[:, self.label].reshape(len(points), -1)
        pull = (x[:, :1] - self.goal) / self.slack
        turn = (x[:, 1 : count + 1] - x[:, count + 1 :]) @ self.ways / (2 * step)
        values = np.nan_to_num(values - pull[:, 0] ** 2 / 2, nan=-np.inf)
        return values, slopes - pull / self.slack * turn


def _start(peak: Peak) -> np.ndarray:
    """Where profiles start: at the peak, with what has run to an edge brought back."""
    return np.where(peak.runs != 0, peak.density.origin, peak.u)


def _held(peak: Peak, j: int) -> Callable[[float], float]:
    """How far the profile has fallen, as a function of coordinate j."""
    density, start, whitening = peak.density, _start(peak), peak.whitening()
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


def _tethered(peak: Peak, label: int, goal: float, slack: float) -> tuple[float, float]:
    """A value near `goal` of a parameter behind a transform, and the profile's fall there."""
    u = optimise(_Tethered(peak.density, label, goal, slack), _start(peak)).u
    return peak.density.declared(u[None])[0, label], peak.value - peak.density.value(u)


def profile_at(maximum: Maximum, label: int, places: np.ndarray) -> np.ndarray:
    """How far the profile has fallen at each value of a parameter. NaN where it has none."""
    peak = maximum.peak
    if not peak or peak.unbounded or peak.density.target.is_latent(label):
        return np.full(len(places), np.nan)
    density, j = peak.density, peak.density.target.coordinate[label]
    if j < 0:
        slack = tol.SLIGHT * np.nan_to_num(maximum.se[label], nan=tol.SHARE_SD)
        return np.array([_tethered(peak, label, x, slack)[1] for x in places])
    coordinates = density.unconstrain(places[:, None])[:, j]
    if density.bounded[j]:  # on the edge itself, come as close as floating point allows
        below = tol.NEAR_BOUND if density.lower[j] else tol.NEAR_ZERO
        above = tol.NEAR_BOUND if density.upper[j] < np.inf else tol.NEAR_ZERO
        coordinates = np.clip(coordinates, -below, above)
    return np.array(list(map(_held(peak, j), coordinates)))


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
def intervals(maximum: Maximum, prob: float) -> np.ndarray:
    """Lower and upper profile limits for each label. A latent gets the normal interval."""
    z, peak, values, se = ndtri((1 + prob) / 2), maximum.peak, maximum.values, maximum.se
    out = values[:, None] + z * np.outer(se, [-1, 1])
    for i in np.flatnonzero(~np.isnan(values)).tolist():
        if peak and not peak.unbounded and not peak.density.target.is_latent(i):
            limit = _direct_limit if peak.density.target.coordinate[i] >= 0 else _transformed_limit
            out[i] = [limit(peak, i, values[i], se[i], side * z) for side in (-1, 1)]
    return out


def _direct_limit(peak: Peak, label: int, value: float, se: float, z: float) -> float:
    density, u, j = peak.density, peak.u.copy(), peak.density.target.coordinate[label]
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


def _transformed_limit(peak: Peak, label: int, value: float, se: float, z: float) -> float:
    if np.isinf(value) or se == 0:
        return value if se == 0 or np.sign(value) == np.sign(z) else np.nan
    sd = se if se > 0 else tol.SHARE_SD
    most = tol.FURTHEST_PULL * sd

    def point(goal: float) -> tuple[float, float]:
        return _tethered(peak, label, goal, tol.SPRING * sd)

    if np.isfinite(goal := crossing(lambda x: point(x)[1], abs(z), value, z * sd, most)):
        return point(goal)[0]
    # The profile never falls so far: the limit is the edge, if the value stops at one.
    far, further = (point(value + np.sign(z) * x)[0] for x in (most / 2, most))
    return round(further, tol.EDGE_DECIMALS) + 0.0 if abs(further - far) < tol.SLIGHT * sd else goal
