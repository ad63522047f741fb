"""What a table fixes for every later one: its factors' levels and its transforms' state."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.data.tables import refuse
from bayescoin.errors import InputError, listed


@dataclass(frozen=True)
class Encoding:
    levels: dict[str, list[Any]] = field(default_factory=dict)
    orders: dict[str, list[Any]] = field(default_factory=dict)  # level orders that the user set
    state: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Encoding]) -> Encoding:
        """Of several formulas on one table."""
        whole = cls()
        for part in parts:
            for name, entries in vars(part).items():
                getattr(whole, name).update(entries)
        return whole

    def extended(self, other: Encoding) -> Encoding:
        """This one with the other's new levels at the end, so that no term changes its meaning."""
        both = {name: [*old, *other.levels.get(name, [])] for name, old in self.levels.items()}
        levels = {name: list(dict.fromkeys(each)) for name, each in both.items()}
        return Encoding(levels, self.orders, self.state)


def ordered(levels: Any, order: Sequence[Any] | None = None) -> list[Any]:
    plain = [x.item() if isinstance(x, np.generic) else x for x in levels]
    if order is not None:
        present = set(plain)
        return [x for x in order if x in present]
    return sorted(plain, key=lambda x: (isinstance(x, str), x))


def labels(values: pd.Series) -> pd.Series:
    """The column as levels: numbers stay, whole floats become integers, the rest is text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        kept = labels(values.cat.categories.to_series())
        return values.cat.rename_categories(list(kept)) if kept.is_unique else values
    kind = pd.api.types.infer_dtype(values)
    if kind == "floating" and not values.hasnans and (values % 1 == 0).all():
        return values.astype("int64")
    return values if kind in ("integer", "floating", "boolean") else values.astype("str")


def of_column(name: str, values: pd.Series) -> Encoding:
    values = labels(values)
    order = values.cat.categories.tolist() if values.dtype == "category" else None
    return Encoding({name: ordered(values.unique(), order)}, {} if order is None else {name: order})


def codes(values: pd.Series, levels: list[Any], unseen: bool = False) -> np.ndarray:
    """Each value's place among the levels. `unseen` gives any other the place after them."""
    places = pd.Index(levels).get_indexer(labels(values))
    if (places < 0).any():  # "1" for 1, or the other way round
        spelled = labels(values).astype("str").map({str(x): k for k, x in enumerate(levels)})
        places = np.where(places < 0, spelled.fillna(-1).to_numpy(dtype=int), places)
    if unseen:
        return np.where(places < 0, len(levels), places)
    refuse(values, places < 0, "is not one of its levels", f"They are {listed(levels, 12)}.")
    return places


def merged(pieces: Sequence[tuple[int, Encoding]]) -> Encoding:
    """The encoding of a whole table from those of its pieces, each with its number of rows."""
    sizes, parts = np.array([size for size, _ in pieces]), [part for _, part in pieces]
    levels, orders, state = {}, {}, {}
    for name in dict.fromkeys(name for part in parts for name in part.levels):
        if not all(name in part.levels for part in parts):
            words = next(part.levels[name] for part in parts if name in part.levels)
            raise InputError(
                f"{name!r} holds numbers in one part of the table and words in another "
                f"({listed(words, 3)}). Correct them, or write C({name}) to use them as levels."
            )
        if all(part.orders.get(name, 0) == parts[0].orders.get(name) for part in parts):
            orders[name] = parts[0].orders[name]
        levels[name] = ordered({x for part in parts for x in part.levels[name]}, orders.get(name))
    for call in parts[0].state:
        states = [part.state[call] for part in parts]
        state[call] = states[0] if len(parts) == 1 else _pooled(call, sizes, states)
    return Encoding(levels, orders, state)


def _pooled(call: str, sizes: np.ndarray, states: list[dict[str, Any]]) -> dict[str, Any]:
    if "levels" in states[0] and all(state == states[0] for state in states):
        return states[0]
    bare = re.sub("`[^`]*`", "", call)
    nested = re.search(r".(center|scale|standardize)\(", bare)
    if nested or "," in bare or set(states[0]) != {"center", "scale", "ddof"}:
        raise InputError(
            f"{call} needs the whole column at once, so it cannot be applied piece by piece. "
            "Use center, scale or raw powers, or compute that column beforehand."
        )
    means, ddof = np.array([x["center"] for x in states]), states[0]["ddof"]
    mean = means[0] + sizes @ (means - means[0]) / sizes.sum()
    if states[0]["scale"] is None:
        return states[0] | {"center": float(mean)}
    within = (sizes - ddof) @ np.nan_to_num([x["scale"] for x in states]) ** 2
    scale = np.sqrt((within + sizes @ (means - mean) ** 2) / (sizes.sum() - ddof))
    return states[0] | {"center": float(mean), "scale": float(scale)}
