"""Findings on the posterior's shape, and on the draws that explore it."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from bayescoin.analysis.on_priors import MOST_NAMED, pair, worst, worst_parameters
from bayescoin.analysis.pipeline import Finding, Solution
from bayescoin.errors import listed
from bayescoin.optimise.density import Density
from bayescoin.optimise.maximum import Maximum
from bayescoin.optimise.peak import Peak
from bayescoin.sample.posterior import LEAST_ESS_PER_CHAIN, MOST_R_HAT, Posterior
from bayescoin.startup import array_stats

RIVAL = 5.0  # a maximum further below the best, in log density, is outside its 99.8% interval
FAIR_GAP = 0.3  # in posterior sd, between the MAP and the mean
GOOD_K, EFFICIENT = 0.7, 0.5  # of the normal at the MAP, as a proposal for importance sampling
PROPOSED, EVEN = (100, 2000), 0.5  # the fewer points do, if their log weights lie so close
_PROPOSALS = WeakKeyDictionary[
    Peak, tuple[float, float]
]()  # dear to judge, so `derive` does not again


def optima(fit: Solution) -> Iterator[Finding]:
    labels, posterior = fit.problem.labels, fit.posterior
    yield from _rivals(labels, fit.mle, "likelihood")
    if not (posterior and (modes := posterior.modes)):
        yield from _rivals(labels, fit.mode, "posterior")
        return
    main, places = modes.each[0], modes.density.declared(modes.centres)
    widths = np.abs(modes.density.declared(main.centre + main.frame.T) - places[0]).max(axis=0)
    at = (np.abs(places[1] - places[0]) / np.where(widths > 0, widths, np.inf)).argmax()
    pairs = zip(places[:, at], modes.shares, strict=True)
    where = listed((f"{x:.4g} ({100 * p:.{3 if p > 0.99 else 2}g}%)" for x, p in pairs), MOST_NAMED)
    covered = "; the draws cover each in its share" if posterior.covers_modes else ""
    message = f"The posterior has several optima, with its mass near {labels[at]} = {where}."
    yield Finding("several_optima", labels[at], f"{message} No one point sums it up{covered}.")
    if not covered:
        message = (
            "The draws may miss a mode or give it the wrong share, so their means and intervals may"
            " be wrong. Use priors or an ordering that leave one mode."
        )
        yield Finding("missed_mode", labels[at], message)


def _rivals(labels: list[str], maximum: Maximum, curve: str) -> Iterator[Finding]:
    best, rival = maximum.peak, max(maximum.rivals, key=lambda x: x.value, default=None)
    if best and rival and (fall := max(best.value - rival.value, 0)) <= RIVAL:
        here, there = best.density.declared(np.array([best.u, rival.u]))
        at = np.nan_to_num(np.abs(here - there) / maximum.se[: len(here)]).argmax()
        message = (
            f"The {curve} has several optima. The best found has {labels[at]} = {here[at]:.4g};"
            f" another, {round(fall, 2):g} lower in log density, has {there[at]:.4g}. No one point"
            " sums it up."
        )
        yield Finding("several_optima", labels[at], message)


@np.errstate(all="ignore")
def _pareto_k(mode: Maximum) -> tuple[float, float]:
    """Of the normal at the MAP as a proposal for the posterior: Pareto-k, and its efficiency."""
    peak = mode.peak
    if not peak or mode.status != "ok" or peak.corners.any() or peak.density.target.latent.any():
        return np.nan, np.nan
    density, frame = Density(peak.density.target, 1.0, True), peak.whitening()
    density.jacobians[:] = 0  # the normal is on the declared scale
    inputs, slopes = density.constrain(peak.u)
    for count in PROPOSED:
        z = np.random.default_rng(0).normal(size=(count, frame.shape[1]))
        points = density.unconstrain(inputs + z @ frame.T * slopes)
        logs = density.values(points) + (z**2).sum(axis=1) / 2
        if np.ptp(logs) < EVEN:
            break
    weights = np.exp(logs - logs.max())
    if not (efficiency := weights.mean() ** 2 / (weights**2).mean()) < EFFICIENT:
        return np.nan, efficiency  # the weights' tail can then do no harm
    return float(array_stats().psislw(-logs[np.isfinite(logs)])[1]), efficiency


def gaps(fit: Solution, table: dict[str, np.ndarray]) -> Iterator[Finding]:
    labels, gap = fit.problem.labels, np.abs(table["map_gap"])
    if not np.isfinite(gap).any():
        return
    for i in (named := (far := worst_parameters(fit, gap, FAIR_GAP))[:MOST_NAMED]):
        mode, mean = table["map"][i], table["mean"][i]
        pearson = 3 * table["median"][i] - 2 * mean  # his rule for the mode of a skewed density
        why = "the joint mode is not where this parameter's own posterior peaks"
        if fit.mode.status == "unbounded":
            why = "the density has no maximum, and the MAP is its limit"
        elif np.isnan(fit.mode.se[i]):
            why = "the MAP is on a boundary or kink, and the posterior spreads away from it"
        elif labels[i] in fit.problem.latent_labels:
            why = (
                "the MAP holds the hyperparameters at their best; the posterior averages over them"
            )
        elif (
            len(fit.problem.own_labels) == 1
            or fit.exact
            or abs(mode - pearson) < abs(mode - mean) / 2
        ):
            why = "the posterior is skewed"
        at, centre = pair(mode, mean)
        message = f"The MAP of {labels[i]}, {at}, is {gap[i]:.2f} sd from its posterior mean,"
        more = f" The MAP is a poor summary of {len(far) - MOST_NAMED:,} more."
        more *= i == named[-1] != far[-1]
        yield Finding("map_gap", labels[i], f"{message} {centre}: {why}.{more}")
    if (peak := fit.mode.peak) and peak not in _PROPOSALS:
        _PROPOSALS[peak] = _pareto_k(fit.mode)
    k, efficiency = _PROPOSALS[peak] if peak else (np.nan, np.nan)
    if k > GOOD_K:
        message = "The normal approximation at the MAP misses part of the posterior"
        message += f" (Pareto-k {k:.2f}). Take intervals from the draws."
        yield Finding("normal_approximation", None, message)
    elif not far and np.isfinite(gap[table["sd"] > 0]).all():
        within = f"within {max(np.nanmax(gap), 0.01):.2f} sd of the posterior mean"
        holds = ", and its normal approximation holds" if efficiency >= EFFICIENT else ""
        yield Finding("map_fair", None, f"The MAP is a fair summary: {within}{holds}.")


def not_finite(labels: list[str], posterior: Posterior) -> Iterator[Finding]:
    counts = (~np.isfinite(posterior.flat)).sum(axis=0)
    for i in worst(counts, 0)[:MOST_NAMED]:
        message = (
            f"{labels[i]} is not a finite number in {counts[i]:,} of {len(posterior.flat):,} draws,"
            " so its posterior has no summary. Does it divide by zero, or take the log or root of"
            " something that can be negative?"
        )
        yield Finding("not_finite", labels[i], message)


def heavy_tails(fit: Solution, table: dict[str, np.ndarray]) -> Iterator[Finding]:
    """A derived quantity whose sd is more than half its 95% interval: twice a normal's."""
    own, width = len(fit.problem.own_labels), table["upper"] - table["lower"]
    heavy = [i for i in range(own, len(width)) if table["sd"][i] > width[i] / 2 > 0]
    flat = fit.posterior.flat if fit.posterior else np.empty((0, 0))
    if names := [fit.problem.labels[i] for i in heavy if (flat[:, i] % 1).any()]:
        message = (
            f"The mean and sd of {listed(names, MOST_NAMED)} rest on a few extreme draws, as those"
            " of a ratio do when its denominator may be near zero. Use the median and the interval."
        )
        yield Finding("heavy_tails", names[0], message)


def sampling(labels: list[str], posterior: Posterior) -> Iterator[Finding]:
    faults, draws = posterior.faults, f"{len(posterior.flat):,} draws"
    ess, r_hat = posterior.diagnostics[:, :2].min(axis=1), posterior.diagnostics[:, 2]
    if posterior.retried:
        why = "diverged" if "divergences" in posterior.retried else "mixed badly"
        again = "so it ran again with smaller steps and longer tuning"
        again = (
            again if posterior.sampler == "NUTS" else "so it ran again for longer, and was thinned"
        )
        yield Finding("resampled", None, f"The first run of {posterior.sampler} {why}, {again}.")
    if "divergences" in faults:
        message = f"{posterior.divergences:,} of {draws} diverged, so the posterior may be biased."
        remedy = "Tighten the priors, or write a hierarchy in non-centred form."
        yield Finding("divergences", None, f"{message} {remedy}")
    if "r_hat" in faults:
        label, worst_r = labels[np.nanargmax(r_hat)], np.nanmax(r_hat)
        message = f"The chains disagree about {label} (R-hat {worst_r:.3f}, above {MOST_R_HAT})."
        remedy = "Do not trust the draws; run more, or simplify the model."
        yield Finding("r_hat", label, f"{message} {remedy}")
    if "low_ess" in faults:
        label, least = labels[np.nanargmin(ess)], LEAST_ESS_PER_CHAIN * len(posterior.values)
        message = f"{label} has only {np.nanmin(ess):.0f} effective draws, below {least}."
        yield Finding("low_ess", label, f"{message} Ask for more draws.")
    if cut_short := np.sum(posterior.stats.get("reached_max_treedepth", 0)):
        message = f"{cut_short:,} of {draws} reached the largest tree depth, so NUTS was slow"
        remedy = "and may not have reached the tails. Try tighter priors."
        yield Finding("max_treedepth", None, f"{message} {remedy}")
    # R-hat and ESS cannot vouch for draws from several modes: there may be one more.
    if not (faults or cut_short or posterior.multimodal) and np.isfinite(ess).any():
        agree = f"R-hat at most {np.nanmax(r_hat):.3f}, " if np.isfinite(r_hat).any() else ""
        checks = f"{agree}at least {np.nanmin(ess):,.0f} effective draws, no divergences"
        yield Finding("draws_ok", None, f"The draws can be trusted: {checks}.")
