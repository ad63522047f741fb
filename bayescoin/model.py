"""Model: a declaration, and the verbs that every declaration gets."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bayescoin import repeats as repeated
from bayescoin import streams
from bayescoin.analysis.conjugate import Exact
from bayescoin.declared import Declared
from bayescoin.engine.estimate import Estimate, Verdict
from bayescoin.engine.sampler import settings_of
from bayescoin.errors import InputError
from bayescoin.fit import Fit, fitted
from bayescoin.inputs import tables
from bayescoin.inputs.encoding import Encoding
from bayescoin.inputs.parameters import Parameter
from bayescoin.inputs.priors import Prior, parse
from bayescoin.inputs.rows import Rows
from bayescoin.maxima import Maxima
from bayescoin.problem import Cut, Problem

__all__ = ["Model", "Parameter", "Rows"]


class Model:
    """Subclass it with `parameters` and `declare`; the other methods have working defaults."""

    extra_starts = 3  # the fewest further climbs; 0 where the likelihood has one maximum
    spikes = ""  # see Target
    compress: Any = None  # a method Rows -> Rows that keeps the likelihood
    marginal: Any = None  # a method like `declare`, with the latent variables integrated out
    arguments: dict[str, Any]

    def __new__(cls, *args: Any, **options: Any) -> Self:
        model = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(model, *args, **options).arguments
        model.arguments = {
            name: tables.owned(x) for name, x in list(bound.items())[1:] if name != "priors"
        }
        return model

    def __init__(
        self, column: str | None = None, *, priors: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(column, str | None):
            raise InputError(
                f"The first argument names a column, not {column!r:.40}. Data go to .fit(data)."
            )
        if not isinstance(priors, Mapping | None):
            raise InputError("priors maps a parameter to its prior, as in {'theta': 'Beta(2, 2)'}.")
        self.column = column
        self.priors = {name: parse(name, prior) for name, prior in (priors or {}).items()}

    @property
    def title(self) -> str:
        given = [
            repr(value) if name in ("column", "formula", "family") else f"{name}={value!r}"
            for name, value in self.arguments.items()
            if value is not None
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    def __repr__(self) -> str:
        return self.title

    # The verbs.

    def find_MLE(self, data: Any = None) -> Estimate:
        """The maximum of the likelihood: the MAP of the flat-prior variant."""
        return Maxima(self._problem(data), {}).estimate(0.0)

    def find_MAP(self, data: Any = None) -> Estimate:
        """The joint mode of likelihood × prior, on the declared scale."""
        return Maxima(self._problem(data), {}).estimate(1.0)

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
        settings = settings_of(draws, chains, seed, tune, target_accept)
        return fitted(self._problem(data), settings, progress)

    def to_pymc(self, data: Any = None, *, flat: bool = False) -> Any:
        """The ordinary `pm.Model` on the original rows, or its flat-prior variant."""
        return self._problem(data).pymc(flat)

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
        from bayescoin.groups import fit_groups

        settings = None if draws == 0 else settings_of(draws, chains, seed, tune, target_accept)
        return fit_groups(self, data, by, settings, progress, workers)

    def learning_curve(
        self, data: Any, *, sizes: Sequence[int] | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The estimates from the first n rows, for growing n, under the priors of all the rows."""
        return repeated.learning_curve(self._problem(data), sizes, seed)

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
        return repeated.simulate(self._template(n), truth, repeats, seed, prob)

    def _problem(self, data: Any) -> Problem:
        model = self.settled(data)
        return (
            streams.declared(model, data)
            if tables.is_lazy(data)
            else Declared.of(model, model.read(data).copy())
        )

    def _template(self, n: Any) -> Problem:
        return Declared.of(self, self.blank(n))

    # The declaration.

    def parameters(self, rows: Rows, encoding: Encoding) -> list[Parameter]:
        """Each parameter with its default prior, a starting value and its natural range."""
        raise NotImplementedError(f"{type(self).__name__} must define parameters(rows, encoding).")

    def declare(self, prior: Any, data: dict[str, Any]) -> None:
        """The PyMC model: `prior(name)` declares a parameter; "y" is observed at `data["y"]`."""
        raise NotImplementedError(f"{type(self).__name__} must define declare(prior, data).")

    def constants(self) -> dict[str, np.ndarray]:
        """Numbers that `declare` finds in `data` too, so that other values compile nothing."""
        return {}

    # From the user's data to arrays.

    def settled(self, data: Any) -> "Model":
        """The model to use on these data."""
        return self

    @property
    def named_columns(self) -> list[str]:
        named = (self.arguments.get(key) for key in ("column", "trials", "se", "group"))
        return [name for name in named if name]

    @property
    def label_columns(self) -> list[str]:
        """Those of them that a file reader must not take for numbers."""
        return [name for name in [self.arguments.get("group")] if name]

    def columns(self, available: list[str]) -> list[str]:
        """The columns that `read` needs from a table that has these."""
        chosen = self.named_columns if self.column else available
        return list(tables.select(pd.DataFrame(columns=available), chosen))

    def read(self, data: Any) -> pd.DataFrame:
        """The columns that the model uses, the response first. Missing values stay."""
        return tables.numbers(tables.one_column(data, self.column)).to_frame()

    def read_new(self, data: Any) -> pd.DataFrame:
        """The columns that a prediction needs."""
        return tables.as_frame(data)[[]]

    def blank(self, n: Any) -> pd.DataFrame:
        """A table of n rows for `simulate` to fill."""
        return pd.DataFrame({"y": 1.0 + np.arange(repeated.size(n))})

    def encode(self, table: pd.DataFrame) -> Encoding:
        return Encoding()

    def inputs(self, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
        """The arrays that `declare` reads besides the response, a row for each row."""
        return {}

    def response(self, table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
        return table.iloc[:, 0].to_numpy()

    def trials_in(self, table: pd.DataFrame) -> np.ndarray | None:
        return None

    @property
    def piecewise(self) -> bool:
        """Whether pieces of a table can be compressed apart and merged."""
        return self.compress is not None and self.marginal is None

    # What a model may know about itself.

    def starts(self, rows: Rows) -> list[dict[str, Any]]:
        """Starting points, each as changes to the parameters' own starts."""
        return [{}]

    def unimodal(self, rows: Rows, parameters: Sequence[Parameter]) -> bool:
        """Whether the posterior provably has one mode, so that no other need be looked for."""
        return False

    def conjugate(self, rows: Rows, priors: dict[str, list[Prior]], mode: Verdict) -> Exact | None:
        return None

    def beta_counts(self, arrays: dict[str, np.ndarray]) -> np.ndarray | None:
        """What each row adds to the two shapes of a Beta prior, if that is all that it does."""
        return None

    def tests(self, rows: Rows, mle: Verdict, label: int, null: float) -> dict[str, float]:
        """Classical tests that replace or add to Wald's."""
        return {}

    def describe(self, rows: Rows, encoding: Encoding) -> str:
        return ""

    def lines(self, table: pd.DataFrame, encoding: Encoding) -> list[Cut]:
        return []

    def details(self, problem: Declared, mode: dict[str, np.ndarray]) -> dict[str, Any]:
        """Further tables for `Fit.details`."""
        return {}
