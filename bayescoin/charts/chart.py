"""A picture as numbers: panels of named series."""

from typing import Any, NamedTuple

import numpy as np


class Panel(NamedTuple):
    title: str
    series: dict[str, tuple]  # the arrays of each mark that display/marks.py knows
    axes: dict[str, Any]  # labels, limits and ticks, as Matplotlib's Axes.set takes them
    note: str = ""


def thinned(count: int, most: int) -> np.ndarray:
    """Evenly spread places among so many."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int))
