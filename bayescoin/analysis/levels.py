"""Draws of the expected response at several levels, compared with a baseline and with the best."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayescoin.analysis.pipeline import AT_ONCE
from bayescoin.data.encoding import labels
from bayescoin.errors import InputError, check_known, unknown

SIGNS = {"high": 1.0, "low": -1.0}


def place_of(level: Any, levels: Sequence[Any]) -> int:
    """Its place among the levels, where 1, 1.0 and "1" are the same."""
    spelled = [str(x) for x in levels]
    for text in (str(level), str(labels(pd.Series([level])).iloc[0])):
        if text in spelled:
            return spelled.index(text)
    raise unknown("level", level, levels)


def with_baseline(levels: Any, baseline: Any) -> tuple[list[Any], int]:
    """The levels with the baseline among them, and its place. By default it is the first."""
    if not pd.api.types.is_list_like(levels) or not all(
        map(pd.api.types.is_scalar, levels := list(levels))
    ):
        raise InputError(f"levels takes a list of single values, not {levels!r:.40}.")
    if len(set(levels)) < len(levels):
        raise InputError(f"levels names a level twice: {levels!r:.80}.")
    if not (baseline is None or baseline in levels):
        levels = [baseline, *levels]
    if len(levels) < 2:
        raise InputError(f"A contrast needs two levels or more, not {len(levels)}.")
    return levels, 0 if baseline is None else levels.index(baseline)


@np.errstate(all="ignore")
def compared(draws: np.ndarray, baseline: int, best: str, prob: float) -> dict[str, np.ndarray]:
    """The posterior's columns of a contrast, from draws whose last axis is the levels."""
    check_known("choice of best", [best], SIGNS)
    base, ends = draws[..., [baseline]], [(1 - prob) / 2, (1 + prob) / 2]
    top = (np.max if best == "high" else np.min)(draws, axis=-1, keepdims=True)
    winners = (draws == top).sum(axis=-1, keepdims=True)  # ties share

    def of_levels(some: np.ndarray) -> dict[str, np.ndarray]:
        gaps = some - base
        columns = {"expected": some.mean(axis=0), "mean": gaps.mean(axis=0)}
        columns |= zip(["lower", "upper"], np.quantile(gaps, ends, axis=0), strict=True)
        lifts = np.quantile(some / base - 1, [0.5, *ends], axis=0)
        columns |= zip(["lift", "lift_lower", "lift_upper"], lifts, strict=True)
        return columns | {
            "prob_better": (SIGNS[best] * gaps > 0).mean(axis=0),
            "prob_best": ((some == top) / winners).mean(axis=0),
            "expected_loss": np.abs(top - some).mean(axis=0),
        }

    step = AT_ONCE // base.size + 1
    parts = [of_levels(draws[..., at : at + step]) for at in range(0, draws.shape[-1], step)]
    return {name: np.concatenate([x[name] for x in parts], axis=-1) for name in parts[0]}
