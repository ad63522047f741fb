"""A die: the chance of each of several faces."""

from typing import Any

import numpy as np
import pymc as pm

from bayescoin.data.readers import MOST_FACES, Throws
from bayescoin.data.rows import faces_seen
from bayescoin.errors import InputError
from bayescoin.model import Arrays, AskPrior, Encoding, Model, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import dirichlet_multinomial, log_concave


class Dice(Model):
    """`p[face]`, from labels or from `{face: count}`. `faces` lists them all, seen or not."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        if data["y"].ndim == 1:
            pm.Categorical("y", prior("p"), observed=data["y"])
        else:
            pm.Multinomial("y", n=data["y"].sum(axis=1), p=prior("p"), observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        if not 2 <= (count := len(encoding.levels["face"])) <= MOST_FACES:
            remedy = "List them with faces=."
            raise InputError(f"A die needs 2 to {MOST_FACES} faces, not {count:,}. {remedy}")
        start = np.maximum(np.bincount(rows["y"], rows.weights, count), 0.5)
        faces = {"face": encoding.levels["face"]}
        return [Parameter("p", "Dirichlet(1)", start / start.sum(), 0, 1, faces, "simplex")]

    def __init__(self, column: str | None = None, *, faces: Any = None, priors: Priors = None):
        super().__init__(column, priors=priors)
        self.reader = Throws(column, faces)

    compress = staticmethod(faces_seen)
    conjugate = staticmethod(dirichlet_multinomial)
    unimodal = staticmethod(log_concave)
    extra_starts = 0
