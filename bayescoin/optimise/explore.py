"""Look for other peaks: screen many cheap points, let a swarm climb, and follow its ends."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import scales
from bayescoin.optimise.density import Density
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.local import optimise
from bayescoin.optimise.newton import climb
from bayescoin.optimise.peak import Peak
from bayescoin.optimise.scoring import Joined

GIVEN_UP = "it joined another climb, or fell behind"


def affordable(density: Density) -> int:
    """How many points one exploration may evaluate."""
    if density.target.latent.any():
        return tol.LATENT_POINTS
    return int(np.clip(tol.VALUES_READ // density.target.cost, tol.FEWEST_POINTS, tol.MOST_POINTS))


@np.errstate(all="ignore")
def separated(points: np.ndarray, peak: Peak) -> np.ndarray:
    """For each point, whether a valley lies on the straight way from it to the peak."""
    moves = peak.density.shortest(peak.u - points)
    places = tol.VALLEY_PLACES[:: 2 if peak.density.target.latent.any() else 1]  # each an integral
    ways = points[:, None] + places[:, None] * moves[:, None]
    heights = peak.density.values(ways.reshape(-1, len(peak.u))).reshape(ways.shape[:2])
    before = np.maximum.accumulate(heights, axis=1)
    after = np.maximum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    rims = np.minimum(before, after)
    return (heights < rims - tol.DIP - tol.ROUNDING * np.abs(rims)).any(axis=1)


def distinct(ends: Sequence[Peak]) -> list[Peak]:
    """The first of these to reach each peak."""
    peaks = list(ends[:1])
    for end in ends[1:]:
        others = np.array([peak.u for peak in peaks])
        here, *there = end.density.declared(np.vstack([end.u, others]))
        if (separated(others, end) & ~np.isclose(there, here, tol.SAME, 0).all(axis=1)).all():
            peaks.append(end)
    return peaks


def _candidates(
    density: Density, base: np.ndarray, sd: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The base or the start, with some or all coordinates drawn from the prior or thrown far."""
    shape, each = (count, density.size), (count, 1)
    bases = np.where(rng.random(each) < tol.FROM_BEST, base, density.origin)
    near, far = 3 * sd, np.maximum(tol.FURTHEST_THROW * sd, 3 * np.abs(base))
    distance = near * (far / near) ** (rng.random(each) ** 2)
    distance = np.where(density.log_scale, rng.uniform(1, tol.REACH, each), distance)
    thrown = bases + distance * rng.normal(size=shape)
    # A centre, a threshold or a change point is apt to lie at one of the data's own values.
    from_data = ~density.log_scale & (rng.random(each) < 0.5)
    thrown = np.where(from_data, rng.choice(density.target.landmarks, shape), thrown)
    drawn, outer = np.full(shape, np.nan), ~density.target.latent
    drawn[:, outer] = np.resize(density.target.prior_draws, (count, outer.sum()))
    drawn = density.unconstrain(drawn)
    from_prior = rng.random(shape) < rng.choice([0, 0, 0.5, 1], each)
    changed = rng.random(shape) < rng.choice([0, 0.5, 1, 1], each)
    changed[np.arange(count), rng.choice(density.searched, count)] = True
    return np.where(changed, np.where(from_prior & np.isfinite(drawn), drawn, thrown), bases)


def swarm(density: Density, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Rprop for all the points at once. It uses only the gradient's signs, so it needs no scale."""
    start, (values, slopes) = points, density(points)
    ways = np.sign(np.nan_to_num(slopes))
    longest = np.where(density.log_scale, tol.LONGEST_WALK, np.inf)
    for _ in range(tol.SWARM_STEPS):
        trials = np.clip(points + steps * ways, start - longest, start + longest)
        reached, slopes = density(trials)
        better, turned = (reached > values)[:, None], np.sign(np.nan_to_num(slopes))
        onward = np.where(better, tol.SWARM_FASTER, tol.SWARM_SLOWER)
        steps = steps * np.where(turned == ways, onward, 0.5)
        points, ways = np.where(better, trials, points), np.where(better, turned, ways)
        values = np.maximum(values, reached)
    return points


def _hopefuls(density: Density, base: np.ndarray, seen: Sequence[np.ndarray]) -> np.ndarray:
    """Points in as many basins as the budget reaches."""
    rng, free, budget = np.random.default_rng(1), density.searched, affordable(density)
    sd, logs = np.ones(density.size), density.log_scale
    sd[free] = np.maximum(scales(density, base, free).sum(axis=0), np.spacing(abs(base[free])))
    centre = density.inside(density.target.centre)
    chosen = [*seen, centre, np.where(logs, base, centre), np.where(logs, base, -base)]
    points = np.vstack([*chosen, _candidates(density, base, sd, budget // 2, rng)])
    points = np.where(np.isin(np.arange(density.size), free), points, base)
    if density.target.latent.any():
        return points
    # Height misleads where one poor coordinate spoils a point, so half are taken as they come.
    values = density.values(points)
    possible, half = np.flatnonzero(np.isfinite(values)), budget // (4 * tol.SWARM_STEPS)
    highest = possible[np.argsort(-values[possible])[:half]]
    points = points[np.union1d(possible[: len(chosen) + half], highest)]
    throws = np.where(logs, tol.LOG_THROW, np.abs(points - base) + sd)
    low, high = tol.FIRST_SWARM_STEP
    return swarm(density, points, throws * low * (high / low) ** rng.random(points.shape))


def _restarts(
    density: Marginal, top: Peak, base: np.ndarray, seen: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    """A hierarchy's other maxima are where some groups pool much more, or much less."""
    spreads = np.flatnonzero(density.bounded & (density.upper == np.inf) & ~density.target.latent)
    lower = -tol.POOLED * density.axes(spreads).T
    if len(spreads):
        yield base + lower.sum(axis=0)
    if len(spreads) > 1 and density.cheap:
        yield from base + lower
    if top.runs.any():
        yield base - lower.sum(axis=0)
    if density.target.extra_starts and density.cheap:  # and the model may have any others
        values = density.values(points := _hopefuls(density, base, seen))
        highest = np.argsort(-values)[: tol.LATENT_CLIMBS]
        yield from points[highest[np.isfinite(values[highest])]]


def _on_slope_of(points: np.ndarray, values: np.ndarray, end: Peak) -> np.ndarray:
    """For each point, whether it lies below that end with no valley between them."""
    own = values <= end.value + tol.DIP
    own[own] = ~separated(points[own], end)
    return own


def _follow(density: Density, u: np.ndarray, known: Sequence[Peak]) -> Peak:
    """A climb that is given up once it joins a known slope, or lags far behind."""
    peak = climb(density, u, density.searched, steps=1)
    for steps in tol.STAGES:
        peak = climb(density, peak.u, peak.free, peak.frame, steps=steps)
        if any(_on_slope_of(peak.u[None], np.array([peak.value]), end)[0] for end in known):
            return replace(peak, failure=GIVEN_UP)
        if peak.regular:
            return optimise(density, peak.u, frame=peak.frame)
    close = peak.value > max(end.height for end in known) - 2 * tol.CONTENDER
    # A mixture's edges, where two components meet or one empties, are no answers.
    worthwhile = close and density.target.spikes != "mixture"
    return optimise(density, u) if worthwhile else replace(peak, failure=GIVEN_UP)


@np.errstate(all="ignore")
def explore(known: Sequence[Peak], seen: Sequence[np.ndarray] = ()) -> tuple[list[Peak], bool]:
    """Climb from each point that is higher than the known peaks, or apart from them all.

    Gives the new ends, and whether every high peak was reached twice, so that few can be unseen.
    """
    top, given = max(known, key=lambda x: x.height), known
    density = top.density
    base = np.where((top.runs != 0) | bool(top.failure), density.origin, top.u)
    if isinstance(density, Marginal):
        for start in _restarts(density, top, base, seen):
            with suppress(Joined):
                known = [*known, optimise(density, start, known=known)]
        return list(known[len(given) :]), True
    points = _hopefuls(density, base, seen)
    values = density.values(points)
    unclaimed, arrivals = np.isfinite(values), dict[Peak, int]()

    def claim(end: Peak) -> None:
        own = np.flatnonzero(unclaimed)
        own = own[_on_slope_of(points[own], values[own], end)]
        unclaimed[own], arrivals[end] = False, len(own)

    for end in known:
        claim(end)
    climbs = affordable(density) // (tol.NEWTON_COST * len(density.searched))
    for _ in range(max(min(climbs, tol.MOST_CLIMBS), density.target.extra_starts, 1)):
        if unclaimed.any():
            at = np.where(unclaimed, values, -np.inf).argmax()
            claim(_follow(density, points[at], list(arrivals)))
            unclaimed[at] = False
    high = max(end.height for end in arrivals) - tol.CONTENDER
    peaks = distinct([end for end in arrivals if end.isolated and end.height > high])
    thorough = all(arrivals[x] > 1 for x in peaks) and not (values[unclaimed] > high).any()
    return [x for x in arrivals if x not in given and x.failure != GIVEN_UP], thorough
