"""PyMC's own steppers, for a model that NUTS cannot sample alone."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods

from bayescoin.compile.graphs import building
from bayescoin.errors import first_line, listed
from bayescoin.progress import progress_bar
from bayescoin.sample.geometry import NoPosterior
from bayescoin.sample.nuts import Settings
from bayescoin.sample.posterior import Posterior, diagnose

TUNE = 1000  # as PyMC advises for them
THINNING = 5  # of a second run: a random walk needs several steps for each useful draw


class _CutShort(Exception):
    """A chain began before the last one had ended."""


def step(model: Any, names: list[str], settings: Settings, progress: bool | None) -> Posterior:
    """Draws of these variables. Raises NoPosterior if PyMC cannot sample them either."""
    try:
        first = _run(model, names, settings, progress, 1)
        if not first.faults:
            return first
        return replace(_run(model, names, settings, progress, THINNING), retried=first.faults)
    except Exception as error:
        if "Not enough samples" in str(error):  # PyMC's words for a last chain that was interrupted
            raise KeyboardInterrupt from None
        why = f"PyMC's steppers could not run ({type(error).__name__}: {first_line(error)})."
        raise NoPosterior("not_sampled", f"{why} Check the model and its initval=.") from None


@building()
@np.errstate(all="ignore")
def _run(model: Any, names: list[str], settings: Settings, progress: Any, thin: int) -> Posterior:
    tune, draws = settings.tune or TUNE * min(thin, 2), settings.draws * thin
    steppers = listed(x.__name__ for x in assign_step_methods(model)[1])
    accept = {"target_accept": settings.target_accept or 0.9} if "NUTS" in steppers else {}
    total, done = settings.chains * (tune + draws), 0

    def count(trace: Any, draw: Any) -> None:
        nonlocal done
        if draw.chain * (tune + draws) + draw.draw_idx != done:
            raise _CutShort
        show(done := done + 1)

    # PyMC swallows an interrupt, and goes on with the next chain or with the draws that it has.
    with progress_bar("Sampling", total, progress) as show, suppress(_CutShort):
        tree = pm.sample(
            draws,
            tune=tune,
            chains=settings.chains,
            cores=1,  # further processes would import the user's script again
            random_seed=settings.seed,
            var_names=names,
            model=model,
            callback=count,
            quiet=True,
            compute_convergence_checks=False,
            **accept,
        )
    if done < total:
        raise KeyboardInterrupt
    shape = settings.chains, draws, -1
    values = np.dstack([tree["posterior"][x].values.reshape(shape) for x in names])[:, ::thin]
    diverged = np.asarray(tree["sample_stats"].get("diverging", np.zeros(shape[:2], dtype=bool)))
    stats = {"diverging": diverged.reshape(settings.chains, settings.draws, -1).any(axis=2)}
    values = values.astype(float)
    return Posterior(values, values[..., :0], stats, diagnose(values), sampler=steppers)
