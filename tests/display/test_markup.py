"""Tables for a paper."""

import html
import re

import pytest
from markdown_it import MarkdownIt

import bayescoin as bc

NAMES = ["a|b *c* _d_ `e`", "<i>&amp; x](y)", r"\input{f} 5% $x^2$ #~"]


@pytest.fixture(scope="module")
def fit():
    return bc.Coin("k", trials="n", group="v").fit(
        {"v": NAMES, "k": [20, 30, 9], "n": [99] * 3}, seed=1
    )


def parsed(page):
    rows = (
        re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row)
        for row in page.replace("\n", "").split("<tr>")
    )
    return [row for row in rows if row]


def test_markdown_and_html_show_the_printed_numbers_and_the_labels_as_they_are(fit):
    rows = parsed(MarkdownIt("commonmark").enable("table").render(fit.table()))
    assert [[html.unescape(x) for x in row] for row in rows] == [
        [html.unescape(x) for x in row] for row in parsed(fit.table("html"))
    ]
    assert [html.unescape(row[0]) for row in rows[1:]] == list(fit.compare().index)
    assert all("<" not in row[0] and row[5] in str(fit) for row in rows)


def test_latex_escapes_labels_and_sets_numbers_as_mathematics(fit):
    text = fit.table("latex", f"theta[{NAMES[2]}]")
    assert r"\textbackslash{}input\{f\} 5\% \$x\textasciicircum{}2\$ \#\textasciitilde{}" in text
    assert [line.count(" & ") for line in text.splitlines() if line.endswith(r"\\")] == [8, 8]
    assert r"$3.00 \times 10^{-9}$" in bc.Coin().fit({"heads": 3, "flips": 10**9}, seed=1).table(
        "latex"
    )


def test_parameters_are_chosen_by_label_or_variable(fit):
    assert fit.table(parameters="theta") == fit.table()
    for options in ({"format": "word"}, {"parameters": ["mu"]}):
        with pytest.raises(bc.InputError, match="Unknown"):
            fit.table(**options)
