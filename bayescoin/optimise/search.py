"""Find the best peak: `pm.find_MAP` searches, Newton steps verify, and other starts compete."""

import math
from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayescoin.compile.graphs import ON_NUMPY, building
from bayescoin.compile.sparsity import TooDense
from bayescoin.compile.target import Target
from bayescoin.optimise import spikes
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import scales
from bayescoin.optimise.density import Density
from bayescoin.optimise.explore import affordable, distinct, explore
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.local import optimise
from bayescoin.optimise.maximum import Maximum, judge
from bayescoin.optimise.peak import Peak
from bayescoin.startup import library


@np.errstate(all="ignore")
def maximise(target: Target, prior: float, quick: bool, near: Maximum | None = None) -> Maximum:
    """The mode with the prior raised to this power: 0 for the MLE, 1 for the MAP.

    `quick` goes straight to Newton's method. `near` lends a point to try, and a frame.
    """
    try:
        density = (Marginal if target.latent.any() else Density)(target, prior)
    except TooDense:
        why = (
            f"Its {target.latent.sum():,} latent variables are coupled to one another past the"
            " limits for integrating them out. Rely on the posterior."
        )
        return Maximum.failed(len(target.labels), why)
    spiked = prior and target.spikes != "mixture" and not target.unimodal
    if spiked and (spike := spikes.in_a_simplex(density)):
        return _judged([spike])
    frame, seen = None, []
    if near and near.peak:
        seen = [density.inside(near.peak.inputs)]
        alike = near.status == "ok" and (target.support == target.natural).all()
        frame = near.peak.frame if quick and alike and len(near.peak.free) == density.size else None
    hierarchy = isinstance(density, Marginal) and near and near.status == "ok"
    start = feasible(density, seen[0] if hierarchy else density.origin)
    ends = _from_start(density, start, quick, frame)
    ends += [optimise(density, density.inside(start)) for start in target.starts[1:]]
    # Each new best shows the others' coordinates at values from which further peaks can be seen.
    for _ in range(0 if density.unimodal else tol.MOST_ROUNDS):
        before = best_of(ends)
        ends += explore([x for x in ends if not spikes.collapsed(x)] or ends, seen)[0]
        if best_of(ends) is before:
            break
    if spiked and not (best := best_of(ends)).unbounded and (spike := spikes.at_a_bound(best)):
        ends = [spike]
    return _judged(ends)


@np.errstate(all="ignore")
def checked(maximum: Maximum, seen: Sequence[np.ndarray]) -> Maximum:
    """The maximum; or if any of these rows of inputs lies higher, the one found from there."""
    peak = maximum.peak
    if not peak or peak.unbounded or (peak.density.unimodal and not peak.density.target.spikes):
        return maximum
    density = peak.density
    thinned = [rows[:: math.ceil(len(rows) / affordable(density))] for rows in seen]
    points = density.located(np.vstack(thinned))
    values = density.values(points)
    if not values.max() > peak.value + (tol.TIE if peak.isolated else tol.NOISY_TIE):
        return maximum
    ends = [*maximum.ends, optimise(density, points[values.argmax()])]
    return maximum if best_of(ends) is peak else _judged(ends)


def _sound(ends: list[Peak]) -> list[Peak]:
    """The ends that may be the answer."""
    first, sound = ends[0], [x for x in ends if not x.failure]
    if first.ridges and not first.unbounded:  # far along a ridge, rounding looks like an exact fit
        sound = [x for x in sound if not (x.unbounded and x.ridges)]
    if first.unbounded and first.density.target.spikes == "tails":  # most values are equal
        return sound
    return [x for x in sound if not spikes.collapsed(x)] or sound


def best_of(ends: list[Peak]) -> Peak:
    """The highest sound end, with ties going to the earlier; unless a failed one got higher."""
    best, *others = _sound(ends) or ends[:1]
    for other in others:
        margin = tol.NOISY_TIE + tol.MARGIN * other.curvature.noise_floor
        if best.isolated and other.isolated:
            margin = tol.TIE
        elif isinstance(other.density, Marginal):  # whose limits are reached without that noise
            margin -= tol.NOISY_TIE - tol.TIE
        elif best.ridges and not other.ridges and other.runs[other.density.log_scale].any():
            margin = -tol.SLOPING  # far out on a log scale, rounding makes a run look like a ridge
        if other.height > best.height + margin + tol.ROUNDING * abs(best.height):
            best = other
    lost = max((x for x in ends if x.failure), key=lambda x: x.value, default=best)
    limit = best.failure or best.runs.any() or best.density.target.spikes
    return lost if lost.value > best.height + tol.NOISY_TIE and not limit else best


def _judged(ends: list[Peak]) -> Maximum:
    best = best_of(ends)
    others = [x for x in _sound(ends) if best.isolated and x.isolated and x is not best]
    return judge(best, distinct([best, *others])[1:], ends)


def feasible(density: Density, u: np.ndarray) -> np.ndarray:
    """The start, or a point near it where the density is positive."""
    rng, free = np.random.default_rng(0), density.searched
    for spread in [0, *tol.FEASIBLE_SPREADS]:
        points = np.tile(u, (tol.FEASIBLE_POINTS if spread else 1, 1))
        width = np.where(density.log_scale, 2 * np.log1p(spread), spread * (1 + np.abs(u)))
        points[:, free] += width[free] * rng.normal(size=(len(points), len(free)))
        values, slopes = density(points)
        values[~np.isfinite(slopes[:, free]).all(axis=1)] = -np.inf
        if np.isfinite(values.max()):
            return points[values.argmax()]
    return u


def _from_start(
    density: Density, u: np.ndarray, quick: bool, frame: np.ndarray | None
) -> list[Peak]:
    """Where Newton's method ends from the start, and from where `pm.find_MAP` takes it."""
    if isinstance(density, Marginal):  # which has a search of its own
        quick, frame = True, None
    at_once = quick or not len(density.searched) or not np.isfinite(density.value(u))
    ends = [optimise(density, u, frame=frame)] if at_once else []
    if ends and not (ends[0].failure and np.isfinite(density.value(u))):
        return ends
    searched = _find_map(density, u)
    ends.append(optimise(density, searched))
    if searched is u or quick or (ends[0].regular and not density.target.extra_starts):
        return ends
    # L-BFGS may leap to where the density is flat; only a walk there shows what that means.
    walked = optimise(density, u)
    return [*ends, walked] if walked.failure or ends[0].regular else [walked, *ends]


class _Compiled(Op):
    """The compiled density as a node of a PyMC model, so that `pm.find_MAP` compiles nothing."""

    def __init__(self, density: Density, centre: np.ndarray, frame: np.ndarray) -> None:
        self.density, self.centre, self.frame = density, centre, frame

    def make_node(self, z: pt.TensorVariable) -> Apply:
        return Apply(self, [z], [pt.dscalar(), z.type()])

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        (value,), (slope,) = self.density((self.centre + self.frame @ inputs[0])[None])
        outputs[0][0], outputs[1][0] = np.asarray(value), np.nan_to_num(slope) @ self.frame

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        return [cotangents[0] * outputs[1]]


def _find_map(density: Density, u: np.ndarray) -> np.ndarray:
    """Where `pm.find_MAP` goes from u, in rescaled coordinates. Its answer is only a start."""
    library("better_optimize")  # what pm.find_MAP is about to import
    density.focus(u)
    frame = scales(density, u, density.searched)
    with building(cxx=""):  # or PyTensor would build a C module to run this one node
        with pm.Model(model=None) as model:
            pm.Potential("f", _Compiled(density, u, frame)(pm.Flat("z", shape=frame.shape[1]))[0])
        found = pm.find_MAP(
            model=model,
            jitter=False,
            progressbar=False,
            return_inferencedata=False,  # the other form would import ArviZ
            compile_kwargs={"mode": ON_NUMPY},
            maxiter=tol.MOST_LBFGS_STEPS,
        )
    move = frame @ found["z"]
    leapt = np.abs(move[density.log_scale]).max(initial=0) > tol.LONGEST_LEAP
    return u + move if density.value(u + move) > density.value(u) + tol.TIE and not leapt else u
