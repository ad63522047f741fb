"""What a soft column at the top of a climb means: a ridge, a run to a limit, or a flat maximum.

Each is judged by its profile: hold its coordinate at other values, maximise over the stiff ones,
and see whether the density falls on both sides, on one, or on neither.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import value_noise
from bayescoin.optimise.density import Density
from bayescoin.optimise.newton import climb, shifted
from bayescoin.optimise.peak import ESCAPED, Peak

TOO_FLAT = "the density is too flat to locate a maximum"

Kind = Literal["run", "ridge", "plateau", "top"]  # the last two fall on both sides


class NotOver(Exception):
    """A higher point was seen, from which the climb goes on."""


class _Profile:
    """The density around a peak, maximised over its stiff coordinates."""

    def __init__(self, top: Peak) -> None:
        self.density, self.top, self.held = top.density, top, top.free[top.soft]
        self.stiff = climb(top.density, top.u, top.free[~top.soft], top.frame[:, ~top.soft])
        self.noise = tol.LEVEL + tol.LAST_DIGIT * abs(top.value) + self._noise_at(self.stiff.u)
        self.way_in = self.stiff.u - top.density.origin

    def _noise_at(self, u: np.ndarray) -> float:
        return tol.MARGIN * value_noise(self.density, u, self.top.free)

    def only(self, coordinates: Any, move: np.ndarray) -> np.ndarray:
        return np.where(np.isin(np.arange(len(move)), coordinates), move, 0.0)

    def fall(self, move: np.ndarray) -> tuple[float, Peak]:
        """How far the profile drops along a move, beyond what rounding explains; and where to.

        A drop counts only where the stiff coordinates stay stiff. Otherwise a ridge has come to
        its end, as w·z = 1 does at z = 0, and the move is shortened.
        """
        for share in tol.SHORTENINGS:
            other = shifted(self.stiff, share * move)
            drop, slack = self.stiff.value - other.value, self.noise + self._noise_at(other.u)
            noisy = slack > max(tol.NOISY_TIE, tol.MARGIN * self.noise, tol.LEAST_BEND * abs(drop))
            if noisy or other.failure not in ("", ESCAPED):
                drop = max(drop, slack)  # nothing can be said out there
            elif abs(drop) <= slack:
                return 0.0, other
            elif drop < -tol.TIE:
                raise NotOver(other.u)
            elif drop < 0 or other.regular:
                break
        return drop, other

    def drop(self, move: np.ndarray) -> float:
        return self.fall(move)[0]

    def check_saddle(self) -> None:
        """At w = z = 0 neither moves w·z alone, so no column sees that both together do."""
        signs = np.sign(np.random.default_rng(0).normal(size=(tol.SADDLE_WAYS, len(self.held))))
        ways = signs @ self.density.axes(self.held).T
        points = self.stiff.u + np.vstack([distance * ways for distance in tol.SADDLE_DISTANCES])
        values = self.density.values(points)
        if values.max() > self.stiff.value + tol.NOISY_TIE + self.noise:
            raise NotOver(points[values.argmax()])

    def alone(self, k: int) -> tuple[Kind, np.ndarray]:
        """What soft column k is, and the move that shows it."""
        top, stiff, j = self.top, self.stiff, self.top.free[k]
        if top.curvature.singular[k]:
            return "ridge", tol.SAME * stiff.notable(top.frame[:, k], tol.MARGIN)
        column, bend = self.only([j, *stiff.free], top.frame[:, k]), top.curvature.hessian[k, k]
        travel = self.way_in[j] / column[j]
        (ahead, there), back = self.fall(column), self.drop(-column)
        one_sided, out = (ahead > 0) != (back > 0), np.sign(back - ahead)
        if one_sided and travel * out > 0.5:
            return "run", out * column
        if ahead == back == 0:
            if abs(travel) > 2 and self.drop(-tol.WAY_BACK[-1] * travel * column) > 0:
                return "run", np.sign(travel) * column  # so far out that nothing nearby differs
            return "ridge", stiff.notable(there.u - stiff.u, tol.ON_RIDGE)
        shares = [tol.NEARBY, -tol.NEARBY, *([] if bend > tol.LEVEL else [tol.STEP])]
        level = [other for drop, other in (self.fall(x * column) for x in shares) if not drop]
        if level and bend < (tol.RESTING if one_sided and abs(travel) < 2 else tol.LEVEL):
            move = stiff.notable(level[0].u - stiff.u, tol.ON_EDGE)
            return "ridge" if one_sided else "plateau", move
        return ("run", out * column) if min(ahead, back) <= 0 else ("top", column)

    def together(self) -> np.ndarray | None:
        """A move along which soft coordinates rise only together, as a separating line's do.

        It tries the way that they came, and the way that Newton would go on.
        """
        density, top, u = self.density, self.top, self.stiff.u
        usable = ~top.curvature.singular
        soft = top.soft & usable
        held, lengths = top.free[soft], top.frame[top.free].diagonal()[soft]
        further = climb(density, u, top.free[usable], resting=0.0, steps=tol.ONWARD_STEPS)
        for way in (self.way_in, further.u - u):
            length, bare = np.abs(way[held] / lengths).max(), self.only(held, way)
            room = tol.REACH / np.abs(bare[density.log_scale]).max(initial=tol.TINY)
            moves = np.array([self.only([*held, *self.stiff.free], way), bare])
            moves *= min(max(1.0, 1 / length), room)
            move = moves[density.values(u + moves).argmax()]
            rises = length > tol.LEAST_WAY and max(self.drop(move), self.drop(3 * move)) <= 0
            if rises and self.drop(-tol.WAY_BACK[-1] * move) > 0:
                return move
        return None

    def limit(self, push: np.ndarray) -> Peak | None:
        """The peak far along a run, or None if the density does not keep rising there."""
        density, stiff = self.density, self.stiff
        drop, far = self.fall(2 * push)
        if drop > 0:
            drop, far = self.fall(push)
        if drop > 0 or (np.abs(push).max() < tol.LEAST_PUSH and not push[~density.log_scale].any()):
            return None
        for share in tol.WAY_BACK:  # a long step may have jumped over a maximum
            self.fall(-share * self.only(self.held, self.way_in) * (push != 0))
        runs = np.sign(stiff.notable(far.u - stiff.u, tol.NEGLIGIBLE))
        # What only mattered before the limit, as a vanishing component's mean did, is left open.
        before, after = (np.abs(x.frame[x.free].diagonal()) for x in (stiff, far))
        lost = far.free[far.soft | (after > tol.WIDENED * before)]
        ridges = tuple(density.axes(lost[runs[lost] == 0]).T)
        # The value is taken from before the push unless it truly rose: the noise grows out there.
        value = far.value if drop else stiff.value
        return replace(far, value=value, runs=runs, ridges=ridges, earlier=stiff.u)


def classify(top: Peak) -> Peak:
    """The verdict on a peak with soft columns. Raises NotOver if it was no peak."""
    density, profile = top.density, _Profile(_least_soft(top))
    columns, stiff = profile.top, profile.stiff
    soft = np.flatnonzero(columns.soft)
    if profile.noise > tol.SLOPING and not columns.curvature.singular[soft].all():
        return replace(top, failure="the density is mostly rounding error there")
    if len(soft) > 1:
        profile.check_saddle()
    kinds = {columns.free[k]: profile.alone(k) for k in soft.tolist()}
    if len(soft) == 1:  # a level way that falls again further on leads to no infinity
        ((j, (kind, move)),) = kinds.items()
        drops = (profile.drop(times * move) for times in tol.WAY_ON)
        ends = (tol.SLOPING < drop < np.inf for drop in drops)
        if kind == "run" and not density.log_scale[j] and any(ends):
            kinds[j] = "ridge", profile.only(j, move)
    push = sum((move for kind, move in kinds.values() if kind == "run"), np.zeros(density.size))
    closed = [j for j, (kind, _) in kinds.items() if kind in ("plateau", "top")]
    doubtful = closed or (len(soft) > 1 and push.any() and profile.drop(push) > 0)
    if doubtful and (joint := profile.together()) is not None:
        push, kinds = joint, {j: x for j, x in kinds.items() if j not in closed}
    ridges = [move for kind, move in kinds.values() if kind in ("ridge", "plateau")]
    peak: Peak | None = replace(stiff, runs=top.runs)
    if push.any():
        if peak := profile.limit(push):  # where nothing holds what was soft, and does not run
            left = [j for j in closed if not (peak.runs[j] or any(x[j] for x in ridges))]
            ridges += list(density.axes(np.array(left, int)).T)
    elif flat := [j for j, (kind, _) in kinds.items() if kind == "top"]:  # flatter than a parabola
        peak = climb(density, stiff.u, np.sort([*stiff.free, *flat]), resting=0.0)
        if peak.failure or (np.abs(peak.u - stiff.u) > tol.SETTLED * columns.widths).any():
            peak = None
    if peak is None or _against_the_prior(peak):
        return replace(top, failure=TOO_FLAT)
    ridges += [*peak.ridges, *top.ridges]
    return replace(peak, failure="", corners=top.corners, ridges=tuple(ridges))


def need_not_run(peak: Peak) -> np.ndarray:
    """The coordinates that ran, although the limit is as high with one of them held finite.

    Where many lines separate two classes, an intercept may run either way, or stay.
    """
    density, found = peak.density, np.zeros(len(peak.u), dtype=bool)
    only_way = len(density.searched) - len(peak.free) < 2
    if only_way or peak.unbounded or peak.earlier is None:
        return found
    frame = climb(density, peak.restart, density.searched, steps=1).whitening()
    tried = peak.runs * frame.any(axis=1) * ~density.log_scale * ~density.target.transformed
    for j in np.flatnonzero(tried):
        holding = frame - np.outer(frame @ frame[j], frame[j]) / (frame[j] @ frame[j])
        found[j] = _regains(peak, holding)
    return found


def _regains(peak: Peak, frame: np.ndarray) -> bool:
    """Whether moves in this frame lead back up to the limit. Newton's would cost a Hessian each."""
    start = peak.restart

    def shortfall(z: np.ndarray) -> tuple[float, np.ndarray]:
        (value,), (slope,) = peak.density((start + frame @ z)[None])
        left = peak.value - value
        return left, -np.nan_to_num(slope) @ frame * (left > tol.NOISY_TIE)  # level, to end there

    options = {"maxiter": tol.MOST_LBFGS_STEPS, "gtol": 0}
    end = minimize(
        shortfall, np.zeros(frame.shape[1]), method="L-BFGS-B", jac=True, options=options
    )
    return end.fun <= tol.NOISY_TIE


def _least_soft(peak: Peak) -> Peak:
    """The peak with each soft coordinate on a log scale last, where fewer are then soft.

    A column lets the earlier coordinates follow. Following a scale that is on its way to zero, it
    is cut short by that scale's reach, and so looks soft although its own coordinate is stiff.
    """
    logs = peak.density.log_scale[peak.free]
    if peak.density.target.latent.any() and logs.sum() > 1:  # several sds may go to zero at once
        other = climb(
            peak.density,
            peak.u,
            peak.free[np.argsort(1 * logs + (logs & peak.soft), kind="stable")],
        )
        peak = peak if other.failure else other
    for j in peak.free[peak.soft & peak.density.log_scale[peak.free]].tolist():
        if peak.soft.sum() > 1:
            other = climb(peak.density, peak.u, np.append(peak.free[peak.free != j], j))
            peak = other if not other.failure and other.soft.sum() < peak.soft.sum() else peak
    return peak


def _against_the_prior(peak: Peak) -> bool:
    """Whether the peak takes a coordinate to an infinity at which its prior vanishes."""
    density = peak.density
    endless = np.isinf(np.where(peak.runs > 0, density.upper, density.lower))
    ways = peak.runs * (endless & ~density.target.transformed)
    if not (density.prior and ways.any()):
        return False
    far = peak.u + ways * np.where(density.log_scale, tol.FAR_OUT, (1 + np.abs(peak.u)) / tol.SAME)
    prior = Density(density.target, likelihood=0.0)
    return prior.value(far) < prior.value(peak.u) - tol.VANISHED
