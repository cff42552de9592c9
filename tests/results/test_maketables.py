"""Fits as tables in maketables and in notebooks."""

import maketables

import likreg as lr

CREDIT = lr.datasets.credit()
FORMULA = "Balance ~ Limit + Student"


def test_notebook_html_escapes_labels():
    html = lr.ols("y ~ g", {"y": [1, 2, 4, 7], "g": ["!", "<b>"] * 2})._repr_html_()
    assert "<table" in html and "g[T.&lt;b&gt;]" in html and "<b>" not in html


def test_maketables():
    linear = lr.ols(FORMULA, CREDIT).with_cov("HC1")
    counts = [lr.fit("Cards ~ Limit", CREDIT, family) for family in ("poisson", "quasipoisson")]
    latex = maketables.ETable([linear, *counts]).make(type="tex")
    for part in ("Balance", "404.404", f"{linear.se.iloc[2]:.3f}", "400", "0.812", f"{counts[0].loglik:.3f}", "HC1"):
        assert part in latex
