"""How the answer depends on the prior's strength."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescoin.engine.density import Density
from bayescoin.engine.estimate import Verdict
from bayescoin.engine.posterior import Posterior
from bayescoin.errors import InputError, hushed

POWERS = (0.0, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)


def path(problem: Any, mle: Verdict, mode: Verdict, posterior: Posterior | None) -> pd.DataFrame:
    if why := problem.obstacle or problem.target.no_mle:
        raise InputError(why)
    known = {0.0: mle, 1.0: mode}
    rows = [(known.get(power) or problem.maximum(power, True, mode)).values for power in POWERS]
    table = pd.DataFrame(
        rows, pd.Index(POWERS, name="power"), pd.Index(problem.labels, name="parameter")
    )
    if posterior is not None:
        table.attrs["psense"] = _power_scaling(problem, posterior)
    return table


def _power_scaling(problem: Any, posterior: Posterior) -> dict[str, dict[str, Any]]:
    """ArviZ's diagnostic, from totals that the compiled density gives without the original rows."""
    from arviz_stats import psense

    target, shape = problem.target, posterior.values.shape[:2]
    prior, likelihood = Density(target, 1.0, likelihood=0.0), Density(target, 0.0)
    inputs = posterior.inputs.reshape(-1, prior.size)
    moving = np.flatnonzero(np.ptp(posterior.flat[:, : len(target.sources)], axis=0) > 0)
    draws = posterior.values[..., moving]
    draws = (draws - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1))
    found = {}
    for group, density in (("prior", prior), ("likelihood", likelihood)):
        totals = density.values(density.located(inputs)).reshape(shape)
        groups = {
            "posterior": {"x": (("chain", "draw", "label"), draws)},
            f"log_{group}": {"total": (("chain", "draw"), totals)},
        }
        found[group] = np.zeros(len(moving))
        if len(moving) and np.ptp(totals) > 1e-9:
            with hushed():
                tree = xr.DataTree.from_dict({name: xr.Dataset(x) for name, x in groups.items()})
                found[group] = psense(tree, group=group)["x"].to_numpy()
    return {
        problem.labels[i]: {
            "prior": float(a),
            "likelihood": float(b),
            "diagnosis": _diagnosis(a, b),
        }
        for i, a, b in zip(moving, found["prior"], found["likelihood"], strict=True)
    }


def _diagnosis(prior: float, likelihood: float) -> str:
    if prior < 0.05:
        return "the prior hardly matters"
    return (
        "both matter: possible conflict" if likelihood >= 0.05 else "strong prior, weak likelihood"
    )
