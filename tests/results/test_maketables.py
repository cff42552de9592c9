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


def test_the_covariance_is_named_without_the_special_characters_of_latex():
    table = CREDIT.assign(age_in_years=CREDIT.Age)
    fits = [lr.fit(FORMULA, table), lr.ols(FORMULA, table).with_cov("cluster", by="age_in_years")]
    latex = maketables.ETable(fits).make(type="tex")
    line = next(line for line in latex.splitlines() if "RSS" in line)
    assert "age in years" in line and not set(line) & set("^_")
