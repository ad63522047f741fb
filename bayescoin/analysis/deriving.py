"""A result with further quantities. Nothing is fitted again."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayescoin.analysis.findings import OF_THE_TABLE, of_the_table
from bayescoin.analysis.pipeline import Solution
from bayescoin.analysis.result import Estimate, Result
from bayescoin.errors import InputError, listed
from bayescoin.problem.base import Problem
from bayescoin.problem.derived import Definition, require_functions
from bayescoin.problem.parameters import Block


def derive(fit: Result, names: tuple[str, ...], quantities: Mapping[str, Definition]) -> Result:
    before = fit.problem
    problem = before.deriving(_asked(before, names, quantities))
    if twice := [label for label, count in Counter(problem.labels).items() if count > 1]:
        raise InputError(f"The label {twice[0]!r} is taken in this fit. Choose another name.")
    fit.settings.check_size(len(problem.labels))
    maxima, posterior, findings = fit.maxima.deriving(problem), fit.posterior, fit.findings
    if posterior:
        _require_same_functions(fit, problem, quantities)
        more = problem.derive(posterior.flat, first=len(before.derived))
        if more.size and np.isnan(more).all(axis=0).any():
            require_functions(problem.asked)  # it may use one that the file could not hold
        posterior = posterior.joined(more) if more.size else posterior
        solution = Solution(problem, maxima[0.0], maxima[1.0], fit.exact, posterior)
        findings = [x for x in findings if x.code not in OF_THE_TABLE] + of_the_table(solution)
    mle, mode = _as_saved(maxima.estimate(0.0), fit.mle), _as_saved(maxima.estimate(1.0), fit.map)
    heading = replace(fit.heading, order=problem.order, derived=problem.texts)
    return Result(heading, mle, mode, findings, fit.settings, posterior, maxima, fit.made_with)


def _asked(problem: Problem, names: tuple, quantities: Mapping[str, Definition]) -> dict:
    """The old definitions and the new. A function that a file could not hold may be given again."""
    if not (names or quantities) or not all(isinstance(name, str) for name in names):
        raise InputError("Name each quantity, as in derive(gap='a - b'), or a Deterministic.")
    blocks = [*problem.blocks, *(x.block for x in problem.derived)]
    taken = {"chain", "draw", *names, *problem.labels, *problem.deterministics}
    taken |= {name for block in blocks for name in (block.name, *block.coords)}
    for name, definition in quantities.items():
        if not (isinstance(definition, str) or callable(definition)):
            raise InputError(f"{name} must be text or a function, not {definition!r:.40}.")
        if not (name.strip(". ") and name.isprintable()) or {"/", "`"} & set(name):
            raise InputError(f"{name!r} cannot name a quantity: it must be text with no / or `.")
        if name in taken and not isinstance(problem.asked.get(name), Block):
            raise InputError(f"The name {name!r} is taken in this fit. Choose another.")
    shown = {x.block.name for x in problem.derived}
    return {**problem.asked, **{name: None for name in names if name not in shown}, **quantities}


def _require_same_functions(fit: Result, problem: Problem, given: Mapping[str, Definition]) -> None:
    again = [x.block for x in fit.problem.derived if x.block.name in given]
    same = problem.labels[: len(fit.labels)] == list(fit.labels)
    if same and again:
        saved, own = fit.draws.flat[:10], len(problem.own_labels)
        at = fit.labels.get_indexer([label for block in again for label in block.labels])
        same = np.allclose(problem.derive(saved)[:, at - own], saved[:, at], atol=0, equal_nan=True)
    if not same:
        names = listed(x.name for x in again)
        raise InputError(f"That is not the function that {names} was saved with. Use another name.")


def _as_saved(new: Estimate, old: Estimate) -> Estimate:
    """With the old labels' numbers, which a loaded fit cannot always work out again."""
    count = len(old.values)
    new.values.iloc[:count], new.se.iloc[:count] = old.values.to_numpy(), old.se.to_numpy()
    return new
