"""Find the best optimum: `pm.find_MAP` searches, Newton steps verify, and other starts compete."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayescoin.engine.density import Density
from bayescoin.engine.limits import Optimum
from bayescoin.engine.newton import scales
from bayescoin.engine.optimum import optimise
from bayescoin.errors import hushed
from bayescoin.startup import library


@dataclass(frozen=True)
class Found:
    density: Density
    best: Optimum
    rivals: list[Optimum]  # other local maxima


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


def _find_map(density: Density, u: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Where `pm.find_MAP` goes from u, searching this density in rescaled coordinates."""
    library("better_optimize")  # what pm.find_MAP is about to import
    density.focus(u)
    frame = scales(density, u, free)
    with hushed(), np.errstate(all="ignore"):
        # whatever it reports, its answer is only a start
        with pm.Model(model=None) as model:
            pm.Potential("density", _Compiled(density, u, frame)(pm.Flat("z", shape=len(free)))[0])
        found = pm.find_MAP(
            model=model,
            jitter=False,
            progressbar=False,
            return_inferencedata=False,  # the other form would import ArviZ
            compile_kwargs={"mode": "FAST_COMPILE"},
            maxiter=200,
        )
    end = u + frame @ found["z"]
    before, after = density.values(np.array([u, end]))
    leapt = np.abs(end - u)[density.bent].max(initial=0) > 30  # to the end of floating point
    return end if after > before + 1e-6 and not leapt else u


def feasible(density: Density, u: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The start, or a point near it where the density is positive."""
    rng = np.random.default_rng(0)
    for spread in [0, *10.0 ** np.arange(0, 10)]:
        points = np.tile(u, (64 if spread else 1, 1))
        width = np.where(density.bent[free], 2 * np.log1p(spread), spread * (1 + np.abs(u[free])))
        points[:, free] += width * rng.normal(size=(len(points), len(free)))
        values, slopes = density(points)
        values[~np.isfinite(slopes[:, free]).all(axis=1)] = -np.inf
        if np.isfinite(values.max()):
            return points[values.argmax()]
    return u


def _scattered(density: Density, start: np.ndarray, best: np.ndarray, free: np.ndarray) -> list:
    """Seeded starts around the first one, after the best point's mirror image."""
    count = density.target.extra_starts
    points = np.tile(start, (count, 1))
    size = np.maximum(np.abs(start), np.abs(np.nan_to_num(best)))
    width = np.where(
        density.bent,
        1.5,
        np.where(size > 0, size, np.minimum(3 * scales(density, best, free).sum(axis=1), 1)),
    )[free]
    spread = np.resize([1.0, 0.3, 1.0, 3.0], (count, 1))
    points[:, free] += spread * width * np.random.default_rng(1).normal(size=(count, len(free)))
    points[:1] = np.where(density.bent, best, -best)
    return list(points[np.isfinite(density.values(points))])


def _distinct(density: Density, one: Optimum, other: Optimum) -> bool:
    here, there = density.declared(np.array([one.u, other.u]))
    steps = one.u + np.linspace(0, 1, 9)[1:-1, None] * (other.u - one.u)
    valley = density.values(steps).min() < min(one.value, other.value) - 1e-4
    return bool(valley and not np.allclose(here, there, rtol=1e-6, atol=0))


def search(
    density: Density,
    starts: Sequence[np.ndarray],
    *,
    quick: bool = False,
    frame: np.ndarray | None = None,
    scatter: bool = True,
) -> Found:
    """The best optimum from these starts (the kernel's inputs). `quick` goes straight to Newton."""
    free = density.searched
    start = feasible(density, density.inside(starts[0]), free)
    tries = [optimise(density, start, free, frame)] if quick or not len(free) else []
    if (not tries or tries[0].failure) and np.isfinite(density.values(start[None])[0]):
        searched = _find_map(density, start, free)
        tries.append(optimise(density, searched, free))
        # L-BFGS may leap to where the density is flat; only a walk there shows what that means.
        if searched is not start and not quick and not (tries[0].regular and tries[0].peak.regular):
            walked = optimise(density, start, free)
            tries = [*tries, walked] if walked.failure else [walked, *tries]
        elif searched is not start and density.target.extra_starts:
            tries.append(optimise(density, start, free))
    tries = tries or [optimise(density, start, free)]
    others = [density.inside(other) for other in starts[1:]]
    if scatter and density.target.extra_starts and len(free):
        others += _scattered(density, start, max(tries, key=lambda x: x.peak.value).u, free)
    tries += [optimise(density, other, free) for other in others]

    # A start far along a ridge has lost its digits, and takes the rounding for an exact fit.
    sound = [
        x
        for x in tries
        if not x.failure
        and not (x.unbounded and x.ridges and tries[0].ridges and not tries[0].unbounded)
    ]
    if density.target.spikes:
        sound = [x for x in sound if not x.unbounded] or sound
    if not sound:
        return Found(density, tries[0], [])
    best = sound[0]
    for other in sound[1:]:  # a tie goes to the earlier start
        margin = (
            1e-6 if best.regular and other.regular else 1e-3 + 10 * other.peak.blur
        )  # limits are found through noise
        best = other if other.value > best.value + margin + 1e-12 * abs(best.value) else best
    stalled = max((x.peak.value for x in tries if x.failure), default=-np.inf)
    if stalled > best.value + 1e-3 and not best.runs.any() and not density.target.spikes:
        return Found(density, next(x for x in tries if x.peak.value == stalled), [])
    rivals: list[Optimum] = []
    for other in sound:
        if best.regular and other.regular and other is not best:
            rivals += [other] * all(_distinct(density, other, seen) for seen in [best, *rivals])
    return Found(density, best, rivals)
