"""The sparse factor is the dense one's, and probing finds the true pattern."""

import numpy as np
import pytest
from helpers import seeds
from scipy import sparse

from bayescoin.compile.cholesky import Layout
from bayescoin.compile.sparsity import Pattern, detect


def design(rng, rows, columns):
    share = rng.choice([1, 2, 5]) / columns
    return sparse.random_array((rows, columns), density=min(share, 1), rng=rng, format="csr")


@pytest.mark.parametrize("seed", seeds(12, 300))
def test_the_factor_solves_and_inverts_as_dense_algebra_does(seed):
    rng = np.random.default_rng(seed)
    size, rows = rng.integers(1, 150, 2)
    A, weights = design(rng, rows, size), rng.random(rows)
    dense = np.eye(size) + A.T @ (weights[:, None] * A.toarray())
    layout, each = Layout.of(sparse.csr_array(dense), 10**6), np.arange(size)
    matrix, compressed = np.zeros(layout.entries), Pattern.of(A).filled(A.data)
    matrix[layout.places(each, each)] = 1.0
    layout.add_squares(matrix, compressed, weights)
    factor, x, (i, j) = layout.factor(matrix.copy()), rng.normal(size=size), layout.coordinates()
    assert factor == pytest.approx(np.linalg.cholesky(dense)[i, j], abs=1e-12)
    assert dense @ layout.solve(factor, x) == pytest.approx(x, abs=1e-12)
    inverse, truth = layout.inverse(factor), np.linalg.inv(dense)
    assert inverse[i >= j] == pytest.approx(truth[i, j][i >= j], abs=1e-12)
    variances = compressed.row_sums(layout.times(inverse, compressed))
    assert variances == pytest.approx((A @ truth @ A.T).diagonal(), abs=1e-12)
    assert layout.factor(-matrix) is None


@pytest.mark.parametrize("seed", seeds(12, 300))
def test_moves_by_colour_show_every_entry(seed):
    rng = np.random.default_rng(seed)
    A = design(rng, *rng.integers(1, 300, 2))
    for matrix, symmetric in ((A, False), (sparse.csr_array(A.T @ A), True)):
        cost = rng.choice([1, 10**5, 10**7])
        found = detect(lambda moves, x=matrix: (x @ moves.T).T != 0, A.shape[1], cost)
        assert (found.toarray() == (matrix.toarray() != 0)).all()
        pattern = Pattern.of(found + sparse.eye_array(*found.shape) * symmetric, symmetric)
        read = (matrix @ pattern.moves.T).T.ravel()[pattern.places]
        assert (read == matrix.toarray()[pattern.rows, pattern.columns]).all()
