"""The printed table for a paper: in Markdown, LaTeX or HTML."""

import html
import re
from collections.abc import Callable, Sequence
from typing import Any

from bayescoin.analysis.result import Result
from bayescoin.display.numbers import HEADERS, cells
from bayescoin.errors import check_known

Grid = Sequence[Sequence[str]]  # the header, then each row with its label first

_LATEX = {x: f"\\{x}" for x in "&%$#_{}"} | {x: f"{{{x}}}" for x in "[]*`"} | {"±": r"$\pm$"}
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
_LATEX |= {x: f"\\text{name}{{}}" for x, name in (_NAMED | {"|": "bar"}).items()}
# An underscore within a word is plain text, and so is a bracket unless a link's address follows.
_MARKDOWN = re.compile(r"[\\`*|~$^]|(?<![^\W_])_|_(?![^\W_])|(?<=])\(")


def _markdown(grid: Grid) -> str:
    rows = [[_MARKDOWN.sub(r"\\\g<0>", html.escape(x, quote=False)) for x in row] for row in grid]
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, [":".ljust(first, "-"), *(":".rjust(x, "-") for x in widths)])
    lines = ([x.ljust(first), *map(str.rjust, rest, widths, strict=True)] for x, *rest in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _latex(grid: Grid) -> str:
    def text(cell: str) -> str:
        return "".join(_LATEX.get(letter, letter) for letter in cell)

    def number(cell: str) -> str:
        cell = re.sub(r"e(-?\d+)", r" \\times 10^{\1}", cell).replace("inf", r"\infty")
        return "--" if cell == "-" else f"${cell}$"

    rows = [map(text, grid[0]), *([text(label), *map(number, rest)] for label, *rest in grid[1:])]
    header, *lines = (" & ".join(row) + r" \\" for row in rows)
    begin, rule = rf"\begin{{tabular}}{{l{'r' * len(HEADERS)}}}", r"\hline"
    return "\n".join([begin, rule, header, rule, *lines, rule, r"\end{tabular}"])


def _html(grid: Grid) -> str:
    from bayescoin.display.report import plain_table

    return plain_table(grid[0][1:], grid[1:])


FORMATS: dict[str, Callable[[Grid], str]] = {"markdown": _markdown, "latex": _latex, "html": _html}


def table(fit: Result, markup: str, parameters: Any) -> str:
    check_known("format", [markup], FORMATS)
    rows = fit.shown if parameters is None else fit.table.iloc[fit.places(parameters)]
    return FORMATS[markup]([["parameter", *HEADERS.values()], *cells(rows)])
