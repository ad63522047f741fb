"""The cache can only save time, and the kernel hides no error."""

import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import scipy.sparse
from helpers import LINE, digits, own
from pytensor.compile.builders import OpFromGraph

import bayescoin as bc


def test_models_that_differ_in_a_sparse_constant_get_their_own_answers():
    def model(scale):
        X = pytensor.sparse.as_sparse_variable(scipy.sparse.csr_matrix(scale * np.eye(2)))
        mean = lambda: pytensor.sparse.structured_dot(X, pm.Flat("b", shape=(2, 1)))[:, 0]  # noqa: E731
        return own(lambda: pm.Normal("y", mean(), 1, observed=[2.0, 4.0]))

    assert [list(model(k).find_MLE().values) for k in (1, 2)] == [digits([2, 4]), digits([1, 2])]


def test_the_surrounding_model_does_not_switch_checks_off():
    def model():
        with pm.Model(model=None) as declared:
            pm.Poisson("y", pm.Normal("p", 1, 1), observed=[0, 0, 0])
        return bc.from_pymc(declared)

    with pm.Model(check_bounds=False):
        inside = model().find_MAP()
    assert min(inside.values["p"], model().find_MAP().values["p"]) >= 0


def test_a_corrected_gradient_is_used():
    def estimate(slope):
        x = pt.dscalar()
        double = OpFromGraph([x], [2 * x], pullback=lambda inputs, outputs, g: [slope * g[0]])
        return own(lambda: pm.Normal("y", double(pm.Normal("m")), 1, observed=5.0)).find_MAP()

    assert estimate(-2.0).values["m"] != digits(2)
    assert estimate(2.0).values["m"] == digits(2)


def in_new_process(code, cache, flags=""):
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache},{flags}"}
    header = "import numpy as np, pymc as pm, bayescoin as bc\n"
    done = subprocess.run([sys.executable, "-c", header + code], env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return float(done.stdout)


MEAN = """
model = bc.GaussianMean(sigma=1, priors={"mu": "Normal(0.1, 1)"})
print(model.find_MAP([1, 2]).values.item())
"""


@pytest.mark.slow
def test_a_damaged_unwritable_or_disabled_cache_means_a_compile(tmp_path):
    answers = [in_new_process(MEAN, tmp_path)]
    kept = [x for x in tmp_path.glob("[bn]*/*") if x.is_file()]
    for k, path in enumerate(kept):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2 * (k % 2)])
    answers.append(in_new_process(MEAN, tmp_path))
    (tmp_path / "bayescoin").rename(tmp_path / "away")
    (tmp_path / "bayescoin").touch()  # not even root can write below a file
    answers.append(in_new_process(MEAN, tmp_path, "floatX=float32"))
    answers.append(in_new_process(MEAN, tmp_path, "numba__cache=False"))
    assert len(kept) > 3 and answers == digits([3.1 / 3] * 4, 12)


def test_an_interpolated_prior_is_found_in_the_cache(tmp_path):
    code = """
x = np.linspace(-5, 5, 101)
with pm.Model() as model:
    pm.Normal("y", pm.Interpolated("m", x, np.exp(-x**2 / 2)), 1, observed=2.0)
print(bc.from_pymc(model).find_MAP().values.item())
"""
    first, files = in_new_process(code, tmp_path), set(tmp_path.rglob("*"))
    assert in_new_process(code, tmp_path) == first == pytest.approx(1, abs=0.05)
    assert set(tmp_path.rglob("*")) == files


class Faulty(pt.Op):
    itypes = otypes = [pt.dscalar]

    def __init__(self, error):
        self.error = error

    def perform(self, node, inputs, outputs):
        if inputs[0] > 3:
            raise self.error
        outputs[0][0] = np.array(inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return cotangents


def test_an_error_in_the_model_surfaces_unless_it_is_numerical():
    def model(error):
        return own(lambda: pm.Normal("y", Faulty(error)(pm.Normal("m")), 1, observed=2.0))

    assert model(OverflowError()).find_MAP().values["m"] == digits(1)
    with pytest.raises(LookupError, match="no such table"):
        model(LookupError("no such table")).find_MAP()


def test_an_index_past_the_end_is_an_error():
    def declare():
        pm.Normal(
            "y", pm.Normal("m", shape=5)[pm.Data("at", np.array(LINE["x"]))], 1, observed=LINE["y"]
        )

    with pytest.raises(IndexError):
        own(declare).find_MAP()
