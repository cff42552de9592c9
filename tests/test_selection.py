"""best_subset against fitting every subset, and compare's tables."""

import io
import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import likreg as lr
from likreg.selection import search as subsets

CREDIT = lr.datasets.credit()


def made_up(n=90, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "my d"])
    d = d.assign(g=rng.choice(list("pqr"), n), h=rng.choice(list("uv"), n), w=rng.integers(1, 4, n), twice=2 * d.a)
    mean = 0.5 * d.a + 0.3 * d.b + 0.6 * d.a * (d.g == "q")
    return d.assign(y=mean + rng.normal(size=n), k=rng.poisson(np.exp(mean)))


def every_subset(start, terms, fit):
    def is_whole(chosen):
        return all(t in chosen for t in terms for big in chosen if set(t.split(":")) < set(big.split(":")))

    with warnings.catch_warnings(action="ignore"):
        picks = [pick for size in range(len(terms) + 1) for pick in itertools.combinations(terms, size)]
        return {pick: fit(" + ".join([start, *pick])) for pick in picks if is_whole(pick)}


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize(
    ("start", "terms", "options"),
    [
        ("y ~ 1", ["a", "b", "g", "h", "a:g", "g:h"], {}),
        ("y ~ offset(c)", ["a", "poly(b, 2)", "g", "(c > 0)"], {"weights": "w"}),
        ("y ~ 1", ["a", "twice", "b", "c"], {"freq_weights": "w"}),
        ("y ~ 0", ["a", "b", "g"], {}),
        ("y ~ 0", ["a", "g", "h"], {}),
        ("y ~ 1", ["b", "a:g", "g:h"], {}),
        ("k ~ 1", ["a", "b", "c", "g", "h", "a:g"], {"family": "poisson"}),
        ("h ~ 1", ["a", "twice", "g", "b"], {"family": "binomial", "link": "probit"}),
    ],
)
def test_the_search_is_exhaustive(start, terms, options, criterion):
    d = made_up()
    fits = every_subset(start, terms, lambda formula: lr.fit(formula, d, **options))
    found = lr.best_subset(" + ".join([start, *terms]), d, criterion=criterion, **options)
    best = [
        min(getattr(f, criterion) for pick, f in fits.items() if len(pick) == size) for size in range(len(terms) + 1)
    ]
    np.testing.assert_allclose(found.table[criterion], best, rtol=1e-9)
    assert getattr(found.fit, criterion) == pytest.approx(min(best), rel=1e-9)
    assert found.terms == found.table.terms[found.table[criterion].round(6).idxmin()]


def test_batches_change_nothing(monkeypatch):
    whole = lr.best_subset("Balance ~ .", CREDIT).table
    monkeypatch.setattr(subsets, "_BATCH", 200)
    pd.testing.assert_frame_equal(lr.best_subset("Balance ~ .", CREDIT).table, whole)


def test_twenty_terms():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(3000, 20)) + 1e6, columns=[f"x {j}" for j in range(20)])
    found = lr.best_subset("y ~ .", d.assign(y=d["x 3"] - d["x 17"] + 1e-3 * d["x 9"] + 1e-4 * rng.normal(size=3000)))
    assert found.terms == ("x 3", "x 9", "x 17")
    assert found.table.bic.min() == pytest.approx(found.fit.bic, rel=1e-6)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, lambda d: d.to_dict("list")])
def test_all_models_use_the_same_rows(kind):
    d = made_up()
    d.loc[:9, "c"] = np.nan
    found = lr.best_subset("y ~ a + c", kind(d), weights=d.w.tolist())
    assert found.terms == ("a",) and "10 rows dropped" in repr(found.fit)
    np.testing.assert_allclose(found.fit.params, lr.fit("y ~ a", d.dropna(), weights="w").params)


def test_a_later_formula_stays():
    found = lr.best_subset(["y ~ a + c", "sigma ~ b"], made_up())
    assert list(found.fit.params.index) == ["Intercept", "a", "sigma.Intercept", "sigma.b"]
    assert "Best by BIC, on 90 observations: a" in repr(found)


def test_refusals():
    wide = pd.DataFrame(np.random.default_rng(0).poisson(3, (600, 26))).add_prefix("x")
    with pytest.raises(lr.DataError, match="25 candidate terms"):
        lr.best_subset("x0 ~ .", wide)
    with pytest.raises(lr.DataError, match="16 candidate terms"):
        lr.best_subset("x0 ~ .", wide.iloc[:, :17], "poisson")
    with pytest.raises(lr.DataError, match="past the limit"):
        lr.best_subset("x0 ~ " + " + ".join(f"factor(x{j})" for j in range(1, 24)), wide)
    with pytest.raises(lr.DataError, match="no likelihood"):
        lr.best_subset("x0 ~ x1", wide, "quasipoisson")
    with pytest.raises(lr.DataError, match="'aic', 'bic'"):
        lr.best_subset("x0 ~ x1", wide, criterion="cp")


def test_compare_states_each_covariance():
    small, large = lr.ols("Balance ~ Limit", CREDIT), lr.fit("Balance ~ Limit + Student", CREDIT).with_cov("HC1")
    both = lr.compare({"small": small, "large": large})
    for text in (repr(both), both.to_html(), both.to_latex(), both.to_markdown()):
        assert all(part in text for part in ("404.4", "HC1", "classical", f"{large.aic:.2f}"))
    saved = pd.read_csv(io.StringIO(both.to_csv()), index_col=[0, 1])
    np.testing.assert_allclose(saved.std_error["large"], large.se, rtol=1e-12)
    assert saved.covariance["large"].str.contains("HC1").all()


@pytest.mark.parametrize(
    ("formula", "rows", "reason"),
    [
        ("Rating ~ Age", slice(1, None), r"different rows (399 and 400"),
        ("log(Rating) ~ Age", slice(None), "different responses (log(Rating) and Rating)"),
        ("Rating ~ Age", [0, *range(399)], "different rows"),
    ],
)
def test_criteria_are_shown_only_where_they_compare(formula, rows, reason):
    one, other = lr.ols(formula, CREDIT.iloc[rows]), lr.ols("Rating ~ Limit", CREDIT)
    text = repr(lr.compare({"one": one, "other": other}))
    assert reason in text and f"{one.aic:.2f}" not in text and f"{other.loglik:.2f}" not in text


def test_compare_takes_any_kind_of_fit():
    free = lr.mle(
        lambda p, y: lr.dist.poisson.logpdf(y, p["rate"]), {"rate": 1.0}, CREDIT.Cards, constraints={"rate": "positive"}
    )
    fits = {family: lr.fit("Cards ~ Age", CREDIT, family) for family in ("poisson", "quasipoisson")}
    assert f"{free.aic:.2f}" in repr(lr.compare({"free": free, **fits}))
    with pytest.raises(lr.DataError, match="dict of fits"):
        lr.compare([free.table()])


def test_labels_stay_text():
    d = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, 7], "g": ["!", "<b>", "50%|_"] * 2})
    table = lr.compare({"=1+1": lr.ols("y ~ g", d), "<i>\\x": lr.ols("y ~ 1", d)})
    assert "&lt;b&gt;" in table.to_html() and "<b>" not in table.to_html() and "<i>" not in table.to_html()
    assert (
        r"50\%\textbar{}\_" in table.to_latex() and r"\textless{}i\textgreater{}\textbackslash{}x" in table.to_latex()
    )
    assert r"50%\|\_" in table.to_markdown() and "<b>" not in table.to_markdown()
    assert "\n'=1+1,Intercept," in table.to_csv()


@pytest.mark.parametrize("name", ["Sale Price", "=y%", "2020", ".5", "TRUE", "Intercept", "a.b"])
def test_best_subset_takes_any_name_on_either_side(name):
    credit = lr.datasets.credit()[["Balance", "Limit", "Cards", "Student"]]
    want = lr.best_subset("Balance ~ .", credit).fit.loglik
    assert lr.best_subset(f"`{name}` ~ .", credit.rename(columns={"Balance": name})).fit.loglik == pytest.approx(want)
    for right in (".", f"I(`{name}`) + Cards + Student", f"`{name}` + Cards + Student + offset(0 * `{name}`)"):
        found = lr.best_subset(f"Balance ~ {right}", credit.rename(columns={"Limit": name}))
        assert found.fit.loglik == pytest.approx(want)
