"""The kernel as a Python function for Numba: our own loops, and PyTensor's graph for the rest."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch import numba_funcify

from bayescoin.compile import fused, loops, native
from bayescoin.compile.graphs import Graph, without_trigamma

FAILED = ["w[native.RAISED] = 1.0", "return np.nan"]


def kernel(parameters: Graph, numbers: Graph, terms: Graph, held: Graph) -> Callable:
    inputs, moving = [*parameters, *numbers], [x for x in parameters if x not in held]
    starts = itertools.accumulate((1 + x.ndim for x in inputs), initial=0)
    places = dict(zip(inputs, starts, strict=False))  # in the table
    scope = {"__name__": native.__name__, "np": np, "numba": numba, "native": native, "add": _add}
    lines, left = [], {}
    for k, term in enumerate(terms):
        plans, rest = _divided(term, inputs, moving, numbers)
        if plans:
            scope[f"loops{k}"] = fused.on_table(plans, places, parameters)
            # A term of weight zero is left out, not multiplied: it may be infinite.
            lines += [
                f"if w[{k}] != 0:",
                f"    value += w[{k}] * loops{k}(table, w[{k}], point, gradient)",
            ]
        if rest:
            left[k] = sum(rest[1:], rest[0])
    if left:
        needs = {k: set(ancestors([term])) for k, term in left.items()}
        uses = {k: [x for x in moving if x in own] for k, own in needs.items()}
        scope["graph"] = _differentiated(inputs, list(left.values()), list(uses.values()))
        lines += _calling(places, parameters, uses)
    lines = [
        "w, value = native.floats(weights), 0.0",
        "try:",
        *_indented([*lines, "pass"]),
        "except Exception:",
        *_indented(FAILED),
        "return value",
    ]
    text = "\n".join(["def kernel(table, weights, point, gradient):", *_indented(lines)])
    return compile_numba_function_src(text, "kernel", scope)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _divided(
    term: Variable, inputs: Graph, moving: Graph, numbers: Graph
) -> tuple[list[loops.Plan], list[Variable]]:
    """The summands that loops can work out from the inputs alone, and the others."""
    plans, rest = [], []
    for rows in map(loops.prepared, loops.summands(term)):
        plan = loops.planned(rows, moving, numbers)
        if plan and set(plan.leaves) <= set(inputs):
            plans.append(plan)
        elif plan and any(x.by_row and x.array in numbers for x in plan.main.reads.values()):
            rest.append(fused.Fused(plan)(*plan.leaves, return_list=True)[0])
        else:
            rest.append(rows.sum())
    return plans, rest


def _differentiated(inputs: Graph, terms: Graph, uses: Sequence[Graph]) -> Any:
    outputs = []
    for term, used in zip(terms, uses, strict=True):
        slopes = pytensor.grad(term, used, disconnected_inputs="ignore") if used else []
        outputs += [term, *(slope.ravel() if slope.ndim else slope for slope in slopes)]
    function = pm.compile(inputs, without_trigamma(outputs), mode="NUMBA", on_unused_input="ignore")
    return numba_funcify(function.maker.fgraph)


@native.inner
def _add(gradient: Any, offset: int, weight: float, slope: np.ndarray) -> None:
    for i in range(len(slope)):
        gradient[offset + i] += weight * slope[i]


def _calling(
    places: Mapping[Variable, int], parameters: Graph, uses: Mapping[int, Graph]
) -> list[str]:
    """Lines that call the graph, and add each of its terms with its slopes."""
    arguments = []
    for x, at in places.items():
        view, address = ("c", f"point + 8 * t[{at}]") if x in parameters else ("f", f"t[{at}]")
        shape = "".join(f"t[{at + 1 + axis}], " for axis in range(x.ndim))
        view = f"numba.{view if x.ndim > 1 else 'c'}array"
        arguments.append(f"{view}(native.anything({address}), ({shape}), np.{x.dtype})")
    lines = [
        "t, g = native.ints(table), native.floats(gradient)",
        f"arguments = {native.tuple_of(arguments)}",
        "out = graph(*arguments)",
        # Numba does not catch what an Op's Python code raises: it goes on with empty results.
        "if out[0].size == 0:",
        *_indented(["native.clear_python_error()", *FAILED]),
    ]
    outputs = (f"out[{i}]" for i in itertools.count())
    for k, used in uses.items():
        lines += [f"if w[{k}] != 0:", f"    value += w[{k}] * {next(outputs)}.item()"]
        for x, slope in zip(used, outputs, strict=False):
            offset = f"t[{places[x]}]"
            vector = f"    add(g, {offset}, w[{k}], {slope})"
            lines.append(vector if x.ndim else f"    g[{offset}] += w[{k}] * {slope}.item()")
    return lines
