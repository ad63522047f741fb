"""What is checked is what runs, and a row's design is its own."""

import contextlib
import sys
import time

import numpy as np
import pandas as pd
import pytest
from helpers import digits, regression_data, seeds

import bayescoin as bc
from bayescoin.data.formulas import Formula
from bayescoin.problem import priors

DATA = regression_data(40)
DATA = DATA.assign(**{"a": DATA.x, "b": DATA.z, "x 1": DATA.x, "x-1": DATA.z, "x 12": DATA.y})
DATA["class"] = DATA.years
LEVELS = pd.Categorical(np.repeat(["low", "mid", "high"], 2), ["low", "mid", "high"], ordered=True)


def design(text, rows=DATA, training=DATA):
    formula = Formula(f"y ~ 0 + {text}")
    return formula.design(rows, formula.encode(training))


def test_ordered_factors_compare_in_their_order(tmp_path):
    data = pd.DataFrame({"s": LEVELS, "y": [0, 0.2, 1, 1.2, 5, 5.2]})
    fit = bc.LinearRegression("y ~ I(s >= 'mid')", sigma=1).fit(data, seed=1)
    assert fit.mle.values.iloc[1] == digits(3)
    fit.save(tmp_path / "fit.nc")
    later = bc.load(tmp_path / "fit.nc").update({"s": ["high"], "y": [3.1]})
    assert list(later.predict({"s": ["high", "low"]})["mle"]) == digits([3.1, 0.1])
    with pytest.raises(bc.InputError, match="no order"):
        fit.refit(data.astype({"s": "str"}))


def test_comparisons_count_as_0_and_1():
    data = {"x": np.arange(1, 7), "y": [0, 0.2, 1, 1.2, 2, 2.2]}
    assert bc.LinearRegression("y ~ I((x > 2) + (x > 4))").find_MLE(data).values.iloc[1] == digits(
        1
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{center(a) - center(b)}", lambda t: t.a - t.a.mean() - t.b + t.b.mean()),
        ("{center(a) * 2}", lambda t: 2 * (t.a - t.a.mean())),
        ("I(scale(a)**2 + scale(a))", lambda t: (z := (t.a - t.a.mean()) / t.a.std()) ** 2 + z),
        ("I(center(`x 1`) + center(`x-1`))", lambda t: t.a - t.a.mean() + t.b - t.b.mean()),
        ("log(`class`)", lambda t: np.log(t.years)),
        ("I(`x 12` - `x 1`)", lambda t: t.y - t.x),
        ("I((g == 'a') - (g != 'b'))", lambda t: -1.0 * (t.g == "c")),
        ("I((0 < a < 1) | ~(b > 2))", lambda t: 1.0 * (t.a.between(0, 1) | (t.b <= 2))),
        ("sqrt(a > 0):np.maximum(b, 2 * np.pi / 3)", lambda t: (t.a > 0) * t.b.clip(2 * np.pi / 3)),
    ],
)
def test_a_term_is_what_it_says_whatever_the_other_rows(text, expected):
    assert list(design(text)[:, 0]) == digits(list(expected(DATA)))
    assert design(text, DATA[7:8]).item() == digits(expected(DATA)[7])


@pytest.mark.parametrize(
    "text",
    [
        "cr(a, df=3, constraints='center')",
        "cc(a, df=4) + bs(b, knots=[2, 4], degree=2)",
        "scale(poly(a, 2)) + poly(b, 3, raw=True) + standardize(years)",
        "1 + C(g, Sum) * C(hit, contr.treatment(base=1))",
        "1 + C(g, Treatment('b'), levels=['c', 'b', 'a']):a + C(a > 0) + C(np.floor(years))",
    ],
)
def test_bases_and_contrasts_are_formulaic_s_own(text):
    import formulaic

    theirs = formulaic.model_matrix(f"0 + {text}", DATA)
    formula = Formula(f"y ~ 0 + {text}")
    assert formula.layout(formula.encode(DATA)).names == list(theirs.columns)
    assert design(text, DATA[3:5]) == pytest.approx(theirs.to_numpy(float)[3:5], abs=1e-12)


def test_a_backticked_name_is_only_a_name(tmp_path):
    name = f"a'] + [open({str(tmp_path / 'ran')!r}, 'w')] + [\"}} + {{"
    data = DATA.assign(**{name: DATA.z})
    found = design(f"{{center(x) + center(`{name}`)}}", data, data)[:, 0]
    assert list(found) == digits(list(DATA.x - DATA.x.mean() + DATA.z - DATA.z.mean()))
    assert name in bc.LinearRegression("y ~ .").find_MLE(data[["y", name]]).values
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I(x + I(9)**I(9)**I(9))", "not a finite"),
        ("poly(x, 400*400)", "limit"),
        ("bs(x, 4, None, 10**6)", "limit"),
        ("poly(x, 90):poly(z, 90):poly(a, 90)", "limit"),
        ("(x + z + a)**60", "limit"),
        ("*".join(f"v{k}" for k in range(40)), "limit"),
        ("log(x, z)", "log2"),
        ("scale(x, center=z)", "first argument"),
        ("center(x, _state=[])", "not allowed"),
        ("I(poly(x, 2) * z)", "single columns"),
        ("factor(g)", r"C\(column\)"),
        ("as.factor(g)", r"C\(column\)"),
        ("I(x^2)", r"x\*\*2"),
        ("poly(x, 2, raw=TRUE)", "True"),
        ("relevel(g, ref='b')", "Treatment"),
        ("x:offset(log(z))", "no coefficient"),
        ("I(g %in% c('a', 'b'))", "list|comparisons"),
    ],
)
def test_refusals_say_what_to_write(text, words):
    with pytest.raises(bc.InputError, match=words):
        design(text)


def test_a_response_of_two_words_says_which_is_1():
    data = DATA.assign(fate=np.where(DATA.hit, "survived", "died"))
    fit = bc.LogisticRegression("fate ~ x").fit(data, seed=1)
    assert list(fit.mle.values) == digits(
        list(bc.LogisticRegression("hit ~ x").find_MLE(data).values)
    )
    assert "'survived' is 1" in str(fit)
    with pytest.raises(bc.InputError, match="two levels"):
        bc.LogisticRegression("g ~ x").fit(data)


def test_no_events_in_no_exposure_add_nothing():
    model = bc.PoissonRegression("count ~ x", exposure="years")
    more = pd.concat([DATA, DATA[:1].assign(count=0, years=0, x=9)])
    assert list(model.find_MAP(more).values) == digits(list(model.find_MAP(DATA).values))
    with pytest.raises(bc.InputError, match="no exposure"):
        model.find_MAP(more.assign(count=1))


ATOMS = "x z g `x 1` `a'b` 0 1 2 9 400 1e308 .5 -1 'a' True None np.pi Sum df=3 raw=True [1,2]"
ATOMS = [
    *ATOMS.replace("x 1", "x_1").split(),
    "`x 1`",
    "levels=['a']",
    "__import__('os')",
    "sigma=2",
]
CALLS = "I C center scale poly bs cr cc log np.exp power minimum Treatment open eval np.load x.max"
FAMILIES = [*priors.families(), "pm.Normal.dist", "exec"]
JOINS = [
    *[
        "+",
        "+",
        "+",
        "-",
        "*",
        ":",
        "/",
        "**",
        "^",
        ">",
        "==",
        "&",
        "|",
        "%",
        "@",
        "<<",
        "%in%",
        ",",
        "=",
        "~",
        ".",
        ";",
    ],
    " if x else ",
    " for x in ",
]
NOISE = [*"()[]{}`'\"\\~.,:\0\n#é", "lambda:", "f'{x}'", "**", "*", "9" * 400]


def phrase(rng, calls, depth):
    kind = rng.integers(5) if depth else 0
    if kind < 2:
        return ATOMS[rng.integers(len(ATOMS))] if calls is not FAMILIES else number(rng)
    parts = [phrase(rng, calls, depth - 1) for _ in range(rng.integers(1, 4))]
    if kind == 2:
        return f"({JOINS[rng.integers(len(JOINS))].join(parts)})"
    return f"{calls[rng.integers(len(calls))]}({', '.join(parts)})"


def number(rng):
    plain = ["0", "1", "2", "0.5", "-1", "1e308", "1/3", "inf", "[1, 2]", "[[1]]", "[]", "lower=0"]
    return rng.choice(plain) if rng.random() < 0.9 else ATOMS[rng.integers(len(ATOMS))]


def garbled(rng, text):
    at = rng.integers(len(text) + 1)
    return text[:at] + NOISE[rng.integers(len(NOISE))] + text[at:] if rng.random() < 0.2 else text


@contextlib.contextmanager
def watched(events):
    """The calls of Python's own that running a user's text would need."""

    def note(frame, event, function):
        if event == "c_call" and function.__name__ in ("eval", "open", "system"):
            events.append(frame.f_code.co_filename)

    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("seed", seeds(2, 100))
def test_any_formula_gives_a_design_or_a_refusal_quickly_and_runs_nothing(seed):
    rng, events, made = np.random.default_rng(seed), [], 0
    design("cr(x, df=3) + C(g, Poly)")  # its imports open files
    for _ in range(500):
        text, begun = garbled(rng, phrase(rng, CALLS.split(), 3)), time.process_time()
        with contextlib.suppress(bc.InputError), watched(events):
            made += np.isfinite(design(text)).all()
        assert time.process_time() - begun < 20 and not events, text
    assert made > 10


@pytest.mark.parametrize("seed", seeds(1, 100))
def test_any_prior_is_parsed_or_refused_quickly(seed):
    rng, made = np.random.default_rng(seed), 0
    for _ in range(500):
        arguments = ", ".join(phrase(rng, FAMILIES, 1) for _ in range(rng.integers(4)))
        text, begun = garbled(rng, f"{rng.choice(FAMILIES)}({arguments})"), time.process_time()
        with contextlib.suppress(bc.InputError):
            made += all(prior.lower <= prior.upper for prior in priors.parse("x", text))
        assert time.process_time() - begun < 20, text
    assert made > 5
