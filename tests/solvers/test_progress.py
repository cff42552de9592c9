"""A long fit counts its steps where someone is watching."""

import io
import sys

import pytest

import likreg as lr
from likreg.numerics import progress

CREDIT = lr.datasets.credit()


def screen(monkeypatch, terminal, patience):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    return stream


@pytest.mark.parametrize(("terminal", "patience"), [(True, 0), (True, 600), (False, 0)])
def test_only_a_long_fit_on_a_terminal_shows_its_steps(terminal, patience, monkeypatch):
    stream = screen(monkeypatch, terminal, patience)
    lr.fit("Cards ~ Age", CREDIT, "poisson")
    assert ("fit: 1 steps" in stream.getvalue()) == bool(stream.getvalue()) == (terminal and not patience)


def test_fits_under_another_bar_show_none(monkeypatch):
    stream = screen(monkeypatch, True, 0)
    with progress.progress(1, "study"):
        lr.fit("Cards ~ Age", CREDIT, "poisson")
    assert "study" in stream.getvalue() and "steps" not in stream.getvalue()
