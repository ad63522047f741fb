"""Places where a density grows without bound.

A spike of the prior at an edge is the answer, though no climb may lead there. A spike of the
likelihood on single values is not: that of a "mixture" whose component shrinks onto one, or of a
Student t that does so with the rest in its "tails".
"""

from dataclasses import replace

import numpy as np

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.density import Density
from bayescoin.optimise.local import optimise
from bayescoin.optimise.newton import climb
from bayescoin.optimise.peak import Peak


def collapsed(peak: Peak) -> bool:
    """Whether a scale has shrunk onto one value, or a mixture's onto a few that lie close."""
    target = peak.density.target
    if target.spikes != "mixture" or not peak.isolated:
        return bool(target.spikes) and peak.unbounded
    scale = np.flatnonzero((target.natural[0] == 0) & (target.natural[1] == np.inf))
    # The log of an sd that rests on n values has the variance 1 / 2n.
    values, sd = 0.5 / (peak.whitening()[scale] ** 2).sum(axis=1), peak.inputs[scale]
    return bool(((values < tol.FEW_VALUES) & (sd < tol.NARROW * sd.max(initial=0))).any())


def _rising(density: Density, starts: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """Whether, far along each way, the prior still rises and takes the density with it."""
    rising = np.ones(len(ways), dtype=bool)
    near, far = starts + tol.FAR_OUT * ways, starts + (tol.FAR_OUT + tol.REACH) * ways
    for each in (Density(density.target, likelihood=0.0), density):
        rising[rising] = each.values(far[rising]) > each.values(near[rising]) + tol.NOISY_TIE
    return rising


def at_a_bound(peak: Peak) -> Peak | None:
    """A bound towards which the density rises for ever, as Gamma(0.5, 1) makes it."""
    density, free = peak.density, peak.density.searched
    lower, upper = (free[np.isfinite(end[free])] for end in (density.lower, density.upper))
    ways = np.vstack([-density.axes(lower).T, density.axes(upper).T])
    starts = np.where(ways, 0.0, peak.u)
    outer = (starts + tol.FAR_OUT * ways)[_rising(density, starts, ways)]
    return next((end for u in outer if (end := optimise(density, u)).unbounded), None)


def in_a_simplex(density: Density) -> Peak | None:
    """Shares whose vanishing raises the density for ever, as Dirichlet(0.5) does for unseen faces.

    No one coordinate is such a share, and the limits of the others depend on the path taken.
    """
    origin, free, way = density.origin, density.searched, np.zeros(density.size)
    for at in density.target.simplexes:
        ways = np.zeros((len(at) + 1, density.size))  # each takes one share's log down by one
        ways[:, at] = 1 / len(ways) - np.eye(len(ways))[:, :-1]
        way += ways[_rising(density, origin, ways)][: len(at)].sum(axis=0)
    if not way.any():
        return None
    earlier, ridge = origin + tol.FAR_OUT * way, density.axes(free) @ np.cos(free)
    end = climb(density, earlier + tol.FAR_OUT * way, free[:0])
    end = replace(end, failure="", unbounded=True)
    return replace(end, runs=np.sign(way), ridges=(ridge,), earlier=earlier)
