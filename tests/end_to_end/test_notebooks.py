"""The notebooks run, and the outputs that they keep are what they print today."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def numbers(notebook):
    shown = [output for output in outputs(notebook) if "image/png" not in output.get("data", {})]
    text = " ".join(output.get("text") or output.data["text/plain"] for output in shown)
    return [float(number) for number in NUMBER.findall(text)]


def test_the_notebooks_are_found_and_keep_numbers():
    assert NOTEBOOKS and all(numbers(nbformat.read(path, 4)) for path in NOTEBOOKS)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    kept = nbformat.read(path, 4)
    fresh = NotebookClient(nbformat.read(path, 4), timeout=600, coalesce_streams=True).execute()
    for notebook in (kept, fresh):
        assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
        assert not [output for output in outputs(notebook) if output.get("name") == "stderr"]
    assert numbers(fresh) == pytest.approx(numbers(kept), rel=2e-3, abs=1e-8), (
        f"Run `TQDM_DISABLE=1 jupyter execute --inplace notebooks/{path.name}`, and check the prose against it."
    )
