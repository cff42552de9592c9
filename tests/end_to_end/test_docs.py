"""Every snippet of the manual runs and shows its true output, and every link leads somewhere."""

import ast
import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import likreg as lr

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
SNIPPET = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


def only_defines_or_plots(code):
    return all(
        isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        or re.search(r"\.plot\(|^figure\.", ast.unparse(statement))
        for statement in ast.parse(code).body
    )


def faults(text):
    """Runs a page's snippets in order, and says what is wrong with the output shown beneath each."""
    namespace, found = {"__name__": "__main__"}, []
    snippets = SNIPPET.findall(text)
    if len(snippets) != len(re.findall(r"``` *py", text, re.I)):
        found.append("A snippet is not run: open it with ```python, at the start of a line.")
    for code, shown in snippets:
        with redirect_stdout(io.StringIO()) as output:
            exec(code, namespace)
        printed = output.getvalue()
        if printed.split() != shown.split():
            found.append(f"{code}\nprints\n\n{printed}\nbut the page shows\n\n{shown or 'nothing'}")
        elif not printed.split() and not only_defines_or_plots(code):
            found.append(f"{code}\nshould print a short, rounded result, and show it in a ```text block.")
    return found


@pages
def test_snippets_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")  # pandas fits its tables to the terminal
    found = faults(page.read_text(encoding="utf-8"))
    plt.close("all")
    assert not found, "\n\n".join(found)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n", "shows\n\n3"),
        ("```python\nprint(1 + 1)\n```\n", "shows\n\nnothing"),
        ("```python\nx = 1 + 1\n```\n", "should print"),
        ("```py\nprint(1 + 1)\n```\n", "not run"),
    ],
)
def test_a_snippet_without_its_true_output_is_found(text, fault):
    [found] = faults(text)
    assert fault in found


@pages
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+|[\w./-]+/)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs/api.md").read_text()
    names = [*lr.__all__, *(name for name in dir(lr.Fit) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`(lr\.)?{name}\b", text)] == []
