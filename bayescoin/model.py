"""Model: the verbs that every declaration gets."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayescoin.analysis.result import Estimate, Maxima
from bayescoin.batch import repeats as repeated
from bayescoin.batch.groups import fit_groups
from bayescoin.data.encoding import Encoding
from bayescoin.data.rows import Rows
from bayescoin.fit import Fit, fitted
from bayescoin.problem.closed_forms import Exact
from bayescoin.problem.from_pymc import Source
from bayescoin.problem.hooks import Arrays, AskPrior, Declaration
from bayescoin.problem.parameters import Block, Parameter
from bayescoin.problem.posing import posed, template
from bayescoin.problem.priors import Priors
from bayescoin.sample.nuts import Settings

# What a subclass's hooks take and give.
__all__ = ["Arrays", "AskPrior", "Block", "Encoding", "Exact", "Parameter", "Priors", "Rows"]
__all__ += ["Model", "from_pymc"]


class Model(Declaration):
    """Subclass it with `parameters` and `declare`; the other hooks have working defaults."""

    def find_MLE(self, data: Any = None) -> Estimate:
        """The maximum of the likelihood: the MAP of the flat-prior variant."""
        return Maxima(posed(self, data), {}).estimate(0.0)

    def find_MAP(self, data: Any = None) -> Estimate:
        """The joint mode of likelihood × prior, on the declared scale."""
        return Maxima(posed(self, data), {}).estimate(1.0)

    def fit(
        self,
        data: Any = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: int | None = None,
        progress: bool | None = None,
        tune: int | None = None,
        target_accept: float | None = None,
    ) -> Fit:
        """The MLE, the MAP and the NUTS posterior."""
        settings = Settings(draws, chains, seed, tune, target_accept)
        return fitted(posed(self, data), settings, progress, quick=False)

    def to_pymc(self, data: Any = None, *, flat: bool = False) -> Any:
        """The ordinary `pm.Model` on the original rows, or its flat-prior variant."""
        problem = posed(self, data)
        return problem.flat_variant() if flat else problem.as_given()

    def fit_groups(
        self,
        data: Any,
        by: str | Sequence[str],
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: int | None = None,
        progress: bool | None = None,
        tune: int | None = None,
        target_accept: float | None = None,
        workers: int | None = None,
    ) -> pd.DataFrame:
        """One fit for each group, in one table. `draws=0` gives point estimates only."""
        settings = None if draws == 0 else Settings(draws, chains, seed, tune, target_accept)
        return fit_groups(self, data, by, settings, progress, workers)

    def learning_curve(
        self, data: Any, *, sizes: Sequence[int] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The estimates from the first n rows, for growing n, under the priors of all the rows."""
        return repeated.learning_curve(posed(self, data), sizes, seed)

    def simulate(
        self,
        truth: Mapping[str, Any],
        n: Any = None,
        *,
        repeats: int = 1000,
        seed: int | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Bias, RMSE and coverage of the MLE, the MAP and the posterior mean at a chosen truth."""
        return repeated.simulate(template(self, n), truth, repeats, seed, prob)


class OwnModel(Source, Model):
    """A user's own PyMC model, with the same verbs."""


def from_pymc(
    model: Any, *, latent: Sequence[str] | None = None, potentials: Mapping[str, str] | None = None
) -> Model:
    """Give a `pm.Model`, or a function `data -> pm.Model`, the verbs of the built-in models.

    `latent` names the variables to integrate out, in place of those that are found. `potentials`
    marks each `pm.Potential` as "prior" or "likelihood".
    """
    latents = None if latent is None else [latent] if isinstance(latent, str) else list(latent)
    return OwnModel(model, latents, dict(potentials or {}))
