"""A regression's group effects: normal about zero, with sds and correlations to be estimated."""

import itertools
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayescoin.compile.centring import NonCentred
from bayescoin.data.designs import Design
from bayescoin.data.readers import effects_in
from bayescoin.errors import InputError
from bayescoin.model import Arrays, AskPrior, Encoding, Parameter, Rows
from bayescoin.problem.correlations import cholesky
from bayescoin.problem.parameters import unit

LEAST_SD = 1e-150  # stands for an sd that a prior holds at zero
START = 0.2  # of a prior's width


def declared(reader: Design, prior: AskPrior, data: Arrays) -> dict[str, Any]:
    """What the group terms add to each linear predictor, by its prefix."""
    sds, places, added = prior("sd"), itertools.count(), dict[str, Any]()
    for t, (prefix, term) in enumerate(reader.groups):
        names, units = effects_in(data, t), list[Any]()
        together = term.correlated and len(names) > 1
        factor = cholesky(prior(f"cor_{t}"), len(names)) if together else {}
        for j, name in enumerate(names):
            sd = pt.maximum(sds[next(places)], LEAST_SD)
            # Each effect is normal, given those before it.
            mean = sum(sd * factor[j, k] * units[k] for k in range(j * together))
            sd = sd * factor[j, j] if together else sd
            effect = pm.Normal(name, mean, sd, dims=term.dim, default_transform=NonCentred())
            units.append((effect - mean) / sd)
            own = effect[data[f"group {t}"]]
            own = own if term.effects.intercept and not j else own * data[f"group {t}: {name}"]
            added[prefix] = added[prefix] + own if prefix in added else own
    return added


def parameters(
    reader: Design, rows: Rows, encoding: Encoding, width: float, other_width: float
) -> list[Parameter]:
    """With priors under which each effect may move its predictor by about so much."""
    labels, widths, found = list[str](), list[float](), []
    for t, (prefix, term) in enumerate(reader.groups):
        names = [prefix + name for name in term.names(encoding)]
        columns = [rows[f"group {t}: {name}"] for name in effects_in(rows.arrays, t)]
        means, sds = np.transpose([rows.moments(x) for x in columns])
        spreads = sds if term.effects.intercept and term.correlated else np.hypot(means, sds)
        spreads = np.array([unit(*pair) for pair in zip(spreads, means, strict=True)])
        if term.effects.intercept and term.correlated:  # at zero, the slopes have spread it further
            spreads[0] = 1 / np.linalg.norm(means / spreads)
        labels += [f"sd({name}|{term.group})" for name in names]
        widths += list((other_width if prefix else width) / spreads)
        if term.correlated and (pairs := list(itertools.combinations(names, 2))):
            coords = {f"cor_{t}_term": [f"cor({a},{b}|{term.group})" for a, b in pairs]}
            start = np.zeros(len(pairs))
            found.append(Parameter(f"cor_{t}", "LKJ(2)", start, -1, 1, coords, "correlations"))
    priors, start = [f"HalfNormal({x})" for x in widths], START * np.array(widths)
    return [
        Parameter("sd", priors, start, 0, np.inf, {"sd_term": labels}, "terms", scaled=True),
        *found,
    ]


def require_estimable(reader: Design, rows: Rows, encoding: Encoding, single: bool) -> None:
    """`single` says that the family can tell a group's effect from its noise in one row."""
    for t, (_, term) in enumerate(reader.groups):
        present, name = np.bincount(rows[f"group {t}"]).nonzero()[0].tolist(), term.group
        levels = list(map(encoding.levels[term.key].__getitem__, present))
        if len(levels) < 2:
            raise InputError(
                f"{name!r} has only one level, {levels[0]!r}, so there is no spread between groups"
                " to estimate. Drop its term."
            )
        measured = any(isinstance(x, float) and x % 1 for x in levels[:100])
        if len(levels) == round(rows.count) and (measured or not single):
            slip = f" If it is a measurement, make it a predictor: ~ {name}." * measured
            raise InputError(
                f"Every row has its own level of {name!r}, so the spread between groups cannot be"
                f" told from that between rows. Group by a column whose values repeat.{slip}"
            )
