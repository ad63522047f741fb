"""A problem's MLE and MAP with all that profiles need, found again wherever a copy lacks them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from bayescoin.engine.estimate import Estimate, Verdict, as_estimate
from bayescoin.engine.points import checked
from bayescoin.engine.profile import intervals
from bayescoin.errors import InputError


class Maxima:
    """What a fit and its estimates share. It holds machine code, which a copy leaves behind."""

    def __init__(self, problem: Any, known: dict[float, Verdict], seen: Sequence[np.ndarray] = ()):
        """`problem` is None where the model is not at hand. No maximum lies below `seen`."""
        self.problem, self._known, self._seen = problem, known, list(seen)

    def need_problem(self) -> Any:
        if self.problem is None:
            raise InputError(
                "This needs the model, which is code and so is not in the saved file. Pass it: "
                "bc.load(path, model=bc.from_pymc(...), data=...)."
            )
        return self.problem

    def verdict(self, prior: float) -> Verdict:
        """With the prior raised to this power: 0 for the MLE, 1 for the MAP."""
        if prior not in self._known:
            found = self.need_problem().maximum(prior)
            self._known[prior] = checked(found, self._seen) if self._seen else found
        return self._known[prior]

    def intervals(self, prior: float, prob: float) -> np.ndarray:
        return intervals(self.verdict(prior), prob)

    def estimate(self, prior: float) -> Estimate:
        return as_estimate(self.verdict(prior), self.problem.labels, partial(self.intervals, prior))

    def __getstate__(self) -> tuple[bytes, list[np.ndarray]]:
        # A user's model may be a local function or a pm.Model, which only cloudpickle can carry.
        points = [x.found.inputs()[None] for x in self._known.values() if x.found]
        return cloudpickle.dumps(self.problem), [*self._seen, *points]

    def __setstate__(self, state: tuple[bytes, list[np.ndarray]]) -> None:
        self.problem, self._known, self._seen = cloudpickle.loads(state[0]), {}, state[1]
