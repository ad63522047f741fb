"""The marginal likelihood: exact where the prior is conjugate, else by bridge sampling."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, gammaln, logsumexp

from bayescoin.analysis.conjugate import Exact
from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.explore import distinct, explore
from bayescoin.engine.geometry import Survey, survey
from bayescoin.engine.newton import scales
from bayescoin.engine.optimum import optimise
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.sampler import Settings, sample
from bayescoin.engine.target import Target
from bayescoin.errors import InputError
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
        return Evidence(density.values(u[0, :1])[0] + density.constant, 0.0)
    fitting, kept = (x.reshape(-1, density.size) for x in (u[:, :half], u[:, half:]))
    if len(fitting) < 4 * len(free):
        raise InputError(
            f"Bridge sampling of {len(free):,} parameters needs at least {8 * len(free):,} draws in"
            " all."
        )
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
    effective = min(float(array_stats().ess(below.reshape(len(u), -1), method="mean")), len(kept))
    error = (
        above.var() / above.mean() ** 2 / len(fresh) + below.var() / below.mean() ** 2 / effective
    )
    return Evidence(float(total + density.constant), float(np.sqrt(error)))


def integral(land: Survey, inputs: np.ndarray | None, settings: Settings) -> Evidence:
    """The log integral of a surveyed density, from its chains if there are any yet.

    NaN if it is infinite, or has several modes whose masses are not known.
    """
    if land.modes and land.modes.reliable:
        return Evidence(land.modes.log_mass, land.modes.error)
    if land.modes or land.improper:
        return Evidence(np.nan, np.nan)
    (geometry,) = land.geometries
    inputs = sample(geometry, settings).inputs if inputs is None else inputs
    return bridge(geometry.density, inputs, settings.seed)


def prior_alone(target: Target) -> Target:
    """Latent densities count as likelihood, so without it the latents must be held."""
    support = np.where(target.latent, target.centre, target.support)
    return replace(target, support=support, latent=np.zeros_like(target.latent))


def _closed(target: Target, mode: Verdict, exact: Exact) -> float:
    """Prior × likelihood over the posterior's own density, at the posterior mean."""
    density = Density(target)
    if exact.family == "norm":
        assert mode.found is not None
        volume = mode.found.best.peak.log_volume
        return mode.log_density + volume + len(mode.values) * np.log(2 * np.pi) / 2
    mean = exact.marginal().mean()
    if len(mean) == 1:
        inputs, own = mean, exact.marginal(0).logpdf(mean[0])
    else:
        inputs = (np.log(mean) - np.log(mean).mean())[:-1]
        own = (
            gammaln(exact.first.sum())
            - gammaln(exact.first).sum()
            + (exact.first - 1) @ np.log(mean)
        )
    return density.values(density.unconstrain(inputs[None]))[0] + density.constant - own


def evidence(
    problem: Any, mode: Verdict, posterior: Posterior, exact: Exact | None, settings: Settings
) -> Evidence:
    if problem.no_evidence:
        raise InputError(
            f"The evidence has no meaning here: {problem.no_evidence}. Give proper priors that "
            "were chosen without the data, or compare by LOO."
        )
    target = problem.target
    if exact:
        return Evidence(float(_closed(target, mode, exact)), 0.0)
    whole = integral(survey(target, mode.found), posterior.inputs, settings)
    if np.isnan(whole.log):
        raise InputError(
            "The evidence is not given: the posterior has several modes, and the mass of each could"
            " not be measured. Use priors or an ordering that leave one, or compare by LOO."
        )
    mass = (
        Evidence(target.log_mass(), 0.0)
        if target.log_mass
        else integral(survey(prior_alone(target), None, 0.0), None, settings)
    )
    if np.isnan(mass.log):
        raise InputError(
            "The evidence has no meaning here: the prior is improper, or its total is not known."
            " Give proper priors."
        )
    return Evidence(whole.log - mass.log, float(np.hypot(whole.se, mass.se)))


def log_marginal(
    target: Target,
    j: int,
    value: float,
    likelihood: float,
    inputs: np.ndarray | None,
    settings: Settings,
) -> float:
    """The log marginal density of coordinate j at a value, as a ratio of two integrals.

    Unlike a kernel estimate it stays right far from the draws (`inputs`, if there are any yet).
    """
    support = target.support.copy()
    support[:, j] = value
    pinned = replace(target, support=support)
    whole = Density(target, 1.0, True, likelihood)
    u = whole.inside(target.centre if inputs is None else np.median(inputs, axis=(0, 1)))
    if _independent(whole, u, j):
        return Density(pinned, 1.0, True, likelihood).values(u[None])[0] - _quadrature(whole, u, j)
    total = integral(survey(target, None, likelihood), inputs, settings)
    return integral(survey(pinned, None, likelihood), None, settings).log - total.log


def _independent(density: Density, u: np.ndarray, j: int) -> bool:
    move = np.random.default_rng(0).uniform(0.1, 0.3, len(u)) * np.where(
        density.bent, 1, 1 + np.abs(u)
    )
    alone = move * (np.arange(len(u)) == j)
    values = density.values(u + np.array([0 * move, alone, move - alone, move]))
    return bool(abs(values @ [1, -1, -1, 1]) <= 1e-12 * (1 + np.abs(values).max()))


def _quadrature(density: Density, u: np.ndarray, j: int) -> float:
    """The log integral along one coordinate. NaN if its tails do not die away.

    Each peak gets a grid that is fine near it, and a point counts less where the others' are fine.
    """
    target, alone = density.target, np.arange(density.size) == j
    support = np.where(alone, target.support, density.constrain(u[None])[0][0])
    line = Density(replace(target, support=support), 1.0, True, density.weights[0])
    free, top = line.searched, optimise(line, u, line.searched)
    if not top.regular:
        return np.nan
    others = [] if line.unimodal else explore(line, [top]).ends
    peaks = distinct(line, [top, *(x for x in others if x.regular)])
    centres = np.array([[x.u[j]] for x in peaks])
    widths = np.array([scales(line, x.u, free)[j] for x in peaks])
    t, step = np.linspace(-24, 24, 9601, retstep=True)
    places = np.sort(centres + widths * np.sinh(t), axis=None)
    places = places[np.abs(places - top.u[j]) < (700 if density.bent[j] else np.inf)]
    crowding = (1 / (step * np.hypot(widths, places - centres))).sum(axis=0)
    terms = density.values(np.where(alone, places[:, None], u)) - np.log(crowding)
    return float(logsumexp(terms)) if max(terms[0], terms[-1]) < terms.max() - 10 else np.nan
