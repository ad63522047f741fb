"""Compiling once, interrupts, threads and quiet."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import coin, digits, regression_data
from pytensor.link.c.basic import CLinker

import bayescoin as bc
from bayescoin import progress
from bayescoin.compile import graphs, kernel, pace
from bayescoin.problem.posing import posed
from bayescoin.sample.posterior import diagnose

DATA = regression_data()


def test_other_sizes_and_prior_numbers_compile_nothing():
    bc.LinearRegression("y ~ x").find_MAP(DATA)
    bc.Coin(priors={"theta": "Beta(2, 2)"}).find_MAP("HT")
    before = set(kernel._KERNELS)
    for formula in ("y ~ 1", "y ~ x * g + z"):
        bc.LinearRegression(
            formula, priors={"beta": "Normal(0, 3)", "sigma": "HalfNormal(7)"}
        ).find_MAP(DATA[:50])
    bc.Coin(priors={"theta": "Beta(0.7, 9)"}).find_MAP(coin(3, 40))
    assert set(kernel._KERNELS) == before


def test_an_own_model_compiles_once_for_any_data_and_never_takes_another_s_kernel():
    def model(data, power=1):
        with pm.Model() as declared:
            mean = pm.Flat("b") * data.x.to_numpy() ** power
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=data.y)
        return declared

    bc.from_pymc(model).find_MLE(DATA)
    before = set(kernel._KERNELS)
    for data in (DATA[:50], DATA[50:]):
        assert posed(bc.from_pymc(model), data).target.machine.kernel in kernel._KERNELS.values()
        assert bc.from_pymc(model).find_MLE(data).values["b"] == digits(
            data.x @ data.y / (data.x @ data.x)
        )
    assert set(kernel._KERNELS) == before
    assert bc.from_pymc(model(DATA, 3)).find_MLE().values["b"] == digits(
        DATA.x**3 @ DATA.y / (DATA.x**6).sum()
    )


def test_a_graph_that_runs_on_numpy_calls_no_c_compiler_for_its_inner_graph(monkeypatch):
    monkeypatch.setattr(CLinker, "make_thunk", lambda *args, **options: pytest.fail("compiled"))
    x, logs = pt.dmatrix(), np.log([[0.1, 0.2], [1e-30, 1e-30]])
    (rest,) = graphs.interpreted([x], [pt.log1mexp(pt.logsumexp(x, axis=1))])(logs)
    assert rest == pytest.approx([np.log(0.7), -2e-30], rel=1e-12, abs=0)


def test_pymc_s_find_map_does_the_search(monkeypatch):
    calls, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **options: calls.append(options) or real(**options))
    bc.Coin().fit("HHT", seed=1)
    assert len(calls) == 2


def test_a_healthy_fit_is_silent_and_a_bar_can_be_asked_for(capfd):
    bc.LinearRegression("y ~ x").fit(DATA, seed=1)
    assert capfd.readouterr() == ("", "")
    bc.LinearRegression("y ~ x").fit(DATA, seed=1, progress=True)
    assert "Sampling" in capfd.readouterr().err


def test_an_interrupt_raises(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    model, data = bc.LogisticRegression("hit ~ x + z"), regression_data(3000)
    model.fit(data, draws=200, seed=1)
    threading.Timer(1.0, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(data, draws=1_000_000)


def test_threads_get_the_answers_of_one_thread():
    model, parts = (
        bc.LinearRegression("y ~ x + g"),
        [regression_data(seed=seed) for seed in range(8)],
    )
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda data: model.fit(data, seed=1).compare(), parts))
    assert all(
        table.equals(model.fit(data, seed=1).compare())
        for table, data in zip(together, parts, strict=True)
    )


def test_diagnostics_in_threads_leave_the_warning_filters_as_they_were():
    draws = np.random.default_rng(0).normal(size=(40, 4, 2000, 3))
    diagnose(draws[0])
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(diagnose, draws))
    assert warnings.filters == before


@pytest.mark.slow
def test_two_processes_share_a_cold_cache(tmp_path):
    code = (
        "import bayescoin as bc; print(bc.Coin(priors={'theta': 'Beta(2, 2)'}).find_MAP('H' * %d +"
        " 'T').values.item())"
    )
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}

    def run(heads):
        return float(
            subprocess.run(
                [sys.executable, "-c", code % heads], env=env, capture_output=True, check=True
            ).stdout
        )

    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(run, (2, 7)), run(3)] == digits([3 / 5, 8 / 10, 4 / 6])


def test_refits_leak_no_memory():
    import gc
    import tracemalloc

    fit, sizes = bc.Coin().fit("HHT", seed=1, draws=500), []
    tracemalloc.start()
    for _ in range(3):
        for heads in range(8):
            fit.refit(coin(20 + heads, 50))
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert np.diff(sizes)[-1] < 4 * 500 * 8  # less than the draws of one fit


def test_a_long_batch_is_cut_so_that_an_interrupt_comes_between_its_slices(monkeypatch):
    slices, clock = [], [0.0]

    def work(first, count):
        slices.append(range(first, first + count))
        clock[0] += 0.03 * count

    monkeypatch.setattr(pace.time, "perf_counter", lambda: clock[0])
    pace.Pace(2).share(work, 101)
    assert sorted(i for part in slices for i in part) == list(range(101))
    assert max(map(len, slices)) <= pace.LONGEST_SLICE / 0.03 + 1


@pytest.mark.parametrize("wanted", [None, False])
def test_a_long_search_shows_on_a_terminal_unless_that_is_turned_off(wanted, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    model = bc.LogisticRegression("hit ~ x")
    model.fit(regression_data(), seed=1, progress=wanted)
    assert ("Searching" in capsys.readouterr().err) == (wanted is None)
    model.find_MLE(regression_data())
    assert "Searching" in capsys.readouterr().err
