"""The HTML report, and the fit as a notebook shows it."""

import base64
import functools
import os
from typing import Any

import jinja2

from bayescoin.analysis.findings import UNTRUSTWORTHY
from bayescoin.errors import InputError
from bayescoin.output import text
from bayescoin.output.atomic import check_writable, replacing
from bayescoin.output.view import View

MOST_ROWS, MOST_DIAGNOSED = 500, 20
CAPTIONS = {
    "overview": (
        "Prior, likelihood and posterior, each scaled to a peak of one. The likelihood is profiled"
        " over the other parameters."
    ),
    "approximation": (
        "The normal approximation at the MAP over the posterior. Where they part, trust the"
        " posterior."
    ),
    "forest": "The three estimates with their 95% intervals. Rows of a like size share an axis.",
    "line": "The fitted line. Any other predictors are held at their means or commonest levels.",
    "density": "The fitted density beside estimates that assume no family.",
    "shrinkage": (
        "Each group's own estimate, and where pooling moves it (at most 100 groups are drawn)."
    ),
    "trace": (
        "Each chain's draws. Healthy chains overlap and look like noise; black ticks mark"
        " divergences."
    ),
    "rank": "Each chain's ranks against a uniform distribution. Healthy chains stay close to zero.",
    "ppc": (
        "The data beside data simulated from the posterior. Bars far outside the ranges show what"
        " the model misses."
    ),
}
_OPTIONAL = ("line", "density", "shrinkage")  # they suit some models only, so are not missed


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("bayescoin.output", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def _common(view: View, most: int) -> dict[str, Any]:
    return {
        "view": view,
        "headers": list(text.HEADERS.values()),
        "rows": text.cells(view.table.iloc[:most]),
        "more": max(len(view.table) - most, 0),
        "doubtful": UNTRUSTWORTHY,
    }


def snippet(view: View) -> str:
    return (
        _templates()
        .get_template("fit.html")
        .render(_common(view, text.MOST_ROWS), most_priors=text.MOST_PRIORS)
    )


def _verdict(view: View) -> str:
    codes = {finding.code for finding in view.findings}
    if codes & UNTRUSTWORTHY:
        return "Take care: some of these numbers should not be trusted."
    if "prior_conflict" in codes:
        return "The prior and the data disagree, and the answer depends on the prior."
    if view.mle.status != "ok" or view.map.status != "ok":
        return "A point estimate needs care."
    if any(x.code in ("prior_pull", "point_prior") and x.parameter for x in view.findings):
        return "The prior makes a difference to the estimates."
    if "map_fair" not in codes:
        return "The MAP alone does not sum up the posterior."
    return "The MLE, the MAP and the posterior agree."


def write(view: View, path: str | os.PathLike) -> None:
    from bayescoin.output import data_plots, plots

    check_writable(path)
    pictures, left_out = {}, []
    for kind in CAPTIONS:
        try:
            if kind != "forest" or len(view.table) > 1:
                pictures[kind] = base64.b64encode(plots.plot(view, kind).png()).decode()
        except InputError as error:
            left_out += [] if kind in _OPTIONAL else [f"A plot is missing. {error}"]
    count = len(view.table)
    if count > plots.MOST_PANELS:
        left_out.append(
            f"The panels show {plots.MOST_PANELS} of the {count:,} parameters and the forest"
            f" {min(count, plots.MOST_FOREST)}: those that the findings name, then the first."
            " fit.plot(kind, parameters=[...]) draws any other."
        )
    if view.heading.rows > data_plots.MOST_POINTS and "ppc" in pictures:
        left_out.append(
            f"Pictures of the data may use as few as {data_plots.MOST_POINTS:,} of the"
            f" {view.heading.rows:,} rows. The estimates use all."
        )
    worst = (
        view.table.sort_values("ess_bulk").iloc[:MOST_DIAGNOSED]
        if count > MOST_DIAGNOSED
        else view.table
    )
    page = (
        _templates()
        .get_template("report.html")
        .render(
            _common(view, MOST_ROWS),
            verdict=_verdict(view),
            pictures=pictures,
            captions=CAPTIONS,
            left_out=list(dict.fromkeys(left_out)),
            diagnostics=[
                [
                    label,
                    *(
                        "-" if row[k] != row[k] else format(row[k], spec)
                        for k, spec in (
                            ("r_hat", ".3f"),
                            ("ess_bulk", ",.0f"),
                            ("ess_tail", ",.0f"),
                            ("mcse_mean", ".2g"),
                        )
                    ),
                ]
                for label, row in worst.to_dict("index").items()
            ],
            most_priors=MOST_ROWS,
        )
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
