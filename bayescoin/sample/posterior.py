"""Draws of every labelled parameter, checked, and drawn again more carefully if they fail."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayescoin.compile.target import Target
from bayescoin.data.angles import unwrapped
from bayescoin.errors import LOCK
from bayescoin.optimise.maximum import Maximum
from bayescoin.progress import searching
from bayescoin.sample.geometry import Geometry, NoPosterior, survey
from bayescoin.sample.modes import Modes
from bayescoin.sample.nuts import Chains, Settings, sample
from bayescoin.startup import array_stats

DIAGNOSTICS = ["ess_bulk", "ess_tail", "r_hat", "mcse_mean"]
MOST_R_HAT, LEAST_ESS_PER_CHAIN = 1.01, 100  # as Vehtari and others (2021) advise
# In well-mixed chains, chance takes about one label in 5,000 a little past that R-hat.
ONE_IN, A_LITTLE_PAST = 1000, 1.02
FEWEST_IN_MODE = 10  # with fewer draws than this, chance decides what a mode adds to the mean
ROUNDING = 16  # ulps, within which draws are all one number
PROB = 0.95  # of the default interval
TAIL = (1 - PROB) / 2  # beyond each of its ends, where ArviZ's summary takes the tail ESS


@np.errstate(all="ignore")
def diagnose(values: np.ndarray) -> np.ndarray:
    """ArviZ's DIAGNOSTICS of each label, from (chain, draw, label). NaN if it never moves,
    or is not always finite.
    """
    stats, out = array_stats(), np.full((values.shape[-1], len(DIAGNOSTICS)), np.nan)
    for i in np.flatnonzero(np.nan_to_num(np.ptp(values, axis=(0, 1)), posinf=0.0)):
        x = np.ascontiguousarray(values[..., i])
        with LOCK:  # ArviZ's ESS swaps the warning filters; two threads would leave all ignored
            out[i, :2] = stats.ess(x, method="bulk"), stats.ess(x, method="tail", prob=TAIL)
            out[i, 2:] = stats.rhat(x) if len(x) > 1 else np.nan, stats.mcse(x, method="mean")
    return out


def faults_of(stats: dict[str, np.ndarray], diagnostics: np.ndarray) -> list[str]:
    r_hat = diagnostics[:, 2]
    checks = {
        "divergences": stats["diverging"].any(),
        "r_hat": (r_hat > MOST_R_HAT).sum() > len(r_hat) // ONE_IN or (r_hat > A_LITTLE_PAST).any(),
        "low_ess": (diagnostics[:, :2] < LEAST_ESS_PER_CHAIN * len(stats["diverging"])).any(),
    }
    return [code for code, failed in checks.items() if failed]


def _rows(chains: np.ndarray) -> np.ndarray:
    return chains.reshape(len(chains) * chains.shape[1], -1)


@dataclass(frozen=True)
class Posterior:
    values: np.ndarray  # chain, draw, label
    inputs: (
        np.ndarray
    )  # chain, draw, coordinate of the kernel, where a latent may be centred or not
    stats: dict[str, np.ndarray]
    diagnostics: np.ndarray  # label, DIAGNOSTICS
    retried: list[str] = field(default_factory=list)  # what was wrong with the first attempt
    modes: Modes | None = None  # where several hold mass
    covers_modes: bool = False
    sampler: str = "NUTS"
    angles: list[int] = field(default_factory=list)  # the labels that are circular
    multimodal: bool = False  # outlasts `modes`, which hold machine code

    @property
    def flat(self) -> np.ndarray:
        return _rows(self.values)

    @cached_property
    def linear(self) -> np.ndarray:
        """`flat`, with each angle taken to within half a turn of its mean."""
        draws = self.flat.copy() if self.angles else self.flat
        draws[:, self.angles] = unwrapped(draws[:, self.angles], axis=0)
        return draws

    def with_angles(self, angles: list[int]) -> Posterior:
        new = replace(self, angles=angles, diagnostics=self.diagnostics.copy())
        new.diagnostics[angles] = diagnose(new.linear.reshape(self.values.shape)[..., angles])
        return new

    @property
    def seen(self) -> list[np.ndarray]:
        """Batches of the kernel's inputs that an optimum must not lie below: draws and modes."""
        modes = [self.modes.density.constrain(self.modes.centres)[0]] if self.modes else []
        return [_rows(self.inputs), *modes]

    @property
    def divergences(self) -> int:
        return int(self.stats["diverging"].sum())

    @property
    def faults(self) -> list[str]:
        return faults_of(self.stats, self.diagnostics)

    def joined(self, more: np.ndarray) -> Posterior:
        """With further labels, from their value in each row of `flat`."""
        more = more.reshape(*self.values.shape[:2], -1)
        with np.errstate(invalid="ignore"):  # as the sum of a simplex is 1 but for rounding
            constant = np.ptp(more, axis=(0, 1)) < ROUNDING * np.spacing(np.abs(more[0, 0]))
        more = np.where(constant, np.median(more[0], axis=0), more) if constant.any() else more
        diagnostics = np.vstack([self.diagnostics, diagnose(more)])
        return replace(self, values=np.dstack([self.values, more]), diagnostics=diagnostics)


def draw(target: Target, mode: Maximum, settings: Settings, progress: bool | None) -> Posterior:
    """Raises NoPosterior if there is none."""
    with searching(progress):
        geometries, modes = survey(target, mode)
    if not np.isfinite(geometries[0].density.value(geometries[0].transport.centre)):
        why = "The data are impossible wherever the prior allows, so there is no posterior."
        raise NoPosterior("not_sampled", f"{why} Widen the prior.")
    first = _run(geometries, modes, settings, progress)
    if not first.faults:
        return first
    accept = max(
        settings.target_accept or geometries[0].tuning.accept, 0.99 if first.divergences else 0.9
    )
    safer = replace(settings, tune=max(settings.tune or 0, 1000), target_accept=accept)
    return replace(_run(geometries, modes, safer, progress), retried=first.faults)


def _run(
    geometries: list[Geometry], modes: Modes | None, settings: Settings, progress: bool | None
) -> Posterior:
    each = (replace(settings, seed=settings.seed + k * 2**64) for k in range(len(geometries)))
    runs = [sample(*pair, progress) for pair in zip(geometries, each, strict=True)]
    (inputs, stats), covered = runs[0], False
    if modes and modes.reliable and (mixed := _in_shares(modes, runs, settings.seed)):
        inputs, stats = mixed
        # Picking draws at random hides how badly a run mixed, so each must pass the checks itself.
        sound = not any(faults_of(run.stats, diagnose(run.inputs)) for run in runs)
        covered = sound and modes.shares[-1] * settings.chains * settings.draws >= FEWEST_IN_MODE
    values = geometries[0].density.target.declared(_rows(inputs))
    values = values.reshape(*inputs.shape[:2], -1)
    return Posterior(
        values, inputs, stats, diagnose(values), [], modes, covered, multimodal=bool(modes)
    )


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
