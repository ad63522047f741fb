"""One finding, and the wording that findings share."""

from typing import NamedTuple

import numpy as np

MOST_NAMED = 4


class Finding(NamedTuple):
    code: str
    parameter: str | None
    message: str


def worst(sizes: np.ndarray, above: float) -> list[int]:
    sizes = np.nan_to_num(np.abs(sizes), posinf=0.0)
    return [int(i) for i in np.argsort(-sizes, kind="stable") if sizes[i] > above]


def pair(first: float, second: float) -> tuple[str, str]:
    """Both with enough digits to tell them apart."""
    digits = int(np.clip(3 + np.log10(max(abs(first), abs(second)) / abs(first - second)), 3, 15))
    digits = max(digits, min(len(f"{max(abs(first), abs(second)):.0f}"), 7))  # 1780, not 1.78e+03
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
