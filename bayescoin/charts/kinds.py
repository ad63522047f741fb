"""The kinds of picture, which parameters each one shows, and those of a report."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from bayescoin.analysis.contrasts import OPTIONS as CONTRAST
from bayescoin.analysis.result import Result
from bayescoin.charts import checks, contrast, data, parameters
from bayescoin.charts.chart import Panel
from bayescoin.errors import InputError, check_known

MOST_PANELS, MOST_FOREST, MOST_ASKED = 8, 30, 100
KINDS: dict[str, Callable[..., list[Panel]]] = {
    "overview": parameters.overview,
    "approximation": parameters.approximation,
    "forest": parameters.forest,
    "line": data.fitted_line,
    "density": data.density,
    "shrinkage": parameters.shrinkage,
    "trace": parameters.trace,
    "rank": parameters.rank,
    "ppc": checks.predictive,
    "residuals": checks.residuals,
    "prior": checks.prior,
    "sensitivity": parameters.sensitivity,
    "learning_curve": parameters.learning,
}
REPORTED = list(KINDS)[:-3]
OPTIONAL = (
    "line",
    "density",
    "shrinkage",
    "residuals",
)  # they suit some models only, so are not missed


def panels(
    fit: Result, kind: str, asked: Any = None, one_panel: bool = False, **options: Any
) -> list[Panel]:
    """By default, of the parameters that findings name, then the first of the others."""
    check_known("kind of plot", [kind], [*KINDS, "contrast"])
    check_known(f"option of the {kind} plot", options, CONTRAST if kind == "contrast" else ())
    if kind == "contrast":
        return contrast.of_options(fit, asked, options)
    most = MOST_FOREST if kind == "forest" else MOST_PANELS
    others = fit.shown.index[: len(fit.shown) - fit.heading.latents]
    wanted = others if len(others) > most // 2 else fit.shown.index  # no latent crowds one out
    named = [x.parameter for x in fit.findings if x.parameter in wanted][: most // 2]
    picked = list(dict.fromkeys([*fit.first_shown(most - len(named)).index, *named]))
    picked += [label for label in fit.shown.index[:most] if label not in picked][
        : most - len(picked)
    ]
    chosen = [fit.place(label) for label in fit.shown.index if label in picked]
    if asked is not None:
        chosen = fit.places(asked)
    if not 0 < len(chosen) <= MOST_ASKED:
        raise InputError(f"A plot shows 1 to {MOST_ASKED} parameters, not {len(chosen):,}.")
    return KINDS[kind](fit, chosen, **{"together": one_panel} if kind == "forest" else {})


def for_report(fit: Result, asked: pd.DataFrame | None) -> tuple[dict[str, list[Panel]], list[str]]:
    """The pictures that suit this fit, and what they leave out."""
    found, left_out, count = {}, [], len(fit.shown)
    if asked is not None:
        found["contrast"] = contrast.of_table(fit, asked)
    for kind in REPORTED:
        try:
            if kind != "forest" or count > 1:
                found[kind] = panels(fit, kind)
        except InputError as error:
            left_out += [] if kind in OPTIONAL else [f"A plot is missing. {error}"]
    if count > MOST_PANELS:
        left_out.append(
            f"The panels show {MOST_PANELS} of the {count:,} parameters and the forest"
            f" {min(count, MOST_FOREST)}: those that the findings name, then the first."
            " fit.plot(kind, parameters=[...]) draws any other."
        )
    if fit.heading.rows > data.MOST_POINTS and "ppc" in found:
        left_out.append(
            f"Pictures of the data may use as few as {data.MOST_POINTS:,} of the"
            f" {fit.heading.rows:,} rows. The estimates use all."
        )
    return found, list(dict.fromkeys(left_out))
