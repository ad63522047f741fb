"""Before sampling: is there a posterior, where is it, and what frame makes it round?"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayescoin.engine.corners import WALL
from bayescoin.engine.density import Density
from bayescoin.engine.explore import distinct, explore
from bayescoin.engine.laplace import Marginal
from bayescoin.engine.limits import Optimum
from bayescoin.engine.modes import Mode, Modes, weigh
from bayescoin.engine.newton import Peak, climb, scales
from bayescoin.engine.optimum import optimise
from bayescoin.engine.search import Found, collapsed, feasible
from bayescoin.engine.target import Target
from bayescoin.errors import listed


@dataclass(frozen=True)
class Geometry:
    """NUTS runs on z, where u = centre + frame @ z."""

    density: Density
    centre: np.ndarray
    frame: sparse.coo_array
    round: bool  # close to a standard normal in z, so that little is left to adapt


class Survey(NamedTuple):
    geometries: list[Geometry]  # one for each mode to draw from, heaviest first
    modes: Modes | None  # where several hold mass
    improper: str = ""  # why there is no posterior


def _mass(density: Density, u: np.ndarray, peak: Peak) -> float:
    """Laplace's estimate of the log mass of the slice through u that the peak's columns span."""
    top = climb(density, u, peak.free)
    if top.state != "top":
        return np.nan
    return top.value + top.log_volume


def _improper(density: Density, top: Optimum, start: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The coordinates along which the mass does not die away."""
    proper = density.target.proper
    if top.ridges and not proper and (open_ := np.any(top.ridges, axis=0)).any():
        return open_
    if top.behind is not None and (top.unbounded or not proper):
        distance = max(1.0, np.abs(top.u - top.behind)[density.bent].max(initial=0.0))
        ahead, behind = (_mass(density, u, top.peak) for u in (top.u, top.behind))
        if not ahead - behind < -0.05 * distance:
            return top.runs != 0
    # Under flat priors a mode proves nothing: the far tail of a scale can still hold all the mass.
    base = top.u if top.regular else start
    tails = [] if proper else free[density.bounded[free] & (density.upper[free] == np.inf)][:10]
    for j in tails:
        masses, u = [], base.copy()
        for _ in range(4):
            u[j] += 3
            rest = climb(density, u, free[free != j])
            masses.append(_mass(density, u := rest.u.copy(), rest))
        if masses[-1] - masses[-2] > -0.15:
            return np.arange(density.size) == j
    return np.zeros(density.size, dtype=bool)


def _nearly_normal(density: Density, centre: np.ndarray, frame: np.ndarray) -> bool:
    z = 1.5 * np.random.default_rng(0).normal(size=(32, frame.shape[1]))
    return (
        not z.size
        or np.std(density.values(centre + z @ frame.T) + (z**2).sum(axis=1) / 2)
        < 0.7 * z.shape[1] ** 0.5
    )


def _inside_walls(found: Found) -> Target:
    """The target with each wall that the MAP rests on made a bound, which NUTS cannot hit."""
    density, best = found.density, found.best
    target, support = density.target, density.target.support.copy()
    for j in np.flatnonzero((best.corners == WALL) & ~target.tangled):
        beyond = best.u.copy()
        beyond[j] += 64 * density.grain(best.u)[j] + 1e-15
        side = int(not np.isfinite(density.values(beyond[None])[0]))
        support[side, j] = density.constrain(best.u[None])[0][0, j]
    return target if (support == target.support).all() else replace(target, support=support)


def _mode(density: Density, top: Optimum, start: np.ndarray) -> Mode:
    """The top with a frame for every coordinate, even where it is no smooth maximum."""
    peak, free = top.peak, density.searched
    if not top.regular:  # no usable mode: hold the scales at the prior's middle
        start = np.where(density.bent, density.inside(density.target.centre), start)
        peak = climb(density, feasible(density, start, free), free[~density.bent[free]])
    usable = peak.state == "top"
    centre = peak.u if usable else start
    others = np.setdiff1d(free, peak.free[~peak.soft] if usable else [])
    columns = [peak.whitening() if usable else np.zeros((density.size, 0))]
    if len(others):
        longest = np.where(density.bent, 1, np.inf)[:, None]
        columns.append(np.minimum(scales(density, centre, others), longest))
    return Mode(centre, np.hstack(columns))


def _geometry(density: Density, mode: Mode, smooth: bool) -> Geometry:
    frame = sparse.coo_array(mode.frame)
    if not isinstance(density, Marginal):
        return Geometry(density, mode.centre, frame, smooth and _nearly_normal(density, *mode))
    _, (centre,), (sd,) = density.integrate(mode.centre[None])
    latents = sparse.coo_array((sd, (density.inner, np.arange(len(sd)))), (density.size, len(sd)))
    return Geometry(density.joint, centre, sparse.coo_array(sparse.hstack([frame, latents])), False)


def _modes(density: Density, top: Optimum, start: np.ndarray, found: Found | None) -> Modes:
    """Every mode that holds mass. With the Jacobian, these are not those of the MAP's search."""
    peaks, thorough = [], True
    if not density.unimodal:
        seen = [density.inside(found.inputs(end)) for end in found.tries] if found else []
        ends, thorough = explore(density, [top], seen)
        sound = [x for x in (top, *ends) if x.regular and (x is top or not collapsed(density, x))]
        peaks = distinct(density, sound)
    if not top.regular:  # then only a mode above where its climb ended can stand in for it
        peaks = [x for x in peaks if x.value > top.peak.value]
    return weigh(density, [_mode(density, x, start) for x in peaks or [top]], thorough)


@np.errstate(all="ignore")
def survey(target: Target, found: Found | None, likelihood: float = 1.0) -> Survey:
    """The lie of the posterior (or with likelihood 0, of the prior), starting from the MAP."""
    inputs, frame = target.starts[0] if likelihood else target.centre, None
    if found and not found.best.failure:
        target = _inside_walls(found)
        inputs = np.where(found.best.runs != 0, target.centre, found.inputs())
        frame = (
            found.best.peak.frame if found.best.regular and not found.best.corners.any() else None
        )
    latent = target.latent.any()
    density = Marginal(target, 1.0, True) if latent else Density(target, 1.0, True, likelihood)
    free = density.searched
    start = feasible(density, density.inside(inputs), free)
    top = optimise(density, start, free, frame)
    if (open_ := _improper(density, top, start, free)).any():
        names = [n for n, at in zip(target.labels, target.sources, strict=False) if open_[at].any()]
        why = (
            f"The posterior is improper: its mass is infinite along {listed(names)}, so there are"
            " no draws. Give proper priors; for an exact fit, a known sigma or a prior that is"
            " zero at 0."
        )
        return Survey([], None, why)
    modes = _modes(density, top, start, found)
    several = len(modes.each) > 1
    smooth = top.regular and top.peak.regular and not top.corners.any() and not several
    sampled = modes.each if modes.reliable else modes.each[:1]
    return Survey([_geometry(density, x, smooth) for x in sampled], modes if several else None)
