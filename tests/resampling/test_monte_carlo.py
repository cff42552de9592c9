"""Monte Carlo studies, against exact sampling theory."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likreg as lr

N, REPS = 10, 20_000
X = np.linspace(0, 1, N)
RESPONSES = 1 + 2 * X + np.random.default_rng(3).normal(size=(REPS, N))
OLS = lr.ols("y ~ x", {"x": X, "y": RESPONSES[0]})
SD = 1 / np.sqrt(N * X.var())


@pytest.fixture(scope="module")
def study():
    ml = lr.fit("y ~ x", {"x": X, "y": RESPONSES[0]})
    return lr.study({"OLS": OLS, "Wald": ml.with_cov("observed")}, RESPONSES, {"x": 2, "sigma": 1})


def test_every_measure_is_within_its_error_of_theory(study):
    table, t, mean_s = study.table(0.9), stats.t(N - 2), stats.chi.mean(N - 2) / np.sqrt(N - 2)
    power = stats.nct(N - 2, 2 / SD)
    theory = {
        ("OLS", "x"): {"bias": 0, "sd": SD, "rmse": SD, "mean_std_error": SD * mean_s, "coverage": 0.9}
        | {"rejection": power.sf(t.ppf(0.95)) + power.cdf(t.ppf(0.05))},
        ("OLS", "sigma"): {"bias": mean_s - 1, "rmse": np.sqrt(2 - 2 * mean_s)},
        ("Wald", "x"): {"coverage": 2 * t.cdf(stats.norm.ppf(0.95) * np.sqrt(0.8)) - 1},
        ("Wald", "sigma"): {"bias": mean_s * np.sqrt(0.8) - 1},
    }
    assert table.index.tolist() == list(theory)
    for row, measures in theory.items():
        for name, value in measures.items():
            assert abs(table.loc[row, name] - value) < 3.5 * table.loc[row, f"{name}_mcse"], (row, name)
    assert np.isnan(table.rejection["OLS", "sigma"])


def test_monte_carlo_errors_match_theory(study):
    errors = study.table().loc["OLS", "x"][["bias_mcse", "sd_mcse", "rmse_mcse", "coverage_mcse"]]
    np.testing.assert_allclose(errors * np.sqrt(REPS), [SD, SD / 2**0.5, SD / 2**0.5, (0.95 * 0.05) ** 0.5], rtol=0.05)


def test_every_replicate_is_kept(study):
    np.testing.assert_allclose(study.estimates["Wald", "x"], np.polyfit(X, RESPONSES.T, 1)[0], atol=1e-9)
    assert study.std_errors.shape == study.estimates.shape == (REPS, 6)
    copy = study.estimates
    copy.iloc[:] = 0
    assert study.estimates["OLS", "x"].mean() > 1


def test_a_study_in_which_everything_fails():
    fit = lr.fit("y ~ x", {"x": X, "y": np.arange(N) % 2}, "binomial")
    study = lr.study({"ML": fit}, [X > 0.5] * 2, {"x": 0})
    row = study.table().loc["ML", "x"]
    assert row.failed == 2 and row[["bias", "sd", "rmse", "coverage"]].isna().all()
    assert "no finite estimates" in study.plot().axes[0].texts[0].get_text()


def draw(rng):
    x = rng.normal(size=30)
    return pd.DataFrame(
        {"x": x, "w": rng.integers(1, 4, 30), "id": np.arange(30) // 2, "y": rng.poisson(np.exp(1 + x))}
    )


FITTERS = {
    "ols": lambda d: lr.ols("y ~ scale(x)", d, weights="w").with_cov("cluster", by="id"),
    "fixed": lambda d: lr.fit("y ~ x + w", d, "poisson", link="log", freq_weights="w", fixed={"w": 0.1}),
    "firth": lambda d: lr.fit("y ~ x", d, "poisson", firth=True),
    "mle": lambda d: lr.mle(lambda p, d: -((d["y"] - p["b"] * d["x"]) ** 2), {"b": 0.0}, d).with_cov("HC0"),
}


def test_drawn_tables_are_fitted_with_each_fits_options():
    tables, fits = [], {name: fitter(draw(np.random.default_rng(0))) for name, fitter in FITTERS.items()}
    study = lr.study(fits, lambda rng: tables.append(draw(rng)) or tables[-1], reps=3, seed=1)
    for name, fitter in FITTERS.items():
        np.testing.assert_allclose(study.estimates[name], [fitter(table).params for table in tables], rtol=1e-8)
        np.testing.assert_allclose(study.std_errors[name], [fitter(table).se for table in tables], rtol=1e-7)
    pd.testing.assert_frame_equal(lr.study(fits, draw, reps=2, seed=1).estimates, study.estimates[:2])


def test_a_drawn_table_chooses_its_own_branch_of_an_inverse_link():
    x = np.linspace(0, 1, 50)
    positive = {"x": x, "y": 1 / (1 + x) + np.sin(40 * x) / 20}
    negative = {"x": x, "y": -positive["y"]}
    fit = lr.fit("y ~ x", positive, link="inverse")
    study = lr.study({"a": fit}, lambda _: negative, reps=2)
    np.testing.assert_allclose(study.estimates["a"].iloc[0], fit.params * [-1, -1, 1], rtol=1e-7)


def test_drawn_arrays():
    def pair(rng):
        X = rng.normal(size=(8, 2))
        return X, X @ [1.0, 2.0]

    estimates = lr.study({"OLS": lr.ols(*pair(np.random.default_rng(0)))}, pair, reps=3).estimates
    np.testing.assert_allclose(estimates.iloc[:, :2], [[1, 2]] * 3)


def test_a_table_without_some_level_fails_rather_than_change_the_contrast():
    tables = iter([{"g": list(levels), "y": [1, 2, 4, 8, 3, 7]} for levels in ("aabbcc", "bbbccc", "abcabc")])
    study = lr.study({"OLS": lr.ols("y ~ g", next(tables))}, lambda rng: next(tables), reps=2)
    assert study.estimates["OLS", "g[T.c]"].isna().tolist() == [True, False]


def test_plot(study):
    figure = study.plot()
    assert [ax.get_xlabel() for ax in figure.axes] == ["estimate of x", "estimate of sigma"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["OLS", "Wald", "normal theory", "truth"]
    grid, density = figure.axes[0].lines[0].get_data()
    assert grid[density.argmax()] == pytest.approx(2, abs=0.02)
    assert density.max() == pytest.approx(stats.norm.pdf(0, scale=study.std_errors["OLS", "x"].median()), rel=1e-3)
    assert study.plot("Intercept", ax=figure.axes[1]) is figure


def test_names_stay_text_in_html():
    assert "&lt;b&gt;" in lr.study({"<b>": OLS}, RESPONSES[:5])._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lr.study([OLS], RESPONSES), "dict that names"),
        (lambda: lr.study({"a": OLS}, RESPONSES[0]), "row for each replicate"),
        (lambda: lr.study({"a": OLS}, RESPONSES[:3].T), r"\(reps, 10\)"),
        (lambda: lr.study({"a": OLS}, [["no"] * N]), "must be numbers"),
        (lambda: lr.study({"a": OLS}, [X, np.where(X > 0.5, np.nan, X)]), r"responses\[1, 5\] is nan"),
        (lambda: lr.study({"a": lr.fit("y ~ 1", {"y": [1, 2]}, "poisson")}, [[1, 2], [1, -1]]), "whole numbers"),
        (lambda: lr.study({"a": OLS}, RESPONSES, {"sigm": 1}), "Did you mean 'sigma'"),
        (lambda: lr.study({"a": OLS}, RESPONSES, [1, 2]), "truth must map"),
        (lambda: lr.study({"a": OLS}, RESPONSES, seed=1), "go with a function"),
        (lambda: lr.study({"a": OLS}, draw), "reps must be"),
        (lambda: lr.study({"a": OLS}, lambda rng: {"x": X}, reps=10**6), "no column 'y'"),
        (lambda: lr.study({"a": lr.ols("y ~ 1", {"y": X}, weights=X + 1)}, draw, reps=2), "column's name"),
        (lambda: lr.study({"a": OLS}, RESPONSES[:3]).plot("z"), "Unknown parameter"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lr.LikregError, match=message):
        call()


def test_an_estimator_with_other_labels_is_refused_until_they_are_renamed():
    ml = lr.mle(lambda p, y: -((y - p["b"][0] - p["b"][1] * X) ** 2) / 2, {"b": [0.0, 0.0]}, RESPONSES[0])
    arguments = {"OLS": OLS, "ML": ml}, RESPONSES[:20], {"x": 2}
    with pytest.raises(lr.DataError, match=r"ML estimates nothing that is in truth: its labels are 'b\[0\]'"):
        lr.study(*arguments)
    study = lr.study(*arguments, labels={"ML": {"b[1]": "x"}})
    assert list(study.table().index) == [("OLS", "x"), ("ML", "x")]
    np.testing.assert_allclose(study.estimates["ML", "x"], study.estimates["OLS", "x"], atol=1e-6)
    for labels, message in [
        ({"b[1]": "x"}, "each estimator's new labels"),
        ({"MLE": {"b[1]": "x"}}, "Did you mean 'ML'"),
        ({"ML": {"b[2]": "x"}}, "Unknown parameter of ML"),
        ({"ML": {"b[0]": "x", "b[1]": "x"}}, "two parameters called 'x'"),
    ]:
        with pytest.raises(lr.DataError, match=message):
            lr.study(*arguments, labels=labels)
