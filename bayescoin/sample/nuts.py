"""NUTS, by nutpie, on the whitened density. No Python runs between its gradients."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count

from bayescoin.compile import native
from bayescoin.compile.transport import Transport
from bayescoin.compile.whitening import Whitening
from bayescoin.errors import InputError, check_count, check_probability, first_line
from bayescoin.optimise.density import Density
from bayescoin.progress import progress_bar
from bayescoin.sample.geometry import Geometry, NoPosterior
from bayescoin.startup import nuts

_SAME = ("diverging", "energy", "logp", "depth", "n_steps", "step_size", "mean_tree_accept")
# Each statistic under the name that ArviZ looks for, and nutpie's.
STATS = {name: name for name in _SAME} | {"reached_max_treedepth": "maxdepth_reached"}
MOST_VALUES = 500_000_000
COUNT_EVERY = 100  # milliseconds


@dataclass
class Settings:
    draws: int = 1000
    chains: int = 4
    seed: Any = None  # one is then drawn, so that every fit can be repeated
    tune: int | None = None
    target_accept: float | None = None
    cores: int | None = None

    def __post_init__(self) -> None:
        self.seed = secrets.randbelow(2**31) if self.seed is None else self.seed
        check_count("draws", self.draws, 4)
        check_count("chains", self.chains, 1)
        check_count("seed", self.seed, 0)
        if self.tune is not None:
            check_count("tune", self.tune, 1)
        if self.target_accept is not None:
            check_probability(self.target_accept, "target_accept", 0.9)

    def check_size(self, parameters: int) -> None:
        if self.draws * self.chains * (parameters + len(STATS)) > MOST_VALUES:
            raise InputError(
                f"{self.chains} chains of {self.draws:,} draws of {parameters:,} parameters exceed "
                f"the limit of {MOST_VALUES:,} stored values. Ask for fewer draws."
            )


class Chains(NamedTuple):
    inputs: np.ndarray  # the kernel's inputs: chain, draw, coordinate
    stats: dict[str, np.ndarray]


def _model(density: Density, frame: Transport | Whitening) -> tuple[Any, np.ndarray]:
    """nutpie's view of the density in z, and its context. It holds all which that points into."""
    addresses, arrays = frame.packed()
    context, size = np.append(density.context, addresses), frame.dimension
    library, address, alive = nuts(), context.ctypes.data, (context, density, arrays)
    lengths: dict[str, int] = {}  # which new_variables fills in
    logp, coordinates = frame.compiled()
    model = library.PyMcModel(
        library.LogpFunc(logp.address, address, alive),
        library.ExpandFunc(size, density.size, coordinates.address, address, alive),
        library.PyVariable.new_variables(["u"], ["float64"], [(density.size,)], lengths, {}),
        size,
        lengths,
        {},
        lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
        None,
    )
    return model, context


def sample(geometry: Geometry, settings: Settings, progress: bool | None = False) -> Chains:
    density, shape = geometry.density, (settings.chains, settings.draws)
    if not geometry.transport.dimension:  # point priors hold everything
        inputs = np.tile(density.constrain(geometry.transport.centre)[0], (*shape, 1))
        return Chains(inputs, {"diverging": np.zeros(shape, dtype=bool)})
    model, context = _model(density, geometry.transport)
    tune = settings.tune or geometry.tuning.steps
    accept = settings.target_accept or geometry.tuning.accept
    library, done = nuts(), [0]

    def count(chains: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    (seed,) = np.random.SeedSequence(settings.seed).generate_state(1)
    options = library.PyNutsSettings.Diag(int(seed))
    lengths = {"num_tune": tune, "num_draws": settings.draws, "num_chains": settings.chains}
    options.update({"target_accept": accept, **lengths})
    cores, trace = settings.cores or min(settings.chains, cpu_count()), None
    counting = library.ProgressType.none(), None if progress is False else count, COUNT_EVERY
    storage = library.PyStorage.arrow()
    running = library.PySampler.from_pymc(options, cores, model, *counting, storage)
    try:
        with progress_bar("Sampling", settings.chains * (tune + settings.draws), progress) as show:
            while trace is None:
                try:
                    running.wait(0.5)
                    trace = running.take_results()
                except TimeoutError:
                    pass
                except RuntimeError as error:  # as where no start has a finite gradient
                    why = f"NUTS could not run: {first_line(error)}. Check the model."
                    raise NoPosterior("not_sampled", why) from None
                finally:
                    density.raise_errors()
                if trace is None or progress:
                    show(done[0])
    finally:
        if trace is None:
            context[native.STOPPED] = True  # or each chain would finish its trajectory first
            with suppress(Exception):
                running.abort()
    draws, stats = trace.get_arrow_trace()
    inputs = np.empty((*shape, density.size))
    for chain, x in zip(inputs, draws, strict=True):
        chain[:] = density.constrain(_column(x, "u").reshape(-1, density.size)[tune:])[0]
    named = {name: np.array([_column(x, key)[tune:] for x in stats]) for name, key in STATS.items()}
    return Chains(inputs, named)


def _column(batch: Any, name: str) -> np.ndarray:
    import pyarrow

    column = pyarrow.array(batch.column(name))
    flat = column.flatten() if hasattr(column, "flatten") else column
    return flat.to_numpy(zero_copy_only=False)
