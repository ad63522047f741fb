"""An optimum on the declared scale: its values, standard errors, status and reason."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayescoin.engine.corners import KINK, WALL
from bayescoin.engine.density import Density
from bayescoin.engine.limits import Optimum
from bayescoin.engine.newton import Peak, differences
from bayescoin.engine.search import Found
from bayescoin.errors import check_probability, inert, listed

MOST_IN_COV = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """An MLE or a MAP. `status` says what kind of answer it is, and `reason` says why."""

    values: pd.Series
    se: pd.Series
    cov: pd.DataFrame
    log_density: float
    status: str
    reason: str
    _profile: Callable[[float], np.ndarray] = field(repr=False)

    def interval(self, prob: float = 0.95) -> pd.DataFrame:
        """Where the profile of this estimate's objective has fallen by the chi-squared amount."""
        check_probability(prob)
        return pd.DataFrame(self._profile(prob), self.values.index, ["lower", "upper"])

    def __repr__(self) -> str:
        table = pd.DataFrame({"value": self.values, "se": self.se}).rename(index=inert)
        return f"{self.status}: {inert(self.reason)}\n{table.to_string(max_rows=40)}"


class Verdict(NamedTuple):
    """An estimate in plain arrays, which is all that repeated work needs."""

    values: np.ndarray
    se: np.ndarray
    root: np.ndarray  # root @ root.T is the covariance, but for the latents' own part
    log_density: float
    status: str
    reason: str
    found: Found | None = None
    culprit: str | None = None  # the first parameter that the status is about


def failed(count: int, reason: str) -> Verdict:
    nothing = np.full(count, np.nan)
    return Verdict(nothing, nothing, nothing[:, None], np.nan, "failed", reason)


@np.errstate(over="ignore", invalid="ignore")
def as_estimate(verdict: Verdict, labels: list[str], profile: Callable) -> Estimate:
    index = pd.Index(labels, name="parameter")
    kept = np.arange(len(labels))
    if len(labels) > MOST_IN_COV:  # thousands of groups: keep to the hyperparameters
        target = verdict.found.density.target if verdict.found else None
        kept = kept[:0] if target is None else np.flatnonzero(~target.latent[target.coordinate])
    root, se = verdict.root[kept], verdict.se[kept]
    cov = root @ root.T + 0 * np.outer(se, se)  # NaN wherever a standard error is
    np.fill_diagonal(cov, se**2)
    return Estimate(
        pd.Series(verdict.values, index, name="value"),
        pd.Series(verdict.se, index, name="se"),
        pd.DataFrame(cov, index[kept], index[kept]),
        verdict.log_density,
        verdict.status,
        verdict.reason,
        profile,
    )


def _refined(density: Density, peak: Peak) -> np.ndarray:
    """The whitening from the best Hessian that differences can give."""
    if peak.blur < 1e-11 or not len(peak.free):
        return peak.whitening()
    # Rounding is felt: try longer steps too, extrapolate, and keep what has settled most.
    frame = peak.frame
    shortest = 16 * density.grain(peak.u)[peak.free] / np.abs(frame[peak.free].diagonal())
    ladder = []
    for step in 2.0 ** np.arange(1, -12, -1):
        seen, fall, _ = differences(density, peak.u, frame, np.maximum(step, shortest * 2**-3))
        ladder.append(frame.T @ fall @ np.linalg.solve(seen[peak.free], frame[peak.free]))
    steps = np.array(ladder)
    better = np.concatenate([steps[:-1], (4 * steps[1:] - steps[:-1]) / 3])
    error = np.abs(np.diff(better, axis=0)).max(axis=1)
    error[len(steps) - 2] = np.inf
    best = np.nan_to_num(error, nan=np.inf).argmin(axis=0)
    hessian = better[best, :, np.arange(len(best))]
    scales, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return frame @ (axes / np.sqrt(scales)) @ axes.T


def _reported(density: Density, points: np.ndarray) -> np.ndarray:
    """Every labelled value at each point, with latents at their modes."""
    values, hidden = density.declared(density.modes(points)), density.target.hidden
    return np.hstack([values, hidden[1](values).mode()]) if hidden else values


def _latent_part(density: Density, u: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each latent's sd given the hyperparameters. A mode on an edge is put there, and has none."""
    target, known = density.target, len(density.target.order)
    own, ends = density.spread(u), np.full((2, len(values)), np.nan)
    ends[:, :known] = np.where(target.coordinate >= 0, target.natural[:, target.coordinate], np.nan)
    if target.hidden:
        given = target.hidden[1](values[None, :known]).marginal()
        own, ends[:, known:] = np.append(own, given.std()), np.vstack(given.support())
    for end in ends:
        on_edge = np.abs(values - end) < 1e-7 * own
        values[on_edge], own[on_edge] = end[on_edge], np.nan
    return own


def witnesses(verdict: Verdict) -> np.ndarray:
    """Two points that the estimate leaves open. Whatever they agree on, it determines."""
    found = verdict.found
    if found is None or np.isfinite(verdict.values).all():
        return np.array([verdict.values] * 2)
    best, bent = found.best, found.density.bent
    other = best.u if best.behind is None else best.behind
    for k, move in enumerate(best.ridges):
        other = other + move * np.cos(1.0 + k) / max(1.0, np.abs(move[bent]).max(initial=0))
    return _reported(found.density, np.array([best.u, other]))


def _tidy(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values])


@np.errstate(all="ignore")
def judge(found: Found) -> Verdict:
    density, best = found.density, found.best
    target, u, name = density.target, best.u, "MAP" if density.prior else "MLE"
    count = len(target.labels)
    if best.failure and target.latent.any():
        return failed(
            count,
            f"Laplace's approximation gave no {name}: {best.failure}. It needs latent densities"
            " that are smooth, with one mode. Rely on the posterior.",
        )
    if best.failure:
        advice = (
            "Try other starts with initval=."
            if target.bounded_by_prior
            else "Check the data and the priors' ranges."
        )
        return failed(
            count,
            f"The search for the {name} of {listed(target.labels)} established nothing: "
            f"{best.failure}. {advice}",
        )
    direct = np.flatnonzero(target.coordinate >= 0)
    at = target.coordinate[direct]

    def by_label(marks: np.ndarray) -> np.ndarray:
        out = np.zeros(count, dtype=marks.dtype)
        out[direct] = marks[at]
        return out

    whitening = _refined(density, best.peak)
    if plain := len(direct) == count and not target.latent.any():
        (inputs,), (slopes,) = density.constrain(u[None])
        values, own, root = inputs[at], np.zeros(count), (slopes[:, None] * whitening)[at]
    else:
        density.focus(u)
        steps = 1e-4 * whitening.T
        around = _reported(density, np.concatenate([u[None], u + steps, u - steps]))
        values, own = around[0], _latent_part(density, u, around[0])
        root = (around[1 : len(steps) + 1] - around[len(steps) + 1 :]).T / 2e-4
    se = np.hypot.reduce(np.column_stack([root, own]), axis=1)  # whose squares may underflow
    log_density = float(best.value + density.constant)
    if best.regular and not (best.corners.any() or found.rivals) and density.free.all():
        return Verdict(values, se, root, log_density, "ok", "A verified maximum.", found)

    ridge, runs, corners = np.zeros(count, dtype=bool), by_label(best.runs), by_label(best.corners)
    for move in best.ridges:
        ridge |= by_label(move != 0)
        if not plain:
            other = _reported(
                density, (u + move / max(1.0, np.abs(move[density.bent]).max(initial=0)))[None]
            )
            ridge |= (np.abs(other[0] - values) > 1e-6 * np.abs(values)) & ~by_label(~target.latent)
    ends = np.where(runs > 0, by_label(density.upper), by_label(density.lower))
    values = np.where(runs != 0, ends, np.where(corners == WALL, _tidy(values, 15), values))
    edge = (runs != 0) | (corners == WALL)
    if best.behind is not None and (best.runs != 0)[target.tangled].any():
        edge |= _tangled_limits(density, best, values, se)
    for i in np.flatnonzero(target.coordinate < 0).tolist():  # a corner behind a transform
        if not se[i]:
            corners[i] = best.corners[target.sources[i]].max()
            edge[i] |= corners[i] == WALL
    if best.behind is not None:  # what is left of a value that vanishes in the limit
        values = np.where(np.abs(values) < 1e-7 * se, 0.0, values)
    if best.unbounded:
        values = np.where(np.abs(values) < 1e-4 * se, 0.0, values)
        short = _tidy(values, 10)
        values = np.where(np.abs(short - values) < 1e-5 * se, short, values)
    ridge &= ~edge
    values = np.where(ridge, np.nan, values)
    unsure = ridge | edge | (corners == KINK) | by_label(~density.free) | best.unbounded
    status, about, reason = _explain(found, values, ridge, edge, corners)
    culprit = target.labels[about.argmax()] if about.any() else None
    se = np.where(unsure, np.nan, se)
    return Verdict(values, se, root, log_density, status, reason, found, culprit)


def _tangled_limits(
    density: Density, best: Optimum, values: np.ndarray, se: np.ndarray
) -> np.ndarray:
    """Put the limits of simplex, ordered and correlation entries in `values`; mark the edges."""
    assert best.behind is not None
    target = density.target
    points = np.array([density.origin, best.behind, best.u])
    start, behind, last = density.declared(density.modes(points))
    edge = np.zeros(len(values), dtype=bool)
    for i in np.flatnonzero(target.coordinate < 0).tolist():
        if not best.runs[target.sources[i]].any():
            continue
        gap = (
            abs(last[i] - last[i - 1])
            if i and target.sources[i - 1] is target.sources[i]
            else np.inf
        )
        # An entry that is pressed to an edge keeps no spread; one that happens to lie there does.
        pressed = not se[i] > 1e-3 * abs(start[i] - last[i])
        if abs(last[i]) > max(1.1 * abs(behind[i]), 10 * abs(start[i]) + 1):
            values[i], edge[i] = np.sign(last[i]) * np.inf, True
        elif pressed and abs(last[i]) < 1e-5 * abs(start[i]):
            values[i], edge[i] = 0.0, True
        elif pressed and 0 <= 1 - abs(last[i]) < 1e-7 and start[i] != last[i]:
            values[i], edge[i] = np.sign(last[i]), True
        elif gap < 0.1 * abs(behind[i] - behind[i - 1]) < np.inf and gap < 1e-4 * abs(
            start[i] - start[i - 1]
        ):
            values[i], edge[i] = values[i - 1], True
    if not edge.any():  # the edge is a joint one, such as a singular covariance
        edge[: len(target.sources)] = [best.runs[source].any() for source in target.sources]
    return edge


def _explain(
    found: Found, values: np.ndarray, ridge: np.ndarray, edge: np.ndarray, corners: np.ndarray
) -> tuple[str, np.ndarray, str]:
    density = found.density
    target, labels = density.target, np.array(density.target.labels)
    curve = "posterior density" if density.prior else "likelihood"
    remedy = (
        "Use a prior that falls away there" if density.prior else "Use the MAP under a proper prior"
    )

    def places(mask: np.ndarray, link: str = "=") -> str:
        return listed(
            f"{n} {link} {v:.6g}" for n, v in zip(labels[mask], values[mask], strict=True)
        )

    infinite, parts = edge & np.isinf(values), []
    if found.best.unbounded:
        text = (
            f"The {curve} grows without bound as {places(edge, 'goes to')}, so it has no maximum; "
            "the values are that limit. An exact fit or a spike in the prior does this: use more "
            "data, a known scale, or a prior that is zero there."
        )
        parts.append(("unbounded", edge, text))
    elif infinite.any():
        text = (
            f"The {curve} keeps rising as {places(infinite, 'goes to')}, so no finite value is "
            f"best (separation and all-zero groups do this). {remedy}."
        )
        parts.append(("infinite", infinite, text))
    if ridge.any():
        text = (
            f"The data cannot determine {listed(labels[ridge])}: the {curve} is level along a "
            "ridge. Drop a redundant term, add data, or use the MAP under proper priors."
        )
        if target.bounded_by_prior and not target.latent.any() and ridge.sum() > 3:
            text += " If this is a non-centred hierarchy, name its group effects with latent=."
        parts.append(("not_identified", ridge, text))
    if (bound := edge & ~infinite).any() and not found.best.unbounded:
        text = f"The maximum is on the edge of the range, at {places(bound)}."
        at = target.coordinate[
            bound[: len(target.coordinate)] & (corners[: len(target.coordinate)] != WALL)
        ]
        if (at >= 0).any() and (target.bounded_by_prior or _narrowed(density, values[bound], at)):
            text += " The prior's support set that bound; widen it if the parameter can lie beyond."
        parts.append(
            ("boundary", bound, text + " There is no standard error there: use interval().")
        )
    if not parts:
        parts.append(("ok", edge, "A verified maximum."))
    notes = []
    if (corners == KINK).any():
        notes.append(
            f"It lies on a kink at {places(corners == KINK)}, which has no standard error."
        )
    if found.rivals:
        notes.append(f"It is the best of {len(found.rivals) + 1} separate optima that were found.")
    return parts[0][0], parts[0][1], " ".join([*(part[2] for part in parts), *notes])


def _narrowed(density: Density, edges: np.ndarray, at: np.ndarray) -> bool:
    return bool(density.prior and not np.isin(edges, density.target.natural[:, at]).all())
