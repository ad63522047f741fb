"""The marginal likelihood: exact where the prior is conjugate, else by bridge sampling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logsumexp

from bayescoin.analysis.result import Result
from bayescoin.compile.target import Target
from bayescoin.errors import LOCK, InputError, listed
from bayescoin.optimise.curvature import scales
from bayescoin.optimise.density import Density
from bayescoin.optimise.explore import distinct, explore
from bayescoin.optimise.local import optimise
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.base import Problem
from bayescoin.problem.closed_forms import Exact
from bayescoin.sample.geometry import NoPosterior, survey
from bayescoin.sample.nuts import Settings, sample
from bayescoin.sample.posterior import Posterior
from bayescoin.startup import array_stats


class Evidence(NamedTuple):
    log: float
    se: float


@np.errstate(all="ignore")
def bridge(density: Density, inputs: np.ndarray, seed: int) -> Evidence:
    """The log integral of a density, from its chains: Meng and Wong's bridge to a fitted normal.

    The first half of each chain fits the normal and the second half enters the estimate, which
    keeps it unbiased. The error allows for the chains' autocorrelation.
    """
    free, half = np.flatnonzero(density.free), inputs.shape[1] // 2
    u = density.located(inputs)
    if not len(free):
        return Evidence(density.value(u[0, 0]) + density.constant, 0.0)
    fitting, kept = (x.reshape(-1, density.size) for x in (u[:, :half], u[:, half:]))
    if len(fitting) < 4 * len(free):
        needed = f"at least {8 * len(free):,} draws in all"
        raise InputError(f"Bridge sampling of {len(free):,} parameters needs {needed}.")
    centre = fitting.mean(axis=0)
    root = np.linalg.qr((fitting - centre)[:, free] / np.sqrt(len(fitting) - 1), mode="r")
    fresh = np.tile(centre, (2 * len(kept), 1))
    fresh[:, free] += np.random.default_rng([seed, 2]).normal(size=(len(fresh), len(free))) @ root
    volume = np.log(np.abs(root.diagonal())).sum() + len(free) * np.log(2 * np.pi) / 2

    def ratio(points: np.ndarray) -> np.ndarray:
        z = solve_triangular(root, (points - centre)[:, free].T, trans="T")
        return density.values(points) + (z**2).sum(axis=0) / 2 + volume

    ours, theirs = ratio(kept), ratio(fresh)
    odds, total = np.log(len(kept) / len(fresh)), np.median(ours)
    for _ in range(200):
        above, below = expit(theirs - total + odds), expit(total - ours - odds)
        total += (change := np.log(above.sum() / below.sum()))
        if not abs(change) > 1e-10:
            break
    with LOCK:  # as in `diagnose`
        effective = float(array_stats().ess(below.reshape(len(u), -1), method="mean"))
    effective = min(effective, len(kept))
    error = (above / above.mean()).var() / len(fresh) + (below / below.mean()).var() / effective
    return Evidence(float(total + density.constant), float(np.sqrt(error)))


def integral(
    target: Target,
    likelihood: float,
    draws: Posterior | None,
    settings: Settings,
    mode: Maximum | None = None,
) -> Evidence:
    """Of the posterior or the prior, from its `draws` if there are any yet.

    NaN if it is infinite, or has several modes whose masses are not known.
    """
    try:
        (geometry, *_), modes = survey(target, mode, likelihood)
        if modes:
            return Evidence(*(modes.log_mass, modes.error) if modes.reliable else (np.nan, np.nan))
        inputs = draws.inputs if draws else sample(geometry, settings).inputs
    except NoPosterior:
        return Evidence(np.nan, np.nan)
    if draws and target.switched:  # their run may have centred other latents
        values = draws.flat[:, : len(target.labels)]
        own = geometry.density.target.inputs(values).reshape(inputs.shape)
        inputs = np.where(target.latent, own, inputs)
    return bridge(geometry.density, inputs, settings.seed)


def prior_alone(target: Target) -> Target:
    """Latent densities count as likelihood, so without it the latents must be held."""
    support = np.where(target.latent, target.centre, target.support)
    return replace(target, support=support, latent=np.zeros_like(target.latent))


def _closed(target: Target, mode: Maximum, exact: Exact) -> float:
    """Prior × likelihood over the posterior's own density, at the posterior mean."""
    from scipy import stats

    if exact.family == "norm" and mode.peak:
        return mode.log_density + mode.peak.log_volume + len(exact.first) * np.log(2 * np.pi) / 2
    density, mean = Density(target), exact.marginal().mean()
    own = exact.marginal().logpdf(mean).sum()
    own = stats.dirichlet.logpdf(mean, exact.first) if target.simplexes else own
    (inputs,) = target.program.inputs(target.values, [mean])
    return density.value(density.unconstrain(inputs)) + density.constant - own


def _why_meaningless(problem: Problem) -> str:
    if names := listed(problem.improper):
        return f"the prior on {names} is improper"
    if names := listed(problem.scaled):
        return f"the default prior on {names} is scaled to the data, which counts them twice"
    names = listed(problem.roles.unmarked)
    return names and f"the Potential {names} is not marked as prior or likelihood"


def evidence(fit: Result) -> Evidence:
    problem, mode, draws = fit.problem, fit.maxima[1.0], fit.draws
    problem.require_gradient("The evidence")
    if why := _why_meaningless(problem):
        remedy = "Give proper priors that were chosen without the data, or compare by LOO."
        raise InputError(f"The evidence has no meaning here: {why}. {remedy}")
    if fit.exact:
        return Evidence(float(_closed(problem.target, mode, fit.exact)), 0.0)
    whole = integral(target := problem.target, 1.0, draws, fit.settings, mode)
    if np.isnan(whole.log):
        raise InputError(
            "The evidence is not given: the posterior has several modes, and the mass of each could"
            " not be measured. Use priors or an ordering that leave one, or compare by LOO."
        )
    # Ordering a prior, or adding a Potential to it, changes its total by an unknown factor.
    ordered = any(t and t.name in ("ordered", "chain") for t in target.program.transforms.values())
    if ordered or problem.roles.prior_terms:
        mass = integral(prior_alone(target), 0.0, None, fit.settings)
    else:
        cuts = (prior.log_mass(x.lower, x.upper) for x in problem.parameters for prior in x.prior)
        mass = Evidence(sum(cuts), 0.0)
    if np.isnan(mass.log):
        why = "the prior is improper, or its total is not known"
        raise InputError(f"The evidence has no meaning here: {why}. Give proper priors.")
    return Evidence(whole.log - mass.log, float(np.hypot(whole.se, mass.se)))


def log_marginal(
    target: Target, j: int, value: float, draws: Posterior | None, settings: Settings
) -> float:
    """Coordinate j's log density at a value: the posterior's, given its `draws`; else the prior's.

    It is a ratio of two integrals, so unlike a kernel estimate it stays right far from the draws.
    """
    likelihood, alone = float(bool(draws)), np.arange(len(target.centre)) == j
    pinned = replace(target, support=np.where(alone, value, target.support))
    whole = Density(target, 1.0, True, likelihood)
    u = whole.inside(np.median(draws.inputs, axis=(0, 1)) if draws else target.centre)
    sizes = np.where(whole.log_scale, 1, 1 + np.abs(u))
    move = sizes * np.random.default_rng(0).uniform(0.1, 0.3, len(u))
    corners = whole.values(u + move * np.array([0 * alone, alone, ~alone, alone | True]))
    if abs(corners @ [1, -1, -1, 1]) <= 1e-12 * (1 + np.abs(corners).max()):  # it is independent
        return Density(pinned, 1.0, True, likelihood).value(u) - _quadrature(whole, u, alone)
    total = integral(target, likelihood, draws, settings)
    return integral(pinned, likelihood, None, settings).log - total.log


def _quadrature(density: Density, u: np.ndarray, alone: np.ndarray) -> float:
    """The log integral along one coordinate. NaN if its tails do not die away.

    Each peak gets a grid that is fine near it, and a point counts less where the others' are fine.
    """
    support = np.where(alone, density.target.support, density.constrain(u)[0])
    line = Density(replace(density.target, support=support), 1.0, True, density.likelihood)
    if not (top := optimise(line, u)).isolated:
        return np.nan
    others = [] if line.unimodal else explore([top])[0]
    peaks = distinct([top, *(x for x in others if x.isolated)])
    centres = np.array([x.u[alone] for x in peaks])
    widths = np.array([scales(line, x.u, line.searched).sum(axis=0) for x in peaks])
    t, step = np.linspace(-24, 24, 9601, retstep=True)
    places = np.sort(centres + widths * np.sinh(t), axis=None)
    places = places[np.abs(places - centres[0]) < (700 if line.log_scale[alone] else np.inf)]
    crowding = (1 / (step * np.hypot(widths, places - centres))).sum(axis=0)
    terms = density.values(np.where(alone, places[:, None], u)) - np.log(crowding)
    return float(logsumexp(terms)) if max(terms[0], terms[-1]) < terms.max() - 10 else np.nan
