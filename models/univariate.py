"""One column from a named family."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

from bayescoin.data import tables
from bayescoin.data.readers import Reader
from bayescoin.data.rows import distinct, three_points
from bayescoin.errors import unknown
from bayescoin.model import Arrays, AskPrior, Encoding, Exact, Model, Parameter, Priors, Rows
from bayescoin.problem.closed_forms import gamma_rate, log_concave, normal_model
from bayescoin.problem.parameters import unit

# Each family's parameters, the values that it takes, and what can prove that it has one mode.
FAMILIES = {
    "Exponential": (["lam"], tables.not_negative, log_concave),
    "Laplace": (["mu", "b"], tables.numbers, None),
    "Poisson": (["mu"], tables.counts, log_concave),
    "Gamma": (["alpha", "beta"], tables.positive, log_concave),
    "LogNormal": (["mu", "sigma"], tables.positive, normal_model),
    "StudentT": (["nu", "mu", "sigma"], tables.numbers, None),
}


class Univariate(Model):
    """The parameters of one of FAMILIES, named as PyMC names them."""

    def declare(self, prior: AskPrior, data: Arrays) -> None:
        parameters = {name: prior(name) for name in self.names}
        getattr(pm, self.family)("y", **parameters, observed=data["y"])

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        y = np.log(rows["y"]) if self.family == "LogNormal" else rows["y"].astype(float)
        (mean, sd), positive = rows.moments(y), partial(Parameter, lower=0, scaled=True)
        if self.family in ("Exponential", "Poisson"):
            rate = (mean if self.family == "Poisson" else 1 / unit(mean)) or 1 / rows.count
            return [positive(self.names[0], f"Gamma(1, {0.2 / rate})", rate)]
        if self.family == "Gamma":
            shape = 0.5 / max(np.log(mean) - rows.moments(np.log(y))[0], 1e-8)
            starts = {"alpha": shape, "beta": shape / mean}
            return [positive(name, f"HalfNormal({5 * x})", x) for name, x in starts.items()]
        if self.family != "LogNormal":  # heavy tails: start from what outliers do not move
            mean = float(np.quantile(y, 0.5, weights=rows.weights, method="inverted_cdf"))
            sd = rows.moments(np.abs(y - mean))[0]
        s, nu = unit(sd, mean), Parameter("nu", "Gamma(2, 0.1)", 5.0, lower=0)
        mu = Parameter("mu", f"Normal({mean}, {5 * s})", mean, scaled=True)
        scale = positive(self.names[-1], f"HalfNormal({2.5 * s})", sd or 1e-6 * s)
        return [nu, mu, scale] if self.family == "StudentT" else [mu, scale]

    def __init__(self, family: str, column: str | None = None, *, priors: Priors = None) -> None:
        super().__init__(column, priors=priors)
        self.family = next((name for name in FAMILIES if name.lower() == str(family).lower()), "")
        if not self.family:
            raise unknown("family", family, FAMILIES)
        self.names, check, self.proof = FAMILIES[self.family]
        self.reader, self.extra_starts = Reader(column, check), 2 * (self.family == "StudentT")
        self.exact_test = "t" if self.family == "LogNormal" else None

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
        mean = rows.moments(y)[0]
        if self.family == "Exponential":
            return Rows({"y": np.array([mean])}, np.array([count]))
        shortfall = min(2 * rows.moments(np.log(y / mean))[0], 0.0)
        high = 1 + np.sqrt(-np.expm1(shortfall))
        return Rows({"y": mean * np.array([high, np.exp(shortfall) / high])}, np.full(2, count / 2))

    def unimodal(self, rows: Rows, parameters: Any) -> bool:
        return bool(self.proof and self.proof(rows, parameters))

    def instead(self, code: str, column: str) -> str | None:
        from bayescoin.models import remedies  # only a misfit pays for the families

        return remedies.for_a_column(self.family.lower(), self.column, code)

    def conjugate(self, rows: Rows, priors: dict[str, Any], mode: object) -> Exact | None:
        total, prior = rows.weights @ rows["y"], priors[self.names[0]][0]
        if self.family == "Exponential":
            return gamma_rate(prior, rows.count, total)
        return gamma_rate(prior, total, rows.count) if self.family == "Poisson" else None
