"""The manual runs, and imports go one way."""

import ast
import os
import re
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from bayescoin.startup import HOMES

ROOT = Path(__file__).parents[1]
# From the bottom up.
LAYERS = "errors startup progress data compile optimise sample problem analysis batch charts"
LAYERS += " storage display fit model models loading cli __main__ __init__"
SOURCE = [*ROOT.glob("bayescoin/**/*.py"), *ROOT.glob("models/*.py")]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_a_page_s_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, scope = page.read_text(), {"__name__": "example"}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, scope)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::DeprecationWarning"
)  # Jupyter's own
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_and_draws(path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    book = nbclient.execute(nbformat.read(path, 4), timeout=300)
    outputs = [output for cell in book.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)


def imported(code):
    """The package's modules that some code reaches: at any depth, and by name at run time."""
    found = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            found |= {x.name for x in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            found |= {f"{node.module}.{x.name}" for x in node.names}
        elif isinstance(node, ast.Call) and node.args:
            if ast.unparse(node.func).endswith(("library", "import_module", "__import__")):
                found.add(getattr(node.args[0], "value", ""))
            elif ast.unparse(node.func).endswith("public"):
                found.add(f"bayescoin.{HOMES.get(getattr(node.args[0], 'value', 0), 'models')}")
    names = (name.split(".") for name in found if isinstance(name, str))
    return {".".join(name[1:]) or "__init__" for name in names if name[0] == "bayescoin"}


def layer(path):
    return path.stem if path.parent.name == "bayescoin" else path.parent.name


@pytest.mark.parametrize(
    ("code", "module"),
    [
        ("import bayescoin", "__init__"),
        ("import bayescoin.fit as f", "fit"),
        ("from bayescoin import fit", "fit"),
        ("def f():\n    from bayescoin.fit import Fit", "fit.Fit"),
        ("if TYPE_CHECKING:\n    from bayescoin.fit import Fit", "fit.Fit"),
        ("library('bayescoin.fit')", "fit"),
        ("importlib.import_module('bayescoin.fit')", "fit"),
        ("public('Fit')", "fit"),
    ],
)
def test_every_kind_of_import_is_seen(code, module):
    assert imported(code) == {module}


@pytest.mark.parametrize("path", SOURCE, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_file_keeps_to_its_layer_and_names_its_types(path):
    layers, code = LAYERS.split(), path.read_text()
    used, own = imported(code), layer(path)
    assert {name.split(".")[0] for name in used} <= set(layers[: layers.index(own) + 1])
    if own == "display":  # it is handed numbers, and can reach nothing that computes them
        given = {"analysis.result.Result", "analysis.findings.UNTRUSTWORTHY", "charts.chart.Panel"}
        given |= {"analysis.arms.Comparison"}
        assert {name for name in used if not name.startswith(("display", "errors"))} <= given
    core = "problem|target|density|peak|fit|result|posterior|settings|rows|encoding|roles|mle|mode"
    assert re.findall(rf"\b(?:{core}): Any\b", code) == []


def test_the_optimiser_s_numbers_stand_in_one_place():
    bare = {}
    for path in ROOT.glob("bayescoin/optimise/*.py"):
        values = [getattr(node, "value", 0) for node in ast.walk(ast.parse(path.read_text()))]
        bare[path.stem] = {x for x in values if type(x) in (int, float)} - {0, 0.5, 1, 2, 3, 4}
    assert {name for name, numbers in bare.items() if numbers} == {"tolerances"}
