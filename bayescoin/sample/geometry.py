"""Before sampling: is there a posterior, where is it, and what frame makes it round?"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayescoin.compile.sparsity import TooDense
from bayescoin.compile.target import Target
from bayescoin.compile.transport import Sparse, Transport
from bayescoin.compile.whitening import Whitening
from bayescoin.errors import listed
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import scales
from bayescoin.optimise.density import Density
from bayescoin.optimise.explore import distinct, explore
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.local import optimise
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.newton import climb
from bayescoin.optimise.peak import WALL, Peak
from bayescoin.optimise.search import feasible
from bayescoin.optimise.spikes import collapsed
from bayescoin.sample.modes import Mode, Modes, weigh

DECAY = 0.05  # a tail whose log mass falls by less for each log unit holds infinite mass
TAIL_STEP, TAIL_STEPS, MOST_TAILS = 3.0, 4, 10  # such a tail is followed for 12 log units
# How far a density departs from its normal is judged at so many points, a little wider than that.
DEPARTURE_POINTS, DEPARTURE_WIDTH = 32, 1.5
NORMAL_WITHIN, ROUND_WITHIN = 0.05, 0.7  # in log density, for each coordinate
HIERARCHY_WITHIN = 2.0  # in all: its many latents would hide a funnel in one scale
# So many latents that the data hold to this share of their own sd keep that sd away from zero.
FEW_FIXED, FIXED = 3, 0.3


class NoPosterior(Exception):
    """Its arguments are a finding's code and the reason."""

    CODES = "improper_posterior", "not_sampled"


class Tuning(NamedTuple):
    steps: int
    accept: float  # the share of proposals to aim at


# On a normal, only the step size is left to find, and 0.65 is best (Beskos and others, 2013).
NORMAL, ROUND, UNEVEN = Tuning(75, 0.65), Tuning(200, 0.8), Tuning(500, 0.9)
SEVERAL_SCALES = Tuning(500, 0.95)  # a spline follows one scale, and none how two interact


class Geometry(NamedTuple):
    density: Density
    transport: Transport | Whitening  # from the z that NUTS runs on
    tuning: Tuning = UNEVEN


@np.errstate(all="ignore")
def survey(
    target: Target, mode: Maximum | None, likelihood: float = 1.0
) -> tuple[list[Geometry], Modes | None]:
    """A geometry for each mode to draw from, heaviest first; and if several, their masses.

    It starts from the MAP. With likelihood 0 it surveys the prior.
    """
    inputs, frame = target.starts[0] if likelihood else target.centre, None
    if mode and (peak := mode.peak):
        target, inputs = _inside_walls(peak), np.where(peak.runs != 0, target.centre, peak.inputs)
        frame = peak.frame if peak.isolated and not peak.corners.any() else None
    if (angles := target.circular & np.isinf(target.support[0])).any():  # one turn holds all mass
        target = replace(
            target, support=np.where(angles, [inputs - np.pi, inputs + np.pi], target.support)
        )
    density = Density(target, 1.0, True, likelihood)
    try:
        density = Marginal(target, 1.0, True) if target.latent.any() else density
    except TooDense:
        return [_untuned(density, feasible(density, density.inside(inputs)))], None
    start = feasible(density, density.inside(inputs))
    top = optimise(density, start, frame=None if isinstance(density, Marginal) else frame)
    if (open_ := _improper(top, start)).any():
        names = np.array(target.labels)[target.over_sources(open_)]
        raise NoPosterior(
            "improper_posterior",
            f"The posterior is improper: its mass is infinite along {listed(names)}, so there are"
            " no draws. Give proper priors; for an exact fit, a known sigma or a prior that is"
            " zero at 0.",
        )
    peaks, thorough = [], True
    if not density.unimodal:  # with the Jacobian, the modes are not those of the MAP's search
        seen = [density.inside(end.inputs) for end in mode.ends] if mode else []
        ends, thorough = explore([top], seen)
        peaks = distinct([x for x in (top, *ends) if x.isolated and (x is top or not collapsed(x))])
    # Only a mode above where a failed climb ended can stand in for it.
    peaks = [x for x in peaks if top.isolated or x.height > top.value] or [top]
    modes = weigh(density, [_mode(x, start) for x in peaks], thorough)
    if isinstance(density, Marginal):
        density = _as_the_data_suit(density, modes.each[0].centre)
    several, sampled = len(modes.each) > 1, modes.each if modes.reliable else modes.each[:1]
    smooth = top.regular and not top.corners.any() and not several
    return [_geometry(density, x, smooth) for x in sampled], modes if several else None


def _as_the_data_suit(density: Marginal, u: np.ndarray) -> Marginal:
    """With those latents centred of which the data all but fix a few."""
    _, at, hessian = density.integrate(u)
    if not hessian:
        return density
    variances, target = np.ones(density.size), density.target
    variances[density.inner] = hessian.covariance[density.joint.coupled.diagonal]
    each = target.switched.items()
    if strong := [name for name, own in each if (variances[own] < FIXED**2).sum() >= FEW_FIXED]:
        with suppress(TooDense):
            other = Marginal(target.centred(strong), 1.0, True)
            (inputs,) = other.target.inputs(density.declared(at.u[None]))
            other.mode = other.inside(inputs)[other.inner]
            return other
    return density


def _inside_walls(peak: Peak) -> Target:
    """The target with each wall that the MAP rests on made a bound, which NUTS cannot hit."""
    density, target, support = peak.density, peak.density.target, peak.density.target.support.copy()
    for j in np.flatnonzero((peak.corners == WALL) & ~target.transformed):
        above = peak.u.copy()
        above[j] += tol.WIDER_GAP * density.ulp(peak.u)[j] + tol.LAST_DIGIT
        support[int(not np.isfinite(density.value(above))), j] = peak.inputs[j]
    return target if (support == target.support).all() else replace(target, support=support)


def _log_mass(top: Peak) -> float:
    """Laplace's estimate, over the slice that the peak's columns span."""
    return np.nan if top.failure else top.value + top.log_volume


def _improper(top: Peak, start: np.ndarray) -> np.ndarray:
    """The coordinates along which the mass does not die away."""
    density, proper, free = top.density, top.density.target.proper, top.density.searched
    if top.ridges and not proper and (open_ := np.any(top.ridges, axis=0)).any():
        return open_
    if top.earlier is not None and (top.unbounded or not proper):
        distance = np.abs(top.u - top.earlier)[density.log_scale].max(initial=1.0)
        ahead, behind = (_log_mass(climb(density, u, top.free)) for u in (top.u, top.earlier))
        if not ahead - behind < -DECAY * distance:
            return top.runs != 0
    # Under flat priors a mode proves nothing: the far tail of a scale can still hold all the mass.
    tails = [] if proper else free[density.bounded[free] & (density.upper[free] == np.inf)]
    for j in tails[:MOST_TAILS]:
        masses, u, way = [], top.u if top.isolated else start, np.arange(density.size) == j
        for _ in range(TAIL_STEPS):
            u = climb(density, u + TAIL_STEP * way, free[free != j]).u
            masses.append(_log_mass(climb(density, u, free[free != j])))
        if masses[-1] - masses[-2] > -DECAY * TAIL_STEP:
            return way
    return np.zeros(density.size, dtype=bool)


def _mode(peak: Peak, start: np.ndarray) -> Mode:
    """The peak with a frame for every coordinate, even where it is no smooth maximum."""
    density, free, logs = peak.density, peak.density.searched, peak.density.log_scale
    if not peak.isolated:  # no usable mode: hold the scales at the prior's middle
        start = np.where(logs, density.inside(density.target.centre), start)
        peak = climb(density, feasible(density, start), free[~logs[free]])
    if peak.failure:
        peak = climb(density, start, free[:0])
    columns = [peak.whitening()]
    if len(others := np.setdiff1d(free, peak.free[~peak.soft])):
        longest = np.where(logs, 1, np.inf)[:, None]
        columns.append(np.minimum(scales(density, peak.u, others), longest))
    return Mode(peak.u, np.hstack(columns))


def _geometry(density: Density, mode: Mode, smooth: bool) -> Geometry:
    if not isinstance(density, Marginal):
        linear = Whitening(*mode)
        return Geometry(density, linear, _tuning(density, linear) if smooth else UNEVEN)
    from bayescoin.sample import latents  # only a hierarchy should pay for importing splines

    if not (found := latents.transport(density, *mode)):
        return _untuned(density.whole, mode.centre)
    large = density.target.cost > tol.SMALL_COST  # or care costs nothing
    if smooth and large and _departure(density.whole, found) < HIERARCHY_WITHIN:
        return Geometry(density.whole, found, ROUND)
    return Geometry(density.whole, found, SEVERAL_SCALES if found.splines[1:] else UNEVEN)


def _untuned(density: Density, centre: np.ndarray) -> Geometry:
    """The frame is left to NUTS's own tuning."""
    free = np.flatnonzero(density.free)
    frame = Sparse(free, np.arange(len(free)), np.ones(len(free)))
    return Geometry(density, Transport.linear(centre, frame, len(free)))


def _tuning(density: Density, linear: Whitening) -> Tuning:
    departure = _departure(density, linear) / max(linear.dimension, 1) ** 0.5
    return NORMAL if departure < NORMAL_WITHIN else ROUND if departure < ROUND_WITHIN else UNEVEN


def _departure(density: Density, transport: Transport | Whitening) -> float:
    """The sd of the log density's difference from a standard normal's, in the sampler's z."""
    addresses, _alive = transport.packed()
    context, size = np.append(density.context, addresses), transport.dimension
    points = DEPARTURE_WIDTH * np.random.default_rng(0).normal(size=(DEPARTURE_POINTS, size))
    values, slopes = np.empty((len(points), 1)), np.empty(size)
    function = transport.compiled()[0].ctypes
    for z, value in zip(points, values, strict=True):
        function(size, *map(np.ctypeslib.as_ctypes, (z, slopes, value, context)))
    density.raise_errors()
    return float(np.std(values[:, 0] + (points**2).sum(axis=1) / 2))
