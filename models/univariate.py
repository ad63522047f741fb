"""One column from a named family."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayescoin.analysis.conjugate import Exact
from bayescoin.analysis.hypotheses import normal_tests
from bayescoin.analysis.unimodal import log_concave, normal_model
from bayescoin.errors import unknown
from bayescoin.inputs import tables
from bayescoin.inputs.parameters import noise, unit
from bayescoin.inputs.priors import gamma, half_normal, normal
from bayescoin.inputs.rows import distinct, three_points
from bayescoin.model import Model, Parameter, Rows

FAMILIES = {
    "Exponential": ("lam",),
    "Laplace": ("mu", "b"),
    "Poisson": ("mu",),
    "Gamma": ("alpha", "beta"),
    "LogNormal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
}


class Univariate(Model):
    """The parameters of one of FAMILIES, named as PyMC names them."""

    def __init__(
        self, family: str, column: str | None = None, *, priors: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(column, priors=priors)
        self.family = next((name for name in FAMILIES if name.lower() == str(family).lower()), "")
        if not self.family:
            raise unknown("family", family, FAMILIES)
        self.extra_starts, self.spikes = (2, "tails") if self.family == "StudentT" else (0, "")

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        parameters = {name: prior(name) for name in FAMILIES[self.family]}
        getattr(pm, self.family)("y", **parameters, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Any) -> list[Parameter]:
        y = np.log(rows["y"]) if self.family == "LogNormal" else rows["y"].astype(float)
        mean, sd = map(float, rows.moments(y))
        if self.family in ("Exponential", "Poisson"):
            rate = (mean if self.family == "Poisson" else 1 / unit(mean)) or 1 / rows.count
            return [Parameter(FAMILIES[self.family][0], gamma(1, 0.2 / rate), rate, lower=0)]
        if self.family == "Gamma":
            shape = 0.5 / max(np.log(mean) - float(rows.moments(np.log(y))[0]), 1e-8)
            starts = {"alpha": shape, "beta": shape / mean}
            return [
                Parameter(name, half_normal(5 * start), start, lower=0)
                for name, start in starts.items()
            ]
        if self.family != "LogNormal":  # heavy tails: start from what outliers do not move
            mean = float(np.quantile(y, 0.5, weights=rows.weights, method="inverted_cdf"))
            sd = float(rows.moments(np.abs(y - mean))[0])
        mu, scale = (
            Parameter("mu", normal(mean, 5 * unit(sd, mean)), mean),
            noise(FAMILIES[self.family][-1], unit(sd, mean), sd),
        )
        return (
            [Parameter("nu", gamma(2, 0.1, "default"), 5.0, lower=0), mu, scale]
            if self.family == "StudentT"
            else [mu, scale]
        )

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        """A Student t may also sit on the densest cluster, with the rest in very heavy tails."""
        if self.family != "StudentT":
            return [{}]
        shares = np.linspace(0, 1, 41)
        edges = np.quantile(rows["y"], shares, weights=rows.weights, method="inverted_cdf")
        widths = edges[6:] - edges[:-6]
        at = widths.argmin()
        return [{}, {"nu": 0.5, "mu": edges[at + 3], "sigma": widths[at]}][: 1 + (widths[at] > 0)]

    def compress(self, rows: Rows) -> Rows:
        """A few values with the same sufficient statistics, where the family has any."""
        y, count = rows["y"], rows.count
        if self.family == "LogNormal":
            logs = three_points(replace(rows, arrays={"y": np.log(y)}))
            return replace(logs, arrays={"y": np.exp(logs["y"])})
        if self.family not in ("Exponential", "Gamma"):
            return distinct(rows)
        mean = float(rows.moments(y)[0])
        if self.family == "Exponential":
            return Rows({"y": np.array([mean])}, np.array([count]))
        shortfall = min(2 * float(rows.moments(np.log(y / mean))[0]), 0.0)
        high = 1 + np.sqrt(-np.expm1(shortfall))
        return Rows({"y": mean * np.array([high, np.exp(shortfall) / high])}, np.full(2, count / 2))

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        if self.family == "LogNormal":
            return normal_model(rows.count, parameters)
        return self.family in ("Exponential", "Poisson", "Gamma") and log_concave(parameters)

    def tests(self, rows: Rows, mle: Any, label: int, null: float) -> dict[str, float]:
        return normal_tests(rows.count, mle, label, null) if self.family == "LogNormal" else {}

    def conjugate(self, rows: Rows, priors: Any, mode: Any) -> Exact | None:
        if self.family not in ("Exponential", "Poisson"):
            return None
        ((prior,),), total = priors.values(), rows.weights @ rows["y"]
        before = {
            "Gamma": prior.numbers,
            "Exponential": (1, *prior.numbers),
            "HalfFlat": (1, np.inf),
        }.get(prior.family)
        events, time = (total, rows.count) if self.family == "Poisson" else (rows.count, total)
        if before is None or not time + 1 / before[1]:
            return None
        return Exact(
            "gamma", np.array([before[0] + events]), np.array([1 / (time + 1 / before[1])])
        )

    def read(self, data: Any) -> pd.DataFrame:
        check = {"Poisson": tables.counts, "Gamma": tables.positive, "LogNormal": tables.positive}
        values = check.get(self.family, tables.numbers)(tables.one_column(data, self.column))
        tables.refuse(values, (values < 0) & (self.family == "Exponential"), "is negative")
        return values.to_frame()

    def response(self, table: pd.DataFrame, encoding: Any) -> np.ndarray:
        return table.iloc[:, 0].to_numpy(dtype=np.int64 if self.family == "Poisson" else float)
