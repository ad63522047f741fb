"""Several models of the same data in one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayescoin.analysis.evidence import evidence
from bayescoin.analysis.result import Result
from bayescoin.analysis.trees import with_groups
from bayescoin.errors import InputError, hushed

EVIDENCE = ["log_evidence", "evidence_se", "bayes_factor", "probability"]
LOO = {"elpd": "elpd_loo", "se": "elpd_se", "elpd_diff": "elpd_diff", "dse": "diff_se"}


def _values(tree: Any, group: str) -> np.ndarray:
    return np.concatenate(list(tree[group].data_vars.values()), axis=None, dtype=float)


def _require_same_data(trees: Mapping[str, Any]) -> None:
    first, one = next(iter(trees.items()))
    for name, other in trees.items():
        if "observed_data" not in other:
            raise InputError(f"{name!r} does not hold its original rows, which must be matched.")
        ours, theirs = (x["observed_data"].data_vars.values() for x in (one, other))
        if {x.dtype.kind == "f" for x in ours} != {x.dtype.kind == "f" for x in theirs}:
            raise InputError(
                f"One of {first!r} and {name!r} gives probabilities of counts and the other a"
                " density, which cannot be compared."
            )
        groups = [x for x in ("observed_data", "constant_data") if x in one and x in other]
        if not all(np.array_equal(_values(one, x), _values(other, x)) for x in groups):
            sizes = " and ".join(f"{sum(x.size for x in each):,}" for each in (ours, theirs))
            raise InputError(
                f"{first!r} and {name!r} were fitted to different data ({sizes} responses). Use the"
                " same response, in the same order, and drop incomplete rows beforehand."
            )


def _loo(tree: Any) -> Any:
    import arviz

    variables = list(tree["log_likelihood"].data_vars.values())
    if len(variables) != 1 or (terms := variables[0]).sizes.get("y_dim_0") == 1:
        raise InputError("LOO needs one observed variable with several rows.")
    options = {}
    if not terms.std(("chain", "draw")).max() > 1e-12:  # no row taught anything: nothing to smooth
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

    _require_same_data(trees)
    out = pd.DataFrame(np.nan, pd.Index(list(fits), name="model"), [*EVIDENCE, *LOO.values()])
    notes, loos = {name: list[str]() for name in fits}, {}
    for name, fit in fits.items():
        try:
            out.loc[name, EVIDENCE[:2]] = evidence(fit)
        except InputError as error:
            notes[name].append(str(error))
        try:
            loos[name] = loo = _loo(with_groups(fit, trees[name], ["log_likelihood"]))
            if bad := int((loo.pareto_k > loo.good_k).sum()):
                limit = f"Pareto-k above {loo.good_k:.2f}"
                notes[name].append(f"LOO is unreliable at {bad:,} rows ({limit}).")
        except InputError as error:
            notes[name].append(str(error))
    if loos:
        out.update(arviz.compare(loos, method="pseudo-bma", round_to="none").rename(columns=LOO))
    if complete := out["log_evidence"].notna().all():
        out["probability"] = softmax(out["log_evidence"].to_numpy())
    out["bayes_factor"] = np.exp(out["log_evidence"] - out["log_evidence"].max())
    out["note"] = [" ".join(notes[name]) for name in fits]
    return out.sort_values("log_evidence" if complete else "elpd_loo", ascending=False)
