"""What a statistician would point out about a fit, in plain words."""

from collections.abc import Iterator

import numpy as np

from bayescoin.analysis import checks, on_groups, on_priors, on_shape
from bayescoin.analysis.pipeline import COLUMNS, Finding, Solution, side_by_side, summary
from bayescoin.errors import counted, listed
from bayescoin.optimise.laplace import Marginal

MOST_DEPARTURE = 1.5  # on a logit scale, that of an sd near 7, which Laplace understates by a third
UNTRUSTWORTHY = set(checks.REMEDIES) | {
    "failed",
    "several_optima",
    "missed_mode",
    "default_prior",
    "improper_posterior",
}
UNTRUSTWORTHY |= {
    "not_sampled",
    "divergences",
    "r_hat",
    "low_ess",
    "not_finite",
    "poor_approximation",
}
# Those that speak of all the labels, and so are made again when there are more.
OF_THE_TABLE = {"prior_pull", "prior_weight", "map_gap", "map_fair", "normal_approximation"}
OF_THE_TABLE |= {"not_finite", "heavy_tails", "resampled", "divergences", "r_hat", "low_ess"}
OF_THE_TABLE |= {"max_treedepth", "draws_ok"}


def findings_of(fit: Solution, brief: bool = False) -> list[Finding]:
    """`brief` keeps to what is wrong, and leaves out what a table of the estimates shows."""
    found = [] if brief else list(checks.findings(fit))
    if not brief and (dropped := fit.problem.heading.dropped):
        rows, were = counted(dropped, "row"), "were" if dropped > 1 else "was"
        found.append(Finding("rows_dropped", None, f"{rows} with a missing value {were} dropped."))
    kinds = (
        _statuses,
        on_groups.singular,
        on_groups.uncentred,
        on_shape.optima,
        _spikes,
        _methods,
        _poor_approximation,
        on_priors.conflicts,
        on_priors.too_narrow,
    )
    found += [finding for kind in kinds for finding in kind(fit)]
    if not fit.posterior:
        return [*found, fit.no_posterior] if fit.no_posterior else found
    return found + of_the_table(fit, brief)


def of_the_table(fit: Solution, brief: bool = False) -> list[Finding]:
    assert fit.posterior
    found = list(on_shape.not_finite(fit.problem.labels, fit.posterior))
    if not brief:
        table = dict(zip(COLUMNS, side_by_side(fit.points, summary(fit.posterior)).T, strict=True))
        if shown := fit.problem.heading.order:  # name nothing that is not printed
            hidden = np.setdiff1d(np.arange(len(fit.problem.labels)), shown)
            table["prior_pull"][hidden] = table["map_gap"][hidden] = 0.0
        own = len(fit.problem.own_labels)
        table["prior_pull"][own:][table["sd"][own:] == 0] = 0.0  # a quantity that never varies
        found += on_priors.pulls(fit, table)
        found += [] if fit.posterior.multimodal else on_shape.gaps(fit, table)
        found += on_shape.heavy_tails(fit, table)
    sampling = on_shape.sampling(fit.problem.labels, fit.posterior)
    return found + [x for x in sampling if not (brief and x.code == "draws_ok")]


def _statuses(fit: Solution) -> Iterator[Finding]:
    same = (fit.mle.status, fit.mle.reason) == (fit.mode.status, fit.mode.reason)
    for name, x in [("MLE and MAP", fit.mle)] if same else [("MLE", fit.mle), ("MAP", fit.mode)]:
        if x.status != "ok":
            yield Finding(x.status, x.culprit, f"{name}: {x.reason}")


def _spikes(fit: Solution) -> Iterator[Finding]:
    if not (peak := fit.mode.peak):
        return
    target = peak.density.target
    ends = (end for x in (fit.mle, fit.mode) if x.status != "unbounded" for end in x.ends)
    if target.spikes == "tails" and any(end.unbounded for end in ends):
        message = (
            "The estimates are the best local maxima. A Student t's likelihood also grows without"
            " bound as it shrinks onto a single value and nu goes to zero."
        )
        yield Finding("local_maximum", None, message)
    if target.spikes == "mixture" and fit.mode.status == "ok":
        message = (
            "The estimates are the best local maxima found with no collapsed component. A mixture's"
            " likelihood can grow without bound as one component shrinks onto a single value."
        )
        yield Finding("local_maximum", None, message)


def _methods(fit: Solution) -> Iterator[Finding]:
    problem, peak = fit.problem, fit.mode.peak or fit.mle.peak
    if problem.obstacle and fit.posterior:
        message = f"The draws come from PyMC's {fit.posterior.sampler}, because {problem.obstacle}."
        yield Finding("other_sampler", None, message)
    elif names := [rv.name for rv in problem.roles.latent]:
        code, how = "laplace_approximation", "by Laplace's approximation, so both are approximate"
        density = peak and peak.density
        if (
            peak
            and isinstance(density, Marginal)
            and density.exact(peak.u if peak.earlier is None else peak.earlier)
        ):
            code, how = "latent", "exactly, as it is Gaussian"
        message = (
            f"Taken as latent: {listed(names, 4)}. The MLE and MAP integrate that out {how}, and"
            " list it at its conditional mode."
        )
        yield Finding(code, None, message + " latent= overrides this." * (not problem.parameters))


def _poor_approximation(fit: Solution) -> Iterator[Finding]:
    peak = fit.mle.peak if fit.mle.status in ("ok", "boundary") else fit.mode.peak
    if (
        peak
        and isinstance(peak.density, Marginal)
        and peak.density.departure(peak.u) > MOST_DEPARTURE
    ):
        message = (
            "The latents are far from normal, as where a group's rows are all 0 or all 1, so"
            " Laplace's approximation is poor. Rely on the posterior, not on the MLE or the MAP."
        )
        yield Finding("poor_approximation", None, message)
