"""What a statistician would point out about a fit, in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayescoin.analysis import comparison
from bayescoin.analysis.conjugate import Exact
from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.laplace import Marginal
from bayescoin.engine.points import prior_shortfall
from bayescoin.engine.posterior import LEAST_ESS_PER_CHAIN, MOST_R_HAT, Posterior
from bayescoin.errors import listed
from bayescoin.startup import array_stats

UNTRUSTWORTHY = {
    "failed",
    "several_optima",
    "missed_mode",
    "default_prior",
    "improper_posterior",
    "not_sampled",
    "divergences",
    "r_hat",
    "low_ess",
}
SMALL_PULL, FAIR_GAP, GOOD_K, EFFICIENT, CONFLICT = 0.1, 0.3, 0.7, 0.5, 0.003
MOST_NAMED = 4
RIVAL = 5.0  # a maximum further below the best, in log density, is outside its 99.8% interval
CLEAR = 3.0  # standard errors from zero at which the data plainly show an effect


class Finding(NamedTuple):
    code: str
    parameter: str | None
    message: str


def findings_of(
    problem: Any,
    dropped: int,
    mle: Verdict,
    mode: Verdict,
    drawn: Posterior | tuple[str, str] | None,
    exact: Exact | None = None,
    brief: bool = False,
) -> list[Finding]:
    """`drawn` is the posterior, or the reason why there is none, or None where none was asked for.

    `brief` keeps to what is wrong, and leaves out what a table of the estimates shows.
    """
    labels, found = problem.labels, []
    if dropped:
        message = (
            f"{dropped:,} row{'s' * (dropped > 1)} with a missing value"
            f" {'were' if dropped > 1 else 'was'} dropped."
        )
        found.append(Finding("rows_dropped", None, message))
    posterior = drawn if isinstance(drawn, Posterior) else None
    found += [
        *_statuses(labels, mle, mode),
        *_rivals(labels, mle, "likelihood"),
        *(_modes(labels, posterior) or _rivals(labels, mode, "posterior")),
        *_approximations(labels, mle, mode),
        *_priors(labels, mle, mode),
        *_overbearing(problem, mle, mode, posterior),
    ]
    if isinstance(drawn, Posterior) and brief:
        found += [x for x in _sampling(labels, drawn) if x.code != "draws_ok"]
    elif isinstance(drawn, Posterior):
        points = np.transpose([mle.values, mle.se, mode.values, mode.se])
        table = dict(
            zip(
                comparison.COLUMNS,
                comparison.table(points, comparison.of_draws(drawn)).T,
                strict=True,
            )
        )
        found += [
            *_pulls(labels, table, exact),
            *([] if drawn.modes else _gaps(labels, table, mode)),
            *_sampling(labels, drawn),
        ]
    elif drawn:
        found.append(Finding(drawn[0], None, drawn[1]))
    return found


def _statuses(labels: list[str], mle: Verdict, mode: Verdict) -> Iterator[Finding]:
    same = (mle.status, mle.reason) == (mode.status, mode.reason)
    for name, verdict in [("MLE and MAP", mle)] if same else [("MLE", mle), ("MAP", mode)]:
        if verdict.status != "ok":
            yield Finding(verdict.status, verdict.culprit, f"{name}: {verdict.reason}")


def _rivals(labels: list[str], verdict: Verdict, curve: str) -> list[Finding]:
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


def _modes(labels: list[str], posterior: Posterior | None) -> list[Finding]:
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


def _approximations(labels: list[str], mle: Verdict, mode: Verdict) -> Iterator[Finding]:
    found = mode.found
    collapses = (
        x for v in (mle, mode) if v.found and v.status != "unbounded" for x in v.found.tries
    )
    if found and found.density.target.spikes == "tails" and any(x.unbounded for x in collapses):
        yield Finding(
            "local_maximum",
            None,
            "The estimates are the best local maxima. A Student t's likelihood also grows without"
            " bound as it shrinks onto a single value and nu goes to zero.",
        )
    if found and found.density.target.spikes == "mixture" and mode.status == "ok":
        yield Finding(
            "local_maximum",
            None,
            "The estimates are the best local maxima found with no collapsed component. A mixture's"
            " likelihood can grow without bound as one component shrinks onto a single value.",
        )
    if found and isinstance(found.density, Marginal):
        target = found.density.target
        latent = [label for i, label in enumerate(labels) if target.is_latent(i)]
        exact = found.density.exact(
            found.best.behind if found.best.behind is not None else found.best.u
        )
        how = (
            "exactly, as they are Gaussian"
            if exact
            else "by Laplace's approximation, so both are approximate"
        )
        message = (
            f"The MLE and MAP integrate out {listed(latent, 4)} {how}. Those are listed at their"
            " conditional modes."
        )
        yield Finding("latent" if exact else "laplace_approximation", None, message)


def in_conflict(loss: Any, parameters: int) -> Any:
    """Whether likelihood and prior give up more log density at the MAP than chance explains.

    Under normal theory, twice that loss is the data's squared distance from the prior's guess.
    """
    return np.isfinite(loss) & (chdtrc(parameters, np.maximum(2 * loss, 0)) < CONFLICT)


def _priors(labels: list[str], mle: Verdict, mode: Verdict) -> Iterator[Finding]:
    found = mode.found
    if found is None:
        return
    target = found.density.target
    for label, j, value in zip(labels, target.coordinate, mode.values, strict=False):
        if j >= 0 and not found.density.free[j]:
            message = (
                f"The prior holds {label} at {value:.6g}: no data can move it. The MLE shows what"
                " the data say."
            )
            yield Finding("point_prior", label, message)
    if mle.found is None or not np.isfinite(mle.log_density - mode.log_density):
        return
    shortfall, plain = prior_shortfall(found), mle.found.density
    at_mode = plain.unconstrain(found.density.constrain(found.best.u[None])[0])
    given_up = (
        mle.found.best.value - plain.values(np.nan_to_num(at_mode, posinf=40, neginf=-700))[0]
    )
    if in_conflict(given_up + shortfall[0], len(shortfall) - 1):
        # A scale that grows to absorb the conflict is not its cause: judge at the data's answer.
        own = np.zeros(len(target.latent))
        own[~target.latent] = prior_shortfall(mle.found if mle.status == "ok" else found)[1:]
        count = len(target.sources)
        with np.errstate(all="ignore"):
            moved = np.nan_to_num(((mode.values - mle.values) / mle.se)[:count] ** 2)
        blame = np.array([own[at].max() for at in target.sources])
        at = int(np.argmax(np.where(blame > 0.5, blame + moved, 0) if blame.max() > 0.5 else moved))
        yield Finding(
            "prior_conflict",
            labels[at],
            f"The prior and the data conflict, most over {labels[at]}: the data alone give"
            f" {mle.values[at]:.4g}, which the prior makes very unlikely. Check the prior's units"
            " and width, and see sensitivity().",
        )


@np.errstate(all="ignore")
def _overbearing(
    problem: Any, mle: Verdict, mode: Verdict, posterior: Posterior | None
) -> list[Finding]:
    """A default prior that moves an estimate which the data determine well."""
    if not problem.default_priors or not mode.found:
        return []
    count = len(mode.found.density.target.sources)  # those with priors of their own
    labels, default = (
        problem.labels[:count],
        np.isin(problem.labels[:count], problem.default_priors),
    )
    sd = posterior.flat[:, :count].std(axis=0) if posterior else mode.se[:count]
    before, se, after = mle.values[:count], mle.se[:count], mode.values[:count]
    pull = np.abs(after - before) / sd
    # Through correlations, the user's own priors can move it as far as they move their parameters.
    own_doing = pull - np.sqrt(np.nansum(pull[~default] ** 2))
    determined = (se < 2 * sd) | (np.abs(before) > CLEAR * se)
    moved = _worst(np.where(default & determined, np.maximum(own_doing, 0), 0), 1.0)
    if not moved:
        return []
    start, end = _pair(before[moved[0]], after[moved[0]])
    message = (
        f"The default prior is too narrow for these data: it moves {labels[moved[0]]} from {start}"
        f" to {end}, {pull[moved[0]]:.1f} posterior sd. Give wider priors of your own to"
        f" {listed((labels[i] for i in moved), MOST_NAMED)}."
    )
    return [Finding("default_prior", labels[moved[0]], message)]


def _worst(sizes: np.ndarray, above: float) -> list[int]:
    sizes = np.nan_to_num(np.abs(sizes), posinf=0.0)
    return [int(i) for i in np.argsort(-sizes, kind="stable") if sizes[i] > above]


def _pair(first: float, second: float) -> tuple[str, str]:
    """Both with enough digits to tell them apart."""
    digits = int(np.clip(3 + np.log10(max(abs(first), abs(second)) / abs(first - second)), 3, 15))
    digits = max(digits, min(len(f"{max(abs(first), abs(second)):.0f}"), 7))  # 1780, not 1.78e+03
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def _pulls(
    labels: list[str], table: dict[str, np.ndarray], exact: Exact | None
) -> Iterator[Finding]:
    pull = table["prior_pull"]
    moved = _worst(pull, SMALL_PULL)
    for i in moved[:MOST_NAMED]:
        start, end = _pair(table["mle"][i], table["map"][i])
        message = (
            f"The prior moved {labels[i]} from {start} (MLE) to {end} (MAP), {abs(pull[i]):.2f}"
            " posterior sd."
        )
        yield Finding("prior_pull", labels[i], message)
    rest = np.delete(np.abs(pull), moved[:MOST_NAMED])
    if len(rest) and np.isfinite(rest).all():  # without an MLE, the prior may have done everything
        which = "no other estimate" if moved else "no estimate"
        message = (
            f"The prior moved {which} by more than"
            f" {max(np.ceil(100 * rest.max() - 1e-4) / 100, 0.01):.2f} posterior sd."
        )
        yield Finding("prior_pull", None, message)
    if exact and 0 < exact.weight < 1:
        yield Finding(
            "prior_weight",
            labels[0],
            f"The MAP is a weighted mean: {exact.weight:.1%} the MLE and {1 - exact.weight:.1%} the"
            " prior's mode.",
        )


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


def _gaps(labels: list[str], table: dict[str, np.ndarray], mode: Verdict) -> Iterator[Finding]:
    gap = table["map_gap"]
    if not np.isfinite(gap).any():
        return
    far = _worst(gap, FAIR_GAP)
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
        at, centre = _pair(table["map"][i], mean)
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


def _sampling(labels: list[str], posterior: Posterior) -> Iterator[Finding]:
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
