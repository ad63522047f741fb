"""Where a file's table begins: the first row that holds the wanted columns."""

import csv
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any, NamedTuple

import pandas as pd

from bayescoin.inputs import numerals, tables

NO_SEPARATOR = "\x1f"  # for a file of one column, whose numbers may hold commas and spaces
SEPARATORS = ("\t", ";", "|", ",", NO_SEPARATOR, " ")  # the likelier to be a separator, the earlier

Top = list[tuple[int, list[str]]]  # the first rows that are not empty, each with its last line


class Header(NamedTuple):
    source: str  # the separator, or the sheet
    line: int  # the data begin after it
    names: list[str]


def key(name: object) -> str:
    """What two spellings of one name share."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()


def trimmed(row: Sequence[Any]) -> list[str]:
    cells = [" ".join(str(cell).split()) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def split(lines: list[str], separator: str, skipped: int) -> Top:
    top, reader = [], csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # the strict reading will name it
        for row in filter(None, map(trimmed, reader)):
            top.append((skipped + reader.line_num, row))
    return top


def holding(tops: Mapping[str, Top], wanted: Collection[str]) -> Header | None:
    """A row with only the one wanted name may be a title, and so may one cut at its spaces."""
    keys = set(map(key, wanted))
    found = [
        Header(source, line, row)
        for source, top in tops.items()
        for line, row in top
        if keys and keys <= set(map(key, row))
    ]
    found = [x for x in found if x.source != " " or _spaced(tops[" "], x)]
    alone = [x for x in found if x.source == NO_SEPARATOR]
    found = [x for x in found if sum(map(bool, x.names)) > 1] or alone or found
    return min(found, key=lambda x: (x.source == " ", x.line), default=None)


def first(tops: Mapping[str, Top], wanted: Collection[str]) -> Header | None:
    """The first row, cut so that it holds the wanted names, and else into the most cells."""
    rows = [Header(source, *top[0]) for source, top in tops.items() if top]
    fitting = [x for x in rows if set(map(key, wanted)) <= set(map(key, x.names))] or rows
    cut = [x for x in fitting if x.source != " "] or fitting
    return max(cut, key=lambda x: (len(x.names), x.source == NO_SEPARATOR), default=None)


def _spaced(top: Top, header: Header) -> bool:
    """Whether most rows below have as many words as this one, or quotes hide how many."""
    below = [row for line, row in top if line > header.line]
    quoted = header.line == top[0][0] and any(" " in cell or '"' in cell for cell in top[-1][1])
    return bool(below) and (quoted or mode(map(len, below)) == len(header.names))


def _numbers(cells: Sequence[str]) -> pd.Series:
    return numerals.is_number(pd.Series(cells, dtype="str"))


def by_shape(tops: Mapping[str, Top]) -> Header | None:
    """With no names to look for: the first row of words that is as wide as most."""
    for source, top in tops.items():
        width = mode([len(row) for _, row in reversed(top)] or [0])
        line, row = next((x for x in top if len(x[1]) >= width), (0, []))
        if source == " " and top:  # words and thousands hold spaces too
            last = top[-1][1]
            width *= _numbers(last).sum() > 1 and not _numbers([" ".join(last)]).any()
        if sum(map(bool, row)) > 1 and width > 1 and not _numbers([x for x in row if x]).all():
            return Header(source, line, row)
    source = NO_SEPARATOR if NO_SEPARATOR in tops else next(iter(tops))
    return _of_one_column(source, tops[source])


def _of_one_column(source: str, top: Top) -> Header | None:
    """The last word before the values, or the first of a list of words. Values need no name."""
    if not top or sum(map(bool, top[-1][1])) > 1:
        return None
    text = pd.Series([row[-1] for _, row in top], dtype="str")
    outcomes = text.str.lower().isin([*tables.OUTCOMES, "t"]) & text.duplicated(keep=False)
    words = int((~(numerals.is_number(text) | outcomes).cummax()).sum())
    if words:
        return Header(source, *top[words - 1 if words < len(top) else 0])
    if text.str.contains("[,;|\t]").any():
        return None
    return Header(source, top[0][0] - 1, [*[""] * (len(top[-1][1]) - 1), "value"])
