"""Findings on what the priors did to the estimates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.finding import MOST_NAMED, Finding, pair, worst
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.points import prior_shortfall
from bayescoin.engine.posterior import Posterior
from bayescoin.errors import listed

SMALL_PULL = 0.1  # in posterior sd: a smaller move is not named
CONFLICT = 0.003  # the chance of so great a distance between prior and data, as beyond three sd
CLEAR = 3.0  # standard errors from zero at which the data plainly show an effect


def in_conflict(loss: Any, parameters: int) -> Any:
    """Whether likelihood and prior give up more log density at the MAP than chance explains.

    Under normal theory, twice that loss is the data's squared distance from the prior's guess.
    """
    return np.isfinite(loss) & (chdtrc(parameters, np.maximum(2 * loss, 0)) < CONFLICT)


def conflicts(labels: list[str], mle: Verdict, mode: Verdict) -> Iterator[Finding]:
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
def overbearing(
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
    moved = worst(np.where(default & determined, np.maximum(own_doing, 0), 0), 1.0)
    if not moved:
        return []
    start, end = pair(before[moved[0]], after[moved[0]])
    message = (
        f"The default prior is too narrow for these data: it moves {labels[moved[0]]} from {start}"
        f" to {end}, {pull[moved[0]]:.1f} posterior sd. Give wider priors of your own to"
        f" {listed((labels[i] for i in moved), MOST_NAMED)}."
    )
    return [Finding("default_prior", labels[moved[0]], message)]


def pulls(
    labels: list[str], table: dict[str, np.ndarray], exact: Exact | None
) -> Iterator[Finding]:
    pull = table["prior_pull"]
    moved = worst(pull, SMALL_PULL)
    for i in moved[:MOST_NAMED]:
        start, end = pair(table["mle"][i], table["map"][i])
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
