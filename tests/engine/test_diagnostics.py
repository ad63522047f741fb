import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayescoin.engine.diagnostics import diagnose


@pytest.mark.parametrize(("chains", "draws"), [(4, 1000), (2, 101), (3, 10), (4, 5), (1, 300)])
def test_they_equal_arviz_s(chains, draws):
    rng = np.random.default_rng(draws)
    series = [
        lfilter([1], [1, -rho], rng.standard_t(3, (chains, draws)))
        for rho in (-0.6, 0, 0.5, 0.9, 0.999)
    ]
    x = np.array([*series, series[2].round(1), series[1] + np.arange(chains)[:, None]])
    theirs = [
        array_stats.ess(x, method="bulk"),
        array_stats.ess(x, method="tail", prob=(0.05, 0.95)),
        array_stats.rhat(x) if chains > 1 else np.full(len(x), np.nan),
        array_stats.mcse(x, method="mean"),
    ]
    assert (
        pytest.approx(np.array(theirs), rel=1e-9, nan_ok=True) == diagnose(np.moveaxis(x, 0, -1)).T
    )
