"""The printed fit, in 80 columns."""

import math
import textwrap
from collections.abc import Sequence

import pandas as pd
from rich.cells import cell_len, set_cell_size

from bayescoin.analysis.result import Result
from bayescoin.errors import inert

WIDTH, MOST_ROWS, MOST_PRIORS = 80, 40, 12
HEADERS = {"mle": "MLE", "mle_se": "± se", "map": "MAP", "map_se": "± se", "mean": "mean"}
HEADERS |= {"sd": "sd", "lower": "2.5%", "upper": "97.5%"}
# The columns to show. Where room is short the standard errors give way, the MAP's first.
CHOICES = (range(1, 9), (1, 2, 3, 5, 6, 7, 8), (1, 3, 5, 6, 7, 8))
MOST_GROUP_ROWS, MOST_NOTES = 60, 20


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
    digits, power = f"{value:.{min(max(size + decimals, 1), 15)}e}".split("e")
    return f"{digits}e{int(power)}"


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The label and the HEADERS of each row, as text."""
    rows = []
    for label, row in zip(table.index, table.to_dict("records"), strict=True):
        scales = [row[name] for name in ("sd", "mle_se", "map_se") if 0 < row[name] < math.inf]
        scale = min(scales, default=math.nan)
        own = {k: max(scale, row[k] / 10) if k.endswith(("se", "sd")) else scale for k in HEADERS}
        rows.append([inert(label), *(number(row[name], x) for name, x in own.items())])
    return rows


def _wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    indents = {"initial_indent": first, "subsequent_indent": rest}
    return textwrap.wrap(inert(text), WIDTH, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def _grid(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[str]:
    """Chosen columns beside the labels. A label with no room takes a line of its own."""
    widths = {k: max(len(row[k]) for row in rows) + 2 for k in columns}
    if sum(widths.values()) > WIDTH - 10 and len(columns) > 2:
        half = len(columns) // 2
        return [*_grid(rows, columns[:half]), "", *_grid(rows, columns[half:])]
    room = min(max(cell_len(row[0]) for row in rows), WIDTH - sum(widths.values()))
    lines = []
    for row in rows:
        label = row[0] if cell_len(row[0]) <= room else ""
        numbers = "".join(row[k].rjust(widths[k]) for k in columns)
        lines += [*([] if label else _wrapped(row[0])), set_cell_size(label, room) + numbers]
    return lines


def printed(fit: Result) -> str:
    heading, settings = fit.heading, fit.settings
    lines = _wrapped(f"{heading.title} on {heading.data}")
    for name, prior in heading.priors[:MOST_PRIORS]:
        lines += _wrapped(f"{name} ~ {prior}", "  ", "      ")
    if (more := len(heading.priors) - MOST_PRIORS) > 0:
        lines.append(f"  and {more:,} more priors, which the report lists")
    rows = [["", *HEADERS.values()], *cells(fit.shown.iloc[:MOST_ROWS])]
    room = WIDTH - min(max(cell_len(row[0]) for row in rows), 24)
    fitting = (x for x in CHOICES if sum(max(len(row[k]) for row in rows) + 2 for k in x) <= room)
    lines += ["", *_grid(rows, next(fitting, CHOICES[-1]) if fit.posterior else range(1, 5))]
    if (more := len(fit.shown) - MOST_ROWS) > 0:
        lines.append(f"and {more:,} more parameters, which compare() lists")
    if fit.posterior:
        draws = f"{settings.chains} × {settings.draws:,} {fit.posterior.sampler} draws"
        lines += _wrapped(f"Posterior: {draws}, seed {settings.seed}.")
    findings = (line for finding in fit.findings for line in _wrapped(finding.message, "* "))
    return "\n".join([*lines, "", *findings])


def of_groups(table: pd.DataFrame) -> str:
    drawn = table["mean"].notna().any()
    columns = ["n", "mle", *(["map", "mean", "lower", "upper"] if drawn else ["mle_se", "map"])]
    shown = table[columns].iloc[:MOST_GROUP_ROWS].rename(index=inert)
    lines = [shown.to_string(float_format="{:.5g}".format, na_rep="-")]
    if (more := len(table) - len(shown)) > 0:
        lines.append(f"and {more:,} more rows: write them all with --output")
    notes = table["error"].fillna(table["findings"]).droplevel(-1)
    notes = notes[(notes != "") & ~notes.index.duplicated()]
    lines += [inert(f"* {group}: {note}") for group, note in notes.iloc[:MOST_NOTES].items()]
    if (more := len(notes) - MOST_NOTES) > 0:
        lines.append(f"* and {more:,} more groups with findings")
    return "\n".join(lines)
