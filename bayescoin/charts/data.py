"""Pictures of the model against the data."""

import numpy as np
import pandas as pd

from bayescoin.analysis import nonparametric
from bayescoin.analysis.prediction import predict
from bayescoin.analysis.result import Result
from bayescoin.charts.chart import Panel, thinned
from bayescoin.compile import forward
from bayescoin.data import tables
from bayescoin.data.designs import Design
from bayescoin.data.readers import repeated
from bayescoin.errors import InputError, listed
from bayescoin.problem.from_table import FromTable

MOST_POINTS, MOST_HELD, MOST_LEVELS = 2000, 20_000, 6
NO_LINE = "The fitted line is for a regression with a numeric predictor. Try kind='forest'."


def some_draws(fit: Result, count: int) -> np.ndarray:
    return fit.draws.flat[thinned(len(fit.draws.flat), count)]


def fitted_line(fit: Result, chosen: list[int]) -> list[Panel]:
    """Along the first numeric predictor, for each level of the first factor that has few."""
    problem, reader, draws = fit.problem, fit.problem.model.reader, some_draws(fit, 2000)
    if not (isinstance(problem, FromTable) and isinstance(reader, Design)):
        raise InputError(NO_LINE)
    formula, table, per = reader.formula, problem.original(), reader.per
    table = repeated(reader, table, problem.some(MOST_HELD)).reset_index(drop=True)
    predictors, known = reader.predictor_names, reader.levels_of_columns(table, problem.encoding)
    worded = formula.labelled(problem.encoding)
    factors = [name for name in predictors if name in known or name in worded]
    numeric = [name for name in predictors if name not in factors]
    if not any(name in x.columns for x in formula.factors for name in numeric[:1]):
        raise InputError(NO_LINE)
    y = pd.Series(problem.model.response(table, problem.encoding))
    table = table.assign(**{name: tables.numbers(table[name]) for name in numeric + per})
    y, along, found = y / table[per[0]] if per else y, numeric[0], []
    split = next((name for name in factors if table[name].nunique() <= MOST_LEVELS), None)
    rest = [name for name in predictors if name not in (along, split)]
    held = {k: table[k].mean() if k in numeric else table[k].value_counts().idxmax() for k in rest}
    note = listed(f"{k} = {x:.4g}" if k in numeric else f"{k} = {x}" for k, x in held.items())
    note = note and f"Held at {note}"
    axes = {"xlabel": along, "ylabel": " / ".join([formula.outcome.text, *per])}
    for level, part in table.groupby(split, observed=True) if split else [(None, table)]:
        x = np.linspace(part[along].min(), part[along].max(), 40)
        some = thinned(len(part), MOST_POINTS)
        grid = held | dict.fromkeys(per, 1) | ({split: level} if split else {}) | {along: x}
        band, series = predict(fit, pd.DataFrame(grid), 0.95, draws), dict[str, tuple]()
        if problem.rows["y"].dtype.kind == "f":
            series["95% of new rows"] = x, band["pred_lower"], band["pred_upper"]
        series["95% for the line"] = x, band["lower"], band["upper"]
        series["data"] = part[along].iloc[some], y[part.index[some]]
        series |= {f"{name} line": (x, band[name]) for name in ("mean", "map", "mle")}
        found.append(Panel(f"{split} = {level}" if split else "", series, axes, note))
    return found


def density(fit: Result, chosen: list[int]) -> list[Panel]:
    """The fitted density over estimates that assume no family."""
    problem = fit.problem
    columns = problem.rows.arrays.values() if isinstance(problem, FromTable) else ()
    if not (isinstance(problem, FromTable) and [x.dtype.kind for x in columns] == ["f"]):
        wanted = "one column of continuous values with no predictors"
        raise InputError(f"The density plot is for {wanted}. Try kind='ppc'.")
    values = problem.arrays()["y"]
    bars, kernel, near = (nonparametric.density(values, x) for x in nonparametric.METHODS)
    model = problem.on({"y": (x := np.linspace(values.min(), values.max(), 400))})
    series = {"histogram": (bars.x, bars.y), "neighbours": (x, near(x))}
    series["kernel"] = kernel.x, kernel.y
    points = {f"{name} line": fit.table[name].to_numpy()[None] for name in ("mle", "map")}
    points |= {"posterior predictive": some_draws(fit, 200)} if fit.posterior else {}
    for name, draws in points.items():
        logs = forward.log_densities(model, problem.variables(draws), model.observed_RVs)["y"]
        series[name] = x, np.exp(logs).mean(axis=0)
    top = 1.35 * max(bars.y.max(), kernel.y.max())
    return [Panel("", series, {"ylim": (0, top), "xlabel": "value", "ylabel": "density"})]
