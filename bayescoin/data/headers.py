"""Where a file's table begins: the first row that holds the wanted columns."""

import csv
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any, NamedTuple

import pandas as pd

from bayescoin.data import numerals
from bayescoin.data.spelling import MISSING

NO_SEPARATOR = "\x1f"  # for a file of one column, whose numbers may hold commas and spaces
SEPARATORS = ("\t", ";", "|", ",", NO_SEPARATOR, " ")  # the likelier to be a separator, the earlier
_COINS = "h t,heads tails,head tail,y n,yes no,t f,true false,success failure"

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
    if separator == " ":  # as NumPy writes a header
        lines = [line.removeprefix("# ") for line in lines]
    top, reader = [], csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # the strict reading will name it
        for row in filter(None, map(trimmed, reader)):
            top.append((skipped + reader.line_num, row))
    return top


def holding(tops: Mapping[str, Top], wanted: Collection[str]) -> Header | None:
    """A row with only the one wanted name may be a title, and so may one cut at its spaces."""
    keys = set(map(key, wanted))
    rows = [Header(source, line, row) for source, top in tops.items() for line, row in top]
    found = [x for x in rows if keys and keys <= set(map(key, x.names))]
    found = [x for x in found if x.source != " " or _spaced(tops[" "], x)]
    alone = [x for x in found if x.source == NO_SEPARATOR]
    found = [x for x in found if _filled(x.names) > 1] or alone or found
    return min(found, key=lambda x: (x.source == " ", x.line), default=None)


def first(tops: Mapping[str, Top], wanted: Collection[str]) -> Header | None:
    """The first row, cut so that it holds the wanted names, and else into the most cells."""
    rows = [Header(source, *top[0]) for source, top in tops.items() if top]
    if any(_numbers(x.names).all() for x in rows):
        return by_shape(tops)
    fitting = [x for x in rows if set(map(key, wanted)) <= set(map(key, x.names))] or rows
    cut = [x for x in fitting if x.source != " "] or fitting
    return max(cut, key=lambda x: (len(x.names), x.source == NO_SEPARATOR), default=None)


def _spaced(top: Top, header: Header) -> bool:
    """Whether most rows below have as many words as this one, or quotes hide how many."""
    below = [row for line, row in top if line > header.line]
    quoted = header.line == top[0][0] and any(" " in cell or '"' in cell for cell in top[-1][1])
    return bool(below) and (quoted or mode(map(len, below)) == len(header.names))


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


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
        several = width > 1 and max(_filled(x) for _, x in top) > 1
        if several and not _numbers([x for x in row if x]).all():
            return Header(source, line, row)
    # A separator may only pad one column. With none, a comma is a decimal mark.
    padded = (k for k, top in tops.items() if top and all(_filled(row) == 1 for _, row in top))
    source = next((k for k in padded if tops[k] != tops.get(NO_SEPARATOR)), NO_SEPARATOR)
    return _of_one_column(source, tops.get(source, []))


def _of_one_column(source: str, top: Top) -> Header | None:
    """The first row, unless it is a value or plainly a title. Values need no name."""
    if not top:
        return None
    text = pd.Series([row[-1] for _, row in top], dtype="str")
    sides = [text.str.lower().isin(pair.split()) for pair in _COINS.split(",")]
    values = max([numerals.is_number(text), *sides], key=sum) | text.isin(MISSING)
    if values.all():
        nameless = Header(source, top[0][0] - 1, [*[""] * (len(top[-1][1]) - 1), "value"])
        return None if text.str.contains(",").any() else nameless
    at = 0
    while at + 2 < len(top) and not (values[at + 1] or re.match(r"\W*\d", text[at + 1])):
        # Above words, which could be data, a title must both be a phrase and stand apart.
        signs = (" " in text[at]) + (top[at + 1][0] > top[at][0] + 1)
        if signs < (1 if values.mean() >= 0.5 else 2):
            break
        at += 1
    return None if numerals.is_number(text)[at] else Header(source, *top[at])
