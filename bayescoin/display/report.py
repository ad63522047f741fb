"""The HTML report, and the fit as a notebook shows it."""

import base64
import functools
from collections.abc import Sequence
from typing import Any

import jinja2
import pandas as pd

from bayescoin.analysis.arms import Comparison
from bayescoin.analysis.findings import UNTRUSTWORTHY
from bayescoin.analysis.result import Result
from bayescoin.charts.chart import Panel
from bayescoin.display import text
from bayescoin.display.comparison import Lead, of_contrast
from bayescoin.display.numbers import HEADERS, cells
from bayescoin.errors import listed

MOST_ROWS, MOST_DIAGNOSED = 500, 20
MISFITS = {"overdispersion": "more spread than it allows", "excess_zeros": "too many zeros"}
MISFITS |= {"outliers": "outliers", "unequal_variance": "an uneven spread", "curvature": "a curve"}
FORMATS = {"r_hat": ".3f", "ess_bulk": ",.0f", "ess_tail": ",.0f", "mcse_mean": ".2g"}


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("bayescoin.display", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def _rendered(template: str, fit: Result, most: int, priors: int, **more: Any) -> str:
    rows, headers = cells(fit.first_shown(most)), HEADERS.values()
    table = {"headers": headers, "rows": rows, "more": len(fit.shown) - len(rows), "priors": priors}
    return _templates().get_template(template).render(table | more, fit=fit, doubtful=UNTRUSTWORTHY)


def plain_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return str(_templates().get_template("parts.html").module.table(headers, rows)).strip()  # type: ignore[attr-defined]


def snippet(fit: Result) -> str:
    lead = fit.comparison and Lead(fit.comparison)
    return _rendered("fit.html", fit, text.MOST_ROWS, text.MOST_PRIORS, lead=lead)


def _headline(fit: Result, lead: Lead | None) -> str:
    codes = {finding.code for finding in fit.findings}
    if misfits := [words for code, words in MISFITS.items() if code in codes]:
        return f"Take care: the model does not fit, as the data have {listed(misfits)}."
    if codes & UNTRUSTWORTHY:
        return "Take care: some of these numbers should not be trusted."
    if lead and "prior_conflict" not in codes:
        return lead.headline
    if "prior_conflict" in codes:
        return "The prior and the data disagree, and the answer depends on the prior."
    if fit.mle.status != "ok" or fit.map.status != "ok":
        return "A point estimate needs care."
    if any(x.code in ("prior_pull", "point_prior") and x.parameter for x in fit.findings):
        return "The prior makes a difference to the estimates."
    if "map_fair" not in codes:
        return "The MAP alone does not sum up the posterior."
    return "The MLE, the MAP and the posterior agree."


def page(
    fit: Result,
    comparison: Comparison | None,
    contrast: pd.DataFrame | None,
    charts: dict[str, list[Panel]],
    left_out: list[str],
) -> str:
    from bayescoin.display.plots import figure

    pictures = {k: base64.b64encode(figure(k, x).png()).decode() for k, x in charts.items()}
    worst = fit.shown.sort_values("ess_bulk") if len(fit.shown) > MOST_DIAGNOSED else fit.shown
    diagnostics = [
        [label, *(format(row[k], spec).replace("nan", "-") for k, spec in FORMATS.items())]
        for label, row in worst.iloc[:MOST_DIAGNOSED].iterrows()
    ]
    parts = {"pictures": pictures, "left_out": left_out, "diagnostics": diagnostics}
    lead = Lead(comparison) if comparison else None
    asked = {
        "lead": lead,
        "contrast": None if lead or contrast is None else of_contrast(contrast, MOST_ROWS),
    }
    return _rendered(
        "report.html", fit, MOST_ROWS, MOST_ROWS, headline=_headline(fit, lead), **parts, **asked
    )
