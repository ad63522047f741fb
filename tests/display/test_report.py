import html
import json
import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pytest
from helpers import coin, regression_data

import bayescoin as bc
from bayescoin.display.numbers import number

NASTY = "<script>alert(1)</script> $x^$ \x1b[31m 日本"


def test_labels_stay_text_and_matplotlib_is_left_alone(tmp_path):
    from matplotlib import pyplot

    data = regression_data()
    fit = bc.LinearRegression("y ~ x + g").fit(
        data.assign(g=data.g.replace("b", "z" + NASTY)), seed=1
    )
    before = dict(dict.items(matplotlib.rcParams))
    fit.report(tmp_path / "fit.html")
    for page in ((tmp_path / "fit.html").read_text(), fit._repr_html_()):
        assert "<script" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in str(fit) and max(map(len, str(fit).splitlines())) <= 80
    assert dict(dict.items(matplotlib.rcParams)) == before and not pyplot.get_fignums()


@pytest.mark.slow
def test_a_report_of_a_hundred_parameters_is_small_and_says_what_it_left_out(tmp_path):
    rng = np.random.default_rng(0)
    data = {f"x{i}": rng.normal(size=3000) for i in range(99)} | {"y": rng.normal(size=3000)}
    bc.LinearRegression("y ~ .").fit(data, seed=1).report(tmp_path / "wide.html")
    page = (tmp_path / "wide.html").read_text()
    assert len(page) < 5e6 and "8 of the 101 parameters" in page and "x98" in page


def test_a_browser_shows_every_image_with_no_outside_request(tmp_path):
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not browser:
        pytest.skip("Chromium is not installed")
    bc.Coin().fit(coin(5, 5), seed=1).report(tmp_path / "fit.html")
    (tmp_path / "watch.html").write_text(
        """<iframe src="fit.html" onload="document.title = JSON.stringify({
        widths: [...contentDocument.images].map(x => x.naturalWidth),
        requests: contentWindow.performance.getEntriesByType('resource').map(x => x.name),
        links: [...contentDocument.querySelectorAll('[src], [href]')]
            .map(x => (x.src || x.href).slice(0, 5))})"></iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "watch.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*)</title>", dom)[1]))
    assert len(seen["widths"]) == 6 and min(seen["widths"]) > 500
    assert seen["requests"] == [] and set(seen["links"]) == {"data:"}


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (0.55769, 0.084, "0.5577"),
        (80796.7, 15000, "80797"),
        (1e9 + 2e-4, 4e-4, "1000000000.000200"),
        (3e-9, 1.7e-9, "3.00e-9"),
        (-1e-9, 1, "0.00"),
        (np.inf, 1, "+inf"),
    ],
)
def test_numbers_get_the_digits_that_their_uncertainty_deserves(value, scale, text):
    assert number(value, scale) == text
