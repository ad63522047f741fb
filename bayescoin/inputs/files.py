"""CSV, TSV, Parquet and Excel files as tables, whole or piece by piece."""

import copy
import glob
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bayescoin.errors import InputError, listed
from bayescoin.inputs import spelling, tables

PIECE, SAMPLE = 250_000, 2000  # rows
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def _key(name: object) -> str:
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line.strip()]
        cause = " ".join(lines[:3])[:240]
        if "unicode" in str(error).lower() or "encod" in " ".join(lines[:4]).lower():
            cause = "it is not in that text encoding. Save it as UTF-8, or pass --encoding latin-1 or utf-16."
        raise InputError(f"{path.name} cannot be read: {cause}") from None


class File:
    """A table in a file. Only the columns that are selected get read and typed."""

    def __init__(
        self,
        path: Path,
        wanted: Sequence[str] = (),
        labels: Sequence[str] = (),
        *,
        decimal: str | None = None,
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> None:
        """`wanted` names the columns that will be asked for, which helps to find the header."""
        if not path.is_file():
            raise InputError(f"There is no file {str(path)!r}.")
        if not path.stat().st_size:
            raise InputError(f"{path.name} is empty.")
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {decimal!r}.")
        self.path, self.labels, self.encoding = path, labels, encoding
        self.wanted, self.cells, self.separator, self.skip = {_key(x): x for x in wanted}, None, ",", 0
        self.parquet = path.suffix.lower() in (".parquet", ".pq")
        self.size = path.stat().st_size
        with _reading(path):
            names = self._open_parquet() if self.parquet else self._open_text(decimal, sheet)
        self.places = list(range(len(names)))
        self.names = [x if x in wanted or self.wanted.get(_key(x)) in names else self.wanted.get(_key(x), x) for x in names]

    @property
    def columns(self) -> list[str]:
        return [self.names[i] for i in self.places if self.names[i]]

    @property
    def npartitions(self) -> int:
        return 1 + self.size // (8 * PIECE * len(self.names))

    def __getitem__(self, names: Sequence[str]) -> "File":
        tables.select(pd.DataFrame(columns=self.columns), names)
        chosen = copy.copy(self)
        chosen.places = [self.names.index(name) for name in dict.fromkeys(names)]
        return chosen

    def _open_parquet(self) -> list[str]:
        from pyarrow.parquet import ParquetFile

        with ParquetFile(self.path) as file:
            self.stored = file.schema_arrow.names
            self.size = 8 * file.metadata.num_rows * len(self.stored)
        return ["" if name.startswith("__index_level_") else name for name in self.stored]

    def _open_text(self, decimal: str | None, sheet: str | None) -> list[str]:
        if self.path.suffix.lower() in WORKBOOKS:
            self.cells = top = self._sheet(sheet)
        else:
            top = self._sniffed()
        header = self._header(top)
        if header is None:
            if top.notna().any().sum() != 1:
                raise InputError(f"{self.path.name} has no row that names all its columns. Add one above the data.")
            names = ["value" if used else "" for used in top.notna().any()]
        else:
            self.skip = header + 1
            names = [" ".join(str(x).split()) for x in top.iloc[header].fillna("")]
        self.marks = spelling.decimal_marks(top.iloc[self.skip : SAMPLE].astype("str"), self.separator, decimal)
        return names

    def _sniffed(self) -> pd.DataFrame:
        """The first rows, cut at the separator under which they have a header."""
        import duckdb

        tried = []
        for self.separator in ("\t", ";", "|", ","):  # noqa: B020
            try:
                top = next(self._batches(SAMPLE), pd.DataFrame())
            except duckdb.Error:
                if self.separator == "," and not tried:
                    raise
                continue
            header = self._header(top)
            width = 0 if header is None else top.iloc[header].notna().sum()
            # A separator that the header lacks is a decimal comma, or part of some text.
            ragged = header is not None and top.iloc[header + 1 :].notna().any().sum() > width + pd.isna(top.iloc[header, 0])
            tried.append((0 if ragged else width, self.separator, top))
        width, self.separator, top = max(tried, key=lambda x: x[0])
        if width <= 1 and top.shape[1] == 1:
            _, self.separator, top = next((x for x in tried if x[1] == ";" and x[2].shape[1] == 1), (0, self.separator, top))
        return top

    def _header(self, top: pd.DataFrame) -> int | None:
        """The row of names: the first with all that are wanted, else the first that spans the table."""
        head = top.iloc[:50].astype("str").apply(lambda text: text.str.strip().replace("", None))
        for at, row in enumerate(head.itertuples(index=False)):
            if self.wanted and set(self.wanted) <= {_key(x) for x in row}:
                return at
        filled = head.loc[:, head.notna().any()].notna()
        if filled.shape[1] == 1:
            text = head.loc[:, head.notna().any()].iloc[:, 0].dropna()
            words = text[~(spelling.is_number(text) | text.str.lower().isin(tables.OUTCOMES) & text.str.lower().duplicated(keep=False)).cummax()]
            return None if not len(words) else int(words.index[-1 if len(words) < len(text) else 0])
        spanning = filled.index[(filled.iloc[:, -1:].all(axis=1) & (filled.mean(axis=1) >= 0.5)) | (filled.mean(axis=1) > 0.7)]
        if not len(spanning) or spelling.is_number(head.iloc[spanning[0]].dropna().astype("str")).all():
            return None
        return int(spanning[0])

    def _sheet(self, name: str | None) -> pd.DataFrame:
        sheets = pd.read_excel(self.path, name, header=None, dtype=object, engine="calamine", na_filter=False)
        sheets = {name: sheets} if name else sheets
        sheets = {k: x.map(lambda cell: str(cell) or None).dropna(how="all").reset_index(drop=True) for k, x in sheets.items() if x.size}
        fitting = [k for k, x in sheets.items() if set(self.wanted) <= {_key(cell) for cell in x.iloc[:50].to_numpy().ravel()}]
        if len(fitting or sheets) != 1:
            raise InputError(f"{self.path.name} has data on {listed(fitting or sheets) or 'no sheet'}. Choose one with --sheet.")
        return sheets[(fitting or list(sheets))[0]]

    def _batches(self, rows: int, places: Sequence[int] | None = None) -> Iterator[pd.DataFrame]:
        import duckdb

        with duckdb.connect(config={"autoinstall_known_extensions": False, "memory_limit": "600MB"}) as database:
            relation = database.read_csv(
                glob.escape(str(self.path.resolve())),
                sep=self.separator,
                quotechar='"',
                escapechar='"',
                comment="",
                encoding=self.encoding,
                header=False,
                skiprows=0,
                all_varchar=True,
                null_padding=True,
                parallel=False,
                hive_partitioning=False,
            )
            chosen = relation if places is None else relation.select(*(relation.columns[i] for i in places))
            for batch in chosen.to_arrow_reader(rows):
                yield batch.to_pandas()

    def pieces(self) -> Iterator[pd.DataFrame]:
        places = [i for i in self.places if self.names[i]]
        names, start = [self.names[i] for i in places], 1
        with _reading(self.path):
            for piece in self._parquet(places) if self.parquet else self._typed(places):
                yield piece.set_axis(names, axis=1).set_axis(pd.RangeIndex(start, start + len(piece), name="data row"))
                start += len(piece)

    def _parquet(self, places: list[int]) -> Iterator[pd.DataFrame]:
        from pyarrow.parquet import ParquetFile

        with ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(PIECE, columns=[self.stored[i] for i in places]):
                yield batch.to_pandas(ignore_metadata=True)

    def _typed(self, places: list[int]) -> Iterator[pd.DataFrame]:
        skip, start = self.skip, 1
        for raw in self._batches(PIECE) if self.cells is None else [self.cells]:
            raw, skip = raw.iloc[skip:], 0
            raw = raw[raw.notna().any(axis=1)]
            raw = raw.set_axis(pd.RangeIndex(start, start + len(raw), name="data row"))
            start += len(raw)
            last = raw.iloc[-1:, :2].astype("str").to_numpy().ravel()
            if totals := [x for x in last if _key(x).rstrip(":") in ("total", "totals", "sum", "grand total", "average", "mean") and (raw.iloc[:, :2] == x).sum().sum() == 1]:
                raise InputError(f"The last row of {self.path.name} is marked {totals[0]!r} and looks like a summary. Remove it.")
            columns = {
                i: spelling.typed(raw.iloc[:, i].rename(self.names[i]), self.marks[i], self.names[i] in self.labels)
                for i in places
            }
            yield pd.DataFrame(columns)

    def compute(self) -> pd.DataFrame:
        pieces = list(self.pieces())
        return pd.concat(pieces) if pieces else pd.DataFrame(columns=self.columns)
