"""One parameter's prior and likelihood as curves, each scaled to a peak of one."""

import numpy as np

from bayescoin.analysis.evidence import prior_alone
from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.newton import climb
from bayescoin.engine.profile import profile_at
from bayescoin.engine.target import Target


def likelihood(mle: Verdict, label: int, grid: np.ndarray) -> np.ndarray:
    """The profile likelihood. NaN where the parameter has none."""
    return np.exp(-np.maximum(profile_at(mle, label, grid), 0))


@np.errstate(all="ignore")
def prior(target: Target, label: int, grid: np.ndarray) -> np.ndarray:
    """The prior, profiled over the unbounded parameters: for normal ones, that is the marginal."""
    j = target.own_coordinate(label)
    if j < 0 or target.support[0, j] == target.support[1, j]:
        return np.full(len(grid), np.nan)
    density = Density(prior_alone(target), 1.0, likelihood=0.0)
    middle = density.inside(target.centre)
    points = np.tile(middle, (len(grid) + 1, 1))
    inputs = np.tile(target.centre, (len(grid), 1))
    inputs[:, j] = grid
    points[1:, j] = density.unconstrain(inputs)[:, j]
    inside = np.isfinite(points[:, j])
    # The others follow along a line; two maximisations find it.
    ends = np.flatnonzero(inside)[[min(1, inside.sum() - 1), -1]]
    others = np.flatnonzero(density.free & ~density.bent & (np.arange(density.size) != j))
    if len(others) and not density.bent[j] and np.ptp(points[ends, j]):
        first, last = (climb(density, points[k], others, patience=6).u for k in ends)
        points = first + np.outer((points[:, j] - first[j]) / (last[j] - first[j]), last - first)
    values = np.where(inside, density.values(np.nan_to_num(points)), -np.inf)
    return np.exp(values[1:] - values.max())
