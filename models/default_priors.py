"""A regression's parameters, with priors that are scaled to its design and its response."""

from collections import Counter
from dataclasses import replace

import numpy as np
from bayescoin.models import group_effects
from bayescoin.models.families import Family, Other, Rough
from scipy.special import logit

from bayescoin.data.designs import Design
from bayescoin.data.formulas import Formula
from bayescoin.data.responses import COUNTS, RATINGS
from bayescoin.data.rows import least_squares, residual_spreads, triangular
from bayescoin.errors import InputError
from bayescoin.model import Encoding, Parameter, Rows
from bayescoin.problem.parameters import unit

MOST_ORDERS = 105  # of magnitude in a coefficient, whose square must stay within floating point
WIDTH = 2.5  # in sds of the response, or in units of a log or logit scale
CUTPOINT_WIDTH = 5.0  # the outer ones of many ratings lie far from the middle
MOST_WIDENING = 10.0  # where most rows are censored, the values show little of the spread


def parameters(
    family: Family,
    reader: Design,
    rows: Rows,
    encoding: Encoding,
    sigma: float | None,
    solved: bool,
) -> list[Parameter]:
    """`solved` says that the rows are already triangular, and on the linear predictor's scale."""
    formula, start = reader.formula, np.zeros(rows["X"].shape[1])
    centre, scale, rest, width = 0.0, 1.0, 1.0, WIDTH
    if family.linearised:
        centre, scale, start, rest = _least_squares(family, formula, rows, sigma, solved)
        width = WIDTH * (scale if family.link == "identity" else max(scale, 1.0))
    elif family.response is COUNTS:
        centre = np.log((rows.weights @ rows["y"] + 0.5) / (rows.weights @ np.exp(rows["offset"])))
        start[0] = centre * formula.intercept
    elif "offset" in rows.arrays:
        start[0] = (centre := -rows.moments(rows["offset"])[0]) * formula.intercept
    wider = 1.0 if formula.intercept or family.link == "identity" else np.hypot(1.0, centre)
    found = [_coefficients("", formula, rows, encoding, centre, width * wider, start)]
    if family.response is RATINGS:
        found = _with_cutpoints(found[0], rows, reader.constants(encoding)["scores"], -centre)
    shares = rows.weights / rows.count
    rough = Rough(shares @ rows["y"], shares @ (rows["y"] == 0), scale, rest)
    for name in reader.parameters:
        found.append(_other(name, family.others[name](rough), reader, rows, encoding))
    if reader.groups:
        counts = family.response is COUNTS or reader.trials
        group_effects.require_estimable(reader, rows, encoding, bool(counts or sigma))
        found += group_effects.parameters(reader, rows, encoding, width, WIDTH)
    names = Counter(name for x in found for name in {x.name, *x.labels})
    for name in (name for name, count in names.items() if count > 1):
        raise InputError(f"The term {name!r} has the name of a parameter. Rename its column.")
    return found


def _least_squares(
    family: Family, formula: Formula, rows: Rows, sigma: float | None, solved: bool
) -> tuple[float, float, np.ndarray, float]:
    """On the linear predictor's scale: the mean and sd, the coefficients, and the sd left."""
    widening = 1.0
    if not solved:
        if "censored" in rows.arrays:
            widening = 1 / max(rows.moments(rows["censored"] == 0)[0], 1 / MOST_WIDENING)
        with np.errstate(divide="ignore"):
            z = family.linearised(rows["y"]) - rows.arrays.get("offset", 0.0)  # type: ignore[misc]
        seen = np.isfinite(z)  # a hurdle's zeros say nothing of the rest
        rows = Rows({"X": rows["X"], "y": np.where(seen, z, 0.0)}, rows.weights).informative(seen)
        rows = triangular(rows, formula.intercept)
    mean, sd = rows.moments(rows["y"], ones=rows["X"][:, 0] * formula.intercept)
    scale, (start, rest) = unit(np.hypot(sd, sigma or 0), mean), least_squares(rows)
    return (
        mean,
        widening * scale,
        start,
        (rest or 1e-6 * scale) if solved else max(rest, 1e-6 * scale),
    )


def _coefficients(
    prefix: str,
    formula: Formula,
    rows: Rows,
    encoding: Encoding,
    centre: float,
    width: float,
    start: np.ndarray,
) -> Parameter:
    """With priors under which each term moves the linear predictor by about `width`."""
    (names, terms, tiers), X = formula.layout(encoding), rows[f"{prefix}X"]
    few = triangular(Rows({"X": X, "y": np.zeros(len(X))}, rows.weights), formula.intercept)
    spreads, anchor = residual_spreads(few, tiers)
    # A column with nothing left of it borrows from the other columns of its term.
    for j in np.flatnonzero(spreads == 0):
        alike = spreads[(terms == terms[j]) & (tiers == tiers[j])].max()
        spreads[j] = unit(alike, np.sqrt(rows.weights @ X[:, j] ** 2 / rows.count))
    for j in np.flatnonzero(np.abs(np.log10(width / spreads)) > MOST_ORDERS):
        raise InputError(
            f"The units of {names[j]} and of the response differ by more than the limit of"
            f" 1e{MOST_ORDERS}. Change one of them."
        )
    priors = [f"Normal(0, {width / spread})" for spread in spreads]
    priors[0] = f"Normal({centre}, {width})" if formula.intercept else priors[0]
    coords = {f"{prefix}term": [prefix + name for name in names]}
    return Parameter(
        f"{prefix}beta",
        priors,
        start,
        coords=coords,
        kind="terms",
        tiers=tiers,
        anchor=anchor,
        scaled=True,
    )


def _other(name: str, other: Other, reader: Design, rows: Rows, encoding: Encoding) -> Parameter:
    if not (formula := reader.others.get(name)):
        return Parameter(name, other.prior, other.start, 0, other.upper, scaled=other.scaled)
    start = np.zeros(rows[f"{name}_X"].shape[1])
    centre = logit(other.start) if other.upper == 1 else np.log(other.start)
    centre -= rows.moments(rows.arrays.get(f"{name}_offset", 0 * rows.weights))[0]
    width = WIDTH * (1.0 if formula.intercept else np.hypot(1.0, centre))
    start[0] = centre
    if not formula.intercept:
        start = np.linalg.lstsq(rows[f"{name}_X"], np.full(len(rows.weights), centre))[0]
    return _coefficients(f"{name}_", formula, rows, encoding, centre, width, start)


def _with_cutpoints(
    beta: Parameter, rows: Rows, scores: np.ndarray, centre: float
) -> list[Parameter]:
    """They take the intercept's place, and as its prior was, theirs is at the predictors' means."""
    assert beta.tiers is not None and beta.anchor is not None
    counts = np.bincount(np.searchsorted(scores, rows["y"]), rows.weights, len(scores)) + 0.5
    start, each = (
        centre + logit(counts.cumsum()[:-1] / counts.sum()),
        {"cut": list(range(len(scores) - 1))},
    )
    cutpoint = Parameter(
        "cutpoint",
        f"Normal({centre}, {CUTPOINT_WIDTH})",
        start,
        coords=each,
        kind="ordered",
        scaled=True,
    )
    if len(beta.labels) == 1:
        return [cutpoint]
    slopes = replace(
        beta, prior=beta.prior[1:], start=beta.start[1:], coords={"term": beta.labels[1:]}
    )
    slopes = replace(slopes, tiers=beta.tiers[1:], anchor=beta.anchor[1:, 1:])
    return [slopes, replace(cutpoint, anchor=beta.anchor[:1, 1:])]
