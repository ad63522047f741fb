"""The printed fit, in 80 columns."""

import textwrap
from collections.abc import Sequence

import pandas as pd
from rich.cells import cell_len, set_cell_size

from bayescoin.analysis.arms import Comparison
from bayescoin.analysis.result import Result
from bayescoin.display.comparison import Grid, Lead, of_contrast
from bayescoin.display.numbers import HEADERS, cells
from bayescoin.errors import inert

WIDTH, MOST_ROWS, MOST_PRIORS = 80, 40, 12
# The columns to show. Where room is short the standard errors give way, the MAP's first.
CHOICES = (range(1, 9), (1, 2, 3, 5, 6, 7, 8), (1, 3, 5, 6, 7, 8))
MOST_GROUP_ROWS, MOST_NOTES = 60, 20


def _wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    indents = {"initial_indent": first, "subsequent_indent": rest}
    return textwrap.wrap(inert(text), WIDTH, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def _grid(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[str]:
    """Chosen columns beside the labels. A label with no room takes a line of its own."""
    widths = {k: max(len(row[k]) for row in rows) + 2 for k in columns}
    longest = max(cell_len(row[0]) for row in rows)
    if sum(widths.values()) > WIDTH - min(longest, 10) and len(columns) > 2:
        half = len(columns) // 2
        return [*_grid(rows, columns[:half]), "", *_grid(rows, columns[half:])]
    room = min(longest, WIDTH - sum(widths.values()))
    lines = []
    for row in rows:
        label = row[0] if cell_len(row[0]) <= room else ""
        numbers = "".join(row[k].rjust(widths[k]) for k in columns)
        lines += [*([] if label else _wrapped(row[0])), set_cell_size(label, room) + numbers]
    return lines


def _lines(grid: Grid) -> list[str]:
    rows = [[grid.corner, *grid.headers], *grid.rows]
    more = [f"and {grid.more:,} more, which contrast() lists"] * bool(grid.more)
    return ["", *_grid(rows, range(1, len(rows[0]))), *more]


def _lead(comparison: Comparison) -> list[str]:
    lead = Lead(comparison)
    lines = ["", *_wrapped(" ".join([lead.headline, *lead.sentences]), rest="")]
    if len(comparison.table) > 2:  # without each arm's own data, for which there is no room
        corner, headers, rows, more = lead.grid
        lines += _lines(
            Grid(corner, headers[:1] + headers[2:], [x[:2] + x[3:] for x in rows], more)
        )
    return lines


def printed(
    fit: Result, comparison: Comparison | None, contrast: pd.DataFrame | None = None
) -> str:
    heading, settings = fit.heading, fit.settings
    lines = _wrapped(f"{heading.title} on {heading.data}")
    for name, prior in heading.priors[:MOST_PRIORS]:
        lines += _wrapped(f"{name} ~ {prior}", "  ", "      ")
    if (more := len(heading.priors) - MOST_PRIORS) > 0:
        lines.append(f"  and {more:,} more priors, which the report lists")
    for name, text in heading.derived[:MOST_PRIORS]:
        lines += _wrapped(f"{name} = {text or 'your function'}", "  ", "      ")
    lines += _lead(comparison) if comparison else []
    rows = [["", *HEADERS.values()], *cells(fit.first_shown(MOST_ROWS))]
    room = WIDTH - min(max(cell_len(row[0]) for row in rows), 24)
    fitting = (x for x in CHOICES if sum(max(len(row[k]) for row in rows) + 2 for k in x) <= room)
    lines += ["", *_grid(rows, next(fitting, CHOICES[-1]) if fit.posterior else range(1, 5))]
    if (more := len(fit.shown) + 1 - len(rows)) > 0:
        lines.append(f"and {more:,} more parameters, which compare() lists")
    if fit.posterior:
        draws = f"{settings.chains} × {settings.draws:,} {fit.posterior.sampler} draws"
        lines += _wrapped(f"Posterior: {draws}, seed {settings.seed}.")
    if contrast is not None and not comparison:
        about = "The expected response, and its difference from the baseline's:"
        lines += ["", about, *_lines(of_contrast(contrast, MOST_ROWS))[1:]]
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
