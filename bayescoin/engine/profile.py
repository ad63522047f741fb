"""Profiles: the highest density that each value of one parameter allows."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.optimum import optimise
from bayescoin.engine.search import Found


class _Tethered(Density):
    """A density less a spring that pulls one labelled value, which is no coordinate, to `goal`."""

    def __init__(self, density: Density, label: int, goal: float, slack: float) -> None:
        self.__dict__.update(density.__dict__)
        self.base, self.label, self.goal, self.slack = density, label, goal, slack
        sources = density.target.sources[label]
        self.nudges = 1e-5 * np.eye(self.size)[sources]

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = self.base(points)
        offsets = np.concatenate([0 * self.nudges[:1], self.nudges, -self.nudges])
        around = (points[:, None] + offsets).reshape(-1, self.size)
        x = self.base.declared(around)[:, self.label].reshape(len(points), -1)
        pull, count = (x[:, 0] - self.goal) / self.slack, len(self.nudges)
        turn = (x[:, 1 : count + 1] - x[:, count + 1 :]) @ self.nudges / 2e-10
        return (
            np.nan_to_num(values - pull**2 / 2, nan=-np.inf),
            slopes - (pull / self.slack)[:, None] * turn,
        )


def _restart(found: Found) -> tuple[np.ndarray, np.ndarray]:
    """Where profiles start, with what has run to an edge brought back, and what they may move."""
    density, best = found.density, found.best
    u = np.where(best.runs != 0, density.origin, best.u)
    return u, density.searched


def held(found: Found, j: int) -> Callable[[float], float]:
    """The profile as a function of coordinate j."""
    density, best = found.density, found.best
    start, free = _restart(found)
    whitening = best.peak.whitening()
    lean = whitening @ whitening[j]
    lean = lean / lean[j] if lean[j] > 0 else lean * 0

    def profile(place: float) -> float:
        tries = np.array([start + lean * (place - best.u[j]), start])
        tries[:, j] = place
        values = density.values(tries)
        if not np.isfinite(values.max()):
            return -np.inf
        top = optimise(density, tries[values.argmax()], free[free != j])
        return np.inf if top.unbounded else top.peak.value

    return profile


def tethered(found: Found, label: int, goal: float, slack: float) -> tuple[float, float]:
    """A point (value, profile) of a parameter behind a transform, near `goal`."""
    u = optimise(_Tethered(found.density, label, goal, slack), *_restart(found)).u[None]
    return found.density.declared(u)[0, label], found.density.values(u)[0]


def profile_at(verdict: Verdict, label: int, places: np.ndarray) -> np.ndarray:
    """How far the profile has fallen at each value of a parameter. NaN where it has none."""
    found = verdict.found
    if found is None or found.best.unbounded or found.density.target.is_latent(label):
        return np.full(len(places), np.nan)
    density, j = found.density, found.density.target.coordinate[label]
    if j < 0:
        slack = 1e-3 * np.nan_to_num(verdict.se[label], nan=0.1)
        return found.best.value - np.array([tethered(found, label, x, slack)[1] for x in places])
    inputs = np.tile(density.target.centre, (len(places), 1))
    inputs[:, j] = places
    coordinates = density.unconstrain(inputs)[:, j]
    if density.bounded[j]:  # on the edge itself, come as close as floating point allows
        edges = np.abs([density.lower[j], density.upper[j]])
        coordinates = np.clip(
            coordinates, -30.0 if edges[0] else -80.0, 30.0 if edges[1] < np.inf else 80.0
        )
    profile = held(found, j)
    return np.array([np.inf if np.isnan(c) else found.best.value - profile(c) for c in coordinates])


def _crossing(excess: Callable[[float], float], start: float, step: float, most: float) -> float:
    """The first place, going from `start` by growing steps, where `excess` turns positive."""
    near, distance = start, step
    while abs(distance) < most:
        if excess(start + distance) > 0:
            return brentq(excess, near, start + distance, xtol=1e-9 * abs(step), rtol=1e-15)
        near, distance = start + distance, distance * (2 if abs(distance) < 100 * abs(step) else 30)
    return np.sign(step) * np.inf


@np.errstate(all="ignore")
def intervals(verdict: Verdict, prob: float) -> np.ndarray:
    """Lower and upper profile limits for each label. A latent gets the normal interval."""
    z, found = ndtri((1 + prob) / 2), verdict.found
    out = verdict.values[:, None] + z * np.outer(verdict.se, [-1, 1])
    if found is None or found.best.unbounded:
        return out
    target = found.density.target
    for label in np.flatnonzero(~np.isnan(verdict.values)).tolist():
        if not target.is_latent(label):
            limit = _direct_limit if target.coordinate[label] >= 0 else _tangled_limit
            out[label] = [limit(verdict, found, label, side, z) for side in (-1, 1)]
    if target.hidden:
        known = len(target.sources)
        ends = target.hidden[1](found.density.declared(found.best.u[None])).marginal().support()
        out[known:] = np.clip(out[known:], ends[0].T, ends[1].T)
    return out


def _excess(found: Found, value: float, z: float) -> float:
    return float(np.sqrt(np.clip(2 * (found.best.value - value), 0, 1e6)) - z)


def _direct_limit(verdict: Verdict, found: Found, label: int, side: int, z: float) -> float:
    density, best = found.density, found.best
    j = density.target.coordinate[label]
    if best.runs[j] == side or not density.free[j]:
        return verdict.values[label]
    profile, u = held(found, j), best.u.copy()
    scale = np.linalg.norm(best.peak.whitening()[j]) or (
        0.5 if density.bent[j] else 1e-3 * abs(u[j]) or 1e-3
    )
    step, most = (
        (min(1.1 * z * scale, 4), 200) if density.bent[j] else (1.1 * z * scale, 1e14 * scale)
    )
    u[j] = _crossing(lambda place: _excess(found, profile(place), z), u[j], side * step, most)
    return density.constrain(u[None])[0][0, j]


def _tangled_limit(verdict: Verdict, found: Found, label: int, side: int, z: float) -> float:
    value, se = verdict.values[label], verdict.se[label]
    scale = se if se > 0 else 0.1
    if np.isinf(value) or se == 0:
        return value if se == 0 or np.sign(value) == side else np.nan

    def point(goal: float) -> tuple[float, float]:
        return tethered(found, label, goal, scale / 30)

    goal = _crossing(
        lambda goal: _excess(found, point(goal)[1], z), value, side * z * scale, 50 * scale
    )
    if np.isfinite(goal):
        return point(goal)[0]
    far, further = (point(value + side * times * scale)[0] for times in (25, 50))
    return round(further, 6) + 0.0 if abs(further - far) < 1e-3 * scale else side * np.inf
