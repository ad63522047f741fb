"""Draws of every labelled parameter, checked, and drawn again more carefully if they fail."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayescoin.engine.diagnostics import diagnose
from bayescoin.engine.geometry import survey
from bayescoin.engine.sampler import Chains, Settings, sample
from bayescoin.engine.search import Found
from bayescoin.engine.target import Target

MOST_R_HAT, LEAST_ESS_PER_CHAIN = 1.01, 100


@dataclass(frozen=True)
class Posterior:
    values: np.ndarray  # chain, draw, label
    inputs: np.ndarray  # chain, draw, coordinate of the kernel
    stats: dict[str, np.ndarray]
    diagnostics: np.ndarray  # label, DIAGNOSTICS
    retried: list[str] = field(default_factory=list)  # what was wrong with the first attempt

    @property
    def flat(self) -> np.ndarray:
        return self.values.reshape(-1, self.values.shape[-1])

    @property
    def divergences(self) -> int:
        return int(self.stats["diverging"].sum())

    @property
    def faults(self) -> list[str]:
        least = LEAST_ESS_PER_CHAIN * len(self.values)
        checks = {
            "divergences": self.divergences > 0,
            "r_hat": (self.diagnostics[:, 2] > MOST_R_HAT).any(),
            "low_ess": (self.diagnostics[:, :2] < least).any(),
        }
        return [code for code, failed in checks.items() if failed]


def _labelled(target: Target, chains: Chains, seed: int) -> Posterior:
    values = target.declared(chains.inputs.reshape(-1, chains.inputs.shape[-1]))
    if target.hidden:
        rng = np.random.default_rng([seed, 1])
        pieces = np.array_split(values, len(values) // 500 + 1)
        latents = [
            target.hidden[1](piece).marginal().rvs(random_state=rng).reshape(len(piece), -1)
            for piece in pieces
        ]
        values = np.hstack([values, np.vstack(latents)])
    values = values.reshape(*chains.inputs.shape[:2], -1)
    return Posterior(values, chains.inputs, chains.stats, diagnose(values))


def draw(
    target: Target,
    found: Found | None,
    settings: Settings,
    progress: bool | None = False,
    cores: int | None = None,
) -> Posterior | tuple[str, str]:
    """The posterior, or the finding's code and the reason why there is none."""
    geometry = survey(target, found)
    if geometry.improper:
        return "improper_posterior", geometry.improper
    if not np.isfinite(geometry.density.values(geometry.centre[None])[0]):
        return (
            "not_sampled",
            (
                "The data are impossible wherever the prior allows, so there is no posterior. Widen"
                " the prior."
            ),
        )
    try:
        first = _labelled(target, sample(geometry, settings, progress, cores), settings.seed)
        if not first.faults:
            return first
        safer = replace(
            settings,
            tune=max(settings.tune or 0, 1000),
            target_accept=max(settings.target_accept or 0.0, 0.99 if first.divergences else 0.9),
        )
        second = _labelled(target, sample(geometry, safer, progress, cores), settings.seed)
    except RuntimeError as error:
        return "not_sampled", f"NUTS could not run: {str(error).splitlines()[0]}. Check the model."
    return replace(second, retried=first.faults)
