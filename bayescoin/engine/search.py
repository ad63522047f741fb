"""Find the best optimum: `pm.find_MAP` searches, Newton steps verify, and other starts compete."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayescoin.engine.density import Density
from bayescoin.engine.explore import distinct, explore
from bayescoin.engine.graphs import ON_NUMPY, building
from bayescoin.engine.limits import Optimum
from bayescoin.engine.newton import scales
from bayescoin.engine.optimum import optimise
from bayescoin.errors import hushed
from bayescoin.startup import library

TIE, NOISY_TIE = 1e-6, 1e-3  # in log density; a limit is found through rounding noise
# A component on fewer values than this, and so much narrower than the widest, has collapsed.
FEW_VALUES, NARROW = 5, 0.05
MOST_ROUNDS = 3


@dataclass(frozen=True)
class Found:
    density: Density
    best: Optimum
    rivals: list[Optimum]  # other local maxima
    tries: list[Optimum]  # where every climb ended

    def inputs(self, end: Optimum | None = None) -> np.ndarray:
        """The kernel's inputs at an optimum, by default the best."""
        return self.density.constrain((end or self.best).u[None])[0][0]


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
    with building(), hushed(), np.errstate(all="ignore"):
        # whatever it reports, its answer is only a start
        with pm.Model(model=None) as model:
            pm.Potential("density", _Compiled(density, u, frame)(pm.Flat("z", shape=len(free)))[0])
        found = pm.find_MAP(
            model=model,
            jitter=False,
            progressbar=False,
            return_inferencedata=False,  # the other form would import ArviZ
            compile_kwargs={"mode": ON_NUMPY},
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


def _from_start(
    density: Density, start: np.ndarray, quick: bool, frame: np.ndarray | None
) -> list[Optimum]:
    """Where Newton's method ends from the start, and from where `pm.find_MAP` takes it."""
    free = density.searched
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
    return tries or [optimise(density, start, free)]


def collapsed(density: Density, end: Optimum) -> bool:
    """Whether a scale has shrunk onto one value, or a mixture's onto a few that lie close."""
    target = density.target
    if target.spikes != "mixture" or not end.regular:
        return bool(target.spikes) and end.unbounded
    scale = np.flatnonzero((target.natural[0] == 0) & (target.natural[1] == np.inf))
    sizes = density.constrain(end.u[None])[0][0, scale]
    # The log of an sd that rests on n values has the variance 1 / 2n.
    values_held = 0.5 / (end.peak.whitening()[scale] ** 2).sum(axis=1)
    return bool(((values_held < FEW_VALUES) & (sizes < NARROW * sizes.max(initial=0))).any())


def best_of(density: Density, tries: list[Optimum]) -> Found:
    # A start far along a ridge has lost its digits, and takes the rounding for an exact fit.
    sound = [
        x
        for x in tries
        if not x.failure
        and not (x.unbounded and x.ridges and tries[0].ridges and not tries[0].unbounded)
    ]
    # A Student t that collapses from its own start has mostly equal values, and is unbounded.
    if not (density.target.spikes == "tails" and tries[0].unbounded):
        sound = [x for x in sound if not collapsed(density, x)] or sound
    if not sound:
        return Found(density, tries[0], [], tries)
    best = sound[0]
    for other in sound[1:]:  # a tie goes to the earlier start
        margin = TIE if best.regular and other.regular else NOISY_TIE + 10 * other.peak.blur
        # Far along a log-like scale, rounding can hide the rise that another climb saw there.
        explains = best.ridges and not other.ridges and other.runs[density.bent].any()
        margin = -10 * NOISY_TIE if explains else margin
        best = other if other.value > best.value + margin + 1e-12 * abs(best.value) else best
    stalled = max((x.peak.value for x in tries if x.failure), default=-np.inf)
    if stalled > best.value + NOISY_TIE and not best.runs.any() and not density.target.spikes:
        return Found(density, next(x for x in tries if x.peak.value == stalled), [], tries)
    peaks = [best, *(x for x in sound if x.regular and x is not best)] if best.regular else []
    return Found(density, best, distinct(density, peaks)[1:], tries)


def search(
    density: Density,
    seen: Sequence[np.ndarray] = (),
    *,
    quick: bool = False,
    frame: np.ndarray | None = None,
) -> Found:
    """The best optimum. `seen` holds promising inputs, and `quick` goes straight to Newton."""
    free, (first, *others) = density.searched, density.target.starts
    tries = _from_start(density, feasible(density, density.inside(first), free), quick, frame)
    tries += [optimise(density, density.inside(other), free) for other in others]
    found, points = best_of(density, tries), [density.inside(inputs) for inputs in seen]
    # Each new best shows the others' coordinates at values from which further peaks can be seen.
    for _ in range(0 if density.unimodal else MOST_ROUNDS):
        known = [x for x in tries if not collapsed(density, x)] or tries
        tries = tries + explore(density, known, points).ends
        before, found = found, best_of(density, tries)
        if found.best is before.best:
            break
    return found
