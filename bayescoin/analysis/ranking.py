"""Several models of the same data in one table."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bayescoin.analysis.evidence import evidence
from bayescoin.analysis.result import Result
from bayescoin.analysis.trees import with_groups
from bayescoin.errors import InputError, hushed, listed

EVIDENCE = ["log_evidence", "evidence_se", "bayes_factor", "probability"]
LOO = {"elpd": "elpd_loo", "se": "elpd_se", "elpd_diff": "elpd_diff", "dse": "diff_se"}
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


def _loo(fit: Result, tree: Any, names: list[str]) -> Any:
    """Over the rows of all the observed variables."""
    import arviz

    roles = fit.problem.roles
    if potentials := listed([x.name for x in roles.data_terms] + roles.unmarked):
        raise InputError(
            f"LOO is not given: the Potential {potentials} holds part of the likelihood, and"
            " nothing says which rows its terms belong to. Declare those data as observed."
        )
    logs = with_groups(fit, tree, ["log_likelihood"])["log_likelihood"]
    parts = [logs[name].values.reshape(*logs[name].shape[:2], -1) for name in names]
    terms = xr.DataArray(
        parts[0] if len(parts) == 1 else np.dstack(parts), dims=("chain", "draw", "row")
    )
    if terms.sizes["row"] == 1:
        raise InputError("LOO needs several rows that are independent given the parameters.")
    tree = xr.DataTree.from_dict(
        {"posterior": tree["posterior"].dataset, "log_likelihood": terms.to_dataset(name="y")}
    )
    options = {}
    # Where no row taught anything, there are no weights to smooth.
    if not terms.std(("chain", "draw")).max() > 1e-12:
        even = 0 * terms - np.log(terms.sizes["chain"] * terms.sizes["draw"])
        options = {"log_weights": even, "pareto_k": 0 * terms.sum(("chain", "draw"))}
    try:
        return arviz.loo(tree, pointwise=True, **options)
    except ValueError as error:
        raise InputError(f"ArviZ could not estimate LOO: {error}") from None


@np.errstate(all="ignore")
@hushed()  # ArviZ's doubts go into the table's note
def table(fits: Mapping[str, Result], trees: Mapping[str, Any]) -> pd.DataFrame:
    import arviz

    _require_same_data(trees, order := _in_one_order(trees))
    out = pd.DataFrame(np.nan, pd.Index(list(fits), name="model"), [*EVIDENCE, *LOO.values()])
    notes, loos, doubtful = {name: list[str]() for name in fits}, {}, False
    for name, fit in fits.items():
        try:
            out.loc[name, EVIDENCE[:2]] = evidence(fit)
        except InputError as error:
            notes[name].append(str(error))
        try:
            loos[name] = loo = _loo(fit, trees[name], order[name])
            if bad := int((loo.pareto_k > loo.good_k).sum()):
                doubtful, limit = True, f"Pareto-k above {loo.good_k:.2f}"
                notes[name].append(f"LOO is unreliable at {bad:,} rows ({limit}).")
        except InputError as error:
            notes[name].append(str(error))
    if len({x.n_data_points for x in loos.values()}) > 1:
        for name, x in loos.items():
            rows = f"it has {x.n_data_points:,} independent rows, and another model does not"
            notes[name].append(f"LOO cannot be compared: {rows}.")
    elif loos:
        out.update(arviz.compare(loos, method="pseudo-bma", round_to="none").rename(columns=LOO))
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
