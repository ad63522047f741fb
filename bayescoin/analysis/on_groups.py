"""A regression's group effects: findings on their variances, and each group's own estimate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayescoin.analysis.on_priors import MOST_NAMED
from bayescoin.analysis.pipeline import Finding, Solution
from bayescoin.compile import forward
from bayescoin.data.readers import effects_in
from bayescoin.problem.from_table import FromTable
from bayescoin.sample.posterior import PROB

FAR = 7.0  # in sds of a column: from there, intercepts and slopes have a correlation past 0.99
SHIFT = 1e-3  # of an effect, in sds of all the groups' effects, to see how each row bends


def singular(fit: Solution) -> Iterator[Finding]:
    """What lme4 calls a singular fit."""
    if not fit.problem.model.reader.groups or fit.mle.status != "boundary":
        return
    sds, *correlations = (x.labels for x in fit.problem.parameters if x.alias in ("sd", "cor"))
    places = {label: i for i, label in enumerate(fit.problem.priors)}
    mle, se = ({label: x[i] for label, i in places.items()} for x in (fit.mle.values, fit.mle.se))

    def instead(label: str) -> str:
        if not fit.posterior:
            return ""
        levels = [0.5, (1 - PROB) / 2, (1 + PROB) / 2]
        median, lower, upper = np.quantile(fit.posterior.flat[:, places[label]], levels)
        return f" The posterior has {label} at about {median:.3g} ({lower:.2g} to {upper:.3g})."

    for label in [x for x in sds if mle[x] == 0][:MOST_NAMED]:
        message = (
            f"The MLE of {label} is 0: these groups differ no more than chance alone would make"
            " them. That does not show that they are the same, yet the MLE then ignores them, and"
            " its standard errors may be too small."
        )
        yield Finding("zero_variance", label, message + instead(label))
    for labels in correlations:
        if edge := [x for x in labels if np.isnan(se[x]) and np.isfinite(mle[x])]:
            label = max(edge, key=lambda x: abs(mle[x]))
            what = f"The MLE of {label} is {mle[label]:.3g}" + (
                ", and with the other correlations that is perfect" * bool(abs(mle[label]) < 1)
            )
            message = (
                f"{what}: in each group, one effect follows exactly from the rest. Seldom is that"
                " so; the groups are too few or too small to tell them apart. Use the posterior,"
                " or write || for independent effects."
            )
            yield Finding("perfect_correlation", label, message + instead(label))


def uncentred(fit: Solution) -> Iterator[Finding]:
    if not isinstance(problem := fit.problem, FromTable):
        return
    for t, (_, term) in enumerate(problem.model.reader.groups):
        names = zip(term.names(problem.encoding), effects_in(problem.rows.arrays, t), strict=True)
        for column, name in names if term.effects.intercept else ():
            mean, sd = problem.rows.moments(problem.rows[f"group {t}: {name}"])
            if abs(mean) > FAR * sd > 0 and column != "Intercept":
                message = (
                    f"The intercepts of {term.group} are those at {column} = 0, which is"
                    f" {abs(mean) / sd:,.0f} sd from its data. So their sd says little, and the"
                    f" draws may mix badly. Write center({column}) throughout."
                )
                yield Finding("uncentred", None, message)


@np.errstate(all="ignore")
def raw(problem: FromTable, point: np.ndarray) -> pd.Series:
    """Each effect from its group's rows alone, with all else held at this point.

    It is one Newton step, which is exact for a normal response and finite for a group of zeros.
    """
    reader, rows, found = problem.model.reader, problem.rows, []
    model, blocks = problem.thinned(None), {x.name: x for x in problem.blocks}
    steps = iter(SHIFT * next(x.start for x in problem.parameters if x.name == "sd"))
    for t in range(len(reader.groups)):
        for name in effects_in(rows.arrays, t):
            draws, step = problem.variables(np.tile(point, (3, 1))), next(steps)
            draws[name] = draws[name] + step * np.array([[-1], [0], [1]])
            back, here, ahead = (
                np.bincount(rows[f"group {t}"], rows.weights * x, len(blocks[name].labels))
                for x in forward.log_densities(model, draws, model.observed_RVs)["y"]
            )
            bend = np.where(2 * here > ahead + back, 2 * here - ahead - back, np.nan)
            found.append(
                pd.Series(draws[name][1] + step * (ahead - back) / 2 / bend, blocks[name].labels)
            )
    return pd.concat(found).rename("raw")
