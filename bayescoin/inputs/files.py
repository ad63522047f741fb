"""CSV, TSV, Parquet and Excel files as tables, whole or piece by piece."""

import copy
import glob
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from bayescoin.errors import InputError, listed, unknown
from bayescoin.inputs import spelling, tables

PIECE, SAMPLE = 250_000, 2000  # rows
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def _key(name: object) -> str:
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()


def _cell(value: object) -> str | None:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value) or None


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
            cause = (
                "it is not UTF-8 text. Save it so, or pass --encoding, such as cp1252 or utf-16."
            )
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
        sheet: str | None = None,
    ) -> None:
        """`wanted` names the columns that will be asked for, which helps to find the header."""
        if not path.is_file():
            raise InputError(f"There is no file {str(path)!r}.")
        if not path.stat().st_size:
            raise InputError(f"{path.name} is empty.")
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {decimal!r}.")
        self.path, self.labels = path, labels
        self.wanted, self.cells, self.separator, self.skip = (
            {_key(x): x for x in wanted},
            None,
            ",",
            0,
        )
        self.parquet = path.suffix.lower() in (".parquet", ".pq")
        self.size = path.stat().st_size
        with _reading(path):
            names = self._open_parquet() if self.parquet else self._open_text(decimal, sheet)
        self.places = list(range(len(names)))
        self.names = [
            x if x in wanted or self.wanted.get(_key(x)) in names else self.wanted.get(_key(x), x)
            for x in names
        ]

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
            top = self._top()
        header, used = self._header(top), top.notna().any()
        if header is not None:
            self.skip = header + 1
            names = [" ".join(str(x).split()) for x in top.iloc[header].fillna("")]
        elif used.sum() == 1 and not any(
            top[x].str.contains("[,;|]").any() for x in top.columns[used]
        ):
            names = ["value" if filled else "" for filled in used]
        else:
            raise InputError(
                f"{self.path.name} has no row that names all its columns. Add one above the data."
            )
        names = names[: max(i for i, name in enumerate(names) if name) + 1]
        self.marks = spelling.decimal_marks(
            top.iloc[self.skip : SAMPLE, : len(names)], self.separator, decimal
        )
        return names

    def _top(self) -> pd.DataFrame:
        """The first rows, cut at the separator that gives the widest header."""
        import duckdb

        with self.path.open("rb") as file:
            lines = file.read(1 << 20).splitlines()
        tried, failure = [], None
        for separator in "\t;|,":
            self.separator, self.width = (
                separator,
                2 + max(line.count(separator.encode()) for line in lines),
            )
            if self.width > 2 or separator == "\t":
                try:
                    top = next(self._batches(SAMPLE), pd.DataFrame())
                except duckdb.Error as error:
                    failure = error
                    continue
                header = self._header(top)
                tried.append(
                    (0 if header is None else top.iloc[header].count(), separator, self.width, top)
                )
        count, self.separator, self.width, top = max(
            tried, key=lambda x: x[0], default=(0, ",", 0, None)
        )
        if failure and count <= 1:
            raise failure
        return top

    def _header(self, top: pd.DataFrame) -> int | None:
        """The row of names: the first with all that are wanted, else the first that is wide."""
        head = (
            top.iloc[:60]
            .astype("str")
            .apply(lambda text: text.str.strip().replace("", None))
            .dropna(how="all")
        )
        for at, *row in head.itertuples():
            if self.wanted and set(self.wanted) <= {_key(x) for x in row}:
                return at
        if not head.size:
            return None
        filled = head.notna().to_numpy()
        count, last = filled.sum(axis=1), (filled * np.arange(filled.shape[1])).max(axis=1)
        typical, end = (
            np.quantile(x, 0.7, method="higher" if len(x) < 4 else "lower") for x in (count, last)
        )
        if (typical == 1 and count[0] != np.count_nonzero(filled.any(axis=0))) or not (
            count > 1
        ).any():
            text = head.iloc[:, end].dropna()
            outcomes = text.str.lower().isin(tables.OUTCOMES) & text.str.lower().duplicated(
                keep=False
            )
            words = text[~(spelling.is_number(text) | outcomes).cummax()]
            return None if not len(words) else words.index[-1 if len(words) < len(text) else 0]
        spanning = head[(last >= end) & (2 * count >= typical) & (count > (typical > 2))]
        if not len(spanning) or spelling.is_number(spanning.iloc[0].dropna().astype("str")).all():
            return None
        return spanning.index[0]

    def _sheet(self, name: str | None) -> pd.DataFrame:
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_path(self.path) as book:
            if name is not None and name not in book.sheet_names:
                raise unknown("sheet", name, book.sheet_names)
            cells = {
                x: book.get_sheet_by_name(x, load_merged_cells=False).to_python()
                for x in ([name] if name else book.sheet_names)
            }
        sheets = {
            key: pd.DataFrame([[_cell(x) for x in row] for row in rows], dtype="str")
            for key, rows in cells.items()
            if rows
        }
        fitting = [
            k
            for k, x in sheets.items()
            if set(self.wanted) <= set(map(_key, x.iloc[:60].to_numpy().ravel()))
        ]
        if len(fitting := fitting or list(sheets)) != 1:
            raise InputError(
                f"{self.path.name} has data on {listed(fitting) or 'no sheet'}. Choose one with"
                " --sheet."
            )
        return sheets[fitting[0]]

    def _batches(self, rows: int) -> Iterator[pd.DataFrame]:
        import duckdb

        with duckdb.connect(
            config={"autoinstall_known_extensions": False, "memory_limit": "600MB"}
        ) as database:
            database.execute("SET enable_progress_bar = false")  # it would print among the JSON
            relation = database.read_csv(
                glob.escape(str(self.path.resolve())),
                auto_detect=False,
                columns={f"c{i}": "VARCHAR" for i in range(self.width)},
                sep=self.separator,
                quotechar='"',
                escapechar='"',
                header=False,
                null_padding=True,
                strict_mode=False,  # for mixed line ends; the spare column still shows a long row
                parallel=False,
                hive_partitioning=False,
            )
            for batch in relation.to_arrow_reader(rows):
                yield batch.to_pandas()

    def pieces(self) -> Iterator[pd.DataFrame]:
        places = [i for i in self.places if self.names[i]]
        names, start = [self.names[i] for i in places], 1
        with _reading(self.path):
            for piece in self._parquet(places) if self.parquet else self._typed(places):
                yield piece.set_axis(names, axis=1).set_axis(
                    pd.RangeIndex(start, start + len(piece), name="data row")
                )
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
            for _, extra in raw.iloc[:, len(self.names) :].items():
                beyond = extra.str.strip().fillna("") != ""
                tables.refuse(
                    extra.rename(self.path.name),
                    beyond,
                    "is one value more than the header has names",
                    "Quote text that holds the separator.",
                )
            last = raw.iloc[-1:, :2].astype("str").to_numpy().ravel()
            if totals := [
                x
                for x in last
                if _key(x).rstrip(":")
                in ("total", "totals", "sum", "grand total", "average", "mean")
                and (raw.iloc[:, :2] == x).sum().sum() == 1
            ]:
                raise InputError(
                    f"The last row of {self.path.name} is marked {totals[0]!r} and looks like a"
                    " summary. Remove it."
                )
            columns = {
                i: spelling.typed(
                    raw.iloc[:, i].rename(self.names[i]),
                    self.marks[i],
                    self.names[i] in self.labels,
                )
                for i in places
            }
            yield pd.DataFrame(columns)

    def compute(self) -> pd.DataFrame:
        pieces = list(self.pieces())
        return pd.concat(pieces) if pieces else pd.DataFrame(columns=self.columns)
