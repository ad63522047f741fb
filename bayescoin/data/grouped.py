"""A column of labels that splits a reader's rows into groups, each with its own parameters."""

from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data import tables
from bayescoin.data.encoding import Encoding, codes, of_column
from bayescoin.data.readers import Reader
from bayescoin.data.rows import Rows, each_group, tally
from bayescoin.errors import InputError, counted, listed

MOST_ARMS = 500  # as many as a design has columns: the search measures each against all others
LABEL = "_group"  # in the table, where the user's own name could be one of the other reader's


class Grouped(Reader):
    group: str

    def __init__(self, inner: Reader, group: str) -> None:
        super().__init__(inner.column)
        self.inner, self.trials, self.group = inner, inner.trials, group
        if not isinstance(group, str) or group in inner.named:
            raise InputError(f"group names a column of labels of its own, not {group!r:.40}.")

    @property
    def named(self) -> list[str]:
        return [*self.inner.named, self.group]

    def _apart(self, data: Any) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
        frame = tables.as_frame(data)
        labels = tables.one_column(frame, self.group)
        return frame.drop(columns=self.group), {LABEL: labels}

    def read(self, data: Any) -> pd.DataFrame:
        rest, labels = self._apart(data)
        return self.inner.read(rest).assign(**labels)

    def predictors(self, data: Any, fitted: pd.DataFrame | None) -> pd.DataFrame:
        frame = tables.as_frame(data)
        if data is fitted:  # already in the other reader's own columns
            return frame.iloc[:, 1:]
        rest, labels = self._apart(frame)
        return self.inner.predictors(rest, fitted).assign(**labels)

    def blank(self, n: Any) -> pd.DataFrame:
        if not tables.is_table(n):
            raise InputError(f"With groups, n is a table of the rows to simulate: {self.group!r}.")
        frame = tables.as_frame(n)
        response = self.column or ("heads" if self.trials or "flips" in frame else "y")
        others = [x for x in (self.trials or "flips", self.group) if x in frame]
        return self.read(frame[others].assign(**{response: 0.0}))

    def encode(self, table: pd.DataFrame) -> Encoding:
        found = of_column("group", table[LABEL])
        if (count := len(found.levels["group"])) > MOST_ARMS:
            raise InputError(
                f"{self.group!r} has {count:,} levels, past the limit of {MOST_ARMS} groups. Use"
                " fit_groups or a pooled model."
            )
        return found

    def trials_in(self, table: pd.DataFrame) -> np.ndarray | None:
        return self.inner.trials_in(table)

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        index = codes(table[LABEL].rename(self.group), encoding.levels["group"])
        return self.inner.inputs(table, encoding) | {"index": index.astype(np.int64)}

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        return self.inner.response(table, encoding)

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        whole, groups = counted(round(rows.count), "row"), len(encoding.levels["group"])
        if "flips" in rows.arrays:
            whole = f"{tally(rows)[0]:,.0f} successes in {rows.count:,.0f} trials"
        return f"{whole}, in {counted(groups, 'group')}"


def grouped(reader: Reader, group: str | None) -> Reader:
    return reader if group is None else Grouped(reader, group)


def filled_groups(rows: Rows, encoding: Encoding) -> list[Rows]:
    """Each group's rows. One with none would be judged by its prior alone, and so is refused."""
    levels = encoding.levels.get("group", [])
    if levels and len(empty := np.setdiff1d(np.arange(len(levels)), rows["index"])):
        names = listed(repr(levels[k]) for k in empty)
        raise InputError(
            f"There are no trials in the group {names}, so it cannot be compared. Remove it."
        )
    return each_group(rows)


def by_row(parameter: Any, data: dict[str, Any]) -> Any:
    """A parameter of each group, as one for each row."""
    return parameter[data["index"]] if "index" in data else parameter
