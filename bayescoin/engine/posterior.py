"""Draws of every labelled parameter, checked, and drawn again more carefully if they fail."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayescoin.engine.geometry import Survey, survey
from bayescoin.engine.modes import Modes
from bayescoin.engine.sampler import CannotSample, Chains, Settings, sample
from bayescoin.engine.search import Found
from bayescoin.engine.target import Target
from bayescoin.startup import array_stats

DIAGNOSTICS = ["ess_bulk", "ess_tail", "r_hat", "mcse_mean"]
MOST_R_HAT, LEAST_ESS_PER_CHAIN = 1.01, 100  # as Vehtari and others (2021) advise
FEWEST_IN_MODE = 10  # with fewer draws than this, chance decides what a mode adds to the mean
PROB = 0.95  # of the default interval; ArviZ takes the tail ESS at it and at one less it


@np.errstate(all="ignore")
def diagnose(values: np.ndarray) -> np.ndarray:
    """ArviZ's DIAGNOSTICS of each label, from (chain, draw, label). NaN if it never moves."""
    stats, out = array_stats(), np.full((values.shape[-1], len(DIAGNOSTICS)), np.nan)
    for i in np.flatnonzero(np.ptp(values, axis=(0, 1)) > 0):
        x = np.ascontiguousarray(values[..., i])
        out[i] = (
            stats.ess(x, method="bulk"),
            stats.ess(x, method="tail", prob=PROB),
            stats.rhat(x) if len(x) > 1 else np.nan,
            stats.mcse(x, method="mean"),
        )
    return out


@dataclass(frozen=True)
class Posterior:
    values: np.ndarray  # chain, draw, label
    inputs: np.ndarray  # chain, draw, coordinate of the kernel
    stats: dict[str, np.ndarray]
    diagnostics: np.ndarray  # label, DIAGNOSTICS
    retried: list[str] = field(default_factory=list)  # what was wrong with the first attempt
    modes: Modes | None = None  # where several hold mass
    covers_modes: bool = False

    @property
    def flat(self) -> np.ndarray:
        return self.values.reshape(-1, self.values.shape[-1])

    @property
    def seen(self) -> list[np.ndarray]:
        """Batches of the kernel's inputs that an optimum must not lie below: draws and modes."""
        batches = [self.inputs.reshape(-1, self.inputs.shape[-1])]
        if self.modes:
            centres = np.array([mode.centre for mode in self.modes.each])
            batches.append(self.modes.density.constrain(centres)[0])
        return batches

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


def _in_shares(modes: Modes, runs: list[Chains], seed: int) -> Chains | None:
    """Each draw from a mode picked by its share. None if too few draws stayed in one of them."""
    pooled = np.concatenate([run.inputs for run in runs], axis=1)
    chains, draws = runs[0].inputs.shape[:2]
    wanted = np.random.default_rng([seed, 3]).choice(len(runs), (chains, draws), p=modes.shares)
    picks = np.zeros_like(wanted)
    for chain, inputs in enumerate(pooled):
        owners = modes.owner(modes.density.located(inputs))
        for k in range(len(runs)):
            own_run_first = np.roll(np.arange(len(inputs)), -k * draws)
            found, places = own_run_first[owners[own_run_first] == k], wanted[chain] == k
            if len(found) < places.sum():
                return None
            picks[chain, places] = found[: places.sum()]
    at = np.arange(chains)[:, None], picks
    stats = {name: np.hstack([run.stats[name] for run in runs])[at] for name in runs[0].stats}
    return Chains(pooled[at], stats)


def _run(
    target: Target, land: Survey, settings: Settings, progress: bool | None, cores: int | None
) -> Posterior:
    seed = settings.seed
    runs = [
        sample(geometry, replace(settings, seed=seed + k * 2**64), progress, cores)
        for k, geometry in enumerate(land.geometries)
    ]
    mixed = _in_shares(land.modes, runs, seed) if land.modes and land.modes.reliable else None
    chains = mixed or runs[0]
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
    diagnostics = diagnose(values)
    rarest = land.modes.shares[-1] * settings.chains * settings.draws if land.modes else 0
    covered = bool(mixed and rarest >= FEWEST_IN_MODE)
    # Picking draws at random hides how badly a run mixed, so each must pass the checks itself.
    covered = covered and not any(
        Posterior(run.inputs, run.inputs, run.stats, diagnose(run.inputs)).faults for run in runs
    )
    return Posterior(values, chains.inputs, chains.stats, diagnostics, [], land.modes, covered)


def draw(
    target: Target,
    found: Found | None,
    settings: Settings,
    progress: bool | None = False,
    cores: int | None = None,
) -> Posterior | tuple[str, str]:
    """The posterior, or the finding's code and the reason why there is none."""
    land = survey(target, found)
    if land.improper:
        return "improper_posterior", land.improper
    geometry = land.geometries[0]
    if not np.isfinite(geometry.density.values(geometry.centre[None])[0]):
        return (
            "not_sampled",
            (
                "The data are impossible wherever the prior allows, so there is no posterior. Widen"
                " the prior."
            ),
        )
    try:
        first = _run(target, land, settings, progress, cores)
        if not first.faults:
            return first
        safer = replace(
            settings,
            tune=max(settings.tune or 0, 1000),
            target_accept=max(settings.target_accept or 0.0, 0.99 if first.divergences else 0.9),
        )
        second = _run(target, land, safer, progress, cores)
    except CannotSample as error:
        return "not_sampled", f"NUTS could not run: {error}. Check the model."
    return replace(second, retried=first.faults)
