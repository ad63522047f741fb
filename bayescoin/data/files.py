"""A table in a file, whole or piece by piece; and Parquet, whose cells come typed."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow

from bayescoin.data import headers, tables
from bayescoin.errors import InputError

PIECE = 250_000  # rows held at once
IN_MEMORY = 200_000_000  # bytes of a table past which it is read piece by piece


@dataclass(frozen=True)
class Reading:
    """What settles a file that leaves it open."""

    separator: str | None = None
    skip: int | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator is one character or 'tab', not {self.separator!r}.")
        if (self.skip or 0) < 0:
            raise InputError("--skip is the number of lines above the header.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {getattr(error, 'encoding', 'that')} text. Save it as UTF-8, or"
            " pass --encoding, such as cp1252 or utf-16."
        ) from None
    except Exception as error:
        raise InputError(f"{path.name} cannot be read: {str(error)[:240]}") from None


class File:
    """A table in a file. Only the columns that are selected get read and typed."""

    def __init__(self, path: Path, wanted: list[str], labels: list[str], how: Reading) -> None:
        """`wanted` names the columns to be asked for; `labels`, those that are no numbers."""
        if not path.is_file():
            raise InputError(f"There is no file {str(path)!r}.")
        if not path.stat().st_size:
            raise InputError(f"{path.name} is empty.")
        self.path, self.labels, self.how = path, labels, how
        with reading(path):
            names, spelled = self._open(wanted), {headers.key(name): name for name in wanted}
        respelled = [spelled.get(headers.key(name), name) for name in names]
        self.names = [a if b in names else b for a, b in zip(names, respelled, strict=True)]
        self.places = [i for i, name in enumerate(names) if name]

    def _open(self, wanted: Sequence[str]) -> list[str]:
        raise NotImplementedError

    def pieces(self) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    @property
    def rows(self) -> int:
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        return [self.names[i] for i in self.places]

    @property
    def npartitions(self) -> int:
        return 1 + self.rows // PIECE

    @property
    def large(self) -> bool:
        return 8 * self.rows * len(self.places) > IN_MEMORY

    def __getitem__(self, names: Sequence[str]) -> File:
        tables.select(pd.DataFrame(columns=self.columns), names)
        if list(names) == self.columns:
            return self
        chosen = copy.copy(self)
        chosen.places = [self.names.index(name) for name in dict.fromkeys(names)]
        return chosen

    def compute(self) -> pd.DataFrame:
        pieces = list(self.pieces())
        return pd.concat(pieces) if pieces else pd.DataFrame(columns=self.columns)


class Parquet(File):
    def _open(self, wanted: Sequence[str]) -> list[str]:
        from pyarrow.parquet import read_metadata

        self.metadata = read_metadata(self.path)
        self.stored = self.metadata.schema.to_arrow_schema().names
        return ["" if name.startswith("__index_level_") else name for name in self.stored]

    @property
    def rows(self) -> int:
        return self.metadata.num_rows

    def pieces(self) -> Iterator[pd.DataFrame]:
        from pyarrow.parquet import ParquetFile

        start = 1
        with reading(self.path), ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(PIECE, columns=[self.stored[i] for i in self.places]):
                # Beside a null, whole numbers would become floats, and long labels would merge.
                gaps = [x.type for x in batch if x.null_count and pyarrow.types.is_int64(x.type)]
                exact = dict.fromkeys(gaps, pd.Int64Dtype())
                piece = batch.to_pandas(ignore_metadata=True, types_mapper=exact.get)
                index = pd.RangeIndex(start, start := start + len(piece), name="row")
                yield piece.set_axis(self.columns, axis=1).set_axis(index)
