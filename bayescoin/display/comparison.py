"""Groups and contrasts in plain words and rounded tables."""

import math
from typing import Any, NamedTuple

import pandas as pd

from bayescoin.analysis.arms import Comparison
from bayescoin.display.numbers import chance, number, per_cent
from bayescoin.errors import inert, listed

CLEAR, PROBABLE = 0.99, 0.9  # chances of being best
SIGNIFICANT = 0.05
MOST_ARMS = 12  # in a table


class Grid(NamedTuple):
    corner: str
    headers: list[str]
    rows: list[list[str]]  # each with its label first
    more: int = 0  # rows left out


class Lead:
    """What a manager reads of an A/B test."""

    def __init__(self, comparison: Comparison) -> None:
        self.table, self.baseline, self.best, self.rates, self.overall = comparison
        self.unit, self.noun = (100, "rate") if self.rates else (1, "mean")
        self.ranked = self.table.sort_values(
            ["prob_best", "expected_loss"], ascending=[False, True]
        ).index
        self.leader, self.pooled = self.ranked[0], not self.table["test"].any()

    def _name(self, level: Any) -> str:
        """So that it reads as a name in a sentence."""
        if not (text := inert(level))[:1].isalpha():
            return f"{inert(self.table.index.name)} {text}"
        return text if text[0].isupper() else f"'{text}'"

    def _amount(self, value: float, row: pd.Series, signed: bool = False) -> str:
        """To about a hundredth of the interval's width; a rate's in percentage points."""
        text = number(self.unit * value, 2 * self.unit * (row["high"] - row["low"]))
        return f"+{text}" if signed and value > 0 else text

    def _level(self, value: float, row: pd.Series) -> str:
        return self._amount(value, row) + "%" * (self.rates and not math.isnan(value))

    def _seen(self, row: pd.Series) -> str:
        if not row["count"]:
            return "no data"
        seen = f"{row['observed'] * row['count']:,.0f} of {row['count']:,.0f}"
        if self.pooled:
            return f"raw {seen if self.rates else self._level(row['observed'], row)}"
        return seen if self.rates else f"n = {row['count']:,.0f}"

    def _risk(self, row: pd.Series) -> str:
        least = 10.0 ** math.floor(math.log10(self.unit * (row["high"] - row["low"]) or 1) - 3)
        risk = self.unit * row["expected_loss"]
        return f"< {number(least, 100 * least)}" if risk < least else number(risk, 10 * risk)

    @property
    def _by_the_prior(self) -> bool:
        """Whether the prior, and not the data, puts the leader first."""
        seen = self.table["observed"] * (1 if self.best == "high" else -1)
        return not self.pooled and (seen.drop(self.leader) >= seen.loc[self.leader]).any()

    @property
    def headline(self) -> str:
        most = f"the {self.best}{'er' if len(self.table) == 2 else 'est'} {self.noun}"
        name, odds = self._name(self.leader), self.table["prob_best"].max()
        if odds < PROBABLE or self._by_the_prior:
            return f"No clear winner: the data do not show which has {most}."
        rival = self.ranked[1] if self.leader == self.baseline else self.leader
        disputed = self.table.loc[rival, "p_value"] >= SIGNIFICANT  # as where an arm is tiny
        sure = "clearly" if odds >= CLEAR and not disputed else "probably"
        return f"{name[0].upper()}{name[1:]} {sure} has {most}."

    @property
    def sentences(self) -> list[str]:
        """Of the best level other than the baseline, against that."""
        level = next(x for x in self.ranked if x != self.baseline)
        row, base = self.table.loc[level], self.table.loc[self.baseline]
        name, other, points = (
            self._name(level),
            self._name(self.baseline),
            " percentage points" * self.rates,
        )
        which, pooled = ("expected", " after pooling") if self.pooled else ("observed", "")
        ours, theirs = (f"{self._level(x[which], x)} ({self._seen(x)})" for x in (row, base))
        gap, low, high = (self._amount(row[k], row, True) for k in ("mean", "lower", "upper"))
        gap = f"The estimated difference is {gap}{points} (95% interval {low} to {high})"
        lift = (
            f", a lift of {per_cent(row['lift'])} ({_lift_range(row)})"
            if row["lift"] == row["lift"]
            else ""
        )
        top = [self.table.loc[x] for x in self.ranked[:2]]
        odds, risks = (
            [_said(chance(x["prob_best"])) for x in top],
            [_said(self._risk(x)) for x in top],
        )
        leader, second = map(self._name, self.ranked[:2])
        found = [
            f"The {self.noun}{pooled} is {ours} for {name}, against {theirs} for {other}.",
            f"{gap}{lift}.",
            f"Taking {self.best}er as better, the chance of being best is {odds[0]} for {leader}"
            f" and {odds[1]} for {second}.",
            f"Choosing {leader} risks {risks[0]}{points}: what it gives up against the best, on"
            f" average. Choosing {second} risks {risks[1]}.",
        ]
        return found + self._classical(row, name, other) + self._cautions()

    def _classical(self, row: pd.Series, name: str, other: str) -> list[str]:
        if math.isnan(p := row["p_value"]):
            return []
        verdict = f"{'' if p < SIGNIFICANT else 'not '}significant at {SIGNIFICANT:.0%}"
        text = f"For {name} against {other}, {row['test']} gives {_p(p, 'p ')}, which is {verdict}."
        if len(self.table) > 2 and not math.isnan(self.overall):
            text += (
                f" The test that all {len(self.table)} are alike gives {_p(self.overall, 'p ')}."
            )
        return [text]

    def _cautions(self) -> list[str]:
        found, table = [], self.table
        if self.rates and not self.pooled and len(none := table.index[table["observed"] == 0]):
            found.append(
                f"With no successes for {listed(map(self._name, none), 4)}, the data say only how"
                " high that rate could be. Its estimate, and any lift, lean on the prior."
            )
        if self._by_the_prior and table["prob_best"].max() >= PROBABLE:
            found.append(
                f"The data of {self._name(self.leader)} are not the best: its lead is the prior's."
            )
        return found

    @property
    def grid(self) -> Grid:
        """The baseline and the likeliest to be best, in their own order."""
        shown = list(dict.fromkeys([self.baseline, *self.ranked]))[:MOST_ARMS]
        headers = [self.noun, "data", f"lift over {inert(self.baseline):.20}", "95% interval"]
        headers += ["chance best", "risk, points" if self.rates else "risk", "p-value"]
        rows = []
        for level, row in self.table[self.table.index.isin(shown)].iterrows():
            lift = [per_cent(row["lift"]), _lift_range(row)]
            if math.isnan(row["lift"]):
                ends = (self._amount(row[k], row, True) for k in ("lower", "upper"))
                lift, headers[2] = (
                    [self._amount(row["mean"], row, True), " to ".join(ends)],
                    "difference",
                )
            own = self._level(row["expected" if self.pooled else "observed"], row), self._seen(row)
            odds = chance(row["prob_best"]), self._risk(row), _p(row["p_value"])
            rows.append(
                [inert(level), *own, *(["-", "-"] if level == self.baseline else lift), *odds]
            )
        kept = len(headers) - self.pooled
        return Grid(
            inert(self.table.index.name),
            headers[:kept],
            [x[: kept + 1] for x in rows],
            len(self.table) - len(rows),
        )


def _said(cell: str) -> str:
    return cell.replace("<", "under").replace(">", "over")


def _lift_range(row: pd.Series) -> str:
    return f"{per_cent(row['lift_lower'])} to {per_cent(row['lift_upper'])}"


def _p(value: float, name: str = "") -> str:
    if math.isnan(value):
        return "-"
    return (
        f"{name}< 0.001"
        if value < 0.001
        else f"{name and name + '= '}{value:.{3 if value < 0.1 else 2}f}"
    )


def of_contrast(table: pd.DataFrame, most: int) -> Grid:
    """The expected response, then its difference from the baseline's."""
    headers = {"expected": "expected", "mle": "MLE", "mle_se": "± se", "map": "MAP", "mean": "mean"}
    headers |= {"lower": "2.5%", "upper": "97.5%"}
    widths = table["upper"] - table["lower"]
    scales, rows = widths.where(widths > 0, widths.max()) / 4, []
    for (label, row), scale in zip(table.iloc[:most].iterrows(), scales, strict=False):
        *outer, level = label if isinstance(label, tuple) else [label]
        cells = [*(number(row[k], scale) for k in headers), chance(row["prob_better"])]
        cells[1:] = ["-"] * len(headers) if level == table.attrs["baseline"] else cells[1:]
        rows.append([inert(", ".join(map(str, [*outer, level]))), *cells])
    corner = inert(", ".join(table.index.names))
    return Grid(corner, [*headers.values(), "better"], rows, len(table) - len(rows))
