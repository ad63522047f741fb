"""A die: the chance of each of several faces."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import gammaln

from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.unimodal import log_concave
from bayescoin.errors import InputError, check_count
from bayescoin.inputs import encoding as levels
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.inputs.priors import dirichlet
from bayescoin.model import Model, Parameter, Rows

MOST_FACES = 500


class Dice(Model):
    """`p[face]`, from labels or from `{face: count}`. `faces` lists them all, seen or not."""

    extra_starts = 0

    def __init__(
        self,
        column: str | None = None,
        *,
        faces: int | Sequence[Any] | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(column, priors=priors)
        if isinstance(faces, int | np.integer):
            faces = range(1, min(faces, MOST_FACES + 1) + 1)
        self.faces = [] if faces is None else pd.Series(list(faces)).tolist()
        if len(set(self.faces)) < len(self.faces):
            raise InputError(f"faces names a face twice: {self.faces}.")

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        p = prior("p")
        if data["y"].ndim == 1:
            pm.Categorical("y", p, observed=data["y"])
        else:
            pm.Multinomial("y", n=data["y"].sum(axis=1), p=p, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        faces = encoding.levels["face"]
        if not 2 <= len(faces) <= MOST_FACES:
            raise InputError(
                f"A die needs 2 to {MOST_FACES} faces, not {len(faces):,}. List them with faces=."
            )
        counts = np.bincount(rows["y"], rows.weights, len(faces))
        start = counts + 0.5 * (counts == 0)
        flat = dirichlet(np.ones(len(faces)), "Dirichlet(1)")
        return [Parameter("p", flat, start / start.sum(), 0, 1, {"face": faces}, "simplex")]

    def compress(self, rows: Rows) -> Rows:
        """Each face that was seen, weighted by its count."""
        y, constant = rows["y"], rows.constant
        counts = np.bincount(y, rows.weights) if y.ndim == 1 else rows.weights @ y
        if y.ndim == 2:
            constant += rows.weights @ (gammaln(y.sum(axis=1) + 1) - gammaln(y + 1).sum(axis=1))
        return Rows({"y": np.arange(len(counts))}, counts, constant).take(counts > 0)

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        return log_concave(parameters)

    def conjugate(self, rows: Rows, priors: Any, mode: Any) -> Exact:
        before = np.array(priors["p"][0].numbers[0])
        after = before + np.bincount(rows["y"], rows.weights, len(before))
        return Exact(
            "beta", after, after.sum() - after, prior=Exact("beta", before, before.sum() - before)
        )

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        return f"{rows.count:,.0f} throws"

    def read(self, data: Any) -> pd.DataFrame:
        if isinstance(data, pd.Series) and data.name == "count":  # as value_counts() gives
            data = data.to_dict()
        if (
            isinstance(data, Mapping)
            and data
            and not any(np.ndim(count) for count in data.values())
        ):
            counts = tables.counts(
                pd.Series(list(data.values()), list(data), name="count").rename_axis("face")
            )
            return pd.DataFrame({"face": list(data), "count": counts.to_numpy(), "tallied": True})
        faces = tables.one_column(list(data) if isinstance(data, str) else data, self.column)
        return pd.DataFrame({"face": faces, "count": 1.0, "tallied": False})

    def read_new(self, data: Any) -> pd.DataFrame:
        raise InputError(
            "A die has no expected response. The chance of each face is p[face] in compare()."
        )

    def blank(self, n: Any) -> pd.DataFrame:
        check_count("n", n, 1)
        if not self.faces:
            raise InputError("To simulate a die, list its faces: Dice(faces=6).")
        return self.read({face: n * (face == self.faces[0]) for face in self.faces})

    def encode(self, table: pd.DataFrame) -> Encoding:
        if self.faces or table["tallied"].all():
            faces = self.faces or list(dict.fromkeys(levels.labels(table["face"]).tolist()))
            return Encoding({"face": faces}, {"face": faces})
        return levels.of_column("face", table["face"])

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        faces = encoding.levels["face"]
        thrown = levels.codes(table["face"].rename(self.column or "face"), faces)
        return (
            np.bincount(thrown, table["count"], len(faces)).astype(np.int64)[None]
            if table["tallied"].any()
            else thrown
        )
