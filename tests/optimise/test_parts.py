"""Each part of the optimiser alone, on functions whose maxima are known."""

import functools
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from helpers import digits, own

from bayescoin.optimise import explore, nonsmooth, spikes
from bayescoin.optimise.curvature import calibrate, eliminate
from bayescoin.optimise.density import Density
from bayescoin.optimise.laplace import Marginal
from bayescoin.optimise.local import optimise
from bayescoin.optimise.maximum import judge
from bayescoin.optimise.newton import climb, direction
from bayescoin.optimise.peak import ESCAPED, KINK, WALL
from bayescoin.optimise.profile import crossing, interval, profile_at
from bayescoin.optimise.search import best_of, feasible
from bayescoin.problem.posing import posed

BOTH, ORIGIN, INF, NAN = np.arange(2), np.zeros(2), np.inf, np.nan


@functools.cache
def plane():
    return posed(own(lambda: pm.Flat("x", shape=2)), None).target


class Analytic(Density):
    """A function of two coordinates. With `positive`, the second is the log of a parameter."""

    def __init__(self, function, positive=False):
        bounds = np.array([[-INF, 0 if positive else -INF], [INF, INF]])
        start = [np.array([0.0, float(positive)])]
        super().__init__(replace(plane(), natural=bounds, starts=start), prior=0.0)
        self.function = function

    @np.errstate(all="ignore")
    def __call__(self, points):
        values = self.function(*points.T)
        slopes = [self.function(*(points + 1e-150j * way).T).imag * 1e150 for way in np.eye(2)]
        return np.where(np.isfinite(values), values, -INF), np.transpose(slopes)


def size(x):
    """|x|, with its slope under a complex step."""
    return x * np.sign(x.real)


def answer(function, start=(0.3, 0.2), **options):
    peak = optimise(Analytic(function, **options), np.array(start, dtype=float))
    return judge(peak, [], [peak])


def two_hills(x, y):
    return np.log(np.exp(-((x - 6) ** 2)) * 2 + np.exp(-(x**2))) - y**2


@pytest.mark.parametrize("sd", [1e-9, 1.0, 1e9])
def test_a_column_is_calibrated_to_the_sd_in_any_unit(sd):
    density = Analytic(lambda x, y: -((x / sd) ** 2) / 2 - y**2 / 2)
    factors, bends = calibrate(density, ORIGIN, 0.0, np.eye(2), np.full(2, INF))
    assert bends == digits((factors / [sd, 1]) ** 2) and ((bends >= 0.2) & (bends <= 5)).all()


def test_elimination_makes_the_hessian_diagonal_and_skips_a_pivot_within_its_error():
    hessian = np.array([[4.0, 2], [2, 3]])
    turn = eliminate(hessian, np.zeros(2))
    assert (turn.T @ hessian @ turn).ravel() == pytest.approx([4, 0, 0, 2])
    assert (eliminate(hessian, np.array([5.0, 0])) == np.eye(2)).all()


def test_the_step_is_newton_s_and_goes_uphill_where_the_curvature_is_wrong():
    hessian, slope = np.array([[2.0, 1], [1, 2]]), np.array([1.0, -3])
    assert direction(hessian, slope) == digits(np.linalg.solve(hessian, slope))
    assert direction(np.diag([1.0, -2]), slope) == digits([1, -1.5])


@pytest.mark.parametrize("correlation", [0, 0.9, 1 - 1e-10])
def test_a_climb_gives_a_normal_s_mean_and_covariance(correlation):
    rest = np.sqrt(1 - correlation**2)

    def normal(x, y):
        a, b = (x - 3e5) / 1e4, (y + 2e-3) / 1e-5
        return -(a**2) / 2 - ((b - correlation * a) / rest) ** 2 / 2

    peak = climb(Analytic(normal), ORIGIN, BOTH)
    cov = peak.whitening() @ peak.whitening().T
    assert peak.regular and peak.u == digits([3e5, -2e-3])
    assert cov.ravel() == pytest.approx(
        [1e8, correlation / 10, correlation / 10, 1e-10], 1e-4, 1e-14
    )


def test_rosenbrock_s_valley_is_followed_and_a_saddle_is_left():
    assert answer(lambda x, y: -100 * (y - x**2) ** 2 - (1 - x) ** 2, (-1.2, 1)).values == digits(
        [1, 1]
    )
    saddle = answer(lambda x, y: -((x**2 - 1) ** 2) - y**2, (0, 0))
    assert (saddle.status, abs(saddle.values[0]), saddle.se[0]) == (
        "ok",
        digits(1),
        digits(8**-0.5, 6),
    )


def test_a_scale_that_runs_out_of_floating_point_has_escaped():
    peak = climb(Analytic(lambda x, y: -(x**2) - y, positive=True), ORIGIN, BOTH)
    assert (peak.failure, list(peak.runs)) == (ESCAPED, [0, -1])


@pytest.mark.parametrize(
    ("function", "positive", "status", "values"),
    [
        (lambda x, y: -((x - 1) ** 4) - (y - 2) ** 2, False, "ok", [1, 2]),
        (lambda x, y: -((x + 2 * y) ** 2), False, "not_identified", [NAN, NAN]),
        (lambda x, y: -((x - 1) ** 2) + 0 * y, False, "not_identified", [1, NAN]),
        (lambda x, y: -np.exp(-x) - (y - 2) ** 2, False, "infinite", [INF, 2]),
        (lambda x, y: -((x - 1) ** 2) - np.exp(y), True, "boundary", [1, 0]),
        (lambda x, y: -((x - 1) ** 2) - np.exp(-y), True, "infinite", [1, INF]),
        (lambda x, y: -((x - 1) ** 2) - y, True, "unbounded", [1, 0]),
        (lambda x, y: -size(x - 1) - size(x - 3) - y**2, False, "not_identified", [NAN, 0]),
        (lambda x, y: np.log(0 * x), False, "failed", [NAN, NAN]),
    ],
    ids=["quartic", "ridge", "unused", "asymptote", "edge", "endless", "spike", "level", "nowhere"],
)
def test_each_kind_of_top_gets_its_status(function, positive, status, values):
    found = answer(function, positive=positive)
    assert (found.status, found.values) == (status, pytest.approx(values, abs=1e-3, nan_ok=True))


def test_a_kink_and_a_wall_are_hit_exactly_and_the_rest_keeps_its_error():
    def kinked(x, y):
        return -2 * size(x) - (x - 1) ** 2 / 2 - (y - x - 1) ** 2 / 8

    def walled(x, y):
        return np.where(x.real <= 0.75, x, NAN) - (y - 1) ** 2 / 8

    for function, corner, x in ((kinked, KINK, 0), (walled, WALL, 0.75)):
        found = answer(function)
        assert (list(found.peak.corners), found.values[0]) == ([corner, 0], x)
        assert [found.values[1], *found.se] == digits([1, NAN, 2], 6)


def test_shor_s_method_reaches_where_creases_cross_and_the_hull_tells_a_maximum():
    density = Analytic(lambda x, y: -size(x + y - 3) - 5 * size(x - 2 * y))
    top = nonsmooth.shor(density, ORIGIN + 0.1, np.eye(2))
    assert top == digits([2, 1], 9)
    assert nonsmooth.jumps_at_maximum(density, top, np.eye(2)).all()
    assert nonsmooth.jumps_at_maximum(density, np.array([1.0, 0.5]), np.eye(2)) is None


def test_the_swarm_climbs_with_no_scale():
    density = Analytic(lambda x, y: -((x / 1e3 - 1) ** 2) - (1e3 * y - 1) ** 2)
    (end,) = explore.swarm(density, ORIGIN[None], np.array([[100.0, 0.01]]))
    assert end == pytest.approx([1e3, 1e-3], rel=0.05)


def test_exploring_finds_the_other_hill_and_the_higher_one_wins():
    first = optimise(Analytic(two_hills), ORIGIN + 0.1)
    assert list(explore.separated(np.array([[1.0, 1], [6, 0]]), first)) == [False, True]
    ends, thorough = explore.explore([first])
    peaks = explore.distinct([first, *ends])
    assert thorough and [x.u[0] for x in peaks] == pytest.approx([0, 6], abs=1e-9)
    assert best_of(peaks) is peaks[1] and best_of([first, replace(first)]) is first


def test_a_failed_climb_that_got_higher_is_not_passed_over():
    first = optimise(Analytic(two_hills), ORIGIN + 0.1)
    assert best_of([first, replace(first, value=first.value + 1, failure="stalled")]).failure
    assert best_of([first, replace(first, value=first.value - 1, failure="stalled")]) is first


def test_a_start_of_zero_density_is_moved():
    density = Analytic(lambda x, y: np.where(x.real > 50, -x, NAN) - y**2)
    assert feasible(density, ORIGIN)[0] > 50


def test_a_prior_s_spike_beats_a_smooth_peak():
    model = own(lambda: pm.Normal("y", pm.Gamma("rate", 0.5, 1), 1, observed=5))
    smooth = optimise(Density(posed(model, None).target), np.log([4.0]))
    assert smooth.regular and smooth.inputs == digits([2 + 3.5**0.5])
    assert list(spikes.at_a_bound(smooth).runs) == [-1]


def test_a_profile_lets_the_other_parameter_follow():
    found = answer(lambda x, y: -np.cosh(x) - (y - x**3) ** 2)
    assert profile_at(found, 0, np.array([1.0, -2])) == digits(np.cosh([1, 2]) - 1)
    assert interval(found.peak, 0, found.values[0], 1.959964) == digits(
        np.arccosh(1 + 1.959964**2 / 2) * np.array([-1, 1]), 6
    )
    assert crossing(lambda x: 1 - np.exp(x), 2.0, 0.0, -1.0, 1e6) == -INF


def test_laplace_s_approximation_is_exact_for_normal_latents():
    y = np.array([1.0, -2, 4])

    def hierarchy():
        pm.Normal("y", pm.Normal("theta", 0, pm.HalfFlat("tau"), shape=3), 1, observed=y)

    density, u = Marginal(posed(own(hierarchy), None).target, 0.0), np.array([np.log(2), 0, 0, 0])
    assert density.value(u) == digits(-(y @ y) / 10 - 1.5 * np.log(10 * np.pi))
    assert density.exact(u) and density.declared(density.modes(u[None]))[0, 1:] == digits(0.8 * y)
    assert density.latent_sd(u)[1:] == digits([0.8**0.5] * 3)
    assert density(u[None])[1][0] == pytest.approx([4 * (y @ y) / 25 - 12 / 5, 0, 0, 0], abs=1e-9)


def test_the_marginal_s_gradient_is_that_of_its_values_where_latents_are_coupled_and_skewed():
    def counts():
        walk = pm.Normal("a") + pm.HalfNormal("tau") * pm.Normal("z", shape=4).cumsum()
        pm.Poisson("y", pm.math.exp(walk) * pm.Gamma("g", 3, 3, shape=4), observed=[0, 3, 9, 1])

    density = Marginal(posed(own(counts, latent=["z", "g"]), None).target, 1.0)
    u, steps = density.origin + 0.3, 1e-4 * density.axes(density.searched).T
    slopes = (density.values(u + steps) - density.values(u - steps)) / 2e-4
    assert density(u[None])[1][0, density.searched] == pytest.approx(slopes, abs=1e-5)
