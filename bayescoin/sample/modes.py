"""A posterior with several modes: how much mass each one holds, and which draws belong to it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from bayescoin.optimise.density import Density
from bayescoin.optimise.explore import affordable

MOST_MODES = 8  # that get a run of NUTS each
MATTERS = 0.01  # a rival holds this share of the mass, or moves the mean by so many sd
LAPLACE_SLACK = 100.0  # the factor by which Laplace's estimate of a mass may be too low
SHARE_ERROR = 0.005  # less than the Monte Carlo error of a share in 4,000 draws
NU = 4  # the proposal is a Student t, so that its tails outlast the posterior's


class Mode(NamedTuple):
    centre: np.ndarray
    frame: np.ndarray  # its columns are the directions in which the density falls by about a half


@dataclass(frozen=True)
class Modes:
    """The modes that matter, heaviest first."""

    density: Density
    each: list[Mode]
    shares: np.ndarray
    log_mass: float  # of them all
    error: float  # its standard error
    reliable: bool  # the shares are precise, and no further mode is suspected

    @property
    def centres(self) -> np.ndarray:
        return np.array([mode.centre for mode in self.each])

    def owner(self, points: np.ndarray) -> np.ndarray:
        """The mode that each point belongs to."""
        return _claims(self.density, self.each, points).argmax(axis=0)


def _log_volume(density: Density, mode: Mode) -> float:
    return np.linalg.slogdet(mode.frame[density.searched])[1]


def _log_proposal(density: Density, mode: Mode, points: np.ndarray) -> np.ndarray:
    free = density.searched
    z = np.linalg.solve(mode.frame[free], (points - mode.centre)[:, free].T)
    power = (NU + len(free)) / 2
    constant = gammaln(power) - gammaln(NU / 2) - len(free) / 2 * np.log(NU * np.pi)
    return constant - _log_volume(density, mode) - power * np.log1p((z**2).sum(axis=0) / NU)


def _laplace(density: Density, modes: list[Mode]) -> np.ndarray:
    heights = density.values(np.array([mode.centre for mode in modes]))
    return heights + [_log_volume(density, mode) for mode in modes]


def _claims(density: Density, modes: list[Mode], points: np.ndarray) -> np.ndarray:
    proposals = np.array([_log_proposal(density, mode, points) for mode in modes])
    return _laplace(density, modes)[:, None] + proposals


def _mattering(density: Density, modes: list[Mode], shares: np.ndarray) -> list[Mode]:
    """Heaviest first. A light mode matters too if it lies far enough away."""
    order, free = np.argsort(-shares, kind="stable"), density.searched
    main = modes[order[0]]
    sd = np.linalg.norm(main.frame[free], axis=1)
    distance = np.array([np.abs((x.centre - main.centre)[free] / sd).max() for x in modes])
    return [modes[k] for k in order if shares[k] * (1 + distance[k]) > MATTERS]


def _weights(density: Density, modes: list[Mode]) -> tuple[np.ndarray, np.ndarray, float]:
    """Importance sampling from all the modes: the points, their weights, and the weights' unit."""
    rng, count = np.random.default_rng(2), 4 * affordable(density)
    z = rng.normal(size=(len(modes), count, len(density.searched)))
    z /= np.sqrt(rng.chisquare(NU, (len(modes), count, 1)) / NU)
    points = np.vstack([mode.centre + z[k] @ mode.frame.T for k, mode in enumerate(modes)])
    proposal = logsumexp([_log_proposal(density, mode, points) for mode in modes], axis=0)
    logs = density.values(points) - proposal + np.log(len(modes))
    return points, np.exp(logs - logs.max()), logs.max()


@np.errstate(all="ignore")
def weigh(density: Density, modes: list[Mode], thorough: bool) -> Modes:
    """Keep the modes that matter, and measure their shares where there are several."""
    if len(modes) > 1:
        modes = _mattering(density, modes, LAPLACE_SLACK * softmax(_laplace(density, modes)))
    while 1 < len(modes) <= MOST_MODES:
        points, weights, unit = _weights(density, modes)
        owned = _claims(density, modes, points).argmax(axis=0) == np.arange(len(modes))[:, None]
        shares = owned @ weights / weights.sum()
        kept = _mattering(density, modes, shares)
        if len(kept) < len(modes):
            modes = kept
            continue
        # Each mode proposed a fixed number of points, so only the variance within those counts.
        terms = np.vstack([weights, weights * (owned - shares[:, None])])
        strata = terms.reshape(len(terms), len(modes), -1)
        error, *errors = np.sqrt(strata.shape[2] * strata.var(axis=2).sum(axis=1)) / weights.sum()
        reliable = thorough and max(errors) < SHARE_ERROR
        log_mass = float(unit + np.log(weights.mean()) + density.constant)
        return Modes(density, kept, np.sort(shares)[::-1], log_mass, float(error), reliable)
    shares = softmax(_laplace(density, modes)) if len(modes) > 1 else np.ones(1)
    return Modes(density, modes, shares, np.nan, np.nan, False)
