"""Coins and means in groups: A/B tests."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import digits, near, regression_data
from scipy import stats
from statsmodels.stats.oneway import anova_oneway
from statsmodels.stats.proportion import proportions_ztest

import bayescoin as bc

DATA = regression_data(150)
COUNTS = bc.Coin("k", trials="n", group="v")


def arms(wins, trials, names="ABCDEFG"):
    return COUNTS.fit({"v": list(names)[: len(wins)], "k": wins, "n": trials}, seed=1)


def words(fit):
    return " ".join(str(fit).split())


def test_b_against_a_agrees_with_quadrature():
    counts = {"v": ["A", "B"], "k": [120, 150], "n": [2400, 2380]}
    table = COUNTS.fit(counts, seed=1, draws=25_000).contrast()
    b, sd, count = table.loc["B"], 0.0067, 70_000  # fewer than the effective draws
    assert [b.mle, b.mle_se] == near([0.01302521, 0.00667861], 8)
    error = 4 * sd / np.sqrt(count)
    assert [b["mean"], table.expected_loss["A"]] == pytest.approx([0.013017, 0.013083], abs=error)
    assert [b.lower, b.upper] == pytest.approx([-0.000077, 0.026183], abs=2.7 * error)
    lifts = [b.lift, b.lift_lower, b.lift_upper]
    assert lifts == pytest.approx([0.25908, -0.00135, 0.59100], abs=2.7 * 28 * error)
    assert b.prob_better == b.prob_best == pytest.approx(0.974322, abs=4 * np.sqrt(0.025 / count))
    assert b.expected_loss == pytest.approx(0.00006524, abs=4 * 0.00056 / np.sqrt(count))


def test_each_group_has_what_a_fit_of_its_own_would():
    priors = {"theta": "Beta(2, 3)", "theta[c]": "Beta(9, 1)"}
    fit, evidence = bc.Coin("hit", group="g", priors=priors).fit(DATA, seed=1), 0
    for g, rows in DATA.groupby("g"):
        prior = {"theta": priors.get(label := f"theta[{g}]", priors["theta"])}
        alone = bc.Coin("hit", priors=prior).fit(rows, seed=1)
        assert list(fit.test(label, 0.4)) == digits(list(alone.test("theta", 0.4)), 6)
        assert fit.map.values[label] == digits(alone.map.values["theta"])
        evidence += alone.evidence().log
    assert fit.evidence().log == digits(evidence)
    fit = bc.GaussianMean("y", group="g").fit(DATA, seed=1)
    for g, rows in DATA.groupby("g"):
        alone = bc.GaussianMean("y").fit(rows, seed=1)
        for name in ("mu", "sigma"):
            ours, theirs = fit.test(f"{name}[{g}]", 1), alone.test(name, 1)
            assert list(ours.drop("prob_greater")) == digits(list(theirs.drop("prob_greater")), 5)


def test_visitors_counts_pieces_and_updates_agree():
    visitors = DATA.assign(hit=DATA.hit.map({0: "no", 1: "Yes"}))[["hit", "g"]]
    counts = DATA.groupby(["g", DATA.index % 2]).hit.agg(heads="sum", flips="size").reset_index("g")
    model = bc.Coin(group="g")
    late = model.fit(visitors[visitors.g != "c"], seed=1).update(visitors[visitors.g == "c"])
    fits = [model.fit(x, seed=1) for x in (visitors, counts, dd.from_pandas(visitors, 3))]
    for fit in (*fits, late):
        assert list(fit.mle.values) == digits(list(DATA.groupby("g").hit.mean()))
        assert fit.contrast()["mle_se"].tolist() == digits(fits[0].contrast()["mle_se"].tolist())
        assert fit.predict({"g": ["c"]})["mle"][0] == digits(fit.mle.values["theta[c]"])


def test_the_classical_tests_are_the_usual_ones():
    fit = arms([120, 150, 1], [2400, 2380, 9])
    tests = fit._result.comparison.table["p_value"]
    assert tests["B"] == digits(proportions_ztest([120, 150], [2400, 2380])[1])
    assert tests["C"] == digits(stats.fisher_exact([[120, 2280], [1, 8]]).pvalue)
    whole = stats.chi2_contingency([[120, 2280], [150, 2230], [1, 8]], lambda_="log-likelihood")
    assert list(fit.test("v")) == digits([whole.statistic, 2, whole.pvalue])
    fit, ys = (
        bc.GaussianMean("y", group="g").fit(DATA, seed=1),
        [x for _, x in DATA.y.groupby(DATA.g)],
    )
    welch = stats.ttest_ind(ys[0], ys[2], equal_var=False).pvalue
    assert fit._result.comparison.table["p_value"]["c"] == digits(welch)
    assert fit.test("g")["p_value"] == digits(anova_oneway(ys).pvalue)


@pytest.mark.parametrize(
    ("wins", "trials", "phrases"),
    [
        ([120, 190], [2400, 2380], ["B clearly has the higher rate", "7.98% (190 of 2,380)"]),
        ([150, 120], [2380, 2400], ["A probably has", "p = 0.051, which is not significant"]),
        ([120, 122, 118], [2400] * 3, ["No clear winner", "lift over A", "all 3 are alike"]),
        ([0, 7], [200, 210], ["Fisher's exact test", "no successes for A"]),
        ([0, 0], [50, 50], ["No clear winner", "no successes for A and B"]),
        ([0, 50], [3, 100_000], ["No clear winner", "its lead is the prior's"]),
        ([1, 300], [2, 10_000], ["A probably has"]),
        ([9, 9], [9, 9], ["No clear winner", "(9 of 9)"]),
        ([3, 30], [10**9] * 2, ["B clearly", "(30 of 1,000,000,000)"]),
    ],
)
def test_the_printed_fit_leads_with_plain_words(wins, trials, phrases):
    fit = arms(wins, trials)
    assert [x for x in phrases if x not in words(fit).partition("MLE")[0]] == []
    assert max(map(len, str(fit).splitlines())) <= 80 and "nan" not in str(fit)


def test_the_report_leads_with_it_and_keeps_a_name_as_text(tmp_path):
    fit, path = arms([20, 50], [500, 500], ["<b>old</b>", "new"]), tmp_path / "ab.html"
    fit.report(path, contrast={"baseline": "new", "best": "low"})
    page = path.read_text().partition("MLE, MAP and posterior")[0]
    assert "&lt;b&gt;old&lt;/b&gt; clearly has the lower rate.</h1>" in page and "<b>" not in page
    assert "lift over new" in page and "10.0%" in page and "<img" in page


def test_a_mean_that_may_be_zero_has_no_lift_in_words():
    fit = bc.GaussianMean("x", group="trials").fit(DATA.assign(trials=DATA.trials % 2), seed=1)
    assert "for trials 1" in words(fit) and "lift" not in words(fit)
    assert list(fit.contrast(baseline="1").index) == [0, 1]


def test_pooled_groups_are_contrasted_with_their_shrunk_estimates():
    fit = bc.PooledMeans("y", se="se").fit(pd.DataFrame({"y": [-3.0, -1, 1, 3], "se": 1.0}), seed=1)
    table, same = fit.contrast(levels=[3, 0], baseline=0), fit.derive(gap="theta[3] - theta[0]")
    shared = ["mle", "mle_se", "map", "mean", "lower", "upper"]
    assert list(table.loc[3, shared]) == digits(list(same.compare().loc["gap", shared]))
    assert "The mean after pooling is" in words(fit) and table.loc[3, "mle"] == digits(4.8, 6)


def test_many_arms_stay_short():
    rng = np.random.default_rng(0)
    fit = arms(rng.binomial(60, 0.04, 40), [60] * 40, range(40))
    assert "and 28 more, which contrast() lists" in str(fit)
    assert fit.contrast()["prob_best"].sum() == digits(1) and fit.plot("contrast").axes


def test_bad_groups_are_named():
    fit = arms([1, 2], [9, 9])
    for call, message in (
        (lambda: arms([1, 0], [9, 0]), "no trials in the group 'B'"),
        (lambda: arms([1] * 501, [2] * 501, range(501)), "501 levels, past the limit"),
        (lambda: bc.Coin("hit", group="variant").fit(DATA), "Unknown column 'variant'"),
        (lambda: bc.Coin("hit", group="hit"), "a column of labels of its own"),
        (lambda: arms([1], [9]).contrast(), "two levels or more"),
        (lambda: fit.contrast(baseline="b"), "Did you mean 'B'"),
        (lambda: fit.contrast("x"), "no other predictor"),
        (lambda: fit.predict({"v": ["C"], "n": [1]}), "'v' holds 'C'"),
    ):
        with pytest.raises(bc.InputError, match=message):
            call()
