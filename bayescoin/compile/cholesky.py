"""The Cholesky factor of a sparse matrix whose rows are in the order of their elimination.

Elimination fills the last columns in, so those are kept as one dense block for LAPACK. A matrix is
a flat array of its lower triangle, with the entries that a `Layout` gives it.
"""

import math
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from bayescoin.compile.cache import routine

SPARSE = 5  # a column that is more than one part in so many full is quicker to treat as dense


class Layout(NamedTuple):
    starts: np.ndarray  # of each sparse column, and last of the dense block, stored by column
    rows: np.ndarray  # of the sparse columns' entries, rising from the diagonal
    size: int

    @classmethod
    def of(cls, pattern: sparse.csr_array, most: int) -> Layout:
        """For a symmetric pattern. Whatever follows the first `most` entries is left dense."""
        starts, rows = _filled(*indexed(pattern), most)
        return cls(starts, rows, pattern.shape[0])

    @property
    def dense(self) -> int:
        """The width of the dense block."""
        return self.size + 1 - len(self.starts)

    @property
    def entries(self) -> int:
        return len(self.rows) + self.dense**2

    def block(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[len(self.rows) :].reshape(self.dense, self.dense, order="F")

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where these entries of the lower triangle are kept."""
        return _places(*self, rows.astype(np.int64), columns.astype(np.int64))

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry."""
        head = len(self.starts) - 1
        block_columns, block_rows = head + np.indices((self.dense, self.dense)).reshape(2, -1)
        columns = np.repeat(np.arange(head), np.diff(self.starts))
        return np.append(self.rows, block_rows), np.append(columns, block_columns)

    def add_squares(self, matrix: np.ndarray, A: Compressed, weights: np.ndarray) -> None:
        """Add A' diag(weights) A."""
        _add_squares(*self, matrix, *A, weights)

    def factor(self, matrix: np.ndarray) -> np.ndarray | None:
        """Overwrite a matrix with L such that L L' is it. None unless it is positive definite."""
        if not _eliminate(*self, matrix):
            return None
        failed = lapack.dpotrf(self.block(matrix), lower=1, overwrite_a=1, clean=0)[1]
        return None if failed else matrix

    def solve(self, factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
        x, head = vector.copy(), len(self.starts) - 1
        _forward(self.starts, self.rows, factor, x)
        for transposed in (0, 1):
            x[head:] = blas.dtrsv(self.block(factor), x[head:], lower=1, trans=transposed)
        _backward(self.starts, self.rows, factor, x)
        return x

    def inverse(self, factor: np.ndarray) -> np.ndarray:
        """Those entries of the matrix's inverse that the layout has, by Takahashi's equations."""
        inverse = factor.copy()
        lapack.dpotri(self.block(inverse), lower=1, overwrite_c=1)
        _select(*self, factor, inverse)
        return inverse

    def times(self, matrix: np.ndarray, A: Compressed) -> np.ndarray:
        """A @ matrix at A's own entries. NaN in a row that needs one which the layout lacks."""
        _times(*self, matrix, *A, out := np.zeros(len(A.values)))
        return out


class Compressed(NamedTuple):
    """A sparse matrix by rows, without the overhead of SciPy's."""

    indptr: np.ndarray
    indices: np.ndarray  # rising within each row
    values: np.ndarray

    def dot(self, x: np.ndarray) -> np.ndarray:
        return _dot(*self, x)

    def transposed_dot(self, y: np.ndarray, size: int) -> np.ndarray:
        return _transposed_dot(*self, y, size)

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """Of its entries times these others."""
        return _dot(self.indptr, np.arange(len(values)), self.values, values)


def indexed(pattern: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    pattern.sort_indices()
    return pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)


Array = np.ndarray
# Code that allocates nothing need not count references, which would take most of its time.
in_place = partial(routine, allocates=False)
part = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, forceinline=True)


@routine
def _filled(indptr: Array, indices: Array, most: int) -> tuple[Array, Array]:
    """A column has the matrix's own entries, and those of its children in the elimination tree."""
    size = len(indptr) - 1
    starts, rows = np.zeros(size + 1, np.int64), np.empty(len(indices) + size, np.int64)
    child, sibling, seen = np.full(size, -1), np.full(size, -1), np.full(size, -1)
    j = 0
    while starts[j] < most:
        if starts[j] + size - j > len(rows):
            rows = np.concatenate((rows, rows))
        rows[starts[j]], seen[j] = j, j
        end = _merged(rows, starts[j] + 1, indices, indptr[j], indptr[j + 1], seen, j)
        k = child[j]
        while k >= 0:
            end = _merged(rows, end, rows, starts[k] + 1, starts[k + 1], seen, j)
            k = sibling[k]
        if SPARSE * (end - starts[j]) > size - j:
            break
        if end > starts[j] + 1:
            parent = rows[starts[j] + 1]
            sibling[j], child[parent] = child[parent], j
        j += 1
        starts[j] = end
    return starts[: j + 1], rows[: starts[j]]


@part
def _merged(rows: Array, end: int, more: Array, first: int, last: int, seen: Array, j: int) -> int:
    """Insert, in order, those of some rows that lie below j and that column j has not yet."""
    for k in range(first, last):
        row = more[k]
        if row > j and seen[row] != j:
            seen[row], at = j, end
            while rows[at - 1] > row:
                rows[at] = rows[at - 1]
                at -= 1
            rows[at] = row
            end += 1
    return end


@part
def _seek(starts: Array, rows: Array, size: int, row: int, column: int, at: int) -> int:
    """The place of an entry, which is `at` or later; or -1."""
    head = len(starts) - 1
    if column >= head:
        return len(rows) + (column - head) * (size - head) + row - head
    for k in range(max(at, starts[column]), starts[column + 1]):
        if rows[k] == row:
            return k
    return -1


@routine
def _places(starts: Array, rows: Array, size: int, some: Array, columns: Array) -> Array:
    places = np.empty(len(some), np.int64)
    for k in range(len(some)):
        places[k] = _seek(starts, rows, size, some[k], columns[k], 0)
    return places


@part
def _add_outer(
    starts: Array, rows: Array, size: int, matrix: Array, at: Array, x: Array, weight: float
) -> None:
    """Add weight × x x', where x has its entries `at` these places."""
    for a in range(len(at)):
        place, scaled = 0, weight * x[a]
        for b in range(a, len(at)):
            place = _seek(starts, rows, size, at[b], at[a], place)
            matrix[place] += scaled * x[b]


@part
def _product(
    starts: Array, rows: Array, size: int, matrix: Array, at: Array, x: Array, out: Array
) -> None:
    """Add matrix @ x to `out`, both of which have their entries `at` these places."""
    for a in range(len(at)):
        place = _seek(starts, rows, size, at[a], at[a], 0)
        total = matrix[place] * x[a]
        for b in range(a + 1, len(at)):
            place = _seek(starts, rows, size, at[b], at[a], place)
            if place < 0:
                out[0] = np.nan
                return
            total += matrix[place] * x[b]
            out[b] += matrix[place] * x[a]
        out[a] += total


@in_place
def _add_squares(
    starts: Array,
    rows: Array,
    size: int,
    matrix: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    weights: Array,
) -> None:
    for i in range(len(weights)):
        own = slice(indptr[i], indptr[i + 1])
        _add_outer(starts, rows, size, matrix, indices[own], values[own], weights[i])


@in_place
def _times(
    starts: Array,
    rows: Array,
    size: int,
    matrix: Array,
    indptr: Array,
    indices: Array,
    x: Array,
    out: Array,
) -> None:
    for i in range(len(indptr) - 1):
        own = slice(indptr[i], indptr[i + 1])
        _product(starts, rows, size, matrix, indices[own], x[own], out[own])


@in_place
def _eliminate(starts: Array, rows: Array, size: int, matrix: Array) -> bool:
    for j in range(len(starts) - 1):
        if not 0 < matrix[starts[j]] < np.inf:
            return False
        pivot, below = math.sqrt(matrix[starts[j]]), slice(starts[j] + 1, starts[j + 1])
        for k in range(starts[j], starts[j + 1]):
            matrix[k] /= pivot
        _add_outer(starts, rows, size, matrix, rows[below], matrix[below], -1.0)
    return True


@in_place
def _select(starts: Array, rows: Array, size: int, factor: Array, inverse: Array) -> None:
    for j in range(len(starts) - 2, -1, -1):
        pivot, below = factor[starts[j]], slice(starts[j] + 1, starts[j + 1])
        for k in range(starts[j] + 1, starts[j + 1]):
            inverse[k] = 0.0
        _product(starts, rows, size, inverse, rows[below], factor[below], inverse[below])
        total = 1.0
        for k in range(starts[j] + 1, starts[j + 1]):
            total += factor[k] * inverse[k]
            inverse[k] /= -pivot
        inverse[starts[j]] = total / pivot / pivot


@routine
def _forward(starts: Array, rows: Array, factor: Array, x: Array) -> None:
    for j in range(len(starts) - 1):
        x[j] /= factor[starts[j]]
        for k in range(starts[j] + 1, starts[j + 1]):
            x[rows[k]] -= factor[k] * x[j]


@routine
def _backward(starts: Array, rows: Array, factor: Array, x: Array) -> None:
    for j in range(len(starts) - 2, -1, -1):
        total = x[j]
        for k in range(starts[j] + 1, starts[j + 1]):
            total -= factor[k] * x[rows[k]]
        x[j] = total / factor[starts[j]]


@routine
def _dot(indptr: Array, indices: Array, values: Array, x: Array) -> Array:
    out = np.empty(len(indptr) - 1)
    for i in range(len(out)):
        total = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            total += values[k] * x[indices[k]]
        out[i] = total
    return out


@routine
def _transposed_dot(indptr: Array, indices: Array, values: Array, y: Array, size: int) -> Array:
    out = np.zeros(size)
    for i in range(len(y)):
        for k in range(indptr[i], indptr[i + 1]):
            out[indices[k]] += values[k] * y[i]
    return out
