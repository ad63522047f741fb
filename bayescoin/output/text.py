"""The printed fit, in 80 columns."""

import math
import textwrap
from collections.abc import Sequence

import pandas as pd
from rich.cells import cell_len

from bayescoin.errors import inert
from bayescoin.output.view import View

WIDTH, MOST_ROWS, MOST_PRIORS = 80, 40, 12
HEADERS = {
    "mle": "MLE",
    "mle_se": "± se",
    "map": "MAP",
    "map_se": "± se",
    "mean": "mean",
    "sd": "sd",
}
HEADERS |= {"lower": "2.5%", "upper": "97.5%"}


def number(value: float, scale: float) -> str:
    """A value with the digits that an uncertainty of `scale` deserves."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else f"{value:+}"
    if value == 0 or not 0 < scale < math.inf:
        return f"{value + 0.0:.6g}"
    decimals = 2 - math.floor(math.log10(scale))
    size = math.floor(math.log10(abs(value)))
    if (decimals <= 6 or size > -3) and (decimals > -4 and size < 15):
        places = max(min(decimals, 15 - size), 0)
        return f"{round(value, places) + 0.0:.{places}f}"
    return (
        f"{value:.{min(max(size + decimals, 1), 15)}e}".replace("e-0", "e-")
        .replace("e+0", "e")
        .replace("e+", "e")
    )


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The label and the HEADERS of each row, as text."""
    rows = []
    for label, row in zip(table.index, table.to_dict("records"), strict=True):
        scales = [row[name] for name in ("sd", "mle_se", "map_se") if 0 < row[name] < math.inf]
        scale = min(scales, default=math.nan)
        texts = [
            number(row[name], max(scale, row[name] / 10) if name.endswith(("se", "sd")) else scale)
            for name in HEADERS
        ]
        rows.append([inert(label), *texts])
    return rows


def _wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    return textwrap.wrap(
        inert(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _grid(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[str]:
    """Chosen columns beside the labels. A label with no room takes a line of its own."""
    widths = {k: max(len(row[k]) for row in rows) + 2 for k in columns}
    if sum(widths.values()) > WIDTH - 10 and len(columns) > 2:
        half = len(columns) // 2
        return [*_grid(rows, columns[:half]), "", *_grid(rows, columns[half:])]
    room = min(max(cell_len(row[0]) for row in rows), WIDTH - sum(widths.values()))
    lines = []
    for row in rows:
        label = row[0]
        if cell_len(label) > room:
            lines += _wrapped(label)
            label = ""
        lines.append(
            label
            + " " * (room - cell_len(label))
            + "".join(row[k].rjust(widths[k]) for k in columns)
        )
    return lines


def printed(view: View) -> str:
    heading, settings = view.heading, view.settings
    lines = _wrapped(f"{heading.title} on {heading.data}")
    for name, prior in heading.priors[:MOST_PRIORS]:
        lines += _wrapped(f"{name} ~ {prior}", "  ", "      ")
    if len(heading.priors) > MOST_PRIORS:
        lines.append(
            f"  and {len(heading.priors) - MOST_PRIORS:,} more priors, which the report lists"
        )
    rows = [["", *HEADERS.values()], *cells(view.table.iloc[:MOST_ROWS])]
    # Where room is short the standard errors give way, the MAP's first.
    choices = (
        [range(1, 9), (1, 2, 3, 5, 6, 7, 8), (1, 3, 5, 6, 7, 8)]
        if view.posterior
        else [range(1, 5)]
    )
    label = min(max(cell_len(row[0]) for row in rows), 24)
    fitting = (
        x for x in choices if label + sum(max(len(row[k]) for row in rows) + 2 for k in x) <= WIDTH
    )
    lines += ["", *_grid(rows, next(fitting, choices[-1]))]
    if len(view.table) > MOST_ROWS:
        lines.append(f"and {len(view.table) - MOST_ROWS:,} more parameters, which compare() lists")
    if view.posterior:
        lines += _wrapped(
            f"Posterior: {settings.chains} × {settings.draws:,} NUTS draws, seed {settings.seed}."
        )
    lines.append("")
    for finding in view.findings:
        lines += _wrapped(finding.message, "* ")
    return "\n".join(lines)
