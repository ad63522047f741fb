"""The MLE and the MAP of a target."""

import numpy as np

from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict, failed, judge
from bayescoin.engine.laplace import MOST_COUPLED, Marginal, density_for
from bayescoin.engine.search import Found, search
from bayescoin.engine.target import Target


@np.errstate(all="ignore")
def prior_shortfall(found: Found) -> np.ndarray:
    """How much higher the log prior is at its middle: for all coordinates, then each alone."""
    target = found.density.target
    prior = Density(target, 1.0, likelihood=0.0)
    u, middle = found.best.u, prior.inside(target.centre)
    outer = np.flatnonzero(~target.latent)
    points = np.tile(u, (len(outer) + 2, 1))
    points[1, outer] = middle[outer]
    points[np.arange(len(outer)) + 2, outer] = middle[outer]
    values = prior.values(points)
    return np.maximum(np.nan_to_num(values[1:] - values[0], posinf=0.0), 0.0)


@np.errstate(all="ignore")
def _spike(found: Found) -> np.ndarray | None:
    """A start near a bound towards which the density rises for ever, as Gamma(0.5, 1) makes it."""
    density, target = found.density, found.density.target
    prior, at = (
        Density(target, 1.0, likelihood=0.0),
        np.flatnonzero(density.bounded & ~target.latent),
    )
    sides = [
        (j, side)
        for j in at
        for side, end in ((-1, density.lower), (1, density.upper))
        if np.isfinite(end[j])
    ]
    points = np.tile(found.best.u, (len(sides), 2, 1))
    for k, (j, side) in enumerate(sides):
        points[k, :, j] = side * 20, side * 24
    rising = np.diff(prior.values(points.reshape(-1, density.size)).reshape(-1, 2))[:, 0] > 1e-3
    for pair in points[rising]:
        if np.diff(density.values(pair))[0] > 1e-3:
            return density.constrain(pair)[0][0]
    return None


def maximise(
    target: Target, prior: float, quick: bool = False, near: Verdict | None = None
) -> Verdict:
    """The verdict on the mode with the prior raised to this power. `near` lends its frame."""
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
    found = search(density, target.starts, quick=quick, frame=frame)
    # Where the prior dislikes the data's answer, it may have a mode of its own.
    if prior and not target.spikes and found.best.regular and prior * prior_shortfall(found)[0] > 1:
        here = density.constrain(found.best.u[None])[0][0]
        scales_kept = np.where(density.bent, here, target.centre)
        again = search(density, [here, target.centre, scales_kept], quick=True, scatter=False)
        if not again.best.failure and (again.rivals or again.best.value > found.best.value + 1e-6):
            found = again
    if (
        prior
        and not target.spikes
        and not found.best.unbounded
        and (spike := _spike(found)) is not None
    ):
        again = search(density, [spike], quick=True, scatter=False)
        found = again if again.best.unbounded else found
    return judge(found)
