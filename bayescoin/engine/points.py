"""The MLE and the MAP of a target."""

import math

import numpy as np

from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict, failed, judge
from bayescoin.engine.explore import affordable
from bayescoin.engine.laplace import MOST_COUPLED, Marginal, density_for
from bayescoin.engine.limits import Optimum
from bayescoin.engine.newton import climb
from bayescoin.engine.optimum import optimise
from bayescoin.engine.search import NOISY_TIE, TIE, Found, best_of, search
from bayescoin.engine.target import Target

FAR_OUT = 20.0  # on a log-like scale: only a spike in the prior still changes the density there


@np.errstate(all="ignore")
def prior_shortfall(found: Found) -> np.ndarray:
    """How much higher the log prior is at its middle: for all coordinates, then each alone."""
    target = found.density.target
    prior = Density(target, 1.0, likelihood=0.0)
    u, middle = prior.inside(found.inputs()), prior.inside(target.centre)
    outer = np.flatnonzero(~target.latent)
    points = np.tile(u, (len(outer) + 2, 1))
    points[1, outer] = middle[outer]
    points[np.arange(len(outer)) + 2, outer] = middle[outer]
    values = prior.values(points)
    return np.maximum(np.nan_to_num(values[1:] - values[0], posinf=0.0), 0.0)


def _rising(density: Density, starts: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """Whether, far along each way, the prior still rises and takes the density with it."""
    rising = np.ones(len(ways), dtype=bool)
    for each in (Density(density.target, 1.0, likelihood=0.0), density):
        near, far = (each.values((starts + k * ways)[rising]) for k in (FAR_OUT, FAR_OUT + 4))
        rising[rising] = far > near + 1e-3
    return rising


def _spike_at_a_bound(found: Found) -> Optimum | None:
    """A bound towards which the density rises for ever, as Gamma(0.5, 1) makes it."""
    density, axes = found.density, np.eye(found.density.size)[found.density.searched]
    lower, upper = (axes @ np.isfinite(end) > 0 for end in (density.lower, density.upper))
    ways = np.vstack([-axes[lower], axes[upper]])
    starts = np.where(ways, 0.0, found.best.u)
    outer = (starts + FAR_OUT * ways)[_rising(density, starts, ways)]
    return next((x for u in outer if (x := optimise(density, u, density.searched)).unbounded), None)


def _spike_in_a_simplex(density: Density) -> Optimum | None:
    """Shares whose vanishing raises the density for ever, as Dirichlet(0.5) does for unseen faces.

    No one coordinate is such a share, and the limits of the others depend on the path taken.
    """
    origin, way = density.origin, np.zeros(density.size)
    for at in density.target.simplexes:
        ways = np.zeros((len(at) + 1, density.size))  # each takes one share's log down by one
        ways[:, at] = 1 / len(ways) - np.eye(len(ways))[:, :-1]
        way += ways[_rising(density, origin, ways)][: len(at)].sum(axis=0)
    if not way.any():
        return None
    held = climb(density, origin + 2 * FAR_OUT * way, density.searched[:0])
    ridge = np.isin(np.arange(density.size), density.searched) * np.cos(np.arange(density.size))
    corners = np.zeros(density.size, dtype=int)
    return Optimum(held, corners, np.sign(way), [ridge], origin + FAR_OUT * way, unbounded=True)


@np.errstate(all="ignore")
def maximise(
    target: Target, prior: float, quick: bool = False, near: Verdict | None = None
) -> Verdict:
    """The verdict on the mode with the prior raised to this power. `near` lends a start."""
    if not prior and target.no_mle:
        return failed(len(target.labels), target.no_mle)
    density = density_for(target, prior)
    if isinstance(density, Marginal) and density.slots.shape[1] > MOST_COUPLED:
        return failed(
            len(target.labels),
            f"{density.slots.shape[1]:,} latent variables are coupled to one another, past the "
            f"limit of {MOST_COUPLED} for integrating them out. Rely on the posterior.",
        )
    frame = None
    if (
        quick
        and near
        and near.found
        and near.status == "ok"
        and (target.support == target.natural).all()
    ):
        peak = near.found.best.peak
        frame = peak.frame if len(peak.free) == density.size else None
    spiked = prior and target.spikes != "mixture" and not target.unimodal
    if spiked and (spike := _spike_in_a_simplex(density)):
        return judge(best_of(density, [spike]))
    seen = [near.found.inputs()] if near and near.found else []
    found = search(density, seen, quick=quick, frame=frame)
    if spiked and not found.best.unbounded and (spike := _spike_at_a_bound(found)):
        found = best_of(density, [spike])
    return judge(found)


@np.errstate(all="ignore")
def checked(verdict: Verdict, seen: list[np.ndarray]) -> Verdict:
    """The verdict; or if any of these rows of inputs lies higher, the verdict from there."""
    found = verdict.found
    if found is None or found.best.unbounded:
        return verdict
    density = found.density
    if density.unimodal and not density.target.spikes:
        return verdict
    thinned = [rows[:: math.ceil(len(rows) / affordable(density))] for rows in seen]
    points = density.located(np.vstack(thinned))
    values = density.values(points)
    if not values.max() > found.best.peak.value + (TIE if found.best.regular else NOISY_TIE):
        return verdict
    end = optimise(density, points[values.argmax()], density.searched)
    better = best_of(density, [*found.tries, end])
    return verdict if better.best is found.best else judge(better)
