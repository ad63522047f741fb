"""What the pooled models share: rows in groups, each group with a latent `theta`.

Each declares the full hierarchy, and also its marginal, in which `theta` is integrated out exactly.
The engine works on the marginal, which has no funnel, and draws `theta` from its conditional.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.engine.target import Block
from bayescoin.errors import InputError
from bayescoin.inputs import encoding as levels
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.model import Model

MOST_GROUPS = 50_000


class Pooled(Model):
    def __init__(
        self, column: str, extra: str | None, group: str | None, priors: Mapping[str, Any] | None
    ) -> None:
        super().__init__(column, priors=priors)
        self.group, self.needs = group, [name for name in (extra, group) if name]

    def latent(self, encoding: Encoding) -> Block:
        return Block("theta", {"group": encoding.levels["group"]})

    def read(self, data: Any) -> pd.DataFrame:
        return tables.select(tables.as_frame(data), [str(self.column), *self.needs])

    def read_new(self, data: Any) -> pd.DataFrame:
        return tables.select(tables.as_frame(data), self.needs)

    def blank(self, n: Any) -> pd.DataFrame:
        if not tables.is_table(n):
            raise InputError(
                "For a pooled model, n is the table of groups to simulate, with the columns"
                f" {self.needs}."
            )
        return self.read(self.read_new(n).assign(**{str(self.column): 0.0}))

    def encode(self, table: pd.DataFrame) -> Encoding:
        found = levels.of_column(
            "group", table[self.group] if self.group else pd.Series(range(len(table)))
        )
        if len(found.levels["group"]) > MOST_GROUPS:
            raise InputError(
                f"{len(found.levels['group']):,} groups pass the limit of {MOST_GROUPS:,}. See"
                " fit_groups."
            )
        return found

    def placed(self, table: pd.DataFrame, fitted: pd.DataFrame) -> pd.DataFrame:
        """Rows to predict, with their groups. Without that column only the fitted rows have any."""
        if not self.group and not table.equals(fitted[self.needs]):
            raise InputError(
                "Each fitted row is its own group, so other rows belong to none. Call predict() "
                "for the fitted rows, or name a column with group=."
            )
        return table if self.group else table.assign(_group=np.arange(len(table)))

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        if self.group:
            return {"index": levels.codes(table[self.group], encoding.levels["group"])}
        return {"index": np.asarray(table.get("_group", range(len(table))))}

    def details(self, problem: Any, mode: dict[str, np.ndarray]) -> dict[str, Any]:
        """Each group's estimate from its own rows alone."""
        block = self.latent(problem.encoding)
        total, weight = self.totals(problem.arrays(), len(block.labels))  # type: ignore[attr-defined]
        return {
            "raw": pd.Series(total / np.where(weight > 0, weight, np.nan), block.labels, name="raw")
        }
