"""Look for other peaks: screen many cheap points, let a swarm climb, and hand over its ends."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayescoin.engine.density import Density
from bayescoin.engine.limits import Optimum
from bayescoin.engine.newton import climb, scales
from bayescoin.engine.optimum import optimise

# The work is counted, not timed, so that every machine gives the same answer.
VALUES_READ = 5_000_000  # by one exploration: about a tenth of a second
FEWEST_POINTS, MOST_POINTS = 1000, 6000  # NUTS itself takes some 30,000
LATENT_POINTS = 48  # each of these is an integral
SWARM_STEPS = 40
MOST_CLIMBS = 12  # by Newton
STAGES = (1, 4, 8, 12)  # its steps between looks at whether such a climb is worth going on with
LONGEST_WALK = 12.0  # on a log-like scale; further out, log-gamma terms are mostly rounding
DIP = 1e-4  # a fall between two points that is more than rounding
CONTENDER = 10.0  # a peak this far below the best in log density may still hold mass
ALONG = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])  # a narrow peak's valley is near it
JOINED, BEHIND = "it joined another climb", "it fell behind"


class Explored(NamedTuple):
    ends: list[Optimum]  # of the new climbs
    thorough: bool  # every high peak was reached twice, so that an unseen one is unlikely


def affordable(density: Density) -> int:
    """How many points one exploration may evaluate."""
    if density.target.latent.any():
        return LATENT_POINTS
    return int(np.clip(VALUES_READ // density.target.cost, FEWEST_POINTS, MOST_POINTS))


@np.errstate(all="ignore")
def separated(density: Density, points: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """For each point, whether a valley lies on the straight way from it to the peak."""
    ways = points[:, None] + ALONG[:, None] * (peak - points)[:, None]
    heights = density.values(ways.reshape(-1, density.size)).reshape(len(points), len(ALONG))
    before = np.maximum.accumulate(heights, axis=1)
    after = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    rims = np.minimum(before, after)
    return (heights < rims - DIP - 1e-12 * np.abs(rims)).any(axis=1)


def _candidates(
    density: Density, base: np.ndarray, sd: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The base or the start, with some or all coordinates drawn from the prior or thrown far."""
    shape = (count, density.size)
    bases = np.where(rng.random((count, 1)) < 0.7, base, density.origin)
    near, far = 3 * sd, np.maximum(1e5 * sd, 3 * np.abs(base))
    distance = near * (far / near) ** (rng.random((count, 1)) ** 2)
    distance = np.where(density.bent, rng.uniform(1, 4, (count, 1)), distance)
    thrown = bases + distance * rng.normal(size=shape)
    # A centre, a threshold or a change point is apt to lie at one of the data's own values.
    from_data = ~density.bent & (rng.random((count, 1)) < 0.5)
    thrown = np.where(from_data, rng.choice(density.target.landmarks, shape), thrown)
    drawn = density.unconstrain(np.resize(density.target.prior_draws, shape))
    from_prior = rng.random(shape) < rng.choice([0, 0, 0.5, 1], (count, 1))
    changed = rng.random(shape) < rng.choice([0, 0.5, 1, 1], (count, 1))
    changed[np.arange(count), rng.choice(density.searched, count)] = True
    return np.where(changed, np.where(from_prior & np.isfinite(drawn), drawn, thrown), bases)


def _swarm(density: Density, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Rprop for all the points at once. It uses only the gradient's signs, so it needs no scale."""
    start, (values, slopes) = points, density(points)
    ways = np.sign(np.nan_to_num(slopes))
    longest = np.where(density.bent, LONGEST_WALK, np.inf)
    for _ in range(SWARM_STEPS):
        trials = np.clip(points + steps * ways, start - longest, start + longest)
        reached, slopes = density(trials)
        better, turned = (reached > values)[:, None], np.sign(np.nan_to_num(slopes))
        steps = steps * np.where(turned == ways, np.where(better, 1.3, 0.7), 0.5)
        points, ways = np.where(better, trials, points), np.where(better, turned, ways)
        values = np.maximum(values, reached)
    return points


def _hopefuls(density: Density, base: np.ndarray, seen: Sequence[np.ndarray]) -> np.ndarray:
    """Points in as many basins as the budget reaches."""
    rng, free, budget = np.random.default_rng(1), density.searched, affordable(density)
    sd = np.ones(density.size)
    sd[free] = np.maximum(scales(density, base, free).sum(axis=0), np.spacing(abs(base[free])))
    centre, mirror = density.inside(density.target.centre), np.where(density.bent, base, -base)
    chosen = [*seen, centre, np.where(density.bent, base, centre), mirror]
    points = np.vstack([*chosen, _candidates(density, base, sd, budget // 2, rng)])
    points = np.where(np.isin(np.arange(density.size), free), points, base)
    if density.target.latent.any():
        return points
    # Height misleads where one poor coordinate spoils a point, so half are taken as they come.
    values = density.values(points)
    possible, half = np.flatnonzero(np.isfinite(values)), budget // (4 * SWARM_STEPS)
    highest = possible[np.argsort(-values[possible])[:half]]
    points = points[np.union1d(possible[: len(chosen) + half], highest)]
    # Short first steps let one coordinate stay in a narrow spike while the others catch up.
    reach = np.where(density.bent, 10.0, np.abs(points - base) + sd)
    return _swarm(density, points, reach * 10 ** rng.uniform(-4, -0.7, points.shape))


def _on_slope_of(density: Density, points: np.ndarray, values: np.ndarray, end: Optimum) -> Any:
    """For each point, whether it lies below that end with no valley between them."""
    own = values <= end.peak.value + DIP
    own[own] = ~separated(density, points[own], end.u)
    return own


def _follow(density: Density, u: np.ndarray, known: Sequence[Optimum]) -> Optimum:
    """A climb that is given up once it joins a known slope, or lags far behind."""
    free, none = density.searched, np.zeros(len(u), dtype=int)
    height, peak = max(end.value for end in known), climb(density, u, free, patience=1)
    for steps in STAGES:
        peak = climb(density, peak.u, free, peak.frame, patience=steps)
        if any(_on_slope_of(density, peak.u[None], np.array([peak.value]), x)[0] for x in known):
            return Optimum(peak, none, none, failure=JOINED)
        if peak.regular:
            return optimise(density, peak.u, free, peak.frame)
    # A mixture's edges, where two components meet or one empties, are no answers.
    if peak.value > height - 2 * CONTENDER and density.target.spikes != "mixture":
        return optimise(density, u, free)
    return Optimum(peak, none, none, failure=BEHIND)


@np.errstate(all="ignore")
def explore(
    density: Density,
    known: Sequence[Optimum],
    seen: Sequence[np.ndarray] = (),
) -> Explored:
    """Climb from each point that is higher than the known peaks, or apart from them all."""
    top = max(known, key=lambda x: x.value)
    base = np.where((top.runs != 0) | bool(top.failure), density.origin, top.u)
    points = _hopefuls(density, base, seen)
    values = density.values(points)
    unclaimed, arrivals = np.isfinite(values), []

    def claim(end: Optimum) -> None:
        own = np.flatnonzero(unclaimed)
        own = own[_on_slope_of(density, points[own], values[own], end)]
        unclaimed[own] = False
        arrivals.append((end, len(own)))

    for end in known:
        claim(end)
    newton_cost = 60 * len(density.searched)  # ten steps, each with its Hessian
    climbs = np.clip(affordable(density) // newton_cost, 1, MOST_CLIMBS)
    ends: list[Optimum] = []
    while unclaimed.any() and len(ends) < max(climbs, density.target.extra_starts):
        at = np.where(unclaimed, values, -np.inf).argmax()
        ends.append(_follow(density, points[at], [end for end, _ in arrivals]))
        claim(ends[-1])
        unclaimed[at] = False
    high = max(end.value for end, _ in arrivals) - CONTENDER
    peaks = distinct(density, [end for end, _ in arrivals if end.regular and end.value > high])
    lonely = any(count < 2 for end, count in arrivals if any(end is peak for peak in peaks))
    ends = [end for end in ends if end.failure not in (JOINED, BEHIND)]
    return Explored(ends, not lonely and not (values[unclaimed] > high).any())


def distinct(density: Density, ends: Sequence[Optimum]) -> list[Optimum]:
    """The first of these to reach each peak."""
    peaks = list(ends[:1])
    for end in ends[1:]:
        others = np.array([peak.u for peak in peaks])
        here, *there = density.declared(np.vstack([end.u, others]))
        same = np.isclose(there, here, rtol=1e-9, atol=0).all(axis=1)
        if (separated(density, others, end.u) & ~same).all():
            peaks.append(end)
    return peaks
