"""Several models of the same data in one table."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayescoin.errors import InputError, hushed


def _values(tree: Any, group: str) -> np.ndarray:
    return np.concatenate([x.to_numpy().ravel() for x in tree[group].data_vars.values()]).astype(
        float
    )


def require_same_data(trees: Mapping[str, Any]) -> None:
    for name, tree in trees.items():
        if "observed_data" not in tree:
            raise InputError(
                f"{name!r} does not hold its original rows, so its data cannot be matched."
            )
    (first, one), *others = trees.items()
    for name, other in others:
        kinds = [
            {x.dtype.kind == "f" for x in tree["observed_data"].data_vars.values()}
            for tree in (one, other)
        ]
        if kinds[0] != kinds[1]:
            raise InputError(
                f"One of {first!r} and {name!r} gives probabilities of counts and the other a"
                " density, which cannot be compared."
            )
        groups = [
            group for group in ("observed_data", "constant_data") if group in one and group in other
        ]
        if not all(np.array_equal(_values(one, group), _values(other, group)) for group in groups):
            sizes = [f"{len(_values(tree, 'observed_data')):,}" for tree in (one, other)]
            raise InputError(
                f"{first!r} and {name!r} were fitted to different data ({' and '.join(sizes)}"
                " responses). Use the same response, in the same order, and drop incomplete rows"
                " beforehand."
            )


def _loo(tree: Any) -> Any:
    import arviz

    if (
        len(tree["log_likelihood"].data_vars) != 1
        or tree["log_likelihood"].dataset.sizes.get("y_dim_0") == 1
    ):
        raise InputError("LOO needs one observed variable with several rows.")
    (terms,) = tree["log_likelihood"].data_vars.values()
    if not terms.std(("chain", "draw")).max() > 1e-12:  # nothing was learned from any row
        each = terms[0, 0]
        se = (each.size * each.var().item()) ** 0.5
        return SimpleNamespace(
            elpd=each.sum().item(), se=se, elpd_i=each, pareto_k=np.zeros(1), good_k=1
        )
    with hushed(), np.errstate(all="ignore"):
        # its doubts go into the table's note
        try:
            return arviz.loo(tree, pointwise=True)
        except ValueError as error:
            raise InputError(f"ArviZ could not estimate LOO: {error}") from None


def table(models: Mapping[str, tuple[Callable, Callable]]) -> pd.DataFrame:
    """From two functions for each model: its evidence, and its tree of pointwise likelihoods."""
    columns = [
        "log_evidence",
        "evidence_se",
        "bayes_factor",
        "probability",
        "elpd_loo",
        "elpd_se",
        "elpd_diff",
        "diff_se",
    ]
    out = pd.DataFrame(np.nan, pd.Index(list(models), name="model"), columns)
    notes: dict[str, list[str]] = {name: [] for name in models}
    pointwise = {}
    for name, (evidence, tree) in models.items():
        try:
            out.loc[name, columns[:2]] = evidence()
        except InputError as error:
            notes[name].append(str(error))
        try:
            loo = _loo(tree())
        except InputError as error:
            notes[name].append(str(error))
            continue
        out.loc[name, ["elpd_loo", "elpd_se"]], pointwise[name] = (
            (loo.elpd, loo.se),
            loo.elpd_i.to_numpy().ravel(),
        )
        if bad := int((loo.pareto_k > loo.good_k).sum()):
            notes[name].append(
                f"LOO is unreliable at {bad:,} rows (Pareto-k above {loo.good_k:.2f})."
            )
    if complete := out["log_evidence"].notna().all():
        out["probability"] = softmax(out["log_evidence"].to_numpy())
    out["bayes_factor"] = np.exp(out["log_evidence"] - out["log_evidence"].max())
    for name, terms in pointwise.items():
        difference = terms - pointwise[out["elpd_loo"].idxmax()]
        out.loc[name, ["elpd_diff", "diff_se"]] = (
            difference.sum(),
            np.sqrt(len(terms) * difference.var()),
        )
    out["note"] = [" ".join(notes[name]) for name in models]
    return out.sort_values("log_evidence" if complete else "elpd_loo", ascending=False)
