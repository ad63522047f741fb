"""What the regressions share: a formula, and priors that are scaled to its design."""

from typing import Any, Self

import numpy as np

from bayescoin.data import tables
from bayescoin.data.designs import Design
from bayescoin.data.formulas import Formula, has_dot
from bayescoin.data.rows import residual_spreads
from bayescoin.errors import InputError
from bayescoin.model import Encoding, Model, Parameter, Rows
from bayescoin.problem.closed_forms import log_concave
from bayescoin.problem.parameters import unit

MOST_ORDERS = 105  # of magnitude in a coefficient, whose square must stay within floating point


class Regression(Model):
    reader: Design
    unimodal = staticmethod(log_concave)
    extra_starts = 0

    def coefficients(
        self, rows: Rows, encoding: Encoding, intercept: str, width: float, start: np.ndarray
    ) -> Parameter:
        """`beta`, with priors under which each term moves the linear predictor by about `width`."""
        names, terms, tiers = self.reader.formula.layout(encoding)
        spreads, anchor = residual_spreads(rows, tiers)
        # A column with nothing left of it borrows from the other columns of its term.
        for j in np.flatnonzero(spreads == 0):
            alike = spreads[(terms == terms[j]) & (tiers == tiers[j])].max()
            spreads[j] = unit(alike, np.sqrt(rows.weights @ rows["X"][:, j] ** 2 / rows.count))
        for j in np.flatnonzero(np.abs(np.log10(width / spreads)) > MOST_ORDERS):
            raise InputError(
                f"The units of {names[j]} and of the response differ by more than the limit of"
                f" 1e{MOST_ORDERS}. Change one of them."
            )
        priors = [f"Normal(0, {width / spread})" for spread in spreads]
        priors[0] = intercept if self.reader.formula.intercept else priors[0]
        layout = {"coords": {"term": names}, "kind": "terms", "tiers": tiers, "anchor": anchor}
        return Parameter("beta", priors, start, scaled=True, **layout)  # type: ignore[arg-type]

    def settled(self, data: Any) -> Self:
        """The model with the `.` of its formula spelled out."""
        if not has_dot(self.reader.text):
            return self
        available = (data if tables.is_lazy(data) else tables.as_frame(data)).columns
        text = Formula(self.reader.text, [x for x in available if x not in self.reader.per]).text
        model = type(self)(**self.arguments | {"formula": text})  # type: ignore[arg-type]
        model.priors = self.priors
        return model
