"""Many groups, and tables that come in pieces."""

import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import digits, regression_data

import bayescoin as bc
from bayescoin.analysis.pipeline import solve
from bayescoin.batch.repeats import Brief
from bayescoin.problem.posing import posed

DATA = regression_data(600).assign(shop=np.arange(600) % 10)
MODEL = bc.LinearRegression("y ~ x + g")


def test_groups_give_the_numbers_of_separate_fits():
    data = DATA[(DATA.shop != 3) | (DATA.g != "a")]
    for model in (MODEL, bc.LinearRegression("y ~ scale(x)")):
        table = model.fit_groups(data, "shop", seed=1)
        for shop in (0, 3):
            alone, ours = model.fit(data[data.shop == shop], seed=2).compare(), table.loc[shop]
            assert list(ours.index) == list(alone.index)
            assert ours[["mle", "mle_se", "map"]].to_numpy() == digits(
                alone[["mle", "mle_se", "map"]].to_numpy(), 7
            )
            assert (
                abs(ours["mean"] - alone["mean"])
                < 4 * np.hypot(ours["mcse_mean"], alone["mcse_mean"])
            ).all()


def test_the_order_of_groups_and_the_number_of_workers_do_not_matter():
    table = MODEL.fit_groups(DATA, "shop", seed=1, workers=1)
    backwards = DATA.sort_values("shop", ascending=False, kind="stable")
    pd.testing.assert_frame_equal(MODEL.fit_groups(backwards, "shop", seed=1, workers=2), table)


def test_a_bad_group_gets_an_error_and_the_rest_go_on():
    data = DATA.astype({"x": object})
    data.loc[2, "x"], data.loc[5, "y"], data.loc[7, "y"] = "oops", np.inf, np.nan
    data.loc[data.shop == 8, "y"] = np.nan
    table = MODEL.fit_groups(data, "shop", draws=0).xs("x", level="parameter")
    assert (
        list(table.index[table["error"].notna()])
        == list(table.index[table["mle"].isna()])
        == [2, 5, 8]
    )
    assert "oops" in table["error"][2] and "infinite" in table["error"][5]
    assert (table["n"][7], table["findings"][7], table["n"][0]) == (59, "rows_dropped", 60)
    with pytest.raises(bc.InputError, match="Unknown parameter"):
        bc.LinearRegression("y ~ x", priors={"w": "Flat"}).fit_groups(DATA, "shop")


def test_conjugate_groups_are_exact():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"a": np.arange(3000) // 3, "b": np.arange(3000) % 3, "flips": rng.integers(1, 9, 3000)}
    )
    data["heads"] = rng.binomial(data.flips, 0.5)
    table = bc.Coin(priors={"theta": "Beta(2, 3)"}).fit_groups(data, ["a", "b"])
    assert table["mean"].to_numpy() == digits(((data.heads + 2) / (data.flips + 5)).to_numpy())
    assert table["mle"].to_numpy() == digits((data.heads / data.flips).to_numpy())
    assert (
        (table["mle_status"] == "boundary").to_numpy() == ((data.heads % data.flips) == 0)
    ).all()


@pytest.mark.parametrize("prior", ["Beta(0.5, 0.5)", "Flat", "Beta(40, 1)"])
def test_the_closed_form_agrees_with_the_engine(prior):
    model = bc.Coin(priors={"theta": prior})
    data = pd.DataFrame({"heads": [0, 5, 3, 1, 40], "flips": [5, 5, 70, 2, 41], "id": range(5)})
    for (at, _), row in model.fit_groups(data, "id", draws=0).iterrows():
        alone = Brief.of(solve(posed(model, data.iloc[[at]]), None))
        assert list(row[["mle", "mle_se", "map", "map_se"]]) == digits(list(alone.points[0]), 6)
        assert (row["mle_status"], row["map_status"], row["findings"]) == (
            alone.mle_status,
            alone.map_status,
            alone.findings,
        )


@pytest.mark.parametrize(
    "model",
    [
        bc.LinearRegression("y ~ scale(x) + center(z) + g + C(hit)"),
        bc.LogisticRegression("hit ~ g"),
        bc.GaussianMean("y"),
        bc.Coin("wins", trials="trials"),
        bc.Dice("g"),
        bc.Univariate("LogNormal", "years"),
    ],
    ids=repr,
)
def test_a_dask_table_gives_the_fit_of_the_whole(model):
    import dask.dataframe as dd

    data = DATA.sort_values("g", ascending=False, ignore_index=True)
    data.loc[:130, "y"] = np.nan
    ours, whole = model.find_MAP(dd.from_pandas(data, npartitions=7)), model.find_MAP(data)
    assert ours.values.to_dict() == digits(whole.values.to_dict())
    assert ours.log_density == digits(whole.log_density)


def test_what_needs_the_rows_says_so(tmp_path):
    import dask.dataframe as dd

    lazy = dd.from_pandas(DATA[:500], npartitions=3)
    MODEL.fit(lazy, seed=1).save(tmp_path / "fit.nc")
    fit = bc.load(tmp_path / "fit.nc")
    assert list(fit.update(DATA[500:]).mle.values) == digits(list(MODEL.find_MLE(DATA).values))
    assert len(fit.predict(DATA[:2])) == 2
    with pytest.raises(bc.InputError, match="does not hold them"):
        fit.to_arviz("log_likelihood")
    with pytest.raises(bc.InputError, match="piece by piece"):
        bc.LinearRegression("y ~ poly(x, 2)").find_MLE(lazy)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.slow
def test_a_cluster_gives_the_same_even_if_a_worker_stops():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    data = regression_data(3000).assign(shop=np.arange(3000) % 60)
    table, whole = MODEL.fit_groups(data, "shop", seed=1, workers=1), MODEL.find_MLE(data)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        assert list(MODEL.find_MLE(dd.from_pandas(data, npartitions=6)).values) == digits(
            list(whole.values)
        )
        done, stopped = threading.Event(), []

        def stop_a_busy_worker():
            while not stopped and not done.wait(0.02):
                busy = [
                    x for x in cluster.workers.values() if client.processing().get(x.worker_address)
                ]
                if busy:
                    os.kill(busy[0].pid, signal.SIGTERM)
                    stopped.append(True)

        watcher = threading.Thread(target=stop_a_busy_worker)
        watcher.start()
        try:
            shared = MODEL.fit_groups(data, "shop", seed=1)
            assert list(shared["error"].dropna()) == []
            pd.testing.assert_frame_equal(shared, table)
        finally:
            done.set()
            watcher.join()
        assert stopped
