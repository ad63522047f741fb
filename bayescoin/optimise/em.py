"""Expectation-maximisation for a mixture of normals, from several seeded starts."""

from typing import Any, NamedTuple

import numpy as np

from bayescoin.optimise import tolerances as tol

Start = tuple[np.ndarray, np.ndarray, np.ndarray]  # weights, means and sds


class Run(NamedTuple):
    values: dict[str, Any]
    trace: list[float]  # the log-likelihood before each step


@np.errstate(all="ignore")
def memberships(y: np.ndarray, w: Any, mu: Any, sigma: Any) -> tuple[np.ndarray, np.ndarray]:
    """The chance of each component for each value, and each value's log density."""
    sigma = np.reshape(sigma, (-1, 1))
    logs = np.log(w[:, None] / sigma / np.sqrt(2 * np.pi)) - ((y - mu[:, None]) / sigma) ** 2 / 2
    shares = np.exp(logs - (top := logs.max(axis=0)))
    return shares / shares.sum(axis=0), top + np.log(shares.sum(axis=0))


@np.errstate(all="ignore")
def _run(y: np.ndarray, weights: np.ndarray, start: Start, shared: bool) -> Run | None:
    (w, mu, sigma), trace, count = start, [-np.inf], weights.sum()
    for _ in range(tol.MOST_STEPS):
        shares, logs = memberships(y, w, mu, sigma)
        trace.append(float(weights @ logs))
        if trace[-1] - trace[-2] < tol.CONVERGED * count:
            break
        shares *= weights
        counts = shares.sum(axis=1)
        w, mu = counts / counts.sum(), shares @ y / counts
        squares = (shares * (y - mu[:, None]) ** 2).sum(axis=1)
        sigma = np.sqrt(np.full(len(mu), squares.sum() / count) if shared else squares / counts)
        if not sigma.min() > tol.SAME * start[2].max():
            return None
    # A component on two or three values that happen to lie close has collapsed in all but name.
    if w[sigma.argmin()] * count < tol.FEW_VALUES and sigma.min() < tol.NARROW * sigma.max():
        return None
    at = np.argsort(mu)
    return Run({"w": w[at], "mu": mu[at], "sigma": sigma[0] if shared else sigma[at]}, trace[1:])


def _bins(y: np.ndarray, count: int) -> np.ndarray:
    """A bin for each sorted value, fine both where they crowd and where they are sparse."""
    even = np.arange(len(y)) * count // len(y)
    return np.unique(even + np.floor((y - y[0]) / np.ptp(y) * count), return_inverse=True)[1]


@np.errstate(all="ignore")
def _segments(y: np.ndarray, weights: np.ndarray, k: int) -> list[Start]:
    """The likeliest cut of the sorted values into k normal groups, by dynamic programming.

    Random starts seldom give a small, far group a component of its own. This one does.
    """
    cell, middle = _bins(y, tol.SEGMENT_BINS), np.median(y)
    sums = [np.cumsum([0, *np.bincount(cell, weights * (y - middle) ** p)]) for p in range(3)]
    n, first, second = (total - total[:, None] for total in sums)  # from bin i up to bin j
    mean, sd = first / n, np.sqrt(second / n - (first / n) ** 2)
    fit = np.where(
        (n >= tol.FEW_VALUES) & (sd > tol.NUDGE * np.ptp(y)), n * np.log(n / sd), -np.inf
    )
    best, starts = fit[0], []
    for _ in range(k - 1):
        starts.append((best[:, None] + fit).argmax(axis=0))
        best = (best[:, None] + fit).max(axis=0)
    cuts = [len(best) - 1]
    for start in reversed(starts):
        cuts.insert(0, start[cuts[0]])
    at = [0, *cuts[:-1]], cuts
    return [(n[at] / weights.sum(), middle + mean[at], sd[at])] if best[-1] > -np.inf else []


def runs(y: np.ndarray, weights: np.ndarray, k: int, shared: bool) -> list[Run]:
    """The best different ends of EM that have no collapsed component, best first."""
    order = np.argsort(y)
    y, weights = y[order], weights[order]
    if len(y) > tol.EM_VALUES:
        cell = _bins(y, tol.EM_VALUES)
        totals = np.bincount(cell, weights)
        y, weights = np.bincount(cell, weights * y) / totals, totals
    rng, share = np.random.default_rng(0), weights / weights.sum()
    sd = float(np.sqrt(share @ (y - share @ y) ** 2))
    starts = [np.interp((np.arange(k) + 0.5) / k, np.cumsum(share) - share / 2, y)]
    while len(starts) < tol.EM_STARTS:  # as k-means++ does, favour values far from those chosen
        chosen = [rng.choice(y, p=share)]
        while len(chosen) < k:
            distance = np.abs(y - np.array(chosen)[:, None]).min(axis=0)
            chance = share * distance ** (1 + len(starts) % 2)
            chosen.append(rng.choice(y, p=chance / chance.sum()))
        starts.append(np.array(chosen))
    even = [(np.full(k, 1 / k), mu, np.full(k, sd / k)) for mu in starts]
    ends = [run for x in even + _segments(y, weights, k) if (run := _run(y, weights, x, shared))]
    kept: list[Run] = []
    for run in sorted(ends, key=lambda run: -run.trace[-1]):
        if all(
            np.abs(run.values["mu"] - other.values["mu"]).max() > tol.EM_APART * sd
            for other in kept
        ):
            kept.append(run)
    return kept[: tol.EM_KEPT]
