"""Each picture is true at a glance."""

import numpy as np
import pytest
from helpers import digits, regression_data
from matplotlib.figure import Figure

import bayescoin as bc
from bayescoin.display.marks import distinct_labels


def drawn(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_xydata()


def test_every_panel_holds_the_other_predictors_at_the_same_values(reference):
    formula = "body_mass_g ~ flipper_length_mm * species + sex + bill_depth_mm"
    data = reference("classic/penguins.csv").dropna()
    fit = bc.LinearRegression(formula).fit(data, seed=1)
    figure, depth = fit.plot("line"), data.bill_depth_mm.mean()
    assert figure.get_suptitle() == f"Held at sex = male and bill_depth_mm = {depth:.4g}"
    for axes, species in zip(figure.axes, sorted(set(data.species)), strict=True):
        x, y = drawn(axes, "MLE")[0]
        row = {"flipper_length_mm": x, "species": species, "sex": "male", "bill_depth_mm": depth}
        assert y == digits(fit.predict({k: [v] for k, v in row.items()})["mle"].item())


def test_the_forest_shows_estimates_where_they_lie():
    data = regression_data()
    fit = bc.LinearRegression("y ~ x + z").fit(data.assign(z=1000 * data.z), seed=1)
    figure, places = fit.plot("forest"), {}
    for axes in figure.axes:
        labels = [label.get_text() for label in axes.get_yticklabels()]
        places |= dict(zip(labels, drawn(axes, "MLE")[:, 0], strict=True))
        assert axes.get_xlim()[0] <= 0 <= axes.get_xlim()[1]
    assert places == fit.mle.values.to_dict() and len(figure.axes) == 2


def test_long_labels_stay_distinct():
    stem = "satisfaction_with_the_service:region_of_residence"
    labels = [f"{stem}[T.{x}]" for x in ("north", "south")] + [f"{stem}_{k}_{stem}" for k in "ab"]
    short = distinct_labels(labels, 30)
    assert len(set(short)) == 4 and "north" in short[0] and max(map(len, short)) <= 34


def test_a_conjugate_posterior_is_drawn_exactly():
    (axes,) = bc.Coin().fit("HHH", seed=1).plot().axes
    x, y = max((line.get_xydata() for line in axes.lines), key=len).T
    assert list(y) == digits(list((x / x[-1]) ** 3))


@pytest.mark.parametrize(
    "kind", ["overview", "approximation", "forest", "line", "ppc", "trace", "rank"]
)
def test_a_plot_of_one_panel_goes_on_the_user_s_axes(kind):
    fit, figure = bc.LinearRegression("y ~ x").fit(regression_data(), seed=1), Figure()
    left, right = figure.subplots(1, 2)
    assert fit.plot(kind, "x", ax=left) is figure
    assert left.has_data() and not right.has_data() and len(figure.axes) == 2 and not figure.legends
    with pytest.raises(bc.InputError, match="one panel"):
        fit.plot(ax=right)


def test_separate_modes_are_not_smoothed_into_one(tolerant):
    model = bc.GaussianMean(sigma=10, priors={"mu": "NormalMixture([0.7, 0.3], [-5, 5], 0.3)"})
    (axes,) = model.fit([1.2, 0.3, 2.1], seed=1).plot().axes
    x, y = max((line.get_xydata() for line in axes.lines), key=len).T
    assert np.interp(-5, x, y) > 0.9 and np.interp(-3.8, x, y) < 0.02


def test_the_headline_speaks_only_of_what_was_checked(tmp_path):
    bc.Coin(priors={"theta": "Beta(9, 9)"}).fit("HHHHT", seed=1).report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert "<h1>The prior makes a difference to the estimates.</h1>" in page and "sound" not in page
