"""Many fits of one model: a lean solver, the learning curve and simulation."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import chdtri, xlog1py, xlogy

from bayescoin.analysis import comparison
from bayescoin.analysis.conjugate import Exact, beta_mode
from bayescoin.analysis.findings import findings_of
from bayescoin.analysis.on_priors import in_conflict
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.posterior import Posterior
from bayescoin.engine.profile import profile_at
from bayescoin.engine.sampler import Settings, progress_bar, settings_of
from bayescoin.errors import InputError, check_count, check_probability, listed, unknown
from bayescoin.problem import Problem

MOST_SIMULATED = 10_000_000


class Solved(NamedTuple):
    """All that is kept of one fit among many."""

    labels: list[str]
    points: np.ndarray  # mle, mle_se, map and map_se of each label
    posterior: np.ndarray | Exact | None
    statuses: tuple[str, ...]
    findings: list[str]


def unsolved(labels: list[str]) -> Solved:
    return Solved(labels, np.full((len(labels), 4), np.nan), None, ("failed", "failed"), [])


def solve(
    problem: Problem, settings: Settings | None, prob: float = 0.95
) -> tuple[Solved, Verdict, Verdict]:
    """Straight to Newton, and to the closed form where there is one. No settings: no posterior."""
    mle, mode = problem.maxima(quick=True)
    drawn: Any = None
    exact = problem.exact(mode) if settings else None
    if settings and not exact and not problem.obstacle:
        # The seed follows the data, not their place in the queue, and differs between data sets.
        salt = zlib.crc32(str([f"{x:.4g}" for x in (*mode.values[:50], *mode.se[:50])]).encode())
        settings = replace(settings, seed=settings.seed * 2**32 + salt)
        mle, mode, drawn = problem.answers((mle, mode), settings, cores=1)
    codes = [finding.code for finding in findings_of(problem, 0, mle, mode, drawn, brief=True)]
    summary = exact or comparison.of_draws(drawn if isinstance(drawn, Posterior) else None, prob)
    points = np.array([mle.values, mle.se, mode.values, mode.se]).T
    return (
        Solved(
            problem.labels, points, summary, (mle.status, mode.status), list(dict.fromkeys(codes))
        ),
        mle,
        mode,
    )


@np.errstate(all="ignore")
def solve_beta(label: str, counts: np.ndarray, shapes: Any, posterior: bool) -> list[Solved]:
    """What `solve` gives, for any number of pairs of counts under one Beta prior."""
    before, after = np.array(shapes), counts + shapes
    mle, mode = beta_mode(*(counts + 1).T), beta_mode(*after.T)

    def kernel(powers: np.ndarray, x: Any) -> np.ndarray:
        return xlogy(powers.T[0], x) + xlog1py(powers.T[1], -x)

    shortfall = np.maximum(
        kernel(before - 1, before[0] / before.sum()) - kernel(before - 1, mode[0]), 0
    )
    conflict = in_conflict(kernel(counts, mle[0]) - kernel(counts, mode[0]) + shortfall, 1) & (
        mode[2] != "unbounded"
    )
    points, solved, labels = np.array([*mle[:2], *mode[:2]]).T[:, None], [], [label]
    for at, a, b, clash, *statuses in zip(
        points, after[:, :1], after[:, 1:], conflict, mle[2].tolist(), mode[2].tolist(), strict=True
    ):
        codes = [x for x in dict.fromkeys(statuses) if x != "ok"] + (
            ["prior_conflict"] if clash else []
        )
        solved.append(
            Solved(labels, at, Exact("beta", a, b) if posterior else None, tuple(statuses), codes)
        )
    return solved


def tables(solved: Sequence[Solved], prob: float = 0.95) -> np.ndarray:
    """The rows of `compare()` of all these fits, one after another."""
    points = np.concatenate([x.points for x in solved])
    posterior, ends = np.full((len(points), 9), np.nan), np.cumsum([len(x.points) for x in solved])
    closed: dict[str, list] = {}
    for x, end in zip(solved, ends.tolist(), strict=True):
        if isinstance(x.posterior, Exact):
            closed.setdefault(x.posterior.family, []).append(
                (np.arange(end - len(x.points), end), *x.posterior[1:3])
            )
        elif x.posterior is not None:
            posterior[end - len(x.points) : end] = x.posterior
    for family, parts in closed.items():  # SciPy is slow to start and quick on arrays
        at, first, second = map(np.concatenate, zip(*parts, strict=True))
        posterior[at] = comparison.of_exact(Exact(family, first, second), prob)
    return comparison.table(points, posterior)


def _in_threads(work: Any, jobs: Any, total: int, what: str) -> list[Any]:
    """NUTS runs outside Python's lock, so threads share it among the cores."""
    results = []
    with progress_bar(what, total, None) as show:
        for result in Parallel(-1, require="sharedmem", return_as="generator")(
            delayed(work)(job) for job in jobs
        ):
            results.append(result)
            show(len(results))
    return results


def learning_curve(problem: Problem, sizes: Sequence[int] | None, seed: int | None) -> pd.DataFrame:
    rows, settings = problem.heading.rows, settings_of(seed=seed)
    if sizes is None:
        if rows < 2:
            raise InputError("A learning curve needs the observations one by one, not their total.")
        sizes = (
            range(1, rows + 1)
            if rows <= 30
            else np.unique(np.geomspace(1, rows, 20).round().astype(int)).tolist()
        )
    for count in sizes:
        check_count("Each size", count, 1)
        if count > rows:
            raise InputError(f"The size {count:,} is more than the {rows:,} rows.")

    problem.first(rows)  # says so if the fit does not hold its rows

    def work(count: int) -> Solved:
        try:
            return solve(problem.first(count), settings)[0]
        except InputError:
            return unsolved(problem.labels)  # too few rows for this model

    solved = _in_threads(work, sizes, len(sizes), "Fitting")
    pairs = [(count, label) for count, x in zip(sizes, solved, strict=True) for label in x.labels]
    return pd.DataFrame(
        tables(solved),
        pd.MultiIndex.from_tuples(pairs, names=["n", "parameter"]),
        comparison.COLUMNS,
    )


def size(n: Any) -> int:
    check_count("n", n, 1)
    if n > MOST_SIMULATED:
        raise InputError(f"n is {n:,}, past the limit of {MOST_SIMULATED:,} simulated rows.")
    return int(n)


def _truth(problem: Problem, truth: Mapping[str, Any]) -> np.ndarray:
    if not hasattr(truth, "items"):
        raise InputError(f"truth maps each of {listed(problem.labels)} to its value.")
    blocks = {block.name: block.labels for block in problem.blocks}
    values: dict[str, float] = {}
    for name, value in truth.items():
        labels = blocks.get(name, [name])
        if labels[0] not in problem.labels:
            raise unknown("parameter", name, problem.labels)
        if np.size(value) != len(labels) or not np.isfinite(np.asarray(value, dtype=float)).all():
            raise InputError(
                f"The truth of {name!r} must be {len(labels)} finite number(s), not {value!r:.40}."
            )
        values.update(zip(labels, np.ravel(value), strict=True))
    if absent := [label for label in problem.labels if label not in values]:
        raise InputError(f"truth gives no value for {listed(absent)}.")
    target = problem.target
    for label, j in zip(problem.labels, target.coordinate, strict=False):
        lower, upper = target.natural[:, j]
        if j >= 0 and not lower <= values[label] <= upper:
            raise InputError(
                f"The truth {values[label]:g} is outside the range of {label!r}, {lower:g} to"
                f" {upper:g}."
            )
    return np.array([values[label] for label in problem.labels], dtype=float)


def simulate(
    problem: Problem, given: Mapping[str, Any], repeats: int, seed: int | None, prob: float
) -> pd.DataFrame:
    check_count("repeats", repeats, 1)
    check_probability(prob)
    if problem.obstacle:
        raise InputError(problem.obstacle)
    truth, settings, cut = (
        _truth(problem, given),
        settings_of(500, 2, seed),
        chdtri(1, 1 - prob) / 2,
    )
    places: dict[Any, int] = {}
    order: list[int] = []

    def distinct() -> Any:
        for replica in problem.replicas(truth, repeats, settings.seed):
            key = replica.key if replica.key is not replica else len(order)
            fresh = key not in places
            order.append(places.setdefault(key, len(places)))
            if fresh:
                yield replica

    def inside(point: Verdict, i: int) -> float:
        """Whether the interval holds the truth: whether the profile there has fallen too far."""
        fall = profile_at(point, i, truth[i : i + 1])[0]
        with np.errstate(all="ignore"):
            fall = ((point.values[i] - truth[i]) / point.se[i]) ** 2 / 2 if np.isnan(fall) else fall
        return float(fall <= cut)

    def work(replica: Problem) -> tuple[Solved, list]:
        solved, *points = solve(replica, settings, prob)
        return solved, [[inside(point, i) for point in points] for i in range(len(truth))]

    solved, covered = zip(*_in_threads(work, distinct(), repeats, "Simulating"), strict=True)
    columns = dict(
        zip(
            comparison.COLUMNS,
            tables(solved, prob).reshape(len(solved), len(truth), -1)[order].T,
            strict=True,
        )
    )
    holds = [
        *np.array(covered)[order].T,
        (truth >= columns["lower"].T).T & (truth <= columns["upper"].T).T,
    ]
    rows = {}
    for i, label in enumerate(problem.labels):
        for name, hold in zip(("mle", "map", "mean"), holds, strict=True):
            exists = np.isfinite(columns[name][i])
            errors = columns[name][i][exists] - truth[i]
            scores = (
                (errors.mean(), np.sqrt((errors**2).mean()), hold[i][exists].mean())
                if exists.any()
                else [np.nan] * 3
            )
            rows[label, name] = (*scores, 1 - exists.mean())
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "estimator"])
    return pd.DataFrame(list(rows.values()), index, ["bias", "rmse", "coverage", "undefined"])
