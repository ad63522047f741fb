"""Tables too large to hold: each piece is compressed where it lives, and the pieces are merged."""

from functools import partial
from typing import Any

import pandas as pd

from bayescoin.declared import Declared, complete, require_rows, rows_of
from bayescoin.errors import InputError
from bayescoin.inputs.encoding import Encoding, merged
from bayescoin.inputs.rows import Rows

MOST_CELLS = 200_000_000  # of rows that do not compress


def _piece(model: Any, encoding: Encoding | None, limit: float, frame: pd.DataFrame) -> tuple:
    """Counts, encoding and rows of one piece. With no encoding given, it tries its own."""
    table, dropped = complete(model.read(frame))
    if not len(table):
        return 0, dropped, None, None
    own = encoding or model.encode(table)
    try:
        rows = rows_of(model, table, own) if encoding or not own.state else None
    except InputError:
        if encoding:
            raise
        rows = None  # perhaps for want of the whole table's levels; the second pass will tell
    if rows and len(rows.weights) > 1000 and sum(x.size for x in rows.arrays.values()) > limit:
        raise InputError(
            f"These rows do not compress, and past {MOST_CELLS:,} values they are too many to "
            "hold. Round or bin the continuous columns, or fit a sample."
        )
    return len(table), dropped, own, rows


def _each(data: Any, work: Any) -> list[Any]:
    if hasattr(data, "pieces"):
        return [work(frame) for frame in data.pieces()]
    import dask

    return list(dask.compute(*map(dask.delayed(work, pure=False), data.to_delayed())))


def declared(model: Any, data: Any) -> Declared:
    """The problem of a Dask DataFrame, or of a file that is read in pieces."""
    if not model.piecewise:
        raise InputError(
            f"{type(model).__name__} needs all rows at once. Load the table first, as with"
            " .compute()."
        )
    data = data[model.columns(list(data.columns))]
    limit = MOST_CELLS / data.npartitions
    pieces = _each(data, partial(_piece, model, None, limit))
    used, dropped = (sum(piece[k] for piece in pieces) for k in (0, 1))
    require_rows(used, dropped)
    encoding = merged([(piece[0], piece[2]) for piece in pieces if piece[0]])
    if any(piece[0] and (piece[2] != encoding or piece[3] is None) for piece in pieces):
        pieces = _each(data, partial(_piece, model, encoding, limit))
    rows = model.compress(Rows.stacked([piece[3] for piece in pieces if piece[0]]))
    return Declared(model, None, encoding, rows, used, dropped)
