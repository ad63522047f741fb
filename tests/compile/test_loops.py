"""Our own loops give what mpmath and NumPy give, at any length and on any processor."""

import os
import subprocess
import sys

import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import digits, own, seeds
from scipy import special

from bayescoin.compile import graphs, kernel, loops, source, writer

LARGEST, LEAST = np.finfo(float).max, 5e-324
SPECIAL = [0.0, -0.0, 1.0, -1.0, -2.0, np.inf, -np.inf, np.nan, LARGEST, -LARGEST, LEAST, -LEAST]


def run(parameters, numbers, term):
    """The kernel's value and slopes, from a value for each of its inputs."""
    compiled = kernel.compile_kernel(list(parameters), list(numbers), [term])
    arrays = [np.array(x, order="F") for x in numbers.values()]
    table = kernel.table([np.shape(x) for x in parameters.values()], arrays)
    point = np.concatenate(list(parameters.values()), axis=None)
    weights, gradient = np.array([1.0, 0, 0, 0]), np.zeros(len(point))
    value = compiled.ctypes(*(x.ctypes.data for x in (table, weights, point, gradient)))
    return value, gradient, weights[-1]


def in_lanes(function, values):
    """The slope of sum(w × f(x)) in w is f(x). No value is left to the loop's scalar tail."""
    w, x = pt.dvectors("w", "x")
    padded = np.resize(values, len(values) + writer.WIDTH)
    return run({w: np.ones(len(padded))}, {x: padded}, (w * function(x)).sum())[1][: len(values)]


def every_size(rng, high=308):
    return 10.0 ** rng.uniform(-323, high, 1000)


def both_signs(x):
    return np.concatenate([x, -x])


def erfcx(x):
    return (
        mpmath.hyperu(0.5, 0.5, x * x) / mpmath.sqrt(mpmath.pi)
        if x > 1e3
        else (mpmath.exp(x * x) * mpmath.erfc(x))
    )


def softplus(x):
    return mpmath.log1p(mpmath.exp(x))


def log1mexp(x):
    return mpmath.log1p(-mpmath.exp(x)) if x < -1 else mpmath.log(-mpmath.expm1(x))


def negative(rng):
    return -abs(whole_line(rng))


def erfcx_range(rng):
    return np.r_[erf_range(rng), every_size(rng)]


def whole_line(rng):
    return both_signs(np.r_[rng.uniform(0, 750, 1000), rng.uniform(0, 3, 500), every_size(rng, 2)])


def positive(rng):
    return np.r_[every_size(rng), rng.uniform(0, 20, 1000), 1 + both_signs(rng.random(200) ** 20)]


def around_zero(rng):
    return np.r_[
        every_size(rng), -every_size(rng, 0), rng.uniform(-1, 3, 1000), -1 + 1e-16 * np.arange(9)
    ]


def gamma_range(rng):
    return np.r_[10.0 ** rng.uniform(-300, 300, 1000), rng.uniform(-20, 20, 1000)]


def erf_range(rng):
    return np.r_[rng.uniform(-26, 26, 1000), rng.uniform(-2, 2, 500), every_size(rng, 3)]


# The function; mpmath's; SciPy's; where it is tried; the error allowed, in units of 2.2e-16; and
# the size of result below which that error is absolute.
TINY = np.finfo(float).tiny
FUNCTIONS = {
    "exp": (pt.exp, mpmath.exp, np.exp, whole_line, 2, TINY),
    "expm1": (pt.expm1, mpmath.expm1, np.expm1, whole_line, 4, TINY),
    "log": (pt.log, mpmath.log, np.log, positive, 2, TINY),
    "log1p": (pt.log1p, mpmath.log1p, np.log1p, around_zero, 2, TINY),
    "softplus": (pt.softplus, softplus, graphs.softplus, whole_line, 3, TINY),
    "sigmoid": (pt.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x)), special.expit, whole_line, 3, TINY),
    "log1mexp": (pt.log1mexp, log1mexp, lambda x: np.log(-np.expm1(x)), negative, 4, TINY),
    "gammaln": (pt.gammaln, lambda x: mpmath.loggamma(x).real, special.gammaln, gamma_range, 4, 10),
    "digamma": (pt.psi, mpmath.digamma, special.psi, gamma_range, 4, 10),
    # These magnify the rounding of x², or of their exponent, by its size: up to 700.
    "erfc": (pt.erfc, mpmath.erfc, special.erfc, erf_range, 400, TINY),
    "erfcx": (pt.erfcx, erfcx, special.erfcx, erfcx_range, 400, TINY),
    "power": (lambda x: x**0.7, lambda x: x**0.7, lambda x: x**0.7, positive, 700, TINY),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_a_function_that_is_written_out_is_right_over_its_whole_range(name):
    function, exact, theirs, places, allowed, floor = FUNCTIONS[name]
    x = places(np.random.default_rng(0))
    with mpmath.workdps(40):
        truth = np.array([float(exact(mpmath.mpf(each))) for each in x])
    found, finite = in_lanes(function, x), np.isfinite(truth)
    assert (found[~finite] == truth[~finite]).all()
    errors = np.abs(found - truth)[finite] / np.maximum(np.abs(truth[finite]), floor)
    assert errors.max() <= allowed * np.finfo(float).eps
    odd = np.array(SPECIAL)
    if name in ("gammaln", "digamma"):  # libraries differ on which infinity a pole gives
        assert not np.isfinite(in_lanes(function, [0.0, -1.0, -2.0, -np.inf, np.nan])).any()
        odd = np.array([1.0, np.inf, LARGEST])
    assert in_lanes(function, odd) == pytest.approx(theirs(odd), rel=1e-12, abs=1e-14, nan_ok=True)


def random_term(rng, a, beta, effects, X, x, group):
    """Of every kind of read and of stage, under a few entrywise steps."""
    pieces = [
        lambda: X @ beta,
        lambda: pt.dot(X, a * beta),
        lambda: (X * beta).sum(axis=1),
        lambda: pt.exp(beta / 3) @ X.T,
        lambda: effects[group],
        lambda: (a * effects - effects.sum())[group],
        lambda: pt.concatenate([[a], effects[1:]])[group],
        lambda: pt.cumsum(effects)[group],  # which PyTensor has to work out
        lambda: pt.arctan(a * x),  # and this too
        lambda: beta[-1] * x + effects[0],
        lambda: pt.stack([a, beta[0]])[pt.switch(x > 0, 1, 0)],
        lambda: (x > 0) * a + group,
        lambda: a * pt.arctan(x > 0) + pt.arctan2(x, a),
        lambda: a * 3 ** pt.minimum(abs(group), 2) / 9,
    ]
    steps = [pt.softplus, pt.sigmoid, pt.tanh, pt.abs, pt.sqr, pt.erfc, lambda y: pt.maximum(y, a)]
    steps += [lambda y: pt.gammaln(1 + y**2), lambda y: pt.switch(x > 0, y, y / (1 + a**2))]
    steps += [lambda y: pt.log(pt.cosh(y / 9))]
    total = x
    for _ in range(3):
        total = steps[rng.integers(len(steps))](total + pieces[rng.integers(len(pieces))]())
    return total.sum() + pt.sqr(effects[1:] - effects[:-1]).sum()


@pytest.mark.parametrize("seed", seeds(4, 120))
def test_a_random_term_and_its_gradient_are_numpy_s_at_every_length(seed):
    rng, inputs = np.random.default_rng(seed), [pt.dscalar(), pt.dvector(), pt.dvector()]
    inputs += [pt.dmatrix(), pt.dvector(), pt.lvector()]
    term = random_term(rng, *inputs)
    slopes = pytensor.grad(term, inputs[:3], disconnected_inputs="ignore")
    plain = graphs.interpreted(inputs, [term, *slopes])
    for n in (0, 1, writer.WIDTH - 1, writer.WIDTH, writer.WIDTH + 1, 333):
        p, levels = rng.integers(1, 40, 2)
        values = [rng.normal(size=size) for size in ((), p, levels, (n, p), n)]
        pairs = list(zip(inputs, [*values, rng.integers(-levels, levels, n)], strict=True))
        value, gradient, _ = run(dict(pairs[:3]), dict(pairs[3:]), term)
        expected, *slopes = plain(*(x for _, x in pairs))
        slopes = np.concatenate(slopes, axis=None)
        assert value == digits(expected, 11)
        assert gradient == pytest.approx(slopes, abs=1e-11 * (1 + np.abs(slopes).max()))


@pytest.mark.parametrize(("length", "last"), [(99, 0), (100, 3), (100, -4)])
def test_a_loop_raises_rather_than_read_past_an_array(length, last):
    effects, x, group = pt.dvector(), pt.dvector(), pt.lvector()
    numbers = {x: np.ones(length), group: np.r_[np.zeros(99, int), last]}
    value, _, raised = run({effects: np.ones(3)}, numbers, (effects[group] * x).sum())
    assert np.isnan(value)
    assert raised


def test_a_user_s_own_regression_is_one_loop_with_nothing_left_to_pytensor(monkeypatch):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(300, 3)), rng.integers(4, size=300)

    def declare():
        beta, effects = pm.Normal("beta", shape=2), pm.Normal("effects", shape=4)
        eta = pm.Deterministic("eta", pm.Data("X", X[:, :2]) @ beta + effects[group])
        pm.Poisson("y", pm.math.exp(eta + pm.Normal("b") * X[:, 2]), observed=rng.poisson(2, 300))

    plans, planned = [], loops.planned
    monkeypatch.setattr(kernel, "_KERNELS", {})
    monkeypatch.setattr(source, "_differentiated", None)
    monkeypatch.setattr(loops, "planned", lambda *x: plans.append(planned(*x)) or plans[-1])
    with pytensor.config.change_flags(numba__cache=False):
        assert own(declare).find_MLE().status == "ok"
    assert not plans[0].stages


def test_a_processor_without_wide_vectors_gives_the_same_digits():
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "written_out and (exp or log)"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
