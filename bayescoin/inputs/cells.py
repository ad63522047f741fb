"""Text files and workbooks: rows of cells under a header. No row is lost or merged in silence."""

import csv
import io
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

import pandas as pd
import pyarrow

from bayescoin.errors import InputError, listed, unknown
from bayescoin.inputs import files, headers, spelling

TOP = 500  # lines in which the header is looked for
SUMMARIES = ("total", "totals", "sum", "grand total", "average", "mean")

Rows = Iterator[tuple[int, list[Any]]]  # each with its line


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

    def _rows(self) -> Rows:
        """Those below the header that are not empty."""
        raise NotImplementedError

    def _text(self, cells: pd.Series) -> pd.Series:
        return cells

    def _typed(self, cells: pd.Series, read: spelling.Reader) -> pd.Series:
        return read(cells)

    def _frame(self, rows: list[Any], lines: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(rows, lines, dtype=object).apply(spelling.tidied)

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

    def _checked_rows(self) -> Rows:
        """Each as long as the header, where only empty cells make the difference."""
        width, line, row = len(self.names), 0, list[Any]()
        for line, row in self._rows():
            if len(row) != width:
                if any(str(cell).strip() for cell in row[width:]):
                    remedy = "Quote text that holds the separator, or name every column"
                    self._refuse(line, f"has more values than the header has names. {remedy}")
                row += [""] * (width - len(row))
            yield line, row
        words = [x for x in row[:2] if headers.key(x).rstrip(":") in SUMMARIES]
        if words and sum(words[0] in other[:2] for _, other in self._rows()) == 1:  # else a level
            self._refuse(line, f"is marked {words[0]!r} and looks like a summary. Remove it")

    @cached_property
    def _parsed(self) -> dict[tuple[int, ...], _Parsed]:
        return {}

    def _parse(self, places: Sequence[int]) -> _Parsed:
        if (key := tuple(places)) not in self._parsed:
            store, pieces, count = tempfile.SpooledTemporaryFile(files.IN_MEMORY), 0, 0  # noqa: SIM115
            weakref.finalize(self, store.close)
            rows, pick = self._checked_rows(), itemgetter(*places)
            seen: list[list[pd.Series]] = [[] for _ in places]
            size = min(files.PIECE, 4 * files.PIECE // len(places))
            with files.reading(self.path):
                while piece := [(line, pick(row)) for line, row in islice(rows, size)]:
                    lines, picked = zip(*piece, strict=True)
                    frame = self._frame(list(picked), pd.Index(lines, name=self.unit))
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
        marks = set().union(
            *map(spelling.marks_shown, everything), {usual} if seen == usual else ()
        )
        return marks.pop() if len(marks) == 1 else None

    @property
    def rows(self) -> int:
        return self._parse(self.places).rows

    def pieces(self) -> Iterator[pd.DataFrame]:
        store, pieces, _, witnesses = self._parse(self.places)
        readers = [
            spelling.reader(x, x.name in self.labels, self.how.decimal, self._implied)
            for x in witnesses
        ]
        store.seek(0)
        for _ in range(pieces):
            columns = (cells for _, cells in pickle.load(store).items())
            yield pd.concat(map(self._typed, columns, readers), axis=1)


class Text(Cells):
    def _lines(self) -> io.TextIOWrapper:
        stream = pyarrow.input_stream(str(self.path), compression="detect")
        encoding = {None: "utf-8-sig", "utf-8": "utf-8-sig"}.get(self.how.encoding)
        return io.TextIOWrapper(stream, encoding or self.how.encoding, newline="")

    def _tops(self, wanted: Sequence[str]) -> dict[str, headers.Top]:
        skip = self.how.skip or 0
        with self._lines() as file:
            lines = list(islice(file, skip, skip + TOP))
        separators = self.how.separator or headers.SEPARATORS
        return {separator: headers.split(lines, separator, skip) for separator in separators}

    def _rows(self) -> Rows:
        separator, above, width = self.header.source, self.header.line, len(self.names)
        with self._lines() as file:
            lines, last = islice(file, above, None), 0
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    first, last = last + 1, reader.line_num
                    if (first < last or len(row) < width) and _merged(row, separator, width):
                        self._refuse(
                            above + first,
                            "has too few values, or a stray quote that joins it to the next one",
                        )
                    if "".join(row).strip():
                        yield above + first, row
            except csv.Error:
                self._refuse(above + last + 1, 'opens a quote (") that does not end with its cell')


def _merged(row: list[str], separator: str, width: int) -> bool:
    """Whether quotes have made one cell of several, or one row of two that are whole."""
    if len(row) < width and "".join(row).strip():
        return separator == " " or any(separator in cell for cell in row)
    lines = [line for line in separator.join(row).splitlines() if line.strip()]
    return sum(line.count(separator) >= width - 1 for line in lines) > 1 or width == 1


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
            raise InputError(
                f"{self.path.name} has data on {listed(fitting) or 'no sheet'}. Choose one with"
                " --sheet."
            )
        self._cells = sheets[fitting[0]]
        return {"": tops[fitting[0]]}

    def _rows(self) -> Rows:
        for line, row in enumerate(self._cells[self.header.line :], self.header.line + 1):
            if any(str(cell).strip() for cell in row):
                yield line, list(map(_cell, row))

    def _frame(self, rows: list[Any], lines: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(rows, lines, dtype=object)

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
        return both.astype("Int64" if exact else float) if numeric else both.infer_objects()


def _cell(value: Any) -> Any:
    """A whole number as one, since it may be a name or a level; an error as it is shown."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return getattr(value, "value", value)
