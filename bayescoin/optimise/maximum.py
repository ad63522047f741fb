"""The best peak on the declared scale: its values, standard errors, status and reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayescoin.data.angles import wrapped
from bayescoin.errors import listed
from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import differences
from bayescoin.optimise.degenerate import need_not_run
from bayescoin.optimise.peak import KINK, WALL, Peak

VERIFIED = "A verified maximum."


@dataclass(frozen=True)
class Maximum:
    """An MLE or a MAP in plain arrays, with an entry for each label."""

    values: np.ndarray
    se: np.ndarray
    root: np.ndarray  # root @ root.T is the covariance, but for the latents' own part
    log_density: float
    status: str
    reason: str
    peak: Peak | None = None  # None if it failed
    rivals: Sequence[Peak] = ()  # other local maxima
    ends: Sequence[Peak] = ()  # of every climb
    culprit: str | None = None  # the first parameter that the status is about
    probed: np.ndarray | None = None  # see `_probed`

    @classmethod
    def failed(cls, count: int, reason: str) -> Maximum:
        nothing = np.full(count, np.nan)
        return cls(nothing, nothing, nothing[:, None], np.nan, "failed", reason)

    def witnesses(self) -> np.ndarray:
        """Two points that it leaves open. Whatever they agree on, it determines."""
        assert self.peak
        peak, moves = self.peak, _ridge_moves(self.peak)
        back = peak.u if peak.earlier is None else peak.earlier
        return _reported(peak, np.array([peak.u, back + np.cos(1 + np.arange(len(moves))) @ moves]))

    def probes(self) -> np.ndarray:
        """Rows of values that show how any function of the parameters behaves here."""
        assert self.peak
        return _probed(self.peak, _whitening(self.peak)) if self.probed is None else self.probed

    @np.errstate(all="ignore")
    def joined(self, probed: np.ndarray, own_sd: np.ndarray, ends: np.ndarray) -> Maximum:
        """With further labels, from their values at `probes()`, their own sds and their ranges."""
        assert self.peak
        values, root, se, ridge = _linearised(self.peak, probed, own_sd, ends)
        values = np.where(ridge, np.nan, _tidied(self.peak, values, se))
        return self.appended(values, np.where(ridge | self.peak.unbounded, np.nan, se), root)

    def appended(self, values: np.ndarray, se: np.ndarray, root: np.ndarray) -> Maximum:
        values, se = np.append(self.values, values), np.append(self.se, se)
        return replace(self, values=values, se=se, root=np.vstack([self.root, root]))

    def first(self, count: int) -> Maximum:
        """Without the labels that came after so many."""
        return replace(self, values=self.values[:count], se=self.se[:count], root=self.root[:count])


def _reported(peak: Peak, points: np.ndarray) -> np.ndarray:
    """Every labelled value at each point, with latents at their modes."""
    return peak.density.declared(peak.density.modes(points))


def _ridge_moves(peak: Peak) -> np.ndarray:
    moves = np.reshape(peak.ridges, (-1, len(peak.u)))
    return moves / np.abs(moves[:, peak.density.log_scale]).max(axis=1, initial=1.0)[:, None]


def _probed(peak: Peak, whitening: np.ndarray) -> np.ndarray:
    """The labelled values at the peak, a step either way along each column, and on each ridge."""
    steps = peak.step * whitening.T
    peak.density.focus(peak.u)
    rows = _reported(peak, peak.u + np.vstack([0 * peak.u, steps, -steps, _ridge_moves(peak)]))
    target = peak.density.target
    angles = target.circular[target.coordinate] & (target.coordinate >= 0)
    return np.where(angles, rows[0] + wrapped(rows - rows[0]), rows)


def _linearised(
    peak: Peak, probed: np.ndarray, own_sd: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The delta method: values, a root of their covariance, their se, and which are on a ridge."""
    steps = (len(probed) - 1 - len(peak.ridges)) // 2
    (values,), ahead, back, along = np.split(probed, [1, 1 + steps, 1 + 2 * steps])
    own_sd = own_sd + np.zeros(len(values))
    ridge = (np.abs(along - values) > tol.NUDGE * np.abs(values)).any(axis=0)
    for end in ends:  # a latent's mode on an edge is put there, and has no sd
        on_edge = np.abs(values - end) < tol.ON_EDGE * own_sd
        values, own_sd = np.where(on_edge, end, values), np.where(on_edge, np.nan, own_sd)
    root = (ahead - back).T / (2 * peak.step)
    return values, root, np.hypot.reduce(np.column_stack([root, own_sd]), axis=1), ridge


def _whitening(peak: Peak) -> np.ndarray:
    """The peak's whitening, from the best Hessian that differences can give."""
    if peak.curvature.noise_floor < tol.LEVEL or not len(peak.free):
        return peak.whitening()
    # Rounding is felt: try longer steps too, extrapolate, and keep what has settled most.
    density, frame, free, found = peak.density, peak.frame, peak.free, []
    shortest = 2 * density.ulp(peak.u)[free] / np.abs(frame[free].diagonal())
    for step in tol.REFINING_STEPS:
        seen, fall, _ = differences(density, peak.u, frame, np.maximum(step, shortest))
        found.append(frame.T @ fall @ np.linalg.solve(seen[free], frame[free]))
    plain = np.array(found)
    hessians = np.concatenate([plain[:-1], (4 * plain[1:] - plain[:-1]) / 3])  # then Richardson's
    error = np.abs(np.diff(hessians, axis=0)).max(axis=1)
    error[len(plain) - 2] = np.inf  # from the last of one series to the first of the other
    hessian = hessians[np.nan_to_num(error, nan=np.inf).argmin(axis=0), :, np.arange(len(free))]
    bends, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return frame @ (axes / np.sqrt(bends)) @ axes.T


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _tidied(peak: Peak, values: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Without what is left of a difference that vanishes in the limit."""
    if peak.earlier is not None:
        nothing = (tol.STEP if peak.unbounded else tol.ON_EDGE) * se
        values = np.where(np.abs(values) < nothing, 0.0, values)
    if peak.unbounded:
        short = _rounded(values, tol.LIMIT_DIGITS)
        values = np.where(np.abs(short - values) < tol.ON_RIDGE * se, short, values)
    return values


@np.errstate(all="ignore")
def judge(peak: Peak, rivals: Sequence[Peak], ends: Sequence[Peak]) -> Maximum:
    density, target = peak.density, peak.density.target
    if peak.failure:
        return Maximum.failed(len(target.labels), _why_failed(peak))
    at, direct = target.coordinate, target.coordinate >= 0
    whitening, probed, ridge = _whitening(peak), None, np.zeros(len(at), dtype=bool)
    if not (target.program.transforms or target.latent.any()):
        inputs, slopes = density.constrain(peak.u)
        values, root = inputs[at], (slopes[:, None] * whitening)[at]
        se = np.hypot.reduce(root, axis=1, initial=0.0)  # whose squares may underflow
    else:
        probed, ranges = _probed(peak, whitening), np.where(direct, target.natural[:, at], np.nan)
        values, root, se, ridge = _linearised(peak, probed, density.latent_sd(peak.u), ranges)
    height = float(peak.height + density.constant)
    plain = Maximum(values, se, root, height, "ok", VERIFIED, peak, rivals, ends, None, probed)
    if peak.isolated and not (peak.corners.any() or rivals) and density.free.all():
        return plain

    ridge = np.where(direct & ~target.latent[at], _ridge_moves(peak).any(axis=0)[at], ridge)
    runs, corners = peak.runs[at] * direct, peak.corners[at] * direct
    corners = np.where(~direct & (se == 0), target.over_sources(peak.corners), corners)
    limits = np.where(runs > 0, density.upper[at], np.where(runs < 0, density.lower[at], np.nan))
    limits = np.where(corners == WALL, _rounded(values, tol.DIGITS), limits)
    if peak.earlier is not None and peak.runs[target.transformed].any():
        limits = np.where(np.isnan(limits), _transformed_limits(peak, se), limits)
    edge = ~np.isnan(limits)
    # A latent whose sd vanishes in the limit is at its mean, whatever else is left open.
    pooled = peak.earlier is not None and tol.MARGIN * se < density.latent_sd(peak.earlier)
    ridge &= ~(edge | pooled)
    values = np.where(ridge, np.nan, _tidied(peak, np.where(edge, limits, values), se))
    unsure = (
        ridge | edge | pooled | (corners == KINK) | (direct & ~density.free[at]) | peak.unbounded
    )
    values[need_not_run(peak)[at] & direct] = np.nan
    found = replace(plain, values=values, se=np.where(unsure, np.nan, se))
    return _explained(found, peak, ridge, edge, corners)


def _transformed_limits(peak: Peak, se: np.ndarray) -> np.ndarray:
    """Where a run takes the entries of a simplex, an ordered vector or a correlation; else NaN."""
    target, limits = peak.density.target, np.full(len(se), np.nan)
    path = _reported(peak, np.array([peak.density.origin, peak.earlier, peak.u])).T
    running, last_source = (
        target.over_sources(x) for x in (peak.runs != 0, np.arange(len(peak.u)))
    )
    for i in np.flatnonzero(running & (target.coordinate < 0)):
        (start, earlier, last), gaps = path[i], np.abs(path[i] - path[i - 1])
        neighbour = i and last_source[i - 1] == last_source[i]
        # An entry that is pressed to an edge keeps no spread; one that happens to lie there does.
        pressed = not se[i] > tol.SLIGHT * abs(start - last)
        onward = (last - earlier) * np.sign(last - start)
        if onward > max(1.0, tol.NEGLIGIBLE * abs(last - start)):  # as a cutpoint does, by steps
            limits[i] = np.sign(last - start) * np.inf
        elif abs(last) > max(tol.GROWING * abs(earlier), tol.MARGIN * abs(start) + 1):
            limits[i] = np.sign(last) * np.inf
        elif pressed and abs(last) < tol.ON_RIDGE * abs(start):
            limits[i] = 0.0
        elif pressed and 0 <= 1 - abs(last) < tol.ON_EDGE and start != last:
            limits[i] = np.sign(last)
        elif neighbour and gaps[2] < min(gaps[1] / tol.MARGIN, tol.STEP * gaps[0]):
            limits[i] = path[i - 1, 2] if np.isnan(limits[i - 1]) else limits[i - 1]
    # If no entry is on an edge, it is a joint one, such as a singular covariance.
    return np.where(running, path[:, 2], np.nan) if np.isnan(limits).all() else limits


def _why_failed(peak: Peak) -> str:
    target, name = peak.density.target, "MAP" if peak.density.prior else "MLE"
    if target.latent.any():
        return (
            f"Laplace's approximation gave no {name}: {peak.failure}. It needs latent densities"
            " that are smooth, with one mode. Rely on the posterior."
        )
    own = target.bounded_by_prior
    advice = "Try other starts with initval=." if own else "Check the data and the priors' ranges."
    search = f"The search for the {name} of {listed(target.labels)}"
    return f"{search} established nothing: {peak.failure}. {advice}"


def _explained(
    found: Maximum, peak: Peak, ridge: np.ndarray, edge: np.ndarray, corners: np.ndarray
) -> Maximum:
    """With the gravest status that applies, and a sentence for each."""
    target, prior, values = peak.density.target, peak.density.prior, found.values
    labels, curve = np.array(target.labels), "posterior density" if prior else "likelihood"
    infinite, parts = edge & ~np.isfinite(values), []

    def places(mask: np.ndarray, link: str = "=") -> str:
        return listed(f"{labels[i]} {link} {values[i]:.6g}" for i in np.flatnonzero(mask))

    if peak.unbounded:
        text = (
            f"The {curve} grows without bound as {places(edge, 'goes to')}, so it has no maximum; "
            "the values are that limit. An exact fit or a spike in the prior does this: use more "
            "data, a known scale, or a prior that is zero there."
        )
        parts.append(("unbounded", edge, text))
    elif infinite.any():
        remedy = "a prior that falls away there" if prior else "the MAP under a proper prior"
        cause = "separation and all-zero groups do this"
        if (target.natural[0, target.coordinate[infinite]] == 0).all():  # a shape or a precision
            cause = "the model then becomes a simpler one, as a negative binomial becomes Poisson's"
        open_ = listed(labels[infinite & np.isnan(values)])
        run = places(np.isinf(values), "goes to") or "several parameters grow together"
        text = (
            f"The {curve} keeps rising as {run}, so no finite value is best ({cause})."
            + f" That leaves {open_} free to be anything." * bool(open_)
            + f" Use {remedy}."
        )
        parts.append(("infinite", infinite, text))
    bound, at = edge & ~infinite, target.coordinate
    # Beside an sd of zero, a correlation has no meaning, and no data would give it one.
    correlations = ((at < 0) | (target.natural[0, at] == -1)) & ~target.latent_labels
    moot = target.latent.any() and bound.any() and not (ridge & ~correlations).any()
    if ridge.any() and not moot:
        text = (
            f"The data cannot determine {listed(labels[ridge])}: the {curve} is level along a "
            "ridge. Drop a redundant term, add data, or use the MAP under proper priors."
        )
        if target.bounded_by_prior and not target.latent.any() and ridge.sum() > 3:
            text += " If this is a hierarchy, name its group effects with latent=."
        parts.append(("not_identified", ridge, text))
    if bound.any() and not peak.unbounded:
        text = f"The maximum is on the edge of the range, at {places(bound)}."
        reached = bound & (corners != WALL) & (target.coordinate >= 0)
        natural = (values == target.natural[:, target.coordinate]).any(axis=0)
        if (reached & (target.bounded_by_prior | ~natural)).any():
            text += " The prior's support set that bound; widen it if the parameter can lie beyond."
        text += f" That leaves {listed(labels[ridge])} without meaning." * bool(
            moot and ridge.any()
        )
        text += " There is no standard error there: use interval()."
        parts.append(("boundary", bound, text))
    statuses, about, texts = map(list, zip(*parts or [("ok", edge, VERIFIED)], strict=True))
    if (kinks := corners == KINK).any():
        texts.append(f"It lies on a kink at {places(kinks)}, which has no standard error.")
    if found.rivals:
        texts.append(f"It is the best of {len(found.rivals) + 1} separate optima that were found.")
    culprit = target.labels[about[0].argmax()] if about[0].any() else None
    return replace(found, status=statuses[0], reason=" ".join(texts), culprit=culprit)
