"""What a soft direction at the top of a climb means: a ridge, a limit, or a flat maximum.

Each is judged by its profile: hold its coordinate at other values, maximise over the firm ones,
and see whether the density falls on both sides, on one, or on neither.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from bayescoin.engine.density import Density
from bayescoin.engine.newton import REACH, Peak, climb, roughness

HIGHER = 1e-6  # a rise that shows the climb was not over
TOO_FLAT = "the density is too flat to locate a maximum"


@dataclass(frozen=True)
class Optimum:
    peak: Peak  # over the coordinates that a smooth maximum determines
    corners: np.ndarray  # KINK or WALL for each coordinate held on one
    runs: np.ndarray  # ±1 for each coordinate that the maximum takes to that end of its range
    ridges: list[np.ndarray] = field(default_factory=list)  # moves that cost nothing
    behind: np.ndarray | None = None  # a point further back along the run
    unbounded: bool = False
    failure: str = ""

    @property
    def u(self) -> np.ndarray:
        return self.peak.u

    @property
    def value(self) -> float:
        return np.inf if self.unbounded else -np.inf if self.failure else self.peak.value

    @property
    def regular(self) -> bool:
        return not (self.failure or self.unbounded or self.ridges or self.runs.any())


class NotOver(Exception):
    """A higher point was seen, from which the climb goes on."""


def shifted(density: Density, peak: Peak, move: np.ndarray) -> Peak:
    """The maximum over the peak's own coordinates after a move."""
    return climb(density, peak.u + move, peak.free, peak.frame, patience=60)


def moved(peak: Peak, move: np.ndarray, threshold: float = 1e-2) -> np.ndarray:
    """The move, less the parts that are small beside what the peak leaves uncertain."""
    return np.where(
        np.abs(move) > threshold * np.abs(peak.frame).max(axis=1, initial=0.0), move, 0.0
    )


class _Probe:
    def __init__(self, density: Density, top: Peak) -> None:
        self.density, self.top = density, top
        self.firm = climb(density, top.u, top.free[~top.soft], top.frame[:, ~top.soft])
        self.noise = 1e-11 + 1e-15 * abs(top.value) + 10 * roughness(density, self.firm.u, top.free)
        self.way_in = self.firm.u - density.origin

    def fall(self, move: np.ndarray) -> tuple[float, Peak]:
        """How far the profile drops along a move, beyond what rounding explains.

        A drop counts only where the firm coordinates stay firm. Otherwise a ridge has come to its
        end, as w·z = 1 does at z = 0, and the move is shortened.
        """
        for share in (1.0, 0.6, 0.3, 0.1, 0.03):
            other = shifted(self.density, self.firm, share * move)
            drop = self.firm.value - other.value
            slack = self.noise + 10 * roughness(self.density, other.u, self.top.free)
            if other.state == "stuck" or slack > max(1e-3, 10 * self.noise, 1e-6 * abs(drop)):
                drop = max(drop, slack)  # too noisy out there to say
                continue
            if abs(drop) <= slack:
                return 0.0, other
            if drop < -HIGHER:
                raise NotOver(other.u)
            if drop < 0 or other.regular:
                break
        return drop, other

    def check_saddle(self) -> None:
        """At w = z = 0 neither moves w·z alone, so no column sees that both together do."""
        held = self.top.free[self.top.soft]
        ways = np.zeros((8, self.density.size))
        ways[:, held] = np.sign(np.random.default_rng(0).normal(size=(8, len(held))))
        points = self.firm.u + (10.0 ** np.arange(-6, 2)[:, None, None] * ways).reshape(
            -1, self.density.size
        )
        if (values := self.density.values(points)).max() > self.firm.value + 1e-3 + self.noise:
            raise NotOver(points[values.argmax()])

    def alone(self, k: int) -> tuple[str, np.ndarray]:
        """Column k's kind and move: a "run", a "ridge", or between falls a "plateau" or "peak"."""
        top, firm, j = self.top, self.firm, self.top.free[k]
        if top.singular[k]:
            return "ridge", 1e-9 * moved(firm, top.frame[:, k], 10.0)
        column = np.zeros(len(firm.u))
        column[[j, *firm.free]] = top.frame[[j, *firm.free], k]
        travel = self.way_in[j] / column[j]
        (ahead, there), (back, _) = self.fall(column), self.fall(-column)
        one_sided, out = (ahead > 0) != (back > 0), np.sign(back - ahead)
        if one_sided and travel * out > 0.5:
            return "run", out * column
        if ahead == back == 0:
            if abs(travel) > 2 and self.fall(-0.9 * travel * column)[0] > 0:
                return "run", np.sign(travel) * column  # so far out that nothing nearby differs
            return "ridge", moved(firm, there.u - firm.u, 1e-5)
        shares = (1 / 30, -1 / 30) if top.hessian[k, k] > 1e-11 else (1 / 30, -1 / 30, 1e-4)
        level = [
            other for drop, other in (self.fall(share * column) for share in shares) if not drop
        ]
        if level and top.hessian[k, k] < (1e-7 if one_sided and abs(travel) < 2 else 1e-11):
            return "ridge" if one_sided else "plateau", moved(firm, level[0].u - firm.u, 1e-7)
        return ("run", out * column) if min(ahead, back) <= 0 else ("peak", column)

    def ends(self, move: np.ndarray) -> bool:
        """Whether a level way falls again further on, which a way to infinity never does."""
        drops = (self.fall(times * move)[0] for times in (4, 64))
        return any(0.01 < drop < np.inf for drop in drops)

    def together(self) -> np.ndarray | None:
        """A move along which soft coordinates rise only together, as a separating line's do.

        It tries the way that they came, and the way that Newton would go on.
        """
        density, top, firm = self.density, self.top, self.firm
        soft = np.flatnonzero(top.soft & ~top.singular)
        held = top.free[soft]
        further = climb(density, firm.u, top.free[~top.singular], enough=0.0, patience=40)
        for way in (self.way_in, further.u - firm.u):
            length = np.abs(way[held] / top.frame[held, soft]).max()
            bare = np.zeros(len(way))
            bare[held] = way[held]
            stretch = min(
                max(1.0, 1 / length), REACH / np.abs(bare[density.bent]).max(initial=1e-300)
            )
            moves = stretch * np.array(
                [np.where(np.isin(np.arange(len(way)), firm.free), way, bare), bare]
            )
            move = moves[density.values(firm.u + moves).argmax()]
            if (
                length > 0.02
                and max(self.fall(move)[0], self.fall(3 * move)[0]) <= 0 < self.fall(-0.9 * move)[0]
            ):
                return move
        return None


def classify(density: Density, found: Optimum) -> Optimum:
    """The verdict on a peak with soft columns. Raises NotOver if it was no peak."""
    top, probe = found.peak, _Probe(density, found.peak)
    firm, soft = probe.firm, np.flatnonzero(top.soft)
    if probe.noise > 0.01 and not top.singular[soft].all():
        return replace(found, failure="the density is mostly rounding error there")
    if len(soft) > 1:
        probe.check_saddle()
    kinds = {k: probe.alone(k) for k in soft.tolist()}
    if len(soft) == 1 and (only := kinds[soft[0]])[0] == "run":
        own = only[1] * (np.arange(density.size) == top.free[soft[0]])
        if not own[density.bent].any() and probe.ends(only[1]):
            return replace(found, peak=firm, ridges=[own])
    push = sum((move for kind, move in kinds.values() if kind == "run"), np.zeros(density.size))
    closed = [k for k, (kind, _) in kinds.items() if kind in ("plateau", "peak")]
    if (closed or (len(soft) > 1 and push.any() and probe.fall(push)[0] > 0)) and (
        joint := probe.together()
    ) is not None:
        push, kinds = joint, {k: x for k, x in kinds.items() if k not in closed}
    ridges = [move for kind, move in kinds.values() if kind in ("ridge", "plateau")]
    hollow = [k for k, (kind, _) in kinds.items() if kind == "peak"]
    if hollow and not push.any():  # a true maximum, only flatter than a parabola
        peak = climb(
            density, firm.u, np.sort([*firm.free, *top.free[hollow]]).astype(int), enough=0.0
        )
        if (
            peak.state != "top"
            or (np.abs(peak.u - firm.u) > 0.2 * np.abs(top.frame).max(axis=1)).any()
        ):
            return replace(found, failure=TOO_FLAT)
        return replace(found, peak=peak, ridges=ridges)
    if not push.any():
        return replace(found, peak=firm, ridges=ridges)

    drop, further = probe.fall(2 * push)
    if drop > 0:
        drop, further = probe.fall(push)
    if drop > 0 or (np.abs(push).max() < 0.1 and not push[~density.bent].any()):
        return replace(found, failure=TOO_FLAT)
    for share in (0.3, 0.6, 0.9):  # a long step may have jumped over a maximum onto the flat beyond
        probe.fall(
            -share * probe.way_in * np.isin(np.arange(density.size), top.free[soft]) * (push != 0)
        )
    # The value is taken from before the push unless it truly rose: the noise grows out there.
    further = replace(further, value=further.value if drop else firm.value)
    runs = np.sign(moved(firm, further.u - firm.u))
    # What only mattered before the limit, as a vanishing component's mean did, is left open.
    lost = further.soft | (
        np.abs(further.frame[further.free].diagonal())
        > 20 * np.abs(firm.frame[firm.free].diagonal())
    )
    ridges += [np.eye(density.size)[j] for j in further.free[lost] if not runs[j]]
    return replace(found, peak=further, ridges=ridges, runs=runs, behind=firm.u)
