"""The way to a marginal density's maximum in few steps, since each is an integral.

Far from the top, the curvature is guessed from the joint density, which is cheap. Near it, BFGS
takes over. A scale that heads for an end of its range is put there. Newton's method then verifies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import differences, scales
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.peak import Peak


class End(NamedTuple):
    u: np.ndarray
    free: np.ndarray  # the coordinates that are neither held at an end nor `moot`
    frame: np.ndarray | None  # None unless those have reached a smooth top
    left: np.ndarray  # where each coordinate that is held at an end left from; NaN for the others
    moot: np.ndarray  # what has no effect there, as a correlation has none beside an sd of zero

    @property
    def runs(self) -> np.ndarray:
        return np.nan_to_num(np.sign(self.u - self.left))


class Joined(Exception):
    """A climb has come to a peak that is known."""


def _guessed(
    density: Marginal, u: np.ndarray, free: np.ndarray, slopes: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """Minus the Hessian: the joint's with the latents following, but on the log scales.

    There the density is taken for that of a normal's log sd, which gives Fellner and Schall's step.
    """
    _, at, hessian = density.integrate(u)
    assert hessian
    logs = density.log_scale[free]
    seen, fall, joint = differences(
        density.whole, at.u, axes, tol.STEP, density.whole(at.u[None])[1][0]
    )
    fall = fall / seen[free].diagonal()
    followed = np.array([hessian.solve(x) for x in fall[density.inner].T])
    bends = fall[free] - np.einsum("ij,jk", followed, fall[density.inner])
    pushed = np.maximum(joint[free].diagonal(), np.abs(bends.diagonal()) / 2) + tol.RESTING
    steps = np.clip(-np.log1p(-np.minimum(slopes / pushed, 1)) / 2, -tol.SCORING, tol.SCORING)
    own = np.where(steps, slopes / steps, 2 * pushed)
    return np.where(logs | logs[:, None], np.diag(own), (bends + bends.T) / 2)


def _updated(bends: np.ndarray, move: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """By BFGS, after a move over which the slopes fell. If they rose, it is made twice as long."""
    expected = bends @ move
    fall = fall if fall @ move > 0 else expected / 2
    return (
        bends
        + np.outer(fall, fall) / (fall @ move)
        - np.outer(expected, expected) / (expected @ move)
    )


def _has_joined(u: np.ndarray, value: float, peak: Peak) -> bool:
    """Whether u is where the peak's own normal approximation, or its run, accounts for it."""
    travel = (peak.runs * (u - peak.density.origin))[peak.runs != 0]
    if value > peak.value + tol.DIP or peak.failure or (travel < tol.REACH).any():
        return False
    z = np.linalg.solve(peak.frame[peak.free], (u - peak.u)[peak.free])
    fall, expected = peak.value - value, z @ peak.curvature.hessian @ z / 2
    logs = np.abs(u - peak.u)[peak.free[peak.density.log_scale[peak.free]]]
    normal = abs(fall - expected) < fall / 4 and logs.max(initial=0.0) < 0.5
    return bool(normal or max(fall, expected) < tol.JOINED + len(z))


class Approach:
    """Over the coordinates `free`. It raises Joined on coming to one of the `known` peaks."""

    def __init__(self, density: Marginal, free: np.ndarray, known: Sequence[Peak] = ()) -> None:
        self.density, self.free, self.known = density, free, known
        self._axes: np.ndarray | None = None
        self._stays = ~density.log_scale  # what is not to be tried at an end

    @np.errstate(all="ignore")
    def smooth(self, end: End, near: float, holding: bool = False) -> End:
        """Climb until the decrement is below `near`, or until `holding` puts a scale at an end."""
        density, (u, free, *_), learning = self.density, end, False
        (value,), (gradient,) = density(u[None])
        if not (len(free) and np.isfinite(value + gradient[free].sum())):
            return end._replace(frame=None)
        if self._axes is None:
            self._axes = scales(density.whole, density.integrate(u).at.u, self.free)
        axes, logs = self._axes[:, np.isin(self.free, free)], density.log_scale[free]
        for _ in range(tol.MOST_ITERATIONS):
            density.mode, slopes = density.integrate(u).at.u[density.inner], gradient[free]
            if not learning:
                bends = _guessed(density, u, free, slopes, axes)
            root, failed = lapack.dpotrf(bends)
            if failed or not np.isfinite(root).all():
                break
            move = lapack.dpotrs(root, slopes)[0]
            if (decrement := move @ slopes) < near:
                return end._replace(u=u, frame=density.axes(free) @ lapack.dtrtri(root)[0])
            tiring = (np.abs(slopes) < tol.TIRED) & (move * np.sign(slopes) > tol.LEAST_PUSH)
            for j in free[tiring & ~self._stays[free]] if holding and decrement < 1 else ():
                if held := self._held(end._replace(u=u), j, value, gradient[j]):
                    return held
            learning |= decrement < tol.NEAR_TOP
            move *= min(1.0, tol.SCORING / np.abs(move[logs]).max(initial=tol.TINY))
            if not (found := self._uphill(u, value, free, move, holding)):
                break
            (value,), (gradient,) = density((u := found[0])[None])
            if not np.isfinite(gradient[free]).all():
                break
            bends = _updated(bends, found[1], slopes - gradient[free])
        return end._replace(u=u, frame=None)

    def _uphill(
        self, u: np.ndarray, value: float, free: np.ndarray, move: np.ndarray, joining: bool
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The next point, and as much of the move as leads there without a fall."""
        for _ in range(tol.MOST_STALLS):
            there = u.copy()
            there[free] += move
            if (new := self.density.value(there)) > value - tol.ROUNDING * abs(value):
                if joining and any(_has_joined(there, new, peak) for peak in self.known):
                    raise Joined
                return there, move
            move = move / 4
        return None

    def _held(self, end: End, j: int, value: float, slope: float) -> End | None:
        """With coordinate j at the end that its slope points to, if the density is higher there."""
        density, u, left = self.density, end.u.copy(), end.left.copy()
        u[j], left[j] = density.origin[j] + np.sign(slope) * tol.AT_AN_END, end.u[j]
        there = density.value(u)
        if not (0 < there - value < 1 and (u[j] - left[j]) * slope > 0):
            return None
        others = np.setdiff1d(self.free[density.log_scale[self.free]], [j, *end.moot])
        moves = np.where(np.isnan(left), 1.0, density.origin - u) * density.axes(others).T
        moot = others[np.abs(density.values(u + moves) - there) < tol.SAME]
        u[moot], left[moot] = density.origin[moot], np.nan
        return End(u, np.setdiff1d(end.free, [j, *moot]), None, left, np.union1d(end.moot, moot))

    def _released(self, end: End) -> End | None:
        """A start that is higher, a little way in from the ends; or None if they are a maximum.

        What is moot is tried either way: the data may want a small sd, of one correlation only.
        """
        density, rng, held = self.density, np.random.default_rng(0), np.flatnonzero(end.runs)
        top, inside = density.value(end.u), end.left + tol.LOOK_INSIDE * end.runs
        for some in [*held[:, None], held][: len(held) + (len(held) > 1)]:
            points = np.tile(end.u, (tol.THROWS if len(end.moot) else 1, 1))
            several = len(some) > 1  # then their proportions matter too
            points[:, some] = inside[some] + several * rng.normal(size=(len(points), len(some)))
            points[:, end.moot] = tol.REACH * rng.choice([-1, 0, 1], (len(points), len(end.moot)))
            thrown = points[density.values(points).argmax()]
            best = self.smooth(end._replace(u=thrown), tol.SAME).u
            if density.value(best) > top + tol.SAME * tol.MARGIN:
                self._stays[some] |= not several  # of several, any one may yet go back
                left = np.where(np.isin(np.arange(len(best)), some), np.nan, end.left)
                # Beside a tiny sd a correlation is best at ±1, which it could then never leave.
                near = best.clip(thrown - tol.LOOK_INSIDE, thrown + tol.LOOK_INSIDE)
                best = np.where(density.log_scale, near, best)
                return End(best, np.union1d(end.free, [*some, *end.moot]), None, left, end.moot[:0])
        return None

    def start(self, u: np.ndarray) -> End:
        return End(u, self.free, None, np.full(len(u), np.nan), self.free[:0])

    def end(self, u: np.ndarray) -> End:
        """Where it comes to from u."""
        end = self.start(u)
        for _ in range(tol.MOST_RESTARTS + len(self.free)):
            count = len(end.free)
            end = self.smooth(end, self.density.converged**2 / 2, holding=True)
            if len(end.free) == count:
                if not (higher := self._released(end)):
                    return end
                end = higher
        return self.start(end.u)
