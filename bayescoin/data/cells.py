"""Text files and workbooks: rows of cells under a header. No row is lost or merged in silence."""

import codecs
import csv
import io
import math
import pickle
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched, islice
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow

from bayescoin.data import files, headers, spelling
from bayescoin.errors import InputError, listed, unknown

BLOCK = 20_000  # cells that are Python objects at once, and so stay in the processor's cache
TOP = 500  # lines in which the header is looked for
SUMMARIES = ("total", "totals", "sum", "grand total", "average", "mean")

Block = tuple[Sequence[int], list[list[Any]]]  # rows, and the line of each


class _Parsed(NamedTuple):
    """Some columns' cells, set aside until all of each has been seen."""

    store: Any  # pieces that this process pickled
    pieces: int
    rows: int
    witnesses: list[pd.Series]


class Cells(files.File):
    unit = "line"

    def _tops(self, wanted: Sequence[str]) -> dict[str, headers.Top]:
        """The first rows, under each separator or on each sheet that is in question."""
        raise NotImplementedError

    def _blocks(self) -> Iterator[Block]:
        """The rows below the header."""
        raise NotImplementedError

    def _text(self, cells: pd.Series) -> pd.Series:
        return cells

    def _typed(self, cells: pd.Series, read: spelling.Reader) -> pd.Series:
        return read(cells)

    def _column(self, cells: list[Any]) -> Any:
        return pyarrow.array(cells, pyarrow.large_string())

    def _joined(self, parts: Sequence[Any]) -> pd.Series:
        return spelling.tidied(pyarrow.chunked_array(parts).to_pandas())

    def _open(self, wanted: Sequence[str]) -> list[str]:
        tops = self._tops(wanted)
        if self.how.skip is None:
            header = headers.holding(tops, wanted) or headers.by_shape(tops)
        else:
            header = headers.first(tops, wanted)
        if header is None:
            raise InputError(
                f"{self.path.name} has no row that names all its columns. Add one above the data,"
                " or point to it with --skip and --separator."
            )
        self.header = header
        return header.names

    def _refuse(self, line: int, cause: str) -> NoReturn:
        raise InputError(f"In {self.path.name}, {self.unit} {line} {cause}.")

    def _even(self, line: int, row: list[Any]) -> list[Any]:
        """The row as long as the header, where only empty cells make the difference."""
        width = len(self.names)
        if headers.trimmed(row[width:]):
            remedy = "Quote text that holds the separator, or name every column"
            self._refuse(line, f"has more values than the header has names. {remedy}")
        return row + [""] * (width - len(row))

    def _columns(self, places: Sequence[int]) -> Iterator[list[Any]]:
        """For each block, the lines and these columns of the rows that are not empty."""
        last: Any = 0, []
        for lines, rows in self._blocks():
            if set(map(len, rows)) != {len(self.names)} or not all(map(any, rows)):
                kept = [k for k, row in enumerate(rows) if headers.trimmed(row)]
                rows = [self._even(lines[k], rows[k]) for k in kept]
                lines = [lines[k] for k in kept]
            if rows:
                last = lines[-1], rows[-1]
                yield [lines, *(self._column([row[i] for row in rows]) for i in places)]
        for word in (x for x in last[1][:2] if headers.key(x).rstrip(":") in SUMMARIES):
            if sum(word in row[:2] for _, rows in self._blocks() for row in rows) == 1:  # no level
                self._refuse(last[0], f"is marked {word!r} and looks like a summary. Remove it")

    @cached_property
    def _parsed(self) -> dict[tuple[int, ...], _Parsed]:
        return {}

    def _parse(self, places: Sequence[int]) -> _Parsed:
        if (key := tuple(places)) not in self._parsed:
            store, pieces, count = tempfile.SpooledTemporaryFile(files.IN_MEMORY), 0, 0  # noqa: SIM115
            weakref.finalize(self, store.close)
            seen: list[list[pd.Series]] = [[] for _ in places]
            blocks = max(files.PIECE * len(self.names) // BLOCK // math.ceil(len(places) / 8), 1)
            with files.reading(self.path):
                for piece in batched(self._columns(places), blocks, strict=False):
                    lines, *columns = zip(*piece, strict=True)
                    index = pd.Index(np.concatenate(lines), name=self.unit)
                    frame = pd.concat([self._joined(x).set_axis(index) for x in columns], axis=1)
                    frame.columns = [self.names[i] for i in places]
                    for found, (_, cells) in zip(seen, frame.items(), strict=True):
                        found.append(spelling.witnesses(self._text(cells)))
                    pickle.dump(frame, store)
                    pieces, count = pieces + 1, count + len(frame)
            self._parsed[key] = _Parsed(store, pieces, count, [pd.concat(x) for x in seen if x])
        return self._parsed[key]

    def _implied(self, seen: str) -> str | None:
        """Semicolons go with decimal commas and the rest with points, unless a column denies it."""
        usual = "," if self.header.source == ";" else "."
        if (seen, self.header.source) == (".", ","):
            return "."
        everything = self._parse(range(len(self.names))).witnesses
        marks = {usual} & {seen} | set().union(*map(spelling.marks_shown, everything))
        return marks.pop() if len(marks) == 1 else None

    @property
    def rows(self) -> int:
        return self._parse(self.places).rows

    def pieces(self) -> Iterator[pd.DataFrame]:
        store, pieces, _, witnesses = self._parse(self.places)
        hints = self.how.decimal, self._implied
        readers = [spelling.reader(x, x.name in self.labels, *hints) for x in witnesses]
        store.seek(0)
        for _ in range(pieces):
            columns = (cells for _, cells in pickle.load(store).items())
            yield pd.concat(map(self._typed, columns, readers, strict=False), axis=1)


class Text(Cells):
    def _lines(self) -> io.TextIOWrapper:
        stream = pyarrow.input_stream(str(self.path), compression="detect")
        encoding = codecs.lookup(self.how.encoding or "utf-8").name
        return io.TextIOWrapper(stream, {"utf-8": "utf-8-sig"}.get(encoding, encoding), newline="")

    def _tops(self, wanted: Sequence[str]) -> dict[str, headers.Top]:
        skip = self.how.skip or 0
        with self._lines() as file:
            lines = list(islice(file, skip, skip + TOP))
        separators = self.how.separator or headers.SEPARATORS
        return {separator: headers.split(lines, separator, skip) for separator in separators}

    def _blocks(self) -> Iterator[Block]:
        separator, above, width = self.header.source, self.header.line, len(self.names)
        with self._lines() as file:
            lines = islice(file, above, None)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            while True:
                first, rows, broken = above + reader.line_num + 1, list[list[str]](), False
                try:
                    rows.extend(islice(reader, BLOCK // width + 1))
                except csv.Error:
                    broken = True
                starts: Sequence[int] = range(first, above + reader.line_num + 2)
                if len(starts) != len(rows) + 1 or min(map(len, rows), default=width) < width:
                    starts = self._starts(first, rows)
                if broken:
                    cause = "has a quote that does not enclose its whole cell, or a huge cell"
                    self._refuse(starts[len(rows)], f'{cause}. Write a quote in text as ""')
                if not rows:
                    return
                yield starts[:-1], rows

    def _starts(self, first: int, rows: list[list[str]]) -> list[int]:
        """The line on which each row begins, and the next one, where some are short or wrapped."""
        starts, separator, width = [first], self.header.source, len(self.names)
        for row in rows:
            lines = re.split("\r\n|\r|\n", separator.join(row))
            if any(_could_be_a_row(line, lines[0], separator, width) for line in lines[1:]):
                self._refuse(starts[-1], "has a stray quote that joins it to the next line")
            joined = separator == " " or any(separator in cell for cell in row)
            if len(row) < width and joined and headers.trimmed(row):
                self._refuse(starts[-1], "has too few values, or a stray quote that joins two")
            starts.append(starts[-1] + len(lines))
        return starts


def _could_be_a_row(line: str, above: str, separator: str, width: int) -> bool:
    """Whether two lines of one record each have cells enough, with a number in the same place."""
    ours, theirs = (
        {k for k, cell in enumerate(x.split(separator)) if re.fullmatch(r"\W*\d[\W\deE]*", cell)}
        for x in (line, above)
    )
    whole = bool(line.strip()) and min(x.count(separator) for x in (line, above)) >= width - 1
    return width == 1 or (whole and (bool(ours & theirs) or not theirs))


class Workbook(Cells):
    unit = "row"

    def _tops(self, wanted: Sequence[str]) -> dict[str, headers.Top]:
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_path(self.path) as book:
            if self.how.sheet not in (None, *book.sheet_names):
                raise unknown("sheet", self.how.sheet, book.sheet_names)
            sheets: dict[str, list[list[Any]]] = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True
                )
                for name in ([self.how.sheet] if self.how.sheet else book.sheet_names)
            }
        tops, skip = dict[str, headers.Top](), self.how.skip or 0
        for name, rows in sheets.items():
            top = (headers.trimmed(list(map(_cell, row))) for row in rows[skip : skip + TOP])
            tops[name] = [(line, row) for line, row in enumerate(top, skip + 1) if row]
        fitting = [name for name, top in tops.items() if headers.holding({"": top}, wanted)]
        if len(fitting := fitting or [name for name, top in tops.items() if top]) != 1:
            where = listed(fitting) or "no sheet"
            raise InputError(f"{self.path.name} has data on {where}. Choose one with --sheet.")
        self._cells = sheets[fitting[0]]
        return {"": tops[fitting[0]]}

    def _blocks(self) -> Iterator[Block]:
        above = self.header.line
        rows = [list(map(_cell, row)) for row in self._cells[above:]]
        yield range(above + 1, above + 1 + len(rows)), rows

    def _column(self, cells: list[Any]) -> Any:
        return np.array(cells, dtype=object)

    def _joined(self, parts: Sequence[Any]) -> pd.Series:
        return pd.Series(np.concatenate(parts), dtype=object)

    def _text(self, cells: pd.Series) -> pd.Series:
        return spelling.tidied(cells[cells.map(type) == str])  # noqa: E721 (for each cell)

    def _typed(self, cells: pd.Series, read: spelling.Reader) -> pd.Series:
        """Only the cells that hold text are read as text."""
        text = self._text(cells)
        parts = [cells.drop(text.index), read(text.dropna()).astype(object)]
        both = pd.concat(parts).reindex(cells.index).rename(cells.name)
        kind = pd.api.types.infer_dtype(both)
        if kind in ("date", "datetime"):
            return pd.to_datetime(both, utc=True)
        exact = kind == "integer" and both.dropna().abs().max() > 2**53
        numeric = both.dropna().map(lambda x: isinstance(x, int | float)).all()
        return both.astype("Int64" if exact else float) if numeric else both.astype("str")


def _cell(value: Any) -> Any:
    """A whole number as one, since it may be a name or a level; an error as it is shown."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value.strip() if isinstance(value, str) else getattr(value, "value", value)
