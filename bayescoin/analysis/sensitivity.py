"""How the answer depends on the prior's strength."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescoin.analysis.result import Result
from bayescoin.errors import InputError, hushed
from bayescoin.optimise.density import Density

POWERS = (0.0, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
MATTERS = 0.05  # Kallioinen and others' threshold for the power-scaling diagnostic


def path(fit: Result) -> pd.DataFrame:
    problem, mode = fit.problem, fit.maxima[1.0]
    problem.require_gradient("sensitivity")
    if why := problem.roles.no_mle:
        raise InputError(why)
    modes = (fit.maxima[x] if x in (0, 1) else problem.maximum(x, True, mode) for x in POWERS)
    table = pd.DataFrame([x.values for x in modes], pd.Index(POWERS, name="power"), fit.labels)
    if fit.posterior:
        table.attrs["psense"] = _power_scaling(fit)
    return table


def _power_scaling(fit: Result) -> dict[str, dict[str, Any]]:
    """ArviZ's diagnostic, from totals that the compiled density gives without the original rows."""
    from arviz_stats import psense

    target, posterior, found = fit.problem.target, fit.draws, []
    moving = np.flatnonzero(np.isfinite(posterior.diagnostics[:, 0]))
    latent = fit.problem.integrated.labels if fit.problem.integrated else []
    moving = moving[~fit.labels[moving].isin(latent)]
    draws = posterior.linear.reshape(posterior.values.shape)[..., moving]
    standard = (draws - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1))
    draws = xr.Dataset({"x": (("chain", "draw", "label"), standard)})
    parts = {"prior": Density(target, likelihood=0.0), "likelihood": Density(target, 0.0)}
    for group, density in parts.items():
        totals = density.values(density.located(np.concatenate(posterior.inputs)))
        logs = xr.Dataset({"total": (("chain", "draw"), totals.reshape(len(posterior.values), -1))})
        tree = xr.DataTree.from_dict({"posterior": draws, f"log_{group}": logs})
        varies = len(moving) and np.ptp(totals) > 1e-9
        with hushed():
            found.append(psense(tree, group=group)["x"].values if varies else np.zeros(len(moving)))
    return {
        fit.labels[i]: {"prior": float(a), "likelihood": float(b), "diagnosis": _diagnosis(a, b)}
        for i, a, b in zip(moving, *found, strict=True)
    }


def _diagnosis(prior: float, likelihood: float) -> str:
    if prior < MATTERS:
        return "the prior hardly matters"
    weak = likelihood < MATTERS
    return "strong prior, weak likelihood" if weak else "both matter: possible conflict"
