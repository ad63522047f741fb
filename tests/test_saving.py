import json
import re
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers import FLAT, LINE, coin, digits, own

import bayescoin as bc
from bayescoin.storage import netcdf as store

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    bc.LinearRegression("y ~ x", sigma=1, priors=FLAT).fit(LINE, seed=1).save(tmp_path / "line.nc")
    return tmp_path / "line.nc"


def test_a_new_process_predicts_from_a_saved_fit(saved):
    bc.LinearRegression("y ~ g", sigma=1, priors=FLAT).fit(
        {"g": list("aabb"), "y": [1, 3, 5, 7]}, seed=1
    ).save(saved.with_name("g.nc"))
    code = """
import bayescoin as bc
print(bc.load("line.nc").predict({"x": [6, 7]}).to_json())
print(bc.load("g.nc").predict({"g": ["b"]})["map"].item())
bc.load("g.nc").predict({"g": ["c"]})
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=saved.parent, capture_output=True, text=True
    )
    line, group = map(json.loads, done.stdout.splitlines())
    assert [*line["map"].values(), group] == digits([5.8, 6.4, 6])
    assert list(line["pred_sd"].values()) == pytest.approx([1.449138, 1.673320], rel=4 / 6000**0.5)
    assert "'g' holds 'c'" in done.stderr


def test_arviz_opens_the_file(saved):
    with az.from_netcdf(saved) as tree:
        assert list(az.summary(tree).index) == ["beta[Intercept]", "beta[x]"]


def test_every_format_version_still_opens(tolerant):
    fit = bc.load(FIXTURES / "format-1.nc")
    assert list(fit.mle.values[:3]) == digits([2, 4, 0.5])
    assert fit.predict({"g": ["b"], "x": [3]})["mle"].item() == digits(6.5)
    assert list(fit.mle.interval().index) == list(
        fit.update({"g": ["b"], "x": [3], "y": [6]}).compare().index
    )


def test_an_own_model_s_results_load_and_its_other_verbs_ask_for_it(tmp_path):
    def declare(seen=10):
        pm.Normal("y", pm.Uniform("mean", 9, 12), 1, observed=seen)

    fit = own(declare).fit(seed=1)
    fit.save(tmp_path / "own.nc")
    loaded = bc.load(tmp_path / "own.nc")
    loaded.report(tmp_path / "own.html")
    assert loaded.compare().equals(fit.compare()) and loaded.prob("mean", above=10) == fit.prob(
        "mean", above=10
    )
    with pytest.raises(bc.InputError, match="needs the model"):
        loaded.evidence()
    assert bc.load(tmp_path / "own.nc", model=own(declare)).evidence() == fit.evidence()
    with pytest.raises(bc.InputError, match="differ"):
        bc.load(tmp_path / "own.nc", model=own(lambda: declare(11)))


def test_a_fit_without_draws_and_a_prior_given_as_an_object(tmp_path, tolerant):
    for fit in (
        bc.GaussianMean().fit([2, 2, 2]),
        bc.Coin(priors={"theta": pm.Gamma.dist(2, 3)}).fit(coin(7, 10)),
    ):
        fit.save(tmp_path / "fit.nc")
        loaded = bc.load(tmp_path / "fit.nc")
        assert str(loaded) == str(fit) and loaded.update([1, 0]).map.values.equals(
            fit.update([1, 0]).map.values
        )


def test_a_failed_write_leaves_the_old_file_whole(saved, monkeypatch):
    fit, before = bc.load(saved), saved.read_bytes()

    def fail(path, _):
        path.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OSError, match="disk full"):
        fit.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_damaged_and_newer_files_are_refused(saved, monkeypatch):
    fit, whole = bc.load(saved), saved.read_bytes()
    number = np.float64(fit.idata["posterior"]["beta"][0, 5, 0]).tobytes()
    for content in (whole[: len(whole) // 2], whole.replace(number, bytes(8))):
        saved.write_bytes(content)
        with pytest.raises(bc.InputError, match="damaged"):
            bc.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", 99)
        fit.save(saved)
    with pytest.raises(bc.InputError, match="version 99"):
        bc.load(saved)


def test_loading_runs_no_code_from_the_file(saved):
    idata, record, arrays = store.read(saved)
    record["problem"]["arguments"]["formula"] = f"y ~ I(open({str(saved.with_name('ran'))!r}, 'w'))"
    store.write(saved, idata, record, arrays)
    with pytest.raises(bc.InputError, match="open"):
        bc.load(saved)
    assert not saved.with_name("ran").exists()


def test_a_full_disk_raises_and_the_process_lives(saved):
    code = """
import resource, bayescoin as bc
fit = bc.load("line.nc")
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    fit.save("line.nc")
except OSError:
    print(bc.load("line.nc").mle.status)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=saved.parent, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"ok\n")


@pytest.mark.parametrize("version", [1, 2])
def test_a_changed_label_is_noticed(saved, version):
    source = saved if version == 2 else FIXTURES / "format-1.nc"
    whole = source.read_bytes()
    places = [found.start() for found in re.finditer(b"Intercept", whole)]
    assert len(places) > 1
    for at in places:
        saved.write_bytes(whole[:at] + b"Inturcept" + whole[at + 9 :])
        with pytest.raises(bc.InputError, match="damaged"):
            bc.load(saved)


def test_a_label_that_netcdf_cannot_hold_is_refused(tmp_path):
    fit = bc.Dice().fit(["a\0b", "c", "c"], seed=1)
    with pytest.raises(bc.InputError, match="label"):
        fit.save(tmp_path / "fit.nc")
    assert list(tmp_path.iterdir()) == []


def test_a_saved_formula_cannot_hang_the_loading(saved):
    idata, record, arrays = store.read(saved)
    record["problem"]["arguments"]["formula"] = "y ~ I(x + I(9)**I(9)**I(9))"
    store.write(saved, idata, record, arrays)
    with pytest.raises(bc.InputError, match="finite"):
        bc.load(saved)


def test_version_1_s_transforms_keep_their_state_and_its_misreadings_are_owned_up_to():
    fit = bc.load(FIXTURES / "format-1-transforms.nc")
    row = {"x 1": [4.0], "z": [1.0]}  # the rows were pairs at 0.1 above and below `x 1` + z
    assert fit.predict(row)["mle"].item() == digits(5)
    with pytest.warns(bc.BayescoinWarning, match="misread"):
        assert bc.load(FIXTURES / "format-1-misread.nc").mle.values.iloc[1] == digits(1.5)


def test_no_flipped_bit_goes_unnoticed_and_a_rewritten_file_is_still_checked(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    for at in rng.integers(len(whole) - 48, size=100).tolist():
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(bc.InputError, match="damaged"):
            bc.load(saved)
    saved.write_bytes(whole)
    with xr.open_datatree(saved, engine="h5netcdf") as lazy:
        tree = lazy.load()
    tree.to_netcdf(saved, engine="h5netcdf")
    assert bc.load(saved).mle.values["x"] == digits(0.6)
    tree["posterior"] = tree["posterior"].to_dataset().assign_coords(term=["Inturcept", "x"])
    tree.to_netcdf(saved, engine="h5netcdf")
    with pytest.raises(bc.InputError, match="damaged"):
        bc.load(saved)


def test_another_formula_is_not_the_saved_model(saved):
    with pytest.raises(bc.InputError, match="differ"):
        bc.load(saved, model=bc.LinearRegression("y ~ x + I(x**2)", sigma=1))


def test_version_2_s_files_open_whole(tolerant):
    line = bc.load(FIXTURES / "format-2.nc")
    assert list(line.mle.values[:3]) == digits([3.25, 4, 0.5])
    assert line.predict({"g": ["b"], "x": [3]})["mle"].item() == digits(7.5)
    assert line.idata["posterior"]["beta"].shape == (2, 20, 4)
    later = line.update({"g": ["b"], "x": [3], "y": [7.5]})
    assert list(later.mle.values[:3]) == digits([3.25, 4, 0.5])
    assert str(later).splitlines()[1:6] == str(line).splitlines()[1:6]  # the priors
    pooled = bc.load(FIXTURES / "format-2-pooled.nc")
    assert list(pooled.details["raw"]) == [0.05, 0.45, 0.2, 0.75]
    assert list(pooled.predict()["map"]) == digits(list(20 * pooled.map.values[2:]), 6)


@pytest.mark.parametrize(
    ("version", "labels", "latent"),
    [(2, 6, False), pytest.param(3, 9, True, marks=pytest.mark.slow)],
)
def test_an_own_fit_keeps_the_latents_and_labels_that_it_was_saved_with(
    version, labels, latent, tmp_path
):
    def declare():
        chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=pm.Gamma.dist(4, 4))
        mean = pm.Gamma("tau", 25, 4) * pm.Normal("z", shape=2)
        pm.MvNormal("y", mean, chol=chol, observed=[[1, 2.0], [0, 1], [2, 1], [1, 4]])

    bc.load(FIXTURES / f"format-{version}-own.nc").save(tmp_path / "again.nc")
    fit = bc.load(tmp_path / "again.nc", model=own(declare))
    assert (len(fit.compare()), "(latent)" in str(fit)) == (labels, latent)
    assert list(fit.sensitivity().loc[1.0]) == digits(list(fit.map.values), 6)


def test_version_4_keeps_a_quantity_s_text_and_a_function_s_results(tolerant):
    fit = bc.load(FIXTURES / "format-4.nc")
    assert list(fit.mle.values) == digits([0.2, 0.5, 1.5, 0.3]) and "B probably has" in str(fit)
    fit = fit.derive(gap=lambda p: p["theta"][1] - p["theta"][0])
    later = fit.update({"v": ["A"], "k": [6], "n": [20]})
    assert list(later.mle.values) == digits([0.25, 0.5, 1, 0.25])


def test_version_4_keeps_group_terms():
    fit = bc.load(FIXTURES / "format-4-groups.nc")
    v, table = fit.mle.values, fit.predict({"x": [0.0, 0.0], "g": [2, 99]})
    assert list(table["mle"]) == digits([v["Intercept"] + v["Intercept|g[2]"], v["Intercept"]], 6)
