"""The profile of a quantity that is no coordinate, such as a ratio or one entry of a simplex.

A spring pulls the quantity towards a goal. Wherever the density less the spring is highest, that
point lies exactly on the profile, whether or not it has reached the goal.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import scales
from bayescoin.optimise.density import Density
from bayescoin.optimise.local import optimise
from bayescoin.optimise.peak import Peak

Quantity = Callable[[np.ndarray], np.ndarray]  # from rows of labelled values to a number for each


class _Point(NamedTuple):
    """On the profile."""

    value: float
    fall: float
    start: np.ndarray  # for the next climb
    sd: float  # how far the quantity moves for one sd of the parameters, from that start


class _Pole(Exception):
    """The data allow a denominator's zero, past which the quantity has the other sign."""


class Tether:
    def __init__(self, peak: Peak, quantity: Quantity) -> None:
        self.peak, self.quantity, density = peak, quantity, peak.density
        held = np.setdiff1d(density.searched, peak.free[~peak.soft])
        frame = np.hstack([peak.whitening(), scales(density, peak.restart, held)])
        self.steps = peak.step * frame.T
        self.to_slope = np.zeros_like(self.steps)  # from central differences to a gradient
        self.to_slope[:, density.searched] = np.linalg.inv(2 * self.steps[:, density.searched]).T
        # One point of an endless ridge serves as well as any, and a climb along it is slow.
        ridges = [x for x in peak.ridges if peak.earlier is None and not x[density.log_scale].any()]
        self.free = np.setdiff1d(density.searched, [j for j in held if any(x[j] for x in ridges)])
        self.first = self._point(peak.restart, np.inf, peak.restart)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.quantity(self.peak.density.declared(points))

    def around(self, points: np.ndarray) -> list[np.ndarray]:
        """The quantity at each point, a step ahead along each column, and a step back."""
        moves = np.vstack([np.zeros(points.shape[1]), self.steps, -self.steps])
        found = self.at(np.concatenate(points[:, None] + moves)).reshape(len(points), -1)
        return np.hsplit(found, [1, 1 + len(self.steps)])

    def _point(self, u: np.ndarray, fall: float, start: np.ndarray) -> _Point:
        here, ahead, back = self.around(np.array([u, start]))
        moves = np.maximum(np.abs(ahead - here), np.abs(back - here))[1]
        return _Point(here[0, 0], fall, start, np.hypot.reduce(moves, initial=0.0) / self.peak.step)

    def _pulled(self, goal: float, last: _Point) -> _Point:
        top = optimise(_Sprung(self, goal, tol.SPRING * last.sd), last.start, self.free)
        return self._point(top.u, self.peak.value - self.peak.density.value(top.u), top.restart)

    def fall(self, place: float) -> float:
        """How far the profile has fallen at this value of the quantity."""
        here = self.first
        for _ in range(tol.MOST_PULLS):
            if not 0 < here.sd < np.inf:
                return np.nan if here is self.first else np.inf
            last, here = here, self._pulled(place, here)
            if abs(place - here.value) < tol.SPRING * here.sd and last.sd < 2 * here.sd:
                # The spring's force is the profile's slope, which covers the rest of the way.
                return here.fall + ((place - here.value) / (tol.SPRING * last.sd)) ** 2
        return np.inf

    def _walk(self, here: _Point, z: float) -> Iterator[tuple[_Point, float, _Point]]:
        """Along the profile by growing strides: each one's start, its goal and its end."""
        distance = np.inf
        for stride in tol.FIRST_GUESS * abs(z) * tol.STRIDES:
            if not 0 < here.sd < np.inf:
                return
            distance = min(stride * here.sd, 4 * distance)  # near a pole, the sd has no bound
            goal = here.value + np.sign(z) * distance
            yield here, goal, (here := self._pulled(goal, here))

    def limits(self, estimate: float, z: float) -> list[float]:
        """Where the profile has fallen by z²/2 on either side. NaN if the quantity has no slope."""
        try:
            return [self._limit(estimate, -z), self._limit(estimate, z)]
        except _Pole:
            return [-np.inf, np.inf]

    def _limit(self, estimate: float, z: float) -> float:
        if np.isinf(estimate) and estimate * z > 0:
            return estimate
        if not 0 < self.first.sd < np.inf:
            return np.nan
        if np.isinf(estimate):  # go towards it until the profile is high enough
            inside = (x for _, _, x in self._walk(self.first, -z) if x.fall < z**2 / 2)
            if not (here := next(inside, None)):
                return np.nan
        else:
            here = self._pulled(estimate, self.first)
        last_rise, last_move = -np.inf, np.inf
        for start, goal, end in self._walk(here, z):
            if end.fall > z**2 / 2:
                return self._crossing(start, goal, abs(z))
            rise, move = end.fall - start.fall, abs(end.value - start.value)
            # Rises that halve, or fall faster, add up to less than the last one again.
            level = rise < min(last_rise / 2 + tol.TIE, (z**2 / 2 - end.fall) / 2)
            if level and move < tol.ON_EDGE * self.first.sd:  # the end of the quantity's range
                decimals = tol.EDGE_DECIMALS - int(np.log10(self.first.sd))
                return round(end.value, decimals) + 0.0
            if level and move > last_move and abs(goal - end.value) < move:
                (beyond,) = self.at(3 * end.start[None] - 2 * start.start)
                if (beyond - estimate) * z < 0 and end.sd > start.sd:
                    raise _Pole
                return np.sign(z) * np.inf
            last_rise, last_move = rise, move
        return np.nan

    def _crossing(self, inside: _Point, beyond: float, z: float) -> float:
        pulled = cache(lambda goal: self._pulled(goal, inside))

        def excess(goal: float) -> float:
            return np.sqrt(np.clip(2 * pulled(goal).fall, 0, tol.DEEPEST_FALL)) - z

        if not excess(inside.value) < 0:
            return inside.value
        close = {"xtol": tol.SAME * inside.sd, "rtol": tol.LAST_DIGIT}
        return pulled(brentq(excess, inside.value, beyond, **close)).value


class _Sprung(Density):
    """A density less half the square of the quantity's distance from `goal`, over `slack`."""

    def __init__(self, tether: Tether, goal: float, slack: float) -> None:
        self.base, self.tether, self.goal, self.slack = tether.peak.density, tether, goal, slack
        vars(self).update(vars(self.base))

    def focus(self, u: np.ndarray) -> None:
        self.base.focus(u)

    def _less(self, values: np.ndarray, quantity: np.ndarray) -> np.ndarray:
        values = values - ((quantity - self.goal) / self.slack) ** 2 / 2
        return np.where(np.isfinite(values), values, -np.inf)

    def values(self, points: np.ndarray) -> np.ndarray:
        return self._less(self.base.values(points), self.tether.at(points))

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (values, slopes), (here, ahead, back) = self.base(points), self.tether.around(points)
        pull = (here - self.goal) / self.slack
        force = pull * ((ahead - back) / self.slack) @ self.tether.to_slope
        return self._less(values, here[:, 0]), slopes - force
