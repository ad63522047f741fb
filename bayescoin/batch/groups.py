"""One model fitted to each of many groups, as one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlog1py, xlogy

from bayescoin.analysis.findings import UNTRUSTWORTHY
from bayescoin.analysis.on_priors import in_conflict
from bayescoin.analysis.pipeline import COLUMNS, solve
from bayescoin.batch.repeats import Brief, stacked
from bayescoin.batch.workers import spread
from bayescoin.data import tables
from bayescoin.data.encoding import Encoding
from bayescoin.errors import InputError, warn
from bayescoin.problem.closed_forms import Exact, beta_binomial, beta_mode
from bayescoin.problem.from_table import FromTable, arrays_of
from bayescoin.problem.hooks import Arrays, Declaration, is_piecewise, needed_columns
from bayescoin.problem.posing import posed
from bayescoin.progress import progress_bar
from bayescoin.sample.nuts import Settings

type Work = FromTable | pd.DataFrame | Brief  # compressed rows, a table as it came, or the answer


def fit_groups(
    model: Declaration,
    data: Any,
    by: str | Sequence[str],
    settings: Settings | None,
    progress: bool | None,
    workers: int | None,
) -> pd.DataFrame:
    model, frame, sizes = _sorted(model, data, [by] if isinstance(by, str) else list(by))
    places, works, counts = dict[Any, int](), list[Any](), []
    for work, dropped in _jobs(model, frame, np.cumsum([0, *sizes]), settings is not None):
        place = places.setdefault(work.key if isinstance(work, FromTable) else id(work), len(works))
        works += [work] * (place == len(works))
        counts.append((place, dropped))
    todo = [k for k, work in enumerate(works) if not isinstance(work, Brief)]
    late = np.zeros(len(works), dtype=int)  # rows that were dropped on the way
    with progress_bar("Fitting groups", len(todo), progress) as show:
        results = spread(partial(_solve, model, settings), [works[k] for k in todo], workers)
        for done, result in enumerate(results):
            works[todo[done]], late[todo[done]] = result
            show(done + 1)
    which, dropped = np.array(counts).T
    table = _table(works, which, sizes, dropped + late[which])
    doubts = table["findings"].str.contains("|".join(sorted(UNTRUSTWORTHY)))
    if count := len(table.index[doubts].droplevel(-1).unique()):
        doubt = "have numbers that should not be trusted. See their findings."
        warn(f"{count:,} of {len(sizes):,} groups {doubt}")
    return table


def _sorted(
    model: Declaration, data: Any, by: list[str]
) -> tuple[Declaration, pd.DataFrame, pd.Series]:
    """The model, its columns in the order of their groups, and the size of each group."""
    frame = data if tables.is_lazy(data) else tables.as_frame(data)
    tables.select(pd.DataFrame(columns=list(frame.columns)), by)
    others = [name for name in frame.columns if name not in by]
    model = model.settled(pd.DataFrame(columns=others))
    needed = needed_columns(model, others + [name for name in by if name in model.reader.named])
    frame = frame[list(dict.fromkeys([*by, *needed]))]
    frame = frame.compute() if tables.is_lazy(data) else frame
    tables.require_rows(len(frame), 0)
    grouped = frame.groupby(by, sort=True, dropna=False, observed=True)
    order = np.argsort(grouped.ngroup().to_numpy(), kind="stable")
    return model, frame[needed].iloc[order], grouped.size()


def _encoded(model: Declaration, table: pd.DataFrame) -> Encoding | None:
    try:
        return model.encode(table)
    except InputError:
        return None


def _jobs(
    model: Declaration, frame: pd.DataFrame, cuts: np.ndarray, posterior: bool
) -> Iterator[tuple[Work, int]]:
    """For the group between each two cuts, its work and the rows that it is known to drop.

    The checks and the design are done for all groups at once, where they give each the same.
    """
    whole, arrays = np.zeros(cuts[-1] - cuts[0], dtype=bool), Arrays()
    try:
        if is_piecewise(model) and not model.reader.weights:
            table = model.read(frame.iloc[cuts[0] : cuts[-1]])
            table = table[whole := ~tables.missing(table)]
            if len(table) and not (encoding := model.encode(table)).state:
                arrays = arrays_of(model, table, encoding)
    except InputError:  # halve the table until the bad groups stand alone
        if half := (len(cuts) - 1) // 2:
            yield from _jobs(model, frame, cuts[: half + 1], posterior)
            yield from _jobs(model, frame, cuts[half:], posterior)
            return
    kept = np.cumsum(np.append(0, whole))[cuts - cuts[0]]
    coins = arrays and _coins(model, arrays, kept, posterior)
    for k, ((start, a), (end, b)) in enumerate(pairwise(np.transpose([cuts, kept]).tolist())):
        apart = not arrays or a == b
        if apart or (encoding.levels and _encoded(model, table.iloc[a:b]) != encoding):
            yield frame.iloc[start:end], 0
        elif coins:
            yield coins[k], end - start - (b - a)
        else:
            own = {name: x[a:b] for name, x in arrays.items()}
            yield FromTable.of_arrays(model, encoding, own), end - start - (b - a)


@np.errstate(all="ignore")
def _coins(model: Declaration, arrays: Arrays, cuts: np.ndarray, posterior: bool) -> list[Brief]:
    """Coins under a Beta prior, all at once: the pipeline would take a millisecond for each."""
    if model.conjugate is not beta_binomial or model.reader.group:
        return []
    (theta,) = FromTable.of_arrays(model, Encoding(), arrays).parameters
    if not (shapes := theta.prior[0].beta_shapes):
        return []
    # As complex numbers the pairs of heads and tails sort faster than as rows.
    tallies = np.append(0, arrays["y"] + 1j * (arrays["flips"] - arrays["y"])).cumsum()
    pairs, which = np.unique(np.diff(tallies[cuts]), return_inverse=True)
    counts, before = np.array([pairs.real, pairs.imag]), np.array(shapes)[:, None]
    mle, mode = beta_mode(*counts + 1), beta_mode(*counts + before)

    def fall(powers: np.ndarray, top: Any) -> np.ndarray:
        """Of the log of x^a (1 - x)^b, from `top` to the MAP."""
        high, low = (xlogy(powers[0], x) + xlog1py(powers[1], -x) for x in (top, mode[0]))
        return np.maximum(high - low, 0)

    loss = fall(counts, mle[0]) + fall(before - 1, before[0] / before.sum())
    conflicts = np.where(in_conflict(loss, 1) & (mode[2] != "unbounded"), "prior_conflict", "ok")
    points, fits = np.array([*mle[:2], *mode[:2]]).T[:, None], []
    codes = np.transpose([mle[2], mode[2], conflicts]).tolist()
    for at, (a, b), own in zip(points, (counts + before).T[..., None], codes, strict=True):
        findings = ", ".join(code for code in dict.fromkeys(own) if code != "ok")
        exact = Exact("beta", a, b) if posterior else None
        fits.append(Brief(theta.labels, at, exact, own[0], own[1], findings))
    return [fits[k] for k in which.tolist()]


def _solve(model: Declaration, settings: Settings | None, work: Work) -> tuple[Brief, int]:
    """The answer or the error, and how many rows were found incomplete here."""
    try:
        ready = isinstance(work, FromTable)  # then a copy, so that its caches go
        problem = replace(work) if isinstance(work, FromTable) else posed(model, work)
        fit = Brief.of(solve(problem, settings, one_of_many=True))
        if model.reader.weights:
            fit = fit._replace(rows=problem.heading.rows)
        return fit, 0 if ready else problem.heading.dropped
    except Exception as error:  # a user's own function may raise anything
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return Brief.blank([""], f"{kind}{error}"), 0


def _table(
    fits: list[Brief], which: np.ndarray, sizes: pd.Series, dropped: np.ndarray
) -> pd.DataFrame:
    """A row for each label of each group. `which` gives a group's place among the distinct fits."""
    if fits[0].error and len({x.error for x in fits}) == 1:  # the model's fault, not a group's
        raise InputError(fits[0].error)
    labels = max((x.labels for x in fits if not x.error), key=len, default=[""])
    fits = [Brief.blank(labels, x.error) if x.error else x for x in fits]
    lengths = np.array([len(x.labels) for x in fits])
    group = np.repeat(np.arange(len(which)), lengths[which])
    within = np.arange(len(group)) - np.searchsorted(group, group)
    row = (lengths.cumsum() - lengths)[which[group]] + within
    keys, names = sizes.index[group].to_frame(), pd.Index([k for x in fits for k in x.labels])
    index = pd.MultiIndex.from_arrays([*(keys[k] for k in keys), names[row].rename("parameter")])
    table = pd.DataFrame(stacked(fits)[row], index, COLUMNS)
    weighted = np.array([x.rows for x in fits])[which]
    table["n"] = np.where(weighted, weighted, sizes.to_numpy() - dropped)[group]
    for name in ("mle_status", "map_status", "findings", "error"):
        table[name] = pd.array([getattr(x, name) for x in fits], dtype="str")[which[group]]
    noted = ("rows_dropped, " + table["findings"]).str.removesuffix(", ")
    return table.assign(findings=table["findings"].mask(dropped[group] > 0, noted))
