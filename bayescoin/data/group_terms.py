"""lme4's terms, such as (1 + x | g): effects that differ from group to group."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.algos.tokenize import tokenize

from bayescoin.data.encoding import Encoding, codes, labels, of_column
from bayescoin.data.expressions import MOST_LETTERS, StandIns
from bayescoin.data.formulas import Formula, has_dot
from bayescoin.errors import InputError, listed

MOST_CORRELATED, MOST_EFFECTS = 8, 40  # of one term
SLASH = "÷"  # ArviZ takes no "/" in a name


@dataclass(frozen=True)
class GroupTerm:
    effects: Formula
    columns: list[str]  # whose values together name a row's group
    correlated: bool

    @property
    def group(self) -> str:
        return ":".join(self.columns)

    @property
    def key(self) -> str:
        """Of its levels in an encoding."""
        return f"|{self.group}"

    @property
    def dim(self) -> str:
        return f"{self.group}_level".replace("/", SLASH)

    def _groups(self, table: pd.DataFrame) -> pd.Series:
        if len(self.columns) == 1:
            return table[self.group]
        each = [pd.factorize(labels(table[name])) for name in self.columns]
        index, cells = pd.MultiIndex.from_arrays([x for x, _ in each]).factorize()
        parts = [
            np.array([repr(x) if ":" in x else x for x in map(str, names)], dtype=object)
            for _, names in each
        ]
        spelled = zip(*(x[cells.get_level_values(k)] for k, x in enumerate(parts)), strict=True)
        names = pd.Categorical(list(map(":".join, spelled)))
        return pd.Series(names[index], table.index, name=self.group)

    def encode(self, table: pd.DataFrame) -> Encoding:
        groups = of_column(self.key, self._groups(table))
        orders = groups.orders if len(self.columns) == 1 else {}
        return Encoding.joined([self.effects.encode(table), Encoding(groups.levels, orders)])

    def index(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        """Each row's group. Any that the fit has not seen is the one after the last."""
        return codes(self._groups(table), encoding.levels[self.key], unseen=True).astype(np.int64)

    def names(self, encoding: Encoding) -> list[str]:
        names = self.effects.layout(encoding).names
        if len(names) > (most := MOST_CORRELATED if self.correlated else MOST_EFFECTS):
            raise InputError(
                f"The term for {self.group!r} has {len(names)} effects ({listed(names)}), past the"
                f" limit of {most}. Use || for effects that are independent, or make a factor a"
                f" grouping of its own, as in (1 | {self.group}:factor)."
            )
        return names


def split(formula: Any) -> tuple[Any, list[str]]:
    """The formula without its group terms, and the text of each of those."""
    if not isinstance(formula, str) or "|" not in formula or len(formula) > MOST_LETTERS:
        return formula, []
    names = StandIns(formula)
    text, opened, spans = names.text, list[int](), list[list[int]]()
    try:
        tokens = [x for x in tokenize(text) if x.kind.value in ("context", "operator")]
    except Exception:  # Formula will say what is wrong
        return formula, []
    for token in tokens:
        if token.token == "(":
            opened.append(token.source_start)
        elif token.token == ")" and opened:
            if spans and spans[-1] == [opened[-1]]:
                spans[-1].append(token.source_start + 1)
            opened.pop()
        elif "|" in token.token and opened and opened[-1:] not in spans:
            spans.append(opened[-1:])
    terms = [text[slice(*x)] for x in spans if len(x) == 2]
    for start, end in reversed([x for x in spans if len(x) == 2]):
        before, after = text[:start].rstrip(), text[end:].strip()
        if before[-1:] not in ("~", "+") or after[:1] not in ("", "+", "-"):
            term = names.restore(text[start:end])
            raise InputError(f"The group term {term} can only be added to the others, with +.")
        alone = before.endswith("~")
        text = f"{before} 1 {after}" if alone else f"{before[:-1].rstrip()} {after}"
    return names.restore(text).strip(), list(map(names.restore, terms))


def parsed(text: str) -> list[GroupTerm]:
    """One term, or for a nested grouping a/b, one for a and one for a:b."""
    names = StandIns(text[1:-1])
    left, bars, right = re.fullmatch(r"(?s)(.*?)(\|\|?)([^|]*)", names.text).groups()  # type: ignore[union-attr]
    left, right = (names.restore(x).strip() for x in (left, right))
    wrong = InputError(
        f"In the group term {text}, write effects before the bar and columns after it, as in"
        " (1 + x | g), (1 | a:b) or (1 | a/b)."
    )
    if (
        left in ("", "0", "-1")
        or not right
        or re.fullmatch(r"[^()`]*\|.*", left)
        or has_dot(f"~ {left} + {right}")
    ):
        raise wrong
    right = re.sub(r"\b(?:C|(?:as\.)?factor)\(([^(),]*)\)", r"\1", right)  # it is labels anyway
    effects, groups = Formula(f"y ~ {left}"), Formula(f"y ~ {right}")
    if effects.offsets or not groups.factors or not all(x.plain for x in groups.factors):
        raise wrong
    each = ([x.expr for x in term.factors] for term in groups.terms[groups.intercept :])
    return [GroupTerm(effects, columns, bars == "|") for columns in each]
