"""Findings on what the priors did to the estimates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bayescoin.analysis.pipeline import Finding, Solution
from bayescoin.errors import listed
from bayescoin.optimise.density import Density
from bayescoin.optimise.peak import Peak

MOST_NAMED = 4
SMALL_PULL = 0.1  # in posterior sd: a smaller move is not named
CONFLICT = 0.003  # the chance of so great a distance between prior and data, as beyond three sd
CLEAR = 3.0  # standard errors from zero at which the data plainly show an effect


def worst(sizes: np.ndarray, above: float) -> list[int]:
    sizes = np.nan_to_num(np.abs(sizes), posinf=0.0)
    return [int(i) for i in np.argsort(-sizes, kind="stable") if sizes[i] > above]


def worst_parameters(fit: Solution, sizes: np.ndarray, above: float) -> list[int]:
    """The same, with latents after all the others."""
    labels, latent = fit.problem.labels, fit.problem.latent_labels
    return sorted(worst(sizes, above), key=lambda i: labels[i] in latent)


def pair(first: float, second: float) -> tuple[str, str]:
    """Both with enough digits to tell them apart."""
    size = max(abs(first), abs(second))
    digits = int(np.clip(3 + np.log10(size / abs(first - second)), 3, 15))
    digits = max(digits, min(len(f"{size:.0f}"), 7))  # 1780, not 1.78e+03
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def in_conflict(loss: Any, parameters: int) -> Any:
    """Whether likelihood and prior give up more log density at the MAP than chance explains.

    Under normal theory, twice that loss is the data's squared distance from the prior's guess.
    """
    return np.isfinite(loss) & (chdtrc(parameters, np.maximum(2 * loss, 0)) < CONFLICT)


def _shortfall(peak: Peak, masks: np.ndarray) -> np.ndarray:
    """How much higher the log prior is with each row's coordinates moved to its middle."""
    prior = Density(peak.density.target, likelihood=0.0)
    u, middle = prior.inside(peak.inputs), prior.inside(prior.target.centre)
    here, *there = prior.values(np.vstack([u, np.where(masks, middle, u)]))
    return np.maximum(np.nan_to_num(there - here, posinf=0.0), 0.0)


@np.errstate(all="ignore")
def conflicts(fit: Solution) -> Iterator[Finding]:
    if not (top := (mode := fit.mode).peak):
        return
    target, mle = top.density.target, fit.mle
    for label, j, value in zip(target.labels, target.coordinate, mode.values, strict=False):
        if j >= 0 and not top.density.free[j]:
            message = f"The prior holds {label} at {value:.6g}: no data can move it."
            yield Finding("point_prior", label, f"{message} The MLE shows what the data say.")
    if not (mle.peak and np.isfinite(mle.log_density - mode.log_density)):
        return
    given_up = mle.peak.value - mle.peak.density.value(mle.peak.density.located(top.inputs))
    if in_conflict(given_up + _shortfall(top, ~target.latent)[0], (~target.latent).sum()):
        # A scale that grows to absorb the conflict is not its cause: judge at the data's answer.
        outer, own = np.flatnonzero(~target.latent), np.zeros(top.density.size)
        own[outer] = _shortfall(mle.peak if mle.status == "ok" else top, top.density.axes(outer).T)
        blame = target.over_sources(own)
        moved = np.nan_to_num(((mode.values - mle.values) / mle.se)[: len(blame)] ** 2)
        at = np.argmax(np.where(blame > 0.5, blame + moved, 0) if blame.max() > 0.5 else moved)
        message = (
            f"The prior and the data conflict, most over {target.labels[at]}: the data alone give"
            f" {mle.values[at]:.4g}, which the prior makes very unlikely. Check the prior's units"
            " and width, and see sensitivity()."
        )
        yield Finding("prior_conflict", target.labels[at], message)


def too_narrow(fit: Solution) -> Iterator[Finding]:
    """A default prior that moves an estimate which the data determine well."""
    labels, priors = list(fit.problem.priors), fit.problem.priors.values()
    default = np.array([prior.origin != "given" for prior in priors], dtype=bool)
    before, se, after, sd = fit.points[: len(labels)].T
    sd = fit.posterior.flat[:, : len(labels)].std(axis=0) if fit.posterior else sd
    with np.errstate(all="ignore"):
        pull = np.abs(after - before) / sd
        # Through correlations, the user's own priors can move it as far as their own parameters.
        own_doing = np.maximum(pull - np.sqrt(np.nansum(pull[~default] ** 2)), 0)
    determined = (se < 2 * sd) | (np.abs(before) > CLEAR * se)
    if fit.mle.status == "boundary" and fit.problem.roles.latent:
        # In a singular fit, the sds' errors take the edge for known, and so are far too small.
        determined &= np.isinf([x.lower for x in fit.problem.parameters for _ in x.labels])
    if moved := worst(np.where(default & determined, own_doing, 0), 1.0):
        start, end = pair(before[at := moved[0]], after[at])
        message = (
            f"The default prior is too narrow for these data: it moves {labels[at]} from {start} to"
            f" {end}, {pull[at]:.1f} posterior sd. Give wider priors of your own to"
            f" {listed((labels[i] for i in moved), MOST_NAMED)}."
        )
        yield Finding("default_prior", labels[at], message)


def pulls(fit: Solution, table: dict[str, np.ndarray]) -> Iterator[Finding]:
    labels, pull = fit.problem.labels, np.abs(table["prior_pull"])
    for i in (moved := worst_parameters(fit, pull, SMALL_PULL)[:MOST_NAMED]):
        start, end = pair(table["mle"][i], table["map"][i])
        move = f"from {start} (MLE) to {end} (MAP), {pull[i]:.2f} posterior sd"
        yield Finding("prior_pull", labels[i], f"The prior moved {labels[i]} {move}.")
    # Without an MLE, the prior may have done everything.
    if len(rest := np.delete(pull, moved)) and np.isfinite(rest).all():
        most = max(np.ceil(100 * rest.max() - 1e-4) / 100, 0.01)
        move = f"no {'other ' * bool(moved)}estimate by more than {most:.2f} posterior sd"
        yield Finding("prior_pull", None, f"The prior moved {move}.")
    if fit.exact and 0 < (weight := fit.exact.weight) < 1:
        shares = f"{weight:.1%} the MLE and {1 - weight:.1%} the prior's mode"
        yield Finding("prior_weight", labels[0], f"The MAP is a weighted mean: {shares}.")
