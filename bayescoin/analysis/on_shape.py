"""Findings on the posterior's shape, and on the draws that explore it."""

from collections.abc import Iterator

import numpy as np

from bayescoin.analysis.finding import MOST_NAMED, Finding, pair, worst
from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.posterior import LEAST_ESS_PER_CHAIN, MOST_R_HAT, Posterior
from bayescoin.errors import listed
from bayescoin.startup import array_stats

RIVAL = 5.0  # a maximum further below the best, in log density, is outside its 99.8% interval
FAIR_GAP = 0.3  # in posterior sd, between the MAP and the mean
GOOD_K, EFFICIENT = 0.7, 0.5  # of the normal at the MAP, as a proposal for importance sampling


def rivals(labels: list[str], verdict: Verdict, curve: str) -> list[Finding]:
    found = verdict.found
    if not (found and found.rivals):
        return []
    rival = max(found.rivals, key=lambda x: x.value)
    if (fall := max(found.best.value - rival.value, 0)) > RIVAL:
        return []
    here, there = found.density.declared(np.array([found.best.u, rival.u]))
    at = int(np.nan_to_num(np.abs(here - there) / verdict.se[: len(here)]).argmax())
    message = (
        f"The {curve} has several optima. The best found has {labels[at]} = {here[at]:.4g};"
        f" another, {round(fall, 2):g} lower in log density, has {there[at]:.4g}. No one point sums"
        " it up."
    )
    return [Finding("several_optima", labels[at], message)]


def mass_of_modes(labels: list[str], posterior: Posterior | None) -> list[Finding]:
    if posterior is None or (modes := posterior.modes) is None:
        return []
    main = modes.each[0]
    places = modes.density.declared(np.array([mode.centre for mode in modes.each]))
    widths = np.abs(modes.density.declared(main.centre + main.frame.T) - places[0]).max(axis=0)
    at = int((np.abs(places[1] - places[0]) / np.where(widths > 0, widths, np.inf)).argmax())
    where = listed(
        (
            f"{x:.4g} ({100 * p:.{3 if p > 0.99 else 2}g}%)"
            for x, p in zip(places[:, at], modes.shares, strict=True)
        ),
        MOST_NAMED,
    )
    message = (
        f"The posterior has several optima, with its mass near {labels[at]} = {where}. No one point"
        " sums it up"
    )
    if posterior.covers_modes:
        message += "; the draws cover each in its share."
        return [Finding("several_optima", labels[at], message)]
    missed = (
        "The draws may miss a mode or give it the wrong share, so their means and intervals may be"
        " wrong. Use priors or an ordering that leave one mode."
    )
    return [
        Finding("several_optima", labels[at], f"{message}."),
        Finding("missed_mode", labels[at], missed),
    ]


@np.errstate(all="ignore")
def pareto_k(mode: Verdict) -> tuple[float, float]:
    """Of the normal at the MAP as a proposal for the posterior: Pareto-k, and its efficiency."""
    found = mode.found
    if (
        found is None
        or mode.status != "ok"
        or found.best.corners.any()
        or found.density.target.latent.any()
    ):
        return np.nan, np.nan
    density, frame = Density(found.density.target, 1.0, True), found.best.peak.whitening()
    density.stretched[:] = 0  # the normal is on the declared scale
    z = np.random.default_rng(0).normal(size=(2000, frame.shape[1]))
    (inputs,), (slopes,) = density.constrain(found.best.u[None])
    ratios = (
        density.values(density.unconstrain(inputs + z @ frame.T * slopes)) + (z**2).sum(axis=1) / 2
    )
    weights = np.exp(ratios - ratios.max())
    efficiency = weights.mean() ** 2 / (weights**2).mean()
    if not efficiency < EFFICIENT:  # the weights' tail can then do no harm
        return np.nan, efficiency
    return float(array_stats().psislw(-ratios[np.isfinite(ratios)])[1]), efficiency


def gaps(labels: list[str], table: dict[str, np.ndarray], mode: Verdict) -> Iterator[Finding]:
    gap = table["map_gap"]
    if not np.isfinite(gap).any():
        return
    far = worst(gap, FAIR_GAP)
    for i in far[:MOST_NAMED]:
        mean, peak = table["mean"][i], 3 * table["median"][i] - 2 * table["mean"][i]
        if np.isnan(mode.se[i]):
            why = "the MAP is on a boundary or kink, and the posterior spreads away from it"
        elif mode.found and mode.found.density.target.is_latent(i):
            why = (
                "the MAP holds the hyperparameters at their best values, and the posterior averages"
                " over them"
            )
        elif len(labels) == 1 or abs(table["map"][i] - peak) < 0.5 * abs(table["map"][i] - mean):
            why = "the posterior is skewed"
        else:
            why = "the joint mode is not where this parameter's own posterior peaks"
        at, centre = pair(table["map"][i], mean)
        more = (
            f" The MAP is a poor summary of {len(far) - MOST_NAMED:,} more."
            if i == far[:MOST_NAMED][-1] != far[-1]
            else ""
        )
        message = (
            f"The MAP of {labels[i]}, {at}, is {abs(gap[i]):.2f} sd from its posterior mean,"
            f" {centre}: {why}.{more}"
        )
        yield Finding("map_gap", labels[i], message)
    k, efficiency = pareto_k(mode)
    if k > GOOD_K and efficiency < EFFICIENT:
        message = (
            f"The normal approximation at the MAP misses part of the posterior (Pareto-k {k:.2f})."
            " Take intervals from the draws."
        )
        yield Finding("normal_approximation", None, message)
    elif not far and np.isfinite(gap[table["sd"] > 0]).all():
        message = (
            f"The MAP is a fair summary: within {max(np.nanmax(np.abs(gap)), 0.01):.2f} sd of the"
            " posterior mean"
        )
        if efficiency >= EFFICIENT:
            message += ", and its normal approximation holds"
        yield Finding("map_fair", None, message + ".")


def sampling(labels: list[str], posterior: Posterior) -> Iterator[Finding]:
    faults = posterior.faults
    ess, r_hat = posterior.diagnostics[:, :2].min(axis=1), posterior.diagnostics[:, 2]
    if posterior.retried:
        why = "diverged" if "divergences" in posterior.retried else "mixed badly"
        yield Finding(
            "resampled",
            None,
            f"The first run of NUTS {why}, so it ran again with smaller steps and longer tuning.",
        )
    if "divergences" in faults:
        yield Finding(
            "divergences",
            None,
            f"{posterior.divergences:,} of {len(posterior.flat):,} draws diverged, so the posterior"
            " may be biased. Tighten the priors, or write a hierarchy in non-centred form.",
        )
    if "r_hat" in faults:
        at = int(np.nanargmax(r_hat))
        message = (
            f"The chains disagree about {labels[at]} (R-hat {r_hat[at]:.3f}, above {MOST_R_HAT})."
            " Do not trust the draws; run more, or simplify the model."
        )
        yield Finding("r_hat", labels[at], message)
    if "low_ess" in faults:
        at, least = int(np.nanargmin(ess)), LEAST_ESS_PER_CHAIN * len(posterior.values)
        yield Finding(
            "low_ess",
            labels[at],
            f"{labels[at]} has only {ess[at]:.0f} effective draws, below {least}. Ask for more"
            " draws.",
        )
    if cut_short := int(np.sum(posterior.stats.get("reached_max_treedepth", 0))):
        message = (
            f"{cut_short:,} of {len(posterior.flat):,} draws reached the largest tree depth, so"
            " NUTS was slow and may not have reached the tails. Try tighter priors."
        )
        yield Finding("max_treedepth", None, message)
    # R-hat and ESS cannot vouch for draws from several modes: there may be one more.
    if not (faults or cut_short or posterior.modes) and np.isfinite(ess).any():
        agree = f"R-hat at most {np.nanmax(r_hat):.3f}, " if np.isfinite(r_hat).any() else ""
        message = (
            f"The draws can be trusted: {agree}at least {np.nanmin(ess):,.0f} effective draws, no"
            " divergences."
        )
        yield Finding("draws_ok", None, message)
