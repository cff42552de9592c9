"""Every snippet of the manual runs, what it shows as output is the output, and every link leads somewhere."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import likreg as lr

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pages
def test_snippets_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in re.findall(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text(), re.S | re.M):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or shown.split() == printed.split()
    plt.close("all")


@pages
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+|[\w./-]+/)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs/api.md").read_text()
    names = [*lr.__all__, *(name for name in dir(lr.Fit) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`(lr\.)?{name}\b", text)] == []
