"""Which inputs each output of a function depends on, and how few moves of them show every slope.

Inputs that share no output get one *colour*, and are moved together (Curtis, Powell and Reid).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayescoin.compile.cache import routine
from bayescoin.compile.cholesky import Compressed, indexed

AT_ONCE = 1_000_000  # values that one batch of probes reads
FEWEST_PARTS = 3  # into which each round cuts a stretch of inputs
FEW_PROBES = 64  # in a round, which are never too many
MOST_PAIRS = 1e9  # of inputs that share an output, summed over the outputs

Probe = Callable[[np.ndarray], np.ndarray]  # from rows of moves, to which outputs each one changed


class TooDense(Exception):
    pass


class Pattern(NamedTuple):
    """The entries that can be read off moves by colour, with the row and column of each."""

    matrix: sparse.csr_array
    rows: np.ndarray
    columns: np.ndarray
    colours: np.ndarray  # of each input

    @classmethod
    def of(cls, matrix: sparse.csr_array, symmetric: bool = False) -> Pattern:
        """Of a symmetric matrix only the upper triangle is read, which may need far fewer."""
        read = sparse.triu(matrix, format="csr") if symmetric else matrix
        if (1.0 * np.diff(matrix.indptr) * np.diff(read.indptr)).sum() > MOST_PAIRS:
            raise TooDense
        colours = _coloured(*indexed(matrix), *indexed(matrix.T.tocsr()), symmetric)
        indptr, columns = indexed(read)
        return cls(read, np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), columns, colours)

    @property
    def moves(self) -> np.ndarray:
        """A row for each colour, which is 1 at its inputs."""
        return 1.0 * (self.colours == np.arange(self.colours.max() + 1)[:, None])

    @property
    def places(self) -> np.ndarray:
        """Of each entry in a flat array that has a row of outputs for each colour."""
        return self.colours[self.columns] * self.matrix.shape[0] + self.rows

    def filled(self, values: np.ndarray) -> Compressed:
        return Compressed(self.matrix.indptr.astype(np.int64), self.columns, values)


def detect(probe: Probe, size: int, cost: int, most: float = np.inf) -> sparse.csr_array:
    """The outputs' dependence on `size` inputs, where one probe reads `cost` values.

    It is found for long stretches of inputs first, and each round cuts those that mattered.
    Raises TooDense before a round that would read more than `most`.
    """
    uneven = 1 + np.random.default_rng(0).random(size)  # so that no two moves cancel
    known = Pattern.of(sparse.csr_array(probe(uneven[None]).T))
    batch = max(AT_ONCE // cost, 1)
    rounds = int(np.ceil(np.log(size) / np.log(max(batch, FEWEST_PARTS))))
    parts = int(np.ceil(size ** (1 / max(rounds, 1))))
    for width in parts ** np.arange(rounds)[::-1]:
        if not len(known.rows):
            return sparse.csr_array((known.matrix.shape[0], size), dtype=bool)
        stretch = np.arange(size) // width
        group = known.colours[stretch // parts] * parts + stretch % parts
        groups = np.arange((known.colours.max() + 1) * parts)[:, None]
        if len(groups) > FEW_PROBES and len(groups) * cost > most:
            raise TooDense
        some = (groups[at : at + batch] for at in range(0, len(groups), batch))
        changed = np.vstack([probe(uneven * (group == x)) for x in some])
        changed = changed.reshape(-1, parts, changed.shape[1])
        entry, part = changed[known.colours[known.columns], :, known.rows].nonzero()
        found = known.rows[entry], known.columns[entry] * parts + part
        inside = found[1] <= stretch[-1]
        shape = known.matrix.shape[0], stretch[-1] + 1
        matrix = sparse.csr_array((inside[inside], tuple(x[inside] for x in found)), shape)
        if width == 1:
            return matrix
        known = Pattern.of(matrix)
    return known.matrix


@routine
def _coloured(
    indptr: np.ndarray, columns: np.ndarray, starts: np.ndarray, rows: np.ndarray, symmetric: bool
) -> np.ndarray:
    """The first colour that suits each column in turn. The matrix comes by rows and by columns."""
    size = len(starts) - 1
    colours, taken = np.zeros(size, np.int64), np.full(size + 1, -1)
    for j in range(size):
        for i in rows[starts[j] : starts[j + 1]]:
            if symmetric and j < i:  # no entry so far in that row is read
                continue
            for k in columns[indptr[i] : indptr[i + 1]]:
                if k >= j:
                    break
                taken[colours[k]] = j
        while taken[colours[j]] == j:
            colours[j] += 1
    return colours
