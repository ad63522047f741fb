"""Several models of the same data in one table."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayescoin.analysis.evidence import evidence
from bayescoin.analysis.loo import Loo, loo
from bayescoin.analysis.result import Result
from bayescoin.errors import InputError, hushed

EVIDENCE = ["log_evidence", "evidence_se", "bayes_factor", "probability"]
LOO = ["elpd_loo", "elpd_se", "elpd_diff", "diff_se"]
CLEAR_FACTOR = 3.0  # below it, Jeffreys calls a Bayes factor not worth more than a bare mention
CLEAR_ELPD = 4.0  # a smaller difference has no reliable standard error (Sivula and others, 2020)
CLEAR_AIC = 4.0  # within it, a model keeps real support (Burnham and Anderson, 2002)
DOUBT = " LOO is unreliable at some rows: see the notes."


class Ranking(pd.DataFrame):
    """A table that is shown under its verdict."""

    def __repr__(self) -> str:
        return f"{textwrap.fill(self.attrs.get('verdict', ''), 80)}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.attrs.get('verdict', ''))}</p>{super()._repr_html_() or ''}"


def _values(tree: Any, group: str, names: Sequence[str] = ()) -> np.ndarray:
    parts = [tree[group][name] for name in names or tree[group].data_vars]
    return np.concatenate(parts, axis=None, dtype=float)


def _in_one_order(trees: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each fit's observed variables: as declared if all then agree, else by their contents."""
    for name, tree in trees.items():
        if "observed_data" not in tree:
            raise InputError(f"{name!r} does not hold its original rows, which must be matched.")
    agree = len({_values(tree, "observed_data").tobytes() for tree in trees.values()}) == 1

    def content(tree: Any, name: str) -> bytes:
        return b"" if agree else _values(tree, "observed_data", [name]).tobytes()

    return {
        k: sorted(x["observed_data"].data_vars, key=partial(content, x)) for k, x in trees.items()
    }


def _require_same_data(trees: Mapping[str, Any], order: Mapping[str, list[str]]) -> None:
    first, one = next(iter(trees.items()))
    for name, other in trees.items():
        ours, theirs = (x["observed_data"].data_vars.values() for x in (one, other))
        if {x.dtype.kind == "f" for x in ours} != {x.dtype.kind == "f" for x in theirs}:
            raise InputError(
                f"One of {first!r} and {name!r} gives probabilities of counts and the other a"
                " density, which cannot be compared."
            )
        pairs = [
            (
                _values(one, "observed_data", order[first]),
                _values(other, "observed_data", order[name]),
            )
        ]
        if "constant_data" in one and "constant_data" in other:
            pairs.append((_values(one, "constant_data"), _values(other, "constant_data")))
        if not all(np.array_equal(*pair) for pair in pairs):
            sizes = " and ".join(f"{sum(x.size for x in each):,}" for each in (ours, theirs))
            raise InputError(
                f"{first!r} and {name!r} were fitted to different data ({sizes} responses). Use the"
                " same response, on the same scale and in the same order, and drop incomplete rows"
                " beforehand."
            )


def _against_the_best(loos: Mapping[str, Loo]) -> pd.DataFrame:
    """The LOO columns, as ArviZ's `compare` gives them."""
    rows = pd.DataFrame({name: x.elpd for name, x in loos.items()})
    totals = rows.sum(skipna=False)
    gains, root = rows.sub(rows[totals.fillna(-np.inf).idxmax()], axis=0), len(rows) ** 0.5
    columns = totals, root * rows.std(), gains.sum(skipna=False), root * gains.std()
    return pd.concat(columns, axis=1, keys=LOO)


@np.errstate(all="ignore")
@hushed()  # ArviZ's doubts go into the table's note
def table(fits: Mapping[str, Result], trees: Mapping[str, Any]) -> pd.DataFrame:
    _require_same_data(trees, order := _in_one_order(trees))
    out = pd.DataFrame(np.nan, pd.Index(list(fits), name="model"), [*EVIDENCE, *LOO])
    notes, loos, doubtful = {name: list[str]() for name in fits}, {}, False
    for name, fit in fits.items():
        try:
            out.loc[name, EVIDENCE[:2]] = evidence(fit)
        except InputError as error:
            notes[name].append(str(error))
        try:
            loos[name] = _, bad, good_k = loo(fit, trees[name]["posterior"], order[name])
            if bad:
                doubtful, limit = True, f"Pareto-k above {good_k:.2f}"
                notes[name].append(f"LOO is unreliable at {bad:,} rows ({limit}).")
        except InputError as error:
            notes[name].append(str(error))
    if len({len(x.elpd) for x in loos.values()}) > 1:
        for name, x in loos.items():
            rows = f"it has {len(x.elpd):,} independent rows, and another model does not"
            notes[name].append(f"LOO cannot be compared: {rows}.")
    elif loos:
        out.update(_against_the_best(loos))
    if complete := out["log_evidence"].notna().all():
        out["probability"] = softmax(out["log_evidence"].to_numpy())
    out["bayes_factor"] = np.exp(out["log_evidence"] - out["log_evidence"].max())
    out["aic"] = [_aic(fit) for fit in fits.values()]
    for name in out.index[out["aic"].isna()]:
        notes[name].append(f"There is no AIC, as the MLE is {fits[name].mle.status}.")
    used = "log_evidence" if complete else "elpd_loo" if out["elpd_loo"].notna().all() else "aic"
    out = out.sort_values(used, ascending=used == "aic", kind="stable")
    ranking = Ranking(out[sorted(out, key=lambda name: out[name].isna().any())])
    ranking["note"] = [" ".join(notes[name]) for name in out.index]
    ranking.attrs["verdict"] = _verdict(out, used) + DOUBT * (used == "elpd_loo" and doubtful)
    return ranking


def _aic(fit: Result) -> float:
    """It counts the parameters that the data determine, sigma among them, and no latent."""
    if not (peak := fit.maxima[0.0].peak) or peak.unbounded:
        return np.nan
    return 2 * (len(peak.density.searched) - len(peak.ridges) - fit.mle.log_density)


def _verdict(table: pd.DataFrame, used: str) -> str:
    """Of the best model against the next."""
    (first, second), (top, row) = map(repr, table.index[:2]), (table.iloc[k] for k in (0, 1))
    if used == "log_evidence":
        factor = 1 / row["bayes_factor"]
        size = f"{factor:.3g}" if factor < 1000 else "over 1,000"
        clear, why = factor > CLEAR_FACTOR, f"the Bayes factor is {size}"
    elif used == "elpd_loo":
        gap, se = abs(row["elpd_diff"]), row["diff_se"]
        clear = gap > max(CLEAR_ELPD, 2 * se)
        why = f"it leads in predicting held-out rows (LOO) by {gap:.1f} ± {se:.1f}"
    elif table["aic"].notna().all():
        gap = row["aic"] - top["aic"]
        clear, why = gap > CLEAR_AIC, f"its AIC is lower by {gap:.1f}"
    else:
        return "No criterion covers all of these models. The notes say why."
    rival = second if len(table) == 2 else f"the next, {second}"
    if clear:
        return f"The data favour {first} over {rival}: {why}."
    return f"The data do not clearly favour {first} over {rival}: {why}, which is too little."
