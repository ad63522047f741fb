"""One model fitted to each of many groups, as one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayescoin import repeats
from bayescoin.analysis.comparison import COLUMNS
from bayescoin.analysis.findings import UNTRUSTWORTHY
from bayescoin.declared import Sliced, arrays_of, require_rows
from bayescoin.engine.sampler import Settings, progress_bar
from bayescoin.errors import InputError, warn
from bayescoin.inputs import tables
from bayescoin.repeats import Solved
from bayescoin.workers import spread

# Compressed rows, or a group's table as it came, or its answer; then the rows used and dropped.
Job = tuple[Sliced | pd.DataFrame | Solved, int, int]


def _jobs(model: Any, frame: pd.DataFrame, ends: np.ndarray, posterior: bool) -> Iterator[Job]:
    """A job for each group of a sorted table. Checks and the design are done for all at once."""
    starts = np.concatenate([[0], ends[:-1]])
    try:
        table = model.read(frame) if model.piecewise else frame
        whole = ~tables.missing(table) & model.piecewise
        table = table[whole]
        encoding = model.encode(table) if len(table) else None
        arrays = arrays_of(model, table, encoding) if encoding and not encoding.state else None
    except InputError:  # halve the table until the bad groups stand alone
        if half := len(ends) // 2:
            yield from _jobs(model, frame.iloc[: ends[half - 1]], ends[:half], posterior)
            yield from _jobs(
                model, frame.iloc[ends[half - 1] :], ends[half:] - ends[half - 1], posterior
            )
            return
        whole, arrays, encoding = np.zeros(len(frame), dtype=bool), None, None
    kept = np.concatenate([[0], np.cumsum(whole)])
    closed = _closed(model, encoding, arrays, kept[starts], kept[ends], posterior) if arrays else []
    for k, (start, end, a, b) in enumerate(
        np.array([starts, ends, kept[starts], kept[ends]]).T.tolist()
    ):
        if (
            not arrays
            or not encoding
            or a == b
            or (encoding.levels and _encoded(model, table.iloc[a:b]) != encoding)
        ):
            yield frame.iloc[start:end], end - start, 0
        else:
            work = (
                closed[k]
                if closed
                else Sliced.like(model, encoding, {name: x[a:b] for name, x in arrays.items()})
            )
            yield work, b - a, end - start - (b - a)


def _closed(
    model: Any,
    encoding: Any,
    arrays: dict[str, np.ndarray],
    starts: np.ndarray,
    ends: np.ndarray,
    posterior: bool,
) -> list[Solved]:
    """Every group's answer at once, where the rows only add counts to a Beta prior."""
    counts = model.beta_counts(arrays)
    parameter, *_ = (
        Sliced.like(model, encoding, arrays).parameters if counts is not None else [None]
    )
    if not parameter or not (shapes := parameter.prior[0].beta_shapes):
        return []
    totals = np.vstack([[0, 0], counts.cumsum(axis=0)])
    pairs, which = np.unique((totals[ends] - totals[starts]) @ [1, 1j], return_inverse=True)
    solved = repeats.solve_beta(
        parameter.name, np.column_stack([pairs.real, pairs.imag]), shapes, posterior
    )
    return [solved[k] for k in which.tolist()]


def _encoded(model: Any, table: pd.DataFrame) -> Any:
    try:
        return model.encode(table)
    except InputError:
        return None


def _solve(
    model: Any, settings: Settings | None, work: Sliced | pd.DataFrame
) -> tuple[Solved | str, int]:
    """The result or the error, and how many rows were found incomplete here."""
    try:
        if isinstance(work, Sliced):
            return repeats.solve(replace(work), settings)[0], 0  # a copy, so that its caches go
        problem = model._problem(work)
        return repeats.solve(problem, settings)[0], problem.heading.dropped
    except InputError as error:
        return str(error), 0
    except Exception as error:  # a user's own function may raise anything
        return f"{type(error).__name__}: {error}", 0


def _sorted(model: Any, data: Any, by: list[str]) -> tuple[Any, pd.DataFrame, pd.Index, np.ndarray]:
    """The model, its columns in the order of their groups, the groups, and where each one ends."""
    frame = data if tables.is_lazy(data) else tables.as_frame(data)
    tables.select(pd.DataFrame(columns=list(frame.columns)), by)
    others = [name for name in frame.columns if name not in by]
    model = model.settled(pd.DataFrame(columns=others))
    try:
        needed = model.columns(others)
    except InputError:
        needed = model.columns(list(frame.columns))
    frame = frame[list(dict.fromkeys([*by, *needed]))]
    frame = frame.compute() if tables.is_lazy(data) else frame
    require_rows(len(frame), 0)
    grouped = frame.groupby(by, sort=True, dropna=False, observed=True)
    sizes, order = grouped.size(), np.argsort(grouped.ngroup().to_numpy(), kind="stable")
    return model, frame[needed].iloc[order], sizes.index, sizes.to_numpy().cumsum()


def fit_groups(
    model: Any,
    data: Any,
    by: str | Sequence[str],
    settings: Settings | None,
    progress: bool | None,
    workers: int | None,
) -> pd.DataFrame:
    by = [by] if isinstance(by, str) else list(by)
    model, frame, groups, ends = _sorted(model, data, by)
    distinct: dict[Any, tuple[int, Any]] = {}
    counts = []
    for work, used, dropped in _jobs(model, frame, ends, settings is not None):
        key = work.key if isinstance(work, Sliced) else id(work)
        counts.append((distinct.setdefault(key, (len(distinct), work))[0], used, dropped))
    results: list[Any] = [(work, 0) for _, work in distinct.values()]
    todo = [k for k, (work, _) in enumerate(results) if not isinstance(work, Solved)]
    with progress_bar("Fitting groups", len(todo), progress) as show:
        for done, result in enumerate(
            spread(partial(_solve, model, settings), [results[k][0] for k in todo], workers)
        ):
            results[todo[done]] = result
            show(done + 1)
    table = _table(results, groups, *np.array(counts).T)
    doubts = table["findings"].str.contains("|".join(sorted(UNTRUSTWORTHY)))
    if count := len(table.index[doubts].droplevel(-1).unique()):
        warn(
            f"{count:,} of {len(groups):,} groups have numbers that should not be trusted. See"
            " their findings."
        )
    return table


def _table(
    results: list[tuple[Solved | str, int]],
    groups: pd.Index,
    which: np.ndarray,
    used: np.ndarray,
    dropped: np.ndarray,
) -> pd.DataFrame:
    errors = [x if isinstance(x, str) else None for x, _ in results]
    if all(errors) and len(set(errors)) == 1:  # then the fault is the model's, not a group's
        raise InputError(errors[0])
    labels = max((x.labels for x, _ in results if isinstance(x, Solved)), key=len, default=[""])
    blank = repeats.unsolved(labels)
    solved = [x if isinstance(x, Solved) else blank for x, _ in results]
    lengths = np.array([len(x.labels) for x in solved])
    # For each row of the table: its group, its fit, and its row among the distinct fits.
    group = np.repeat(np.arange(len(groups)), lengths[which])
    fit = which[group]
    row = (
        np.arange(len(group))
        + (lengths.cumsum() - lengths)[fit]
        - (lengths[which].cumsum() - lengths[which])[group]
    )
    keys = groups[group].to_frame(index=False)
    names = np.array([label for x in solved for label in x.labels], dtype=object)[row]
    index = pd.MultiIndex.from_arrays(
        [*(keys[name] for name in keys), names], names=[*keys, "parameter"]
    )
    table = pd.DataFrame(repeats.tables(solved)[row], index, COLUMNS)
    late = np.array([count for _, count in results])[fit]
    table["n"] = used[group] - late

    def text(values: list[Any]) -> Any:
        return pd.array(values, dtype="str")[fit]

    table["mle_status"], table["map_status"] = (
        text([x.statuses[k] for x in solved]) for k in (0, 1)
    )
    table["findings"] = text([", ".join(x.findings) for x in solved])
    gaps = dropped[group] + late > 0
    table.loc[gaps, "findings"] = ("rows_dropped, " + table.loc[gaps, "findings"]).str.removesuffix(
        ", "
    )
    table["error"] = text(errors)
    return table
