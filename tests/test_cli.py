import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from helpers import digits, regression_data

import bayescoin as bc
from bayescoin.cli import options as cli

DATA = regression_data(120).assign(peaks=lambda x: x.y + 8 * x.hit, shop=["=1+1", "007"] * 60)
SCRIPT = """
import pymc as pm
print("chatter")
def model(data):
    with pm.Model() as m:
        pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5), observed=data["y"])
    return m
"""


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    (tmp_path / "own.py").write_text(SCRIPT)

    def call(line, *more, code=0):
        monkeypatch.setattr(sys, "argv", ["bayescoin", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, err
        return err if code else out

    return call


@pytest.mark.parametrize(
    ("line", "model"),
    [
        ("coin data.csv --column wins --trials trials", bc.Coin("wins", trials="trials")),
        ("mean data.csv --column y --sigma 2", bc.GaussianMean("y", sigma=2)),
        ("regression data.csv --formula y~x+g", bc.LinearRegression("y ~ x + g")),
        ("logistic data.csv --formula hit~x", bc.LogisticRegression("hit ~ x")),
        (
            "poisson data.csv --formula count~x --exposure years",
            bc.PoissonRegression("count ~ x", exposure="years"),
        ),
        ("dice data.csv --column trials", bc.Dice("trials")),
        ("univariate data.csv --family Gamma --column years", bc.Univariate("Gamma", "years")),
        (
            "pooled-coins data.csv --column wins --trials trials",
            bc.PooledCoins("wins", trials="trials"),
        ),
        ("pooled-means data.csv --column y --group trials", bc.PooledMeans("y", group="trials")),
        ("mixture data.csv --column peaks", bc.GaussianMixture("peaks")),
        ("pymc own.py data.csv", bc.GaussianMean("y")),
    ],
)
def test_each_subcommand_gives_python_s_numbers(run, line, model):
    result = json.loads(run(line, "--json", "--seed", 1))
    assert {name: row["mle"] for name, row in result["parameters"].items()} == digits(
        model.find_MLE(DATA).values.to_dict()
    )
    assert f"Example:\n    bayescoin {line.split()[0]}" in run(line.split()[0], "--help")


def test_the_coin_from_counts(run):
    assert "0.5577" in run("coin --heads 7 --flips 10 --prior", "theta=Normal(0.5, sigma=0.1)")
    assert (
        json.loads(run("coin --heads 5 --flips 5 --json"))["parameters"]["theta"]["mle_se"] is None
    )


@pytest.mark.parametrize("name", ["kidiq_ols", "penguins_ols"])
def test_published_fits(run, reference, name):
    published = reference("classic/published.json")[name]
    path = reference(f"classic/{published['file']}", as_path=True)
    result = json.loads(run("regression --json --formula", published["model"].split(",")[0], path))
    ours = [row["mle"] for row in result["parameters"].values()]
    assert ours[:-1] == pytest.approx(
        list(published["estimates"]["coefficients"].values()), rel=5e-4
    )


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"flip\nyes\nno\nyes\nyes\n")))
    assert "3 heads in 4 flips" in run("coin -")


def test_another_encoding(run, tmp_path):
    (tmp_path / "old.csv").write_text("Preis €\n1,5\n2\n4\n3\n2\n", encoding="cp1252")
    assert json.loads(run("mean old.csv --encoding cp1252 --json"))["parameters"]["mu"][
        "mle"
    ] == digits(2.5)


def test_saving_and_reporting_later(run, tmp_path):
    run("coin --heads 7 --flips 10 --save fit.nc")
    run("report fit.nc")
    assert "7 heads in 10 flips" in (tmp_path / "fit.html").read_text()


def test_groups_and_their_labels_stay_text(run):
    assert "007" in run("mean data.csv --column y --by shop --draws 0 --output out.csv")
    assert set(pd.read_csv("out.csv")["shop"]) == {"'=1+1", "'007"}
    result = json.loads(run("mean data.csv --column y --by shop --json --output out.parquet"))
    assert set(result["groups"]) == set(pd.read_parquet("out.parquet")["shop"]) == {"=1+1", "007"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("coin --heads 11 --flips 10", "more than"),
        ("coin --heads 7", "--flips"),
        ("coin --heads seven --flips 10", "--heads"),
        ("coin --heads 7 --flips 10 --prior Beta(2,2)", "NAME=VALUE"),
        ("mean absent.csv", "no file"),
        ("mean data.csv --column w", "Unknown column"),
        ("mean data.csv --column y --report data.csv", "already read"),
        ("mean data.csv --column y --save absent/fit.nc", "folder"),
        ("pymc data.csv data.csv", "raised"),
        ("report data.csv", "damaged"),
        ("toss", "toss"),
    ],
)
def test_bad_input_is_one_line(run, line, words):
    error = run(line, code=2)
    assert words in error and error.count("\n") == 1


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = (
        "import sys, bayescoin, bayescoin.cli.options; print({'numpy', 'pandas', 'pymc'} &"
        " set(sys.modules))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout
        == "set()\n"
    )


def test_an_output_never_replaces_standard_input_or_a_pipe(run, tmp_path):
    before = (tmp_path / "data.csv").read_bytes()
    command = [sys.executable, "-m", "bayescoin", "mean", "-", "--column", "y"]
    with open("data.csv", "rb") as file:
        done = subprocess.run([*command, "--output", "data.csv"], stdin=file, capture_output=True)
    assert done.returncode == 2 and (tmp_path / "data.csv").read_bytes() == before
    os.mkfifo("pipe.csv")
    assert "pipe" in run("mean data.csv --column y --output pipe.csv", code=2)
    assert (tmp_path / "pipe.csv").is_fifo()


def test_a_separator_and_lines_to_skip(run, tmp_path):
    (tmp_path / "odd.txt").write_text("y\nx:y\n1:2\n3:5\n4:5\n2:4\n")
    result = json.loads(run("mean odd.txt --column y --separator : --skip 1 --json"))
    assert result["parameters"]["mu"]["mle"] == digits(4)


def test_an_a_b_test_in_one_command(run, tmp_path):
    visits = DATA[["g", "hit"]].assign(hit=DATA.hit == 1).set_axis(["Variant", "Bought"], axis=1)
    (tmp_path / "visits.csv").write_text("Test of May\n\n" + visits.to_csv(sep=";", index=False))
    line = "coin visits.csv --column bought --group variant --seed 1 --baseline b"
    assert "lift over b" in run(f"{line} --report ab.html --save ab.nc")
    assert "chance best" in (tmp_path / "ab.html").read_text()
    found, rates = json.loads(run(f"{line} --json"))["contrast"], DATA.groupby("g").hit.mean()
    assert [x["mle"] for x in found.values()] == digits(list(rates - rates["b"]))
    run("report ab.nc -o low.html --best low")
    assert "Taking lower as better" in (tmp_path / "low.html").read_text()


def test_quantities_and_contrasts_are_options(run, tmp_path):
    line = "regression data.csv --formula y~x+g --seed 1 --contrast g --derive"
    found = json.loads(run(line, "gap = g[T.b] - g[T.c]", "--derive", "big=x>=1", "--json"))
    gap = found["contrast"]["b"]["mle"] - found["contrast"]["c"]["mle"]
    assert found["parameters"]["gap"]["mle"] == digits(gap) and "big" in found["parameters"]
    assert "expected" in run(line, "r=x/sigma", "--report", "r.html")
    assert "Contrast: g" in (tmp_path / "r.html").read_text()
    assert "Unknown label 'z'" in run(line, "r=z", code=2)
    assert "takes a name" in run(line, "x/sigma", code=2)
    assert "--by gives a table" in run(line, "r=x", "--by", "shop", code=2)


@pytest.mark.slow
def test_a_family_takes_its_options_and_further_formulas(run):
    line = "regression data.csv --family gamma --formula years~x --formula alpha~g --weights trials"
    found = json.loads(run(f"{line} --censored hit --json --seed 1"))["parameters"]
    options = {"family": "gamma", "weights": "trials", "censored": "hit"}
    mle = bc.Regression(["years~x", "alpha~g"], **options).find_MLE(DATA)
    assert {label: x["mle"] for label, x in found.items()} == digits(mle.values.to_dict())
    assert "weibull" in run("regression data.csv --formula y~x --family wibull", code=2)
