"""Bad input is refused with its cause, before anything compiles."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
from helpers import LINE, coin, digits

import bayescoin as bc
from bayescoin.compile import program
from bayescoin.problem import priors

LINEAR = bc.LinearRegression("y ~ x")
MANY = {"y": np.arange(5000.0), "id": [f"n{i}" for i in range(5000)], "x": np.arange(5000)}


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: bc.Coin().fit(coin(11, 10)), "11.*more than its 10 flips"),
        (lambda: bc.Coin().fit(coin(-1, 10)), "-1.*not a count"),
        (lambda: bc.Coin().fit(coin(1.5, 10)), "1.5.*not a count"),
        (lambda: bc.Coin().fit("HTX"), "'X'.*not an outcome"),
        (lambda: bc.Coin().fit([0, 1, 2]), "2.*not an outcome"),
        (lambda: bc.Coin().fit(pd.DataFrame({"flip": []})), "empty"),
        (lambda: bc.Coin().fit("HT", draws=0), "draws must be"),
        (lambda: bc.Coin().fit("HT", draws=10**9), "limit"),
        (lambda: bc.Coin().fit("HT", seed=-1), "seed must be"),
        (lambda: bc.Coin().fit("HT", target_accept=2), "target_accept"),
        (lambda: bc.Coin([1, 0]), r"\.fit\(data\)"),
        (lambda: bc.Coin(priors={"p": "Beta(1, 1)"}).fit("HT"), "parameter 'p'.*theta"),
        (lambda: bc.Coin(priors={"theta": "Betta(1, 1)"}), "Did you mean 'Beta'.*Gamma"),
        (lambda: bc.Coin(priors={"theta": "Beta(-1, 1)"}), "alpha > 0"),
        (lambda: bc.Coin(priors={"theta": "Beta(1)"}), r"Beta takes \(alpha"),
        (lambda: bc.Coin(priors={"theta": "Normal(0, sd=1)"}), r"Normal takes \(mu, sigma"),
        (
            lambda: bc.Coin(priors={"theta": "Normal(0, __import__('os'))"}),
            "Unknown continuous distribution",
        ),
        (lambda: bc.Coin(priors={"theta": "Poisson(1)"}), "Unknown continuous distribution"),
        (lambda: bc.Coin(priors={"theta": 0.5}), "neither text"),
        (lambda: bc.Coin(priors={"theta": "Uniform(2, 3)"}).fit("HT"), "no weight"),
        (lambda: bc.GaussianMean(sigma=0), "positive"),
        (
            lambda: bc.GaussianMean(sigma=1, priors={"sigma": "Flat"}).fit([1, 2]),
            "parameter 'sigma'",
        ),
        (lambda: bc.GaussianMean().fit([]), "empty"),
        (lambda: bc.GaussianMean().fit([np.nan]), "missing"),
        (lambda: bc.GaussianMean().fit([1, np.inf]), "inf.*row 1.*infinite"),
        (lambda: bc.GaussianMean().fit(LINE), "x and y"),
        (lambda: bc.GaussianMean().fit("speeds.csv"), "read_csv"),
        (lambda: bc.GaussianMean().fit(np.ones((3, 2))), "shape"),
        (lambda: bc.GaussianMean("z").fit(LINE), "column 'z'.*x and y"),
        (lambda: bc.LinearRegression("y ~ scale(w)").fit(LINE), "column 'w'"),
        (lambda: LINEAR.fit({"x": [1, 2], "y": [1, 2, 3]}), "differ in length"),
        (lambda: LINEAR.fit(LINE | {"x": [1, 2, "three", 4, 5]}), "'x' holds 'three'"),
        (lambda: LINEAR.fit(LINE | {"x": ["$1", "$2", "$3", "$4", "$5"]}), "not a number"),
        (lambda: LINEAR.fit(LINE | {"y": list("abcde")}), "'y' holds 'a'"),
        (lambda: bc.LinearRegression("y ~ log(x - 1)").fit(LINE), r"log\(x - 1\).*-inf"),
        (lambda: bc.LinearRegression("y ~ id").fit(MANY), "'id' has 5,000 levels"),
        (lambda: bc.LinearRegression("y ~ C(x)").fit(MANY), "5,000 levels"),
        (lambda: bc.LinearRegression("y ~ sigma"), "name of a parameter"),
        (lambda: bc.LinearRegression("x + z"), "needs a response"),
        (lambda: bc.LinearRegression("y ~ x | g"), "in brackets"),
        (lambda: bc.LinearRegression("y ~ I(open('f'))"), "formula function 'open'"),
        (lambda: bc.LinearRegression("y ~ I(x.__class__)"), "not allowed"),
        (lambda: bc.LinearRegression("y ~ np.load(x)"), "formula function"),
        (lambda: bc.LinearRegression("y ~ I(x + 9**9**9)"), "not allowed"),
        (lambda: bc.LinearRegression("y ~ poly(x, 100000)"), "limit"),
        (lambda: bc.PoissonRegression("y ~ x").fit(LINE | {"y": [1, 2, 3, 4, 0.5]}), "not a count"),
        (lambda: bc.Univariate("Gamma").fit([1, 0]), "not positive"),
        (lambda: bc.Dice(faces=6).fit([1, 7]), "7.*levels"),
        (lambda: bc.from_pymc(lambda data: None).fit(LINE), "must return"),
        (lambda: bc.from_pymc(lambda data: data["w"]).fit(LINE), "column 'w'"),
    ],
)
def test_refusals(attempt, words, monkeypatch):
    monkeypatch.setattr(program, "compile_kernel", lambda *_: pytest.fail("it compiled"))
    with pytest.raises(bc.InputError, match=words):
        attempt()


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(LINE),
        pl.DataFrame(LINE).lazy(),
        pa.table(LINE),
        pd.DataFrame(LINE, index=[9, 9, 3, 2, 1]).astype("Int8"),
        pd.DataFrame(LINE).astype("string"),
        pd.DataFrame(LINE).astype("float32").assign(unused=None),
        {
            "x": pd.Timestamp("1970-01-01") + pd.to_timedelta(LINE["x"], "D"),
            "y": pd.Series(LINE["y"], index=list("abcde")),
        },
    ],
)
def test_any_table(table):
    assert list(LINEAR.find_MLE(table).values[:2]) == digits([2.2, 0.6])


def test_small_integers_do_not_overflow_in_a_formula():
    data = pd.DataFrame({"x": np.array([20, 40, 60, 80], "int8"), "y": [1, 5, 8, 17]})
    assert bc.LinearRegression("y ~ I(x * x)").find_MLE(data).values.iloc[1] == digits(
        np.polyfit([400, 1600, 3600, 6400], data.y, 1)[0]
    )


@pytest.mark.parametrize("dtype", ["object", "string", "category"])
def test_levels_of_any_type(dtype):
    data = pd.DataFrame(
        {
            "a b": pd.Series(["é", "f", "é", "f", None, "z"], dtype=dtype),
            "y": [5, 1, 7, 3, 9, np.nan],
        }
    )
    assert bc.LinearRegression("y ~ `a b`").find_MLE(data).values.to_dict() == digits(
        {"Intercept": 2, "a b[T.é]": 4, "sigma": 1}
    )


@pytest.mark.parametrize(
    "text",
    [
        "Normal(-1, 2)",
        "HalfNormal(2)",
        "HalfCauchy(2)",
        "Gamma(2, 0.5)",
        "Beta(2, 3)",
        "Dirichlet(1, 3)",
    ],
)
def test_the_common_priors_are_read_as_pymc_reads_them(text):
    (quick,), (theirs,) = (priors.parse("x", x) for x in (text, f"pm.{text}"))
    assert replace(quick, text="", centre=0) == replace(theirs, text="", centre=0)
    assert quick.centre == pytest.approx(theirs.centre)


@pytest.mark.parametrize(
    ("prior", "logp"),
    [
        ("StudentT(3, 1, sigma=0.5)", lambda x: -2 * np.log1p((x - 1) ** 2 / 0.75)),
        ("Truncated(Laplace(0, 1/2), lower=0)", lambda x: -2 * x),
        (
            pm.NormalMixture.dist([0.5, 0.5], [0, 3], 1),
            lambda x: np.logaddexp(-(x**2) / 2, -((x - 3) ** 2) / 2),
        ),
    ],
)
def test_any_distribution_serves_as_a_prior(prior, logp):
    from scipy.optimize import minimize_scalar

    best = minimize_scalar(
        lambda x: (x - 4) ** 2 / 2 - logp(x), bounds=(1.5, 5), options={"xatol": 1e-10}
    ).x
    assert bc.GaussianMean(sigma=1, priors={"mu": prior}).find_MAP([4]).values["mu"] == digits(
        best, 6
    )


def test_a_multivariate_prior_on_the_slopes():
    cov, X = np.array([[1, 0.9], [0.9, 1]]), np.column_stack([LINE["x"], np.square(LINE["x"])])
    model = bc.LinearRegression(
        "y ~ 0 + x + I(x**2)", sigma=1, priors={"beta": pm.MvNormal.dist(np.zeros(2), cov)}
    )
    assert list(model.find_MAP(LINE).values) == digits(
        list(np.linalg.solve(X.T @ X + np.linalg.inv(cov), X.T @ LINE["y"]))
    )
