"""Posteriors in closed form."""

from typing import Any, NamedTuple

import numpy as np


class Exact(NamedTuple):
    """The marginals of a conjugate posterior: SciPy's name, and two arguments for each label."""

    family: str  # "beta" (a, b), "gamma" (shape, scale) or "norm" (mean, sd)
    first: np.ndarray
    second: np.ndarray
    weight: float = np.nan  # the MAP's weight on the MLE, where it is a weighted mean
    prior: "Exact | None" = None  # the prior's marginals, where they are not a coordinate's

    def mode(self) -> np.ndarray:
        if self.family == "beta":
            return beta_mode(self.first, self.second)[0]
        return np.maximum(self.first - 1, 0) * self.second if self.family == "gamma" else self.first

    def marginal(self, at: Any = slice(None)) -> Any:
        from scipy import stats

        first, second = self.first[at], self.second[at]
        return (
            stats.gamma(first, scale=second)
            if self.family == "gamma"
            else getattr(stats, self.family)(first, second)
        )


@np.errstate(all="ignore")
def beta_mode(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mode of each Beta(a, b), with the standard error and status that the engine gives."""
    above, below = np.maximum(a - 1, 0), np.maximum(b - 1, 0)
    least = np.minimum(a, b)
    mode = np.where((a < 1) ^ (b < 1), b < 1, above / (above + below))
    status = np.select(
        [least < 1, (a == 1) & (b == 1), least == 1],
        ["unbounded", "not_identified", "boundary"],
        "ok",
    )
    return mode, np.where(least > 1, np.sqrt(mode * (1 - mode) / (above + below)), np.nan), status


def gaussian(priors: dict[str, Any], mode: Any) -> Exact | None:
    """Under a known sigma and Normal or flat priors, the posterior is the normal at the MAP."""
    normal = all(prior.family in ("Normal", "Flat") for x in priors.values() for prior in x)
    return (
        Exact("norm", mode.values, mode.se)
        if normal and "sigma" not in priors and mode.status == "ok"
        else None
    )
