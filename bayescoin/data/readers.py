"""How each shape of data becomes a table of the columns in use, and then arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data import tables
from bayescoin.data.encoding import Encoding, codes, labels, of_column
from bayescoin.data.rows import Rows, tally
from bayescoin.errors import InputError, check_count

MOST_SIMULATED, MOST_FACES, MOST_GROUPS = 10_000_000, 500, 50_000


def size(n: Any) -> int:
    check_count("n", n, 1)
    if n > MOST_SIMULATED:
        raise InputError(f"n is {n:,}, past the limit of {MOST_SIMULATED:,} simulated rows.")
    return int(n)


def effects_in(arrays: Mapping[str, Any], term: int) -> list[str]:
    """The names of a group term's variables, each of which has a column among the arrays."""
    return [x.partition(": ")[2] for x in arrays if x.startswith(f"group {term}: ")]


class Reader:
    """One column of numbers, which `check` accepts."""

    trials: str | None = None  # the column of trials
    weights: str | None = None  # the column of frequencies
    group: str | None = None  # a column of labels
    groups: Sequence[tuple[str, Any]] = ()  # a regression's group terms

    def __init__(self, column: str | None, check: Callable[[Any], Any] = tables.numbers) -> None:
        self.column, self.check = column, check

    @property
    def named(self) -> list[str]:
        """The columns that were asked for by name."""
        return [name for name in (self.column, self.trials) if name]

    @property
    def grouping(self) -> list[str]:
        """The columns that name groups, which a file must not give as numbers."""
        return [self.group] if self.group else []

    def read(self, data: Any) -> pd.DataFrame:
        return self.check(tables.one_column(data, self.column)).to_frame()

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        """The columns that a prediction needs."""
        return tables.as_frame(data)[[]]

    def blank(self, n: Any) -> pd.DataFrame:
        """A table for `simulate` to fill."""
        return pd.DataFrame({"y": 1.0 + np.arange(size(n))})

    def encode(self, table: pd.DataFrame) -> Encoding:
        return Encoding()

    def trials_in(self, table: pd.DataFrame) -> np.ndarray | None:
        return tables.counts(table[self.trials]).to_numpy(np.int64) if self.trials else None

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        return {"trials": self.trials_in(table)} if self.trials else {}  # type: ignore[dict-item]

    def qualifiers(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Arrays that go with a response, and so not with a new row: its weight and censoring."""
        return {}

    def constants(self, encoding: Encoding) -> dict[str, np.ndarray]:
        return {}

    def coords(self, encoding: Encoding) -> dict[str, list[Any]]:
        """The dimensions of group effects, along which new rows may bring further groups."""
        return {}

    def as_numbers(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray] | None:
        """Each predictor as floats or as a factor's codes. None if only the model knows them."""
        return None

    def count(self, table: pd.DataFrame) -> int:
        """The rows that these stand for."""
        return int(table[self.weights].sum()) if self.weights else len(table)

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        return table.iloc[:, 0].to_numpy(np.int64 if self.check is tables.counts else None)

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        """The data in words, where more can be said than their number."""
        return ""


def repeated(reader: Reader, table: pd.DataFrame, places: np.ndarray | None = None) -> pd.DataFrame:
    """Each row as often as it counts; or those at these places of that table, which is not made."""
    if not reader.weights:
        return table if places is None else table.iloc[places]
    if places is None and (count := reader.count(table)) > MOST_SIMULATED:
        raise InputError(
            f"This needs each row as often as its weight says, and {count:,} pass the limit of"
            f" {MOST_SIMULATED:,}."
        )
    places = np.arange(reader.count(table)) if places is None else places
    at = np.searchsorted(table[reader.weights].to_numpy().cumsum(), places, side="right")
    return table.iloc[at].assign(**{reader.weights: 1.0})


class Flips(Reader):
    """A coin's outcomes or counts, as the columns `heads` and `flips`."""

    def __init__(self, column: str | None, trials: str | None) -> None:
        super().__init__(column, tables.counts)
        self.trials = trials

    def _frame(self, data: Any) -> pd.DataFrame:
        letters = [x for x in data if x not in " ,\n\t"] if isinstance(data, str) else data
        return tables.as_frame(letters, self.column or "flip")

    def read(self, data: Any) -> pd.DataFrame:
        frame, column = self._frame(data), self.column
        if not len(frame) and not tables.is_table(data):  # no flips is an answer; no rows is a slip
            return self.blank(0)
        if self.trials or (column is None and {"heads", "flips"} <= set(frame)):
            counts = tables.successes(frame, column or "heads", self.trials or "flips")
            return counts.set_axis(["heads", "flips"], axis=1)
        return tables.outcomes(tables.one_column(frame, column)).to_frame("heads").assign(flips=1.0)

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        """One flip each, unless a column counts them."""
        frame = self._frame(data)
        name = next((name for name in (self.trials, "flips") if name in frame), self.trials)
        flips = tables.counts(tables.one_column(frame, name)) if name else 1.0
        return pd.DataFrame({"flips": flips}, frame.index)

    def blank(self, n: Any) -> pd.DataFrame:
        check_count("n", n, 0)
        return pd.DataFrame({"heads": [0.0], "flips": [float(n)]})

    def trials_in(self, table: pd.DataFrame) -> np.ndarray:
        return table["flips"].to_numpy(np.int64)

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        return {"flips": self.trials_in(table)}

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        return f"{tally(rows)[0]:,.0f} heads in {rows.count:,.0f} flips"


class Throws(Reader):
    """A die's faces as labels, or as a mapping from each face to its count."""

    def __init__(self, column: str | None, faces: int | Sequence[Any] | None) -> None:
        super().__init__(column)
        if isinstance(faces, int | np.integer):
            faces = range(1, min(faces, MOST_FACES + 1) + 1)
        self.faces = [] if faces is None else pd.Series(list(faces)).tolist()
        if len(set(self.faces)) < len(self.faces):
            raise InputError(f"faces names a face twice: {self.faces}.")

    def read(self, data: Any) -> pd.DataFrame:
        if isinstance(data, pd.Series) and data.name == "count":  # as value_counts() gives
            data = data.to_dict()
        if isinstance(data, Mapping) and data and not any(map(np.ndim, data.values())):
            counts = pd.Series(list(data.values()), list(data), name="count").rename_axis("face")
            counts = tables.counts(counts).to_numpy()
            return pd.DataFrame({"face": list(data), "count": counts, "tallied": True})
        faces = tables.one_column(list(data) if isinstance(data, str) else data, self.column)
        return pd.DataFrame({"face": faces, "count": 1.0, "tallied": False})

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        remedy = "The chance of each face is p[face] in compare()."
        raise InputError(f"A die has no expected response. {remedy}")

    def blank(self, n: Any) -> pd.DataFrame:
        check_count("n", n, 1)
        if not self.faces:
            raise InputError("To simulate a die, list its faces: Dice(faces=6).")
        return self.read({face: n * (face == self.faces[0]) for face in self.faces})

    def encode(self, table: pd.DataFrame) -> Encoding:
        if self.faces or table["tallied"].all():
            faces = self.faces or list(dict.fromkeys(labels(table["face"]).tolist()))
            return Encoding({"face": faces}, {"face": faces})
        return of_column("face", table["face"])

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        faces = encoding.levels["face"]
        thrown = codes(table["face"].rename(self.column or "face"), faces)
        if table["tallied"].any():
            return np.bincount(thrown, table["count"], len(faces)).astype(np.int64)[None]
        return thrown

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        return f"{rows.count:,.0f} throws"


class Groups(Reader):
    """Successes with their trials, or values with their se, by group or else row by row."""

    def __init__(self, column: str, group: str | None, trials: str | None, se: str | None) -> None:
        super().__init__(column)
        self.group, self.trials, self.se = group, trials, se

    @property
    def named(self) -> list[str]:
        return [name for name in (self.column, self.trials, self.se, self.group) if name]

    def read(self, data: Any) -> pd.DataFrame:
        return tables.select(tables.as_frame(data), self.named)

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        table = tables.select(tables.as_frame(data), self.named[1:])
        if not (self.group or (fitted is not None and table.equals(fitted[list(table)]))):
            raise InputError(
                "Each fitted row is its own group, so other rows belong to none. Call predict() "
                "for the fitted rows, or name a column with group=."
            )
        return table if self.group else table.assign(_group=np.arange(len(table)))

    def blank(self, n: Any) -> pd.DataFrame:
        if not tables.is_table(n):
            wanted = f"the table of groups to simulate, with the columns {self.named[1:]}"
            raise InputError(f"For a pooled model, n is {wanted}.")
        return self.read(tables.as_frame(n).assign(**{self.named[0]: 0.0}))

    def encode(self, table: pd.DataFrame) -> Encoding:
        groups = table[self.group] if self.group else pd.Series(range(len(table)))
        found = of_column("group", groups)
        if (count := len(found.levels["group"])) > MOST_GROUPS:
            raise InputError(f"{count:,} groups pass the limit of {MOST_GROUPS:,}. See fit_groups.")
        return found

    def coords(self, encoding: Encoding) -> dict[str, list[Any]]:
        return {"group": encoding.levels["group"]}

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        index = np.asarray(table.get("_group", range(len(table))))
        if self.group:
            index = codes(table[self.group], encoding.levels["group"], unseen=True)
        se = tables.positive(table[self.se]).to_numpy() if self.se else np.ones(len(table))
        return {"index": index} | (super().inputs(table, encoding) or {"se": se})

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        if self.trials:
            return tables.successes(table, self.named[0], self.trials).iloc[:, 0].to_numpy(np.int64)
        return tables.numbers(table[self.column]).to_numpy()
