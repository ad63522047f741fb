"""The kinds of plot, and which parameters each one shows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayescoin.errors import InputError, unknown
from bayescoin.output import chain_plots, data_plots, parameter_plots
from bayescoin.output.view import View

MOST_PANELS, MOST_FOREST, MOST_ASKED = 8, 30, 100
KINDS: dict[str, Callable[..., Figure]] = {
    "overview": parameter_plots.overview,
    "approximation": parameter_plots.approximation,
    "forest": parameter_plots.forest,
    "line": data_plots.fitted_line,
    "ppc": data_plots.predictive,
    "density": data_plots.density,
    "shrinkage": parameter_plots.shrinkage,
    "trace": chain_plots.trace,
    "rank": chain_plots.rank,
    "sensitivity": parameter_plots.paths,
    "learning_curve": parameter_plots.learning,
}


def shown(view: View, most: int) -> list[int]:
    """The parameters that findings name, then the first of the others, in the table's order."""
    labels = view.table.index
    named = [labels.get_loc(x.parameter) for x in view.findings if x.parameter in labels]
    return sorted(list(dict.fromkeys([*named[: most // 2], *range(min(most, len(labels)))]))[:most])


def plot(view: View, kind: str, parameters: Any = None, table: Any = None, ax: Any = None) -> Any:
    if not isinstance(ax, Axes | None):
        raise InputError(f"ax takes one Matplotlib Axes, not {type(ax).__name__}.")
    if kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    chosen, labels = shown(view, MOST_FOREST if kind == "forest" else MOST_PANELS), view.table.index
    if parameters is not None:
        asked = [parameters] if isinstance(parameters, str) else list(parameters)
        for name in asked:
            if name not in labels:
                raise unknown("parameter", name, labels)
        if not 0 < len(asked) <= MOST_ASKED:
            raise InputError(f"A plot shows 1 to {MOST_ASKED} parameters, not {len(asked):,}.")
        chosen = [labels.get_loc(name) for name in dict.fromkeys(asked)]
    return (KINDS[kind] if table is None else partial(KINDS[kind], table))(view, chosen, ax)
