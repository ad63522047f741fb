"""What a statistician would point out about a fit, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayescoin.analysis import comparison
from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.finding import Finding
from bayescoin.analysis.on_priors import conflicts, overbearing, pulls
from bayescoin.analysis.on_shape import gaps, mass_of_modes, rivals, sampling
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.laplace import Marginal
from bayescoin.engine.posterior import Posterior
from bayescoin.errors import listed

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
        *rivals(labels, mle, "likelihood"),
        *(mass_of_modes(labels, posterior) or rivals(labels, mode, "posterior")),
        *_approximations(labels, mle, mode),
        *conflicts(labels, mle, mode),
        *overbearing(problem, mle, mode, posterior),
    ]
    if isinstance(drawn, Posterior) and brief:
        found += [x for x in sampling(labels, drawn) if x.code != "draws_ok"]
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
            *pulls(labels, table, exact),
            *([] if drawn.modes else gaps(labels, table, mode)),
            *sampling(labels, drawn),
        ]
    elif drawn:
        found.append(Finding(drawn[0], None, drawn[1]))
    return found


def _statuses(labels: list[str], mle: Verdict, mode: Verdict) -> Iterator[Finding]:
    same = (mle.status, mle.reason) == (mode.status, mode.reason)
    for name, verdict in [("MLE and MAP", mle)] if same else [("MLE", mle), ("MAP", mode)]:
        if verdict.status != "ok":
            yield Finding(verdict.status, verdict.culprit, f"{name}: {verdict.reason}")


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
