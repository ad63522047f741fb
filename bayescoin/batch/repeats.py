"""Many fits of one model: what is kept of each, the learning curve and simulation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayescoin.analysis.findings import findings_of
from bayescoin.analysis.pipeline import COLUMNS, SUMMARY, Solution, side_by_side, solve, summary
from bayescoin.batch.workers import in_threads
from bayescoin.errors import InputError, check_count, check_known, check_probability, listed
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.base import Problem
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.from_table import FromTable
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import PROB

ESTIMATORS = ["mle", "map", "mean"]


class Brief(NamedTuple):
    """All that is kept of one fit among many."""

    labels: list[str]
    points: np.ndarray  # mle, mle_se, map and map_se of each label
    posterior: np.ndarray | Exact | None  # its summary, or its closed form
    mle_status: str = "failed"
    map_status: str = "failed"
    findings: str = ""
    error: str | None = None
    rows: int = 0  # that its weights add up to, if it has any

    @classmethod
    def of(cls, fit: Solution, prob: float = PROB) -> Brief:
        codes = ", ".join(dict.fromkeys(x.code for x in findings_of(fit, brief=True)))
        posterior = summary(fit.posterior, prob) if fit.posterior else fit.exact
        statuses = fit.mle.status, fit.mode.status
        return cls(fit.problem.labels, fit.points, posterior, *statuses, codes)

    @classmethod
    def blank(cls, labels: list[str], error: str | None = None) -> Brief:
        return cls(labels, np.full((len(labels), 4), np.nan), None, error=error)


def stacked(fits: Sequence[Brief], prob: float = PROB) -> np.ndarray:
    """The rows of `compare()` of all these fits, one after another."""
    points, closed = np.concatenate([x.points for x in fits]), dict[str, list]()
    summaries = np.full((len(points), len(SUMMARY)), np.nan)
    for x, end in zip(fits, np.cumsum([len(x.points) for x in fits]).tolist(), strict=True):
        at = np.arange(end - len(x.points), end)
        if isinstance(exact := x.posterior, Exact):
            closed.setdefault(exact.family, []).append((at, exact.first, exact.second))
        elif x.posterior is not None:
            summaries[at] = x.posterior
    for family, parts in closed.items():  # SciPy is slow to start and quick on arrays
        at, first, second = map(np.concatenate, zip(*parts, strict=True))
        summaries[at] = summary(Exact(family, first, second), prob)
    return side_by_side(points, summaries)


def learning_curve(problem: Problem, sizes: Sequence[int] | None, seed: int | None) -> pd.DataFrame:
    rows, settings = problem.heading.rows, Settings(seed=seed)
    if sizes is None and rows < 2:
        raise InputError("A learning curve needs the observations one by one, not their total.")
    if sizes is None:
        spaced = np.geomspace(1, rows, 20).round() if rows > 30 else np.arange(1, rows + 1)
        sizes = np.unique(spaced).astype(int).tolist()
    for count in sizes:
        check_count("Each size", count, 1)
        if count > rows:
            raise InputError(f"The size {count:,} is more than the {rows:,} rows.")
    problem.first(rows)  # says so if the fit does not hold its rows

    def work(count: int) -> Brief:
        try:
            return Brief.of(
                solve(problem.first(count).deriving(problem.asked), settings, one_of_many=True)
            )
        except InputError:
            return Brief.blank(problem.labels)  # too few rows for this model

    fits = in_threads(work, sizes, len(sizes), "Fitting")
    pairs = [(count, label) for count, x in zip(sizes, fits, strict=True) for label in x.labels]
    index = pd.MultiIndex.from_tuples(pairs, names=["n", "parameter"])
    return pd.DataFrame(stacked(fits), index, COLUMNS)


def _truth(problem: Problem, truth: Mapping[str, Any]) -> np.ndarray:
    if not hasattr(truth, "items"):
        raise InputError(f"truth maps each of {listed(problem.labels)} to its value.")
    blocks, values = {block.name: block.labels for block in problem.blocks}, dict[str, float]()
    for name, value in truth.items():
        labels = blocks.get(name, [name])
        check_known("parameter", labels[:1], problem.labels)
        if np.size(value) != len(labels) or not np.isfinite(np.asarray(value, dtype=float)).all():
            wanted = f"{len(labels)} finite number(s), not {value!r:.40}"
            raise InputError(f"The truth of {name!r} must be {wanted}.")
        values.update(zip(labels, np.ravel(value), strict=True))
    own = problem.own_labels
    effects = {label: np.nan for x in problem.latent_blocks for label in x.labels}
    if isinstance(problem, FromTable) and not effects.keys() & values:
        values |= effects  # each repeat draws its own
    if absent := [label for label in own if label not in values]:
        raise InputError(f"truth gives no value for {listed(absent)}.")
    for label, j in zip(problem.labels, problem.target.coordinate, strict=False):
        lower, upper = problem.target.natural[:, j]
        if j >= 0 and (values[label] < lower or values[label] > upper):
            allowed = f"the range of {label!r}, {lower:g} to {upper:g}"
            raise InputError(f"The truth {values[label]:g} is outside {allowed}.")
    row = np.array([[values[label] for label in own]], dtype=float)
    return np.append(row, problem.derive(row))


@np.errstate(all="ignore")
def _covers(problem: Problem, maximum: Maximum, truth: np.ndarray, prob: float) -> np.ndarray:
    """Whether each interval holds the truth: whether the profile there has not fallen too far."""
    falls = np.concatenate([problem.profile(maximum, i, x) for i, x in enumerate(truth[:, None])])
    normal = ((maximum.values - truth) / maximum.se) ** 2 / 2
    return np.where(np.isnan(falls), normal, falls) <= chdtri(1, 1 - prob) / 2


def simulate(
    problem: Problem, given: Mapping[str, Any], repeats: int, seed: int | None, prob: float
) -> pd.DataFrame:
    check_count("repeats", repeats, 1)
    check_probability(prob)
    problem.require_gradient("simulate")
    truth, settings = _truth(problem, given), Settings(500, 2, seed)
    places, order = dict[Any, int](), list[int]()

    def distinct() -> Iterator[Problem]:
        for k, replica in enumerate(problem.replicas(truth, repeats, settings.seed)):
            fresh = (key := replica.key or k) not in places
            order.append(places.setdefault(key, len(places)))
            if fresh:
                yield replica

    def work(replica: Problem) -> tuple[Brief, list[np.ndarray]]:
        fit = solve(replica, settings, one_of_many=True)
        return Brief.of(fit, prob), [_covers(replica, x, truth, prob) for x in (fit.mle, fit.mode)]

    fits, covers = zip(*in_threads(work, distinct(), repeats, "Simulating"), strict=True)
    table = stacked(fits, prob).reshape(len(fits), len(truth), -1)[order]
    column = dict(zip(COLUMNS, np.moveaxis(table, -1, 0), strict=True))
    within = (column["lower"] <= truth) & (truth <= column["upper"])
    # From here on: a row for each repeat, and a column for each estimator of each parameter.
    errors = np.dstack([column[name] - truth for name in ESTIMATORS]).reshape(repeats, -1)
    errors = pd.DataFrame(errors).where(exists := np.isfinite(errors))
    held = np.dstack([*np.moveaxis(np.array(covers)[order], 1, 0), within]).reshape(repeats, -1)
    scores = {"bias": errors.mean(), "rmse": (errors**2).mean() ** 0.5}
    scores |= {
        "coverage": pd.DataFrame(held * 1.0).where(exists).mean(),
        "undefined": 1 - exists.mean(axis=0),
    }
    index = pd.MultiIndex.from_product(
        [problem.labels, ESTIMATORS], names=["parameter", "estimator"]
    )
    return pd.DataFrame(scores).set_axis(index)[np.isfinite(truth).repeat(len(ESTIMATORS))]
