"""Any model and any data as a Problem. Of a table too large to hold, each piece is compressed."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescoin.data import readers, tables
from bayescoin.data.encoding import Encoding, merged
from bayescoin.data.rows import Rows
from bayescoin.errors import InputError
from bayescoin.problem.base import Problem
from bayescoin.problem.from_pymc import FromPyMC, Source
from bayescoin.problem.from_table import FromTable, rows_of
from bayescoin.problem.hooks import Declaration, is_piecewise, needed_columns

MOST_CELLS = 200_000_000  # of rows that do not compress
SAMPLED = 20_000  # rows that are kept, to check the model on
FEW_ROWS = 1000  # a piece that compresses to so few is never too large


def posed(model: Declaration, data: Any) -> Problem:
    if tables.is_lazy(data):
        return _in_pieces(model.settled(data), data)
    if isinstance(model, Source):
        return FromPyMC(model, data)
    model = model.settled(data)
    return FromTable.of(model, model.read(data).copy())


def template(model: Declaration, n: Any) -> Problem:
    """A problem of size n, or on the rows n, whose responses are to be simulated."""
    if not isinstance(model, Source):
        return FromTable.of(model, model.reader.blank(n))
    if model.ready:
        problem = FromPyMC(model, None)
        if n is not None and readers.size(n) != (rows := problem.heading.rows):
            raise InputError(f"A ready pm.Model has its own size, {rows:,}. Leave n out.")
        return problem
    if not isinstance(n, Integral):
        return posed(model, n)
    try:
        return FromPyMC(model, np.ones(readers.size(n)))
    except (IndexError, KeyError, AttributeError, TypeError) as error:
        wanted = "data like those it takes, whose responses get replaced"
        raise InputError(f"For this model, n is {wanted}.") from error


class _Piece(NamedTuple):
    used: int
    dropped: int
    encoding: Encoding
    rows: Rows | None  # None until the whole table's encoding is known
    sample: pd.DataFrame | None = None


def _piece(model: Declaration, known: Encoding | None, limit: float, frame: pd.DataFrame) -> _Piece:
    table, dropped = tables.complete(model.read(frame))
    if not len(table):
        return _Piece(0, dropped, Encoding(), None)
    encoding = known or model.encode(table)
    try:
        rows = rows_of(model, table, encoding) if known or not encoding.state else None
    except InputError:
        if known:
            raise
        rows = None  # perhaps for want of the whole table's levels; the second pass will tell
    if rows and len(rows.weights) > FEW_ROWS and sum(x.size for x in rows.arrays.values()) > limit:
        raise InputError(
            f"These rows do not compress, and past {MOST_CELLS:,} values they are too many to "
            "hold. Round or bin the continuous columns, or fit a sample."
        )
    count = model.reader.count(table)
    places = np.random.default_rng(0).choice(
        count, min(count, int(SAMPLED * limit / MOST_CELLS) + 1), replace=False
    )
    return _Piece(
        count, dropped, encoding, rows, readers.repeated(model.reader, table, np.sort(places))
    )


def _each(data: Any, work: Callable[[pd.DataFrame], _Piece]) -> list[_Piece]:
    if hasattr(data, "pieces"):
        return list(map(work, data.pieces()))
    import dask

    return list(dask.compute(*map(dask.delayed(work, pure=False), data.to_delayed())))


def _in_pieces(model: Declaration, data: Any) -> FromTable:
    """The problem of a Dask DataFrame, or of a file that is read in pieces."""
    if not is_piecewise(model):
        name = "Your own model" if isinstance(model, Source) else type(model).__name__
        raise InputError(
            f"{name} needs all rows at once. Load the table first, as with .compute()."
        )
    data = data[needed_columns(model, list(data.columns))]
    limit = MOST_CELLS / data.npartitions
    pieces = _each(data, partial(_piece, model, None, limit))
    used, dropped = sum(x.used for x in pieces), sum(x.dropped for x in pieces)
    tables.require_rows(used, dropped)
    encoding = merged([(x.used, x.encoding) for x in pieces if x.used])
    if any(x.used and (x.encoding != encoding or x.rows is None) for x in pieces):
        pieces = _each(data, partial(_piece, model, encoding, limit))
    rows = model.compress(Rows.stacked([x.rows for x in pieces if x.rows]))
    sample = pd.concat([x.sample for x in pieces if x.used])
    return FromTable(model, None, encoding, rows, used, dropped, sample=sample)
