"""Where one climb ended, and what kind of place that is."""

from dataclasses import dataclass

import numpy as np

from bayescoin.optimise import tolerances as tol
from bayescoin.optimise.curvature import Curvature, eigen
from bayescoin.optimise.density import Density

KINK, WALL = 1, 2
STALLED, ESCAPED = "it stalled", "it ran out of floating-point precision"


@dataclass(frozen=True, eq=False)
class Peak:
    density: Density
    u: np.ndarray
    value: float
    free: np.ndarray  # the coordinates that a smooth maximum determines, one for each column
    curvature: Curvature
    corners: np.ndarray  # KINK or WALL for each coordinate that is held on one
    runs: np.ndarray  # ±1 for each coordinate that the maximum takes to that end of its range
    failure: str = ""  # why it is no maximum
    ridges: tuple[np.ndarray, ...] = ()  # moves that cost nothing
    earlier: np.ndarray | None = None  # a point further back along the run
    unbounded: bool = False

    @property
    def frame(self) -> np.ndarray:
        return self.curvature.frame

    @property
    def soft(self) -> np.ndarray:
        """The columns with too little curvature to prove a maximum. The others are stiff."""
        return (self.curvature.hessian.diagonal() < tol.SOFT) | self.curvature.singular

    @property
    def height(self) -> float:
        """What it counts for among other peaks."""
        return np.inf if self.unbounded else -np.inf if self.failure else self.value

    @property
    def isolated(self) -> bool:
        """Whether it is a maximum at one finite point."""
        return not (self.failure or self.unbounded or self.ridges or self.runs.any())

    @property
    def regular(self) -> bool:
        """Whether its curvature proves that."""
        return self.isolated and not self.soft.any()

    @property
    def inputs(self) -> np.ndarray:
        """What the kernel takes there."""
        return self.density.constrain(self.u)[0]

    @property
    def restart(self) -> np.ndarray:
        """Where profiles start: here, with what has run to an edge brought back."""
        return np.where(self.runs != 0, self.density.origin, self.u)

    @property
    def step(self) -> float:
        """Of a central difference, in sd: short, yet clear of the coordinates' rounding."""
        return float(np.clip(np.cbrt(self.curvature.rounding), tol.STEP, tol.LONGEST_STEP))

    @property
    def widths(self) -> np.ndarray:
        """About the sd of each coordinate."""
        return np.abs(self.frame).max(axis=1, initial=0.0)

    @property
    def log_volume(self) -> float:
        """Half the log determinant of the covariance of its free coordinates."""
        lengths = np.abs(self.frame[self.free].diagonal())
        return np.log(lengths).sum() - np.linalg.slogdet(self.curvature.hessian)[1] / 2

    def whitening(self) -> np.ndarray:
        """L such that L L' is the covariance of u, with soft coordinates held."""
        stiff = ~self.soft
        bends, axes = eigen(self.curvature.hessian[stiff][:, stiff])
        return self.frame[:, stiff] @ (axes / np.sqrt(np.abs(bends)) @ axes.T)

    def notable(self, move: np.ndarray, least: float) -> np.ndarray:
        """The move, less its parts that are under so many sd."""
        return np.where(np.abs(move) > least * self.widths, move, 0.0)
