"""The test of a whole term: whether the model fits worse without it."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from bayescoin.analysis.arms import Arms
from bayescoin.analysis.result import Result
from bayescoin.errors import InputError, listed
from bayescoin.optimise.profile import fall_at_zero
from bayescoin.optimise.tolerances import SINGULAR
from bayescoin.problem.from_table import FromTable


def test(fit: Result, term: str) -> pd.Series:
    problem, mle = fit.problem, fit.maxima[0.0]
    if not isinstance(term, str):
        raise InputError(f"test takes the name of one parameter or term, not {term!r:.40}.")
    arms = Arms.of(problem)
    if arms and not problem.integrated and term in (arms.name, arms.block.name):
        if np.isnan((found := arms.test(arms.data()))["p_value"]):
            raise InputError("This test needs two groups or more, each with values that differ.")
        return pd.Series(found, name=arms.name, dtype=float)
    formulas = getattr(problem.model.reader, "formulas", {})
    bare = {label for x in problem.blocks if x.bare for label in x.labels}
    if not (isinstance(problem, FromTable) and formulas) or term in set(fit.labels) - bare:
        raise InputError(
            f"With no null, test takes a term of a formula, or the groups of a coin or a mean, and"
            f" {term!r} is neither. Give the value to test a parameter against, as in"
            f" test({fit.labels[0]!r}, 0)."
        )
    own = term in formulas[""].predictors
    prefix = "" if own else max((x for x in formulas if term.startswith(x)), key=len)
    columns, terms = formulas[prefix].columns_within(term.removeprefix(prefix), problem.encoding)
    terms, names = [prefix + x for x in terms], formulas[prefix].layout(problem.encoding).names
    held = [fit.place(prefix + name) for name in np.array(names)[columns].tolist()]
    design = problem.rows[f"{prefix}X"] * np.sqrt(np.abs(problem.rows.weights))[:, None]
    if not mle.peak or mle.peak.unbounded:
        raise InputError(f"A term's test needs the likelihood's maximum. {mle.reason}")
    whole = _rank(design)
    if not (df := whole - _rank(design[:, ~columns])):
        raise InputError(f"{listed(terms)} adds nothing that the other terms do not hold already.")
    ratio = 2 * max(fall_at_zero(mle.peak, np.array(held)), 0.0)
    found = {"statistic": ratio, "df": df, "p_value": chdtrc(df, ratio)}
    if problem.model.exact_test == "t" and "sigma" in problem.priors:
        rest = (rows := round(problem.rows.count)) - whole
        f = (
            np.expm1(ratio / rows) * rest / df
        )  # the ratio is n times the log of that of the squares
        found |= {"statistic": f, "p_value": fdtrc(df, rest, f), "df_resid": rest}
    return pd.Series(found, name=" + ".join(terms), dtype=float)


def _rank(design: np.ndarray) -> int:
    sizes = np.linalg.norm(design, axis=0)
    design = design[:, sizes > 0] / sizes[sizes > 0]
    return int(np.linalg.matrix_rank(design, rtol=1 / SINGULAR)) if design.size else 0
