"""A user's function gets new and added rows in the kind that it was written for."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor.sparse
import pytest
from catalogue import GROUP, X, Y
from helpers import near, own
from scipy import sparse

import bayescoin as bc
from bayescoin.data import kinds

N, FEW = len(Y), {"seed": 1, "draws": 100, "tune": 100, "chains": 1}
WORDS = np.array(list("cab"))[GROUP]
DATES = pd.date_range("2020", periods=N, tz="Europe/Paris")
TABLE = pd.DataFrame({"x": X, "y": Y})
pytestmark = pytest.mark.filterwarnings("ignore::bayescoin.BayescoinWarning")


def line(read, response=lambda d: d["y"]):
    def model(d):
        with pm.Model() as m:
            mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * np.asarray(read(d), float)
            pm.Normal("y", mean, 1, observed=response(d))
        return m

    return bc.from_pymc(model)


def fitted(model, *data):
    return model.fit(*data, **FEW)


def days(d):
    return (d.index - DATES[0]).days


def coded(d):
    return d["g"].cat.codes


def at(index, **columns):
    return pd.DataFrame(columns, index)


SERIES = {"x": pd.Series(X), "y": Y}
FACTOR = TABLE.assign(g=pd.Categorical(WORDS, list("cab")))
POLARS = pl.DataFrame({"g": WORDS, "y": Y}).cast({"g": pl.Enum(list("cab"))})
# How the predictor is read, the data, two new rows, and their predictor.
KINDS = {
    "dates": (days, TABLE.set_axis(DATES), at(DATES[:2] + pd.Timedelta(days=50)), [50, 51]),
    "years": (lambda d: d.index, TABLE, at([100, 200], x=0), [100, 200]),
    "levels of an index": (
        lambda d: d.index.get_level_values("t"),
        TABLE.assign(g=WORDS, t=range(N)).set_index(["g", "t"]),
        at(pd.MultiIndex.from_tuples([("a", 7), ("a", 90)])),
        [7, 90],
    ),
    "unread index": (lambda d: d["x"], TABLE.set_axis(DATES), {"x": [2, 3]}, [2, 3]),
    "series": (lambda d: d["x"].to_numpy(), SERIES, {"x": [2, 3]}, [2, 3]),
    "lists": (lambda d: (d["x"] + [0])[:-1], {"x": list(X), "y": Y}, {"x": [2, 3]}, [2, 3]),
    "categorical": (coded, FACTOR, {"g": ["b", "c"]}, [2, 0]),
    "categorical entry": (coded, dict(FACTOR), {"g": ["b", "c"]}, [2, 0]),
    "polars": (lambda d: d.get_column("g").to_physical(), POLARS, {"g": ["b", "c"]}, [2, 0]),
    "numbered columns": (lambda d: d[0], TABLE.rename(columns={"x": 0}), {0: [2, 3]}, [2, 3]),
    "single precision": (lambda d: d["x"] / 3, TABLE.astype({"x": "f4"}), {"x": [3, 6]}, [1, 2]),
    "flags": (lambda d: ~d["x"], TABLE.assign(x=GROUP > 0), {"x": [0, 1]}, [1, 0]),
    "nullable": (
        lambda d: d["x"],
        TABLE.assign(note=pd.array([None, *WORDS[1:]], "string")).convert_dtypes(),
        {"x": [2, 3]},
        [2, 3],
    ),
    "a column of dates": (
        lambda d: d["t"].dt.day,
        TABLE.assign(t=DATES.tz_localize(None).as_unit("ns")),
        {"t": [pd.Timestamp("2021-03-20"), pd.Timestamp("2021-03-30")]},
        [20, 30],
    ),
    "polars dates": (
        lambda d: d["t"].dt.day(),
        pl.DataFrame({"t": DATES.date.tolist(), "y": Y}),
        {"t": ["2021-03-20", "2021-03-30"]},
        [20, 30],
    ),
    "one value for all": (lambda d: d["x"] + coded(d), FACTOR, {"x": [2, 3], "g": "a"}, [3, 4]),
    "gaps in what is not read": (
        lambda d: d["x"],
        FACTOR,
        at(["p", "q"], x=[2, 3], y=np.nan, g=["a", None]),
        [2, 3],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_and_added_rows(kind):
    read, data, new, predictor = KINDS[kind]
    fit = fitted(line(read, lambda d: np.asarray(d["y"])), data)
    old = np.asarray(read(data), float)
    assert list(fit.predict(new)["mle"]) == near(np.polyval(np.polyfit(old, Y, 1), predictor))
    if kind == "years":
        more, added = new.assign(y=[1.0, 2]), predictor
    else:
        more = {k: x[:2] for k, x in data.items()} if isinstance(data, dict) else data[:2]
        added = old[:2]
    expected = np.polyfit(np.r_[old, added], np.r_[Y, np.asarray(more["y"])], 1)
    assert list(fit.update(more).mle.values[["b", "a"]]) == near(expected)


def test_what_new_rows_cannot_say_is_refused():
    with pytest.raises(bc.InputError, match="Unknown level 'z'"):
        fitted(line(coded), FACTOR).predict({"g": ["a", "z"]})
    with pytest.raises(bc.InputError, match="they lack the index"):
        fitted(line(days), TABLE.set_axis(DATES)).predict(TABLE)
    fit = fitted(line(lambda d: d["x"] * d["k"]), {"x": X, "y": Y, "k": 2})
    assert len(fit.predict({"x": [1], "k": 2})) == 1
    with pytest.raises(bc.InputError, match="'k' does not have an entry for each"):
        fit.predict({"x": [1], "k": 3})
    with pytest.raises(bc.InputError, match="differ in length"):
        fit.predict({"x": [1], "y": [1, 2]})


def test_a_function_that_drops_incomplete_rows():
    table = TABLE.set_axis(DATES).assign(y=np.r_[np.nan, Y[1:]])
    fit = fitted(line(lambda d: d.dropna()["x"], lambda d: d.dropna()["y"]), table)
    assert fit.predict().index.equals(DATES[1:])
    assert list(fit.predict({"x": [9]})["mle"]) == near(
        [np.polyval(np.polyfit(X[1:], Y[1:], 1), 9)]
    )


def test_an_index_column_with_a_gap_and_rows_with_two_labels():
    rows = pd.MultiIndex.from_arrays([WORDS, range(N)])
    with pm.Model(coords={"row": rows}) as model:
        pm.Normal("y", pm.Normal("a", 0, 9, shape=3)[pm.Data("g", GROUP)], observed=Y, dims="row")
    fit = fitted(bc.from_pymc(model))
    expected = [Y[GROUP == 2].mean(), np.nan]
    np.testing.assert_allclose(fit.predict({"g": [2, np.nan]})["mle"], expected, 1e-6)
    assert list(fit.predict().index) == list(rows)


def test_masked_rows_stay_masked_in_an_update():
    y = np.ma.masked_equal(np.r_[-999, Y[1:]], -999)
    fit = line(lambda d: d["x"]).fit({"x": X, "y": y}, **FEW).update({"x": X[:1], "y": Y[:1]})
    assert list(fit.mle.values[["b", "a"]]) == near(np.polyfit(X, Y, 1))


def test_a_sparse_design():
    def model(d):
        with pm.Model() as m:
            b = pm.Normal("b", 0, 5, shape=(2, 1))
            pm.Normal("y", pytensor.sparse.structured_dot(d["X"], b)[:, 0], observed=d["y"])
        return m

    design = sparse.csr_matrix(np.c_[X, X**0])
    fit = fitted(bc.from_pymc(model), {"X": design[:-2], "y": Y[:-2]})
    assert list(fit.update({"X": design[-2:], "y": Y[-2:]}).mle.values) == near(np.polyfit(X, Y, 1))
    with pytest.raises(bc.InputError, match="'X' is sparse"):
        fit.predict({"X": design})


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["p"], ["q"], ["p", "q"]),
        ([0, 5], [0], [0, 5, 6]),
        ([3], [9], [3, 9]),
        (["p"], [0], [0, 1]),
    ],
)
def test_the_labels_of_joined_rows(first, second, expected):
    assert list(kinds.joined(at(first, x=1), at(second, x=2)).index) == expected


def test_a_new_level_comes_after_the_known_ones():
    assert list(kinds.joined(FACTOR, {"g": ["A"]})["g"].cat.categories) == list("cabA")


def test_a_saved_fit_refuses_other_predictors(tmp_path):
    model, path = line(lambda d: d["x"]), tmp_path / "fit.nc"
    fitted(model, TABLE).save(path)
    assert bc.load(path, model=model, data=TABLE).mle.status == "ok"
    with pytest.raises(bc.InputError, match="predictors"):
        bc.load(path, model=model, data=TABLE.assign(x=5 * X))


def test_a_minibatch_is_refused():
    def declare():
        pm.Normal("y", pm.Normal("a"), observed=pm.Minibatch(Y, batch_size=4), total_size=N)

    with pytest.raises(bc.InputError, match="Minibatch"):
        own(declare).fit(**FEW)
