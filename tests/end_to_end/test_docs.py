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


def anchors(page):
    """Those that GitHub gives a page's headings. A repeated one is numbered."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)
    names = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.+)", prose, re.M)]
    return [f"{name}-{n}" if (n := names[:k].count(name)) else name for k, name in enumerate(names)]


def broken_links(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    return list(filter(is_broken, re.findall(r"\]\(([^\s:)]+)\)", page.read_text(encoding="utf-8"))))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_link_to_no_file_or_no_heading_is_found(tmp_path):
    sound, broken = ["#a-lrfit-b", "page.md#a-lrfit-b-1"], ["#other", "page.md#comment", "absent.md"]
    links = " ".join(f"[text]({link})" for link in sound + broken)
    (page := tmp_path / "page.md").write_text(f"# A `lr.fit`, b\n```\n# comment\n```\n## A lr.fit b\n{links}")
    assert broken_links(page) == broken


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs/api.md").read_text()
    names = [*lr.__all__, *(name for name in dir(lr.Fit) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`(lr\.)?{name}\b", text)] == []
