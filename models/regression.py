"""A regression of any family: the linear predictor, and how a row is weighted or censored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bayescoin.models import default_priors, group_effects, remedies
from bayescoin.models.families import FAMILIES
from bayescoin.models.links import LOG_ODDS

from bayescoin.data import tables
from bayescoin.data.designs import NO_EXPOSURE, Design
from bayescoin.data.formulas import Formula, has_dot
from bayescoin.data.responses import REAL
from bayescoin.data.rows import distinct, triangular
from bayescoin.errors import InputError, check_known, listed, unknown
from bayescoin.model import Arrays, AskPrior, Encoding, Exact, Model, Parameter, Priors, Rows
from bayescoin.optimise.maximum import Maximum
from bayescoin.problem.closed_forms import ByName, gaussian, log_concave, normal_model
from bayescoin.problem.parameters import known_scale


class Regression(Model):
    """The terms of a formula, and the family's other parameters.

    A list of formulas lets one of those vary too, as in `["y ~ x", "sigma ~ g"]`.
    """

    reader: Design
    only: str | None = None  # the one family of a subclass

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        def predictor(prefix: str, beta: Any) -> Any:
            more = (x for x in (data.get(f"{prefix}offset"), groups.get(prefix)) if x is not None)
            return sum(more, data[f"{prefix}X"] @ beta)

        groups = group_effects.declared(self.reader, prior, data) if self.reader.groups else {}

        given: dict[str, Any] = {
            name: data[name] for name in ("trials", "scores", "sigma") if name in data
        }
        if "scores" in data:  # the cutpoints take the intercept's place
            slopes = [prior("beta")] if self.reader.formula.factors else []
            eta, given["cutpoint"] = (
                predictor("", pt.concatenate([[0.0], *slopes])),
                prior("cutpoint"),
            )
        else:
            eta = predictor("", prior("beta"))
        for name in self.family.others:
            if name in self.reader.others:
                inverse = pt.sigmoid if name == "psi" else pt.exp
                given[name] = inverse(predictor(f"{name}_", prior(f"{name}_beta")))
            elif name not in given:
                given[name] = prior(name)
        family = FAMILIES["normal"] if "logged" in data else self.family
        y, rv = data["y"], family.distribution(LOG_ODDS.get(self.link, lambda x: x)(eta), **given)
        if (side := data.get("censored")) is not None:
            rv = pm.Censored.dist(
                rv, pt.switch(side < 0, y, -np.inf), pt.switch(side > 0, y, np.inf)
            )
        pm.modelcontext(None).register_rv(rv, "y", observed=y)

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        return default_priors.parameters(
            self.family, self.reader, rows, encoding, self.sigma, self.gaussian
        )

    def __init__(
        self,
        formula: str | Sequence[str],
        *,
        family: str | None = None,
        link: str | None = None,
        trials: str | None = None,
        exposure: str | None = None,
        weights: str | None = None,
        censored: str | None = None,
        sigma: float | None = None,
        priors: Priors = None,
    ) -> None:
        """`family` is "normal" by default. A number for `sigma` says that it is known."""
        super().__init__(priors=priors)
        name = str(family or self.only or "normal").lower().replace("-", "_").replace(" ", "_")
        if name not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        if self.only not in (None, name):
            raise InputError(
                f"{type(self).__name__} is of the family {self.only!r}. Use Regression."
            )
        self.family, self.sigma = FAMILIES[name], known_scale(sigma)
        self.link = self.family.link if link is None else link
        check_known(
            f"{name} link",
            [self.link],
            LOG_ODDS if name == "binomial" else [self.family.link],
        )
        columns = {"trials": trials, "exposure": exposure, "censored": censored}
        for option in (k for k, x in (columns | {"sigma": sigma}).items() if x is not None):
            if name not in (
                takers := [
                    k for k, x in FAMILIES.items() if option in (*x.options.split(), *x.others)
                ]
            ):
                raise InputError(
                    f"The family {name!r} takes no {option}=, which is for {listed(takers, 13)}."
                )
        free = [x for x in self.family.others if not (x == "sigma" and sigma)]
        self.reader = Design(formula, self.family.response, free, columns | {"weights": weights})
        plain = not (censored or self.reader.others or self.reader.groups)
        self.gaussian = plain and name in ("normal", "lognormal")  # so that least squares solves it
        self.concave = plain and not self.family.others
        varying = bool(self.reader.others or self.reader.groups)
        self.linear = self.family.response is REAL and not varying
        self.exact_test = "t" if self.gaussian else None
        self.extra_starts = self.family.extra_starts or int(bool(self.reader.others))

    def constants(self) -> Arrays:
        return {"sigma": np.array(self.sigma)} if self.sigma else {}

    def compress(self, rows: Rows) -> Rows:
        if self.gaussian:
            return self._triangular(rows)
        if self.reader.per:
            rows = rows.informative(
                rows["trials"] > 0
                if self.reader.trials
                else rows["offset"] > np.log(NO_EXPOSURE) / 2
            )
        return distinct(rows)

    def _triangular(self, rows: Rows) -> Rows:
        """A lognormal's rows become those of the normal model of its log, and are marked so."""
        y, logs = rows["y"], self.family.linearised is np.log
        if logs and "logged" not in rows.arrays:
            rows = replace(rows, constant=rows.constant - rows.weights @ (y := np.log(y)))
        rows = replace(rows, arrays={"X": rows["X"], "y": y - rows.arrays.get("offset", 0.0)})
        rows = triangular(rows, self.reader.formula.intercept)
        return (
            replace(rows, arrays=rows.arrays | {"logged": np.ones(len(rows.weights))})
            if logs
            else rows
        )

    def unimodal(self, rows: Rows, parameters: Sequence[Parameter]) -> bool:
        return (
            normal_model(rows, parameters)
            if self.gaussian
            else self.concave and log_concave(rows, parameters)
        )

    def conjugate(self, rows: Rows, priors: ByName, mode: Maximum) -> Exact | None:
        return gaussian(rows, priors, mode) if self.gaussian else None

    def instead(self, code: str, column: str) -> str | None:
        return remedies.instead(self.family, self.arguments, code, column)

    def settled(self, data: Any) -> Self:
        """The model with the `.` of its formula spelled out."""
        if not has_dot(self.reader.text):
            return self
        available = (data if tables.is_lazy(data) else tables.as_frame(data)).columns
        taken = [*self.reader.beside, *self.reader.grouping]
        text = Formula(self.reader.text, [x for x in available if x not in taken]).text
        text = " + ".join([text, *self.reader.group_texts])
        formulas = [text, *self.arguments["formula"][1:]] if self.reader.others else text
        model = type(self)(**self.arguments | {"formula": formulas})  # type: ignore[arg-type]
        model.priors = self.priors
        return model
