"""NUTS, by nutpie, on the whitened density. No Python runs between its gradients."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import cpu_count

from bayescoin.engine import native
from bayescoin.engine.geometry import Geometry
from bayescoin.errors import InputError, check_count
from bayescoin.startup import nuts

_SAME = ("diverging", "energy", "logp", "depth", "n_steps", "step_size", "mean_tree_accept")
# Each statistic under the name that ArviZ looks for, and nutpie's.
STATS = {name: name for name in _SAME} | {"reached_max_treedepth": "maxdepth_reached"}
MOST_VALUES = 500_000_000


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    chains: int = 4
    seed: int = 0
    tune: int | None = None
    target_accept: float | None = None

    def __post_init__(self) -> None:
        check_count("draws", self.draws, 4)
        check_count("chains", self.chains, 1)
        check_count("seed", self.seed, 0)
        if self.tune is not None:
            check_count("tune", self.tune, 1)
        accept = self.target_accept
        if accept is not None and not (isinstance(accept, float) and 0 < accept < 1):
            raise InputError(
                f"target_accept must lie between 0 and 1, such as 0.9, not {accept!r}."
            )

    def check_size(self, parameters: int) -> None:
        if self.draws * self.chains * (parameters + len(STATS)) > MOST_VALUES:
            raise InputError(
                f"{self.chains} chains of {self.draws:,} draws of {parameters:,} parameters exceed "
                f"the limit of {MOST_VALUES:,} stored values. Ask for fewer draws."
            )


def settings_of(
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
) -> Settings:
    """With no seed given one is drawn, so that every fit can be repeated."""
    return Settings(
        draws, chains, secrets.randbelow(2**31) if seed is None else seed, tune, target_accept
    )


class CannotSample(RuntimeError):
    """nutpie gave up, as where no start has a finite gradient."""


@dataclass(frozen=True)
class Chains:
    inputs: np.ndarray  # the kernel's inputs: chain, draw, coordinate
    stats: dict[str, np.ndarray]


@contextmanager
def progress_bar(what: str, total: float, wanted: bool | None) -> Iterator[Callable[[float], None]]:
    """A function to call with the work done. Unless asked for, quick work shows no bar."""
    asked = wanted
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    line: list[Any] = []
    due = [time.monotonic() + 0.4 * (not asked)]

    def show(done: float) -> None:
        if time.monotonic() < due[0]:
            return
        due[0] = time.monotonic() + 0.1
        filled = round(30 * min(done / total, 1))
        text = f"{what} {'█' * filled}{'░' * (30 - filled)} {done / total:4.0%}"
        line[:] = [text]
        print("\r" + text, end="", file=sys.stderr, flush=True)

    try:
        yield show if wanted else lambda done: None
    finally:
        if line:
            print("\r" + " " * len(line[0]) + "\r", end="", file=sys.stderr, flush=True)


def _model(size: int, context: np.ndarray, keep: Any) -> Any:
    """nutpie's view of the whitened density. It holds `keep`, which the context points into."""
    library, address, alive = nuts(), context.ctypes.data, (context, keep)
    lengths: dict[str, int] = {}  # which new_variables fills in
    return library.PyMcModel(
        library.LogpFunc(native.shared("whitened").address, address, alive),
        library.ExpandFunc(size, size, native.shared("copy").address, address, alive),
        library.PyVariable.new_variables(["z"], ["float64"], [(size,)], lengths, {}),
        size,
        lengths,
        {},
        lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
        None,
    )


def sample(
    geometry: Geometry, settings: Settings, progress: bool | None = False, cores: int | None = None
) -> Chains:
    density, frame, centre = geometry.density, geometry.frame, np.array(geometry.centre)
    size, shape = frame.shape[1], (settings.chains, settings.draws)
    if not size:  # point priors hold everything
        inputs = np.tile(density.constrain(centre[None])[0], (*shape, 1))
        return Chains(inputs, {"diverging": np.zeros(shape, dtype=bool)})
    arrays = [*(np.array(x, dtype=np.int64) for x in frame.coords), np.array(frame.data)]
    context = np.array(
        [*density.context, centre.ctypes.data, frame.nnz, *(x.ctypes.data for x in arrays)],
        np.int64,
    )
    tune, done = settings.tune or (200 if geometry.round else 500), [0]

    def count(chains: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    options = nuts().PyNutsSettings.Diag(
        int(np.random.SeedSequence(settings.seed).generate_state(1)[0])
    )
    accept = settings.target_accept or (0.8 if geometry.round else 0.9)
    lengths = {"num_tune": tune, "num_draws": settings.draws, "num_chains": settings.chains}
    options.update({"target_accept": accept, **lengths})
    running = nuts().PySampler.from_pymc(
        options,
        cores or min(settings.chains, cpu_count()),
        _model(size, context, keep=(density, centre, arrays)),
        nuts().ProgressType.none(),
        None if progress is False else count,
        100,  # milliseconds between calls of that
        nuts().PyStorage.arrow(),
    )
    trace = None
    try:
        with progress_bar("Sampling", settings.chains * (tune + settings.draws), progress) as show:
            while trace is None:
                try:
                    running.wait(0.5)
                    trace = running.take_results()
                except TimeoutError:
                    pass
                except RuntimeError as error:
                    raise CannotSample(str(error).partition("\n")[0]) from None
                finally:
                    density.raise_errors()
                if trace is None or progress:
                    show(done[0])
    finally:
        if trace is None:
            with suppress(Exception):
                running.abort()
    draws, stats = trace.get_arrow_trace()
    z = np.array([_column(chain, "z").reshape(-1, size)[tune:] for chain in draws])
    u = centre + (frame.tocsr() @ z.reshape(-1, size).T).T
    return Chains(
        density.constrain(u)[0].reshape(*shape, -1),
        {name: np.array([_column(x, key)[tune:] for x in stats]) for name, key in STATS.items()},
    )


def _column(batch: Any, name: str) -> np.ndarray:
    import pyarrow

    column = pyarrow.array(batch.column(name))
    return (column.flatten() if hasattr(column, "flatten") else column).to_numpy(
        zero_copy_only=False
    )
