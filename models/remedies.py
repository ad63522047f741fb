"""The regression to try next, when one does not fit its rows."""

import re
from typing import Any

from bayescoin.models.families import FAMILIES, Family

SPREADS = ("sigma", "alpha", "nu")  # a family's first of these sets its spread


def call(formulas: list[str], family: str, **options: Any) -> str:
    given = [f"{name}={x!r}" for name, x in ({"family": family} | options).items() if x is not None]
    return f"bc.Regression({formulas if formulas[1:] else formulas[0]!r}, {', '.join(given)})"


def quoted(column: str) -> str:
    return column if column.isidentifier() else f"`{column}`"


def _with_terms(formulas: list[str], parameter: str, terms: str) -> list[str] | None:
    own = [x for x in formulas[1:] if x.partition("~")[0].strip() == parameter]
    if not own:
        return [*formulas, f"{parameter} ~ {terms}"]
    return (
        None
        if terms in own[0].partition("~")[2]
        else [f"{x} + {terms}" if x in own else x for x in formulas]
    )


def instead(family: Family, arguments: dict[str, Any], code: str, column: str) -> str | None:
    """`column` is the predictor that the misfit follows, if it follows one."""
    options, name = dict(arguments), family.distribution.__name__
    formula, _ = options.pop("formula"), options.pop("family", None)
    formulas: Any = [formula] if isinstance(formula, str) else list(formula)
    terms = (
        quoted(column)
        if column
        else re.sub(r"\+?\s*offset\(.*\)", "", formulas[0].partition("~")[2]).strip(" +")
    )
    spread = next((x for x in SPREADS if x in family.others), None)
    if code == "curvature" and column:
        power = next(
            k for k in range(2, 100) if f"{terms}**{k}" not in formulas[0].replace(" ", "")
        )
        formulas[0] += f" + I({terms}**{power})"
    elif code == "overdispersion" and options.pop("sigma", None):
        pass
    elif code == "unequal_variance" and spread:
        formulas, options["sigma"] = _with_terms(formulas, spread, terms), None
    elif code == "excess_zeros" and "psi" in family.others:
        formulas = _with_terms(formulas, "psi", terms)
    elif code in family.instead:
        name = family.instead[code]
        formulas = formulas[:1] + [
            x for x in formulas[1:] if x.partition("~")[0].strip() in FAMILIES[name].others
        ]
    else:
        return None
    possible = formulas and not (
        options.get("censored") and "censored" not in FAMILIES[name].options
    )
    return call(formulas, name, **options) if possible else None


def for_a_column(
    family: str, column: str | None, code: str, group: str | None = None, **options: Any
) -> str | None:
    """For the model of one column, which is a regression on nothing or on its groups."""
    formula = f"{quoted(column or 'y')} ~ {f'0 + C({quoted(group)})' if group else 1}"
    return (
        instead(FAMILIES[family], options | {"formula": formula}, code, "")
        if family in FAMILIES
        else None
    )
