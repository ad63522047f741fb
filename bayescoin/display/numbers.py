"""Numbers as text, with the digits that they deserve."""

import math

import pandas as pd

from bayescoin.errors import inert

HEADERS = {"mle": "MLE", "mle_se": "± se", "map": "MAP", "map_se": "± se", "mean": "mean"}
HEADERS |= {"sd": "sd", "lower": "2.5%", "upper": "97.5%"}


def number(value: float, scale: float) -> str:
    """A value with the digits that an uncertainty of `scale` deserves."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else f"{value:+}"
    if value == 0 or not 0 < scale < math.inf:
        return f"{value + 0.0:.6g}"
    decimals = 2 - math.floor(math.log10(scale))
    size = math.floor(math.log10(abs(value)))
    if (decimals <= 6 or size > -3) and (decimals > -4 and size < 15):
        places = max(min(decimals, 15 - size), 0)
        return f"{round(value, places) + 0.0:.{places}f}"
    digits, power = f"{value:.{min(max(size + decimals, 1), 15)}e}".split("e")
    return f"{digits}e{int(power)}"


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The label and the HEADERS of each row, as text."""
    rows = []
    for label, row in zip(table.index, table.to_dict("records"), strict=True):
        row["half"] = (row["upper"] - row["lower"]) / 2  # less than the sd, if its tails are heavy
        scales = [row[k] for k in ("sd", "half", "mle_se", "map_se") if 0 < row[k] < math.inf]
        scale = min(scales, default=math.nan)
        own = {k: max(scale, row[k] / 10) if k.endswith(("se", "sd")) else scale for k in HEADERS}
        rows.append([inert(label), *(number(row[name], x) for name, x in own.items())])
    return rows


def per_cent(change: float) -> str:
    """A relative change, with its sign and two figures or more."""
    size = abs(100 * change)
    return (
        f"{100 * change:+,.{0 if size >= 10 else 1 if size >= 0.1 else 2}f}%"
        if math.isfinite(size)
        else "-"
    )


def chance(share: float) -> str:
    """A share of the draws, which cannot show that anything is certain."""
    return "< 1%" if share < 0.01 else "> 99%" if share > 0.99 else f"{share:.0%}"
