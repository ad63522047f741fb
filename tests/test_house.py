"""The manual runs, and imports go one way."""

import ast
import os
import re
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
# From the bottom up.
LAYERS = "errors startup engine inputs analysis maxima output problem declaration declared streams"
LAYERS += " repeats saving fit workers groups model new_rows own models commands cli __main__"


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


def test_imports_run_downwards():
    layers, upward = LAYERS.split(), []
    for path in [*ROOT.glob("bayescoin/**/*.py"), *ROOT.glob("models/*.py")]:
        own = path.relative_to(ROOT).with_suffix("").parts[path.parent.name != "models"]
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("bayescoin")
                and own != "__init__"
            ):
                for name in node.names:
                    other = f"{node.module}.{name.name}".split(".")[1]
                    upward += [(path.name, other)] * (layers.index(other) > layers.index(own))
    assert upward == []
