"""Studies of plain functions, of several sample sizes, and of profile intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likreg as lr


def draw(rng, n=12):
    x = rng.normal(size=n)
    return {"x": x, "y": 1 + 2 * x + rng.normal(size=n)}


OLS = lr.ols("y ~ x", draw(np.random.default_rng(0)))


def slope(data):
    return {"x": np.polyfit(data["x"], data["y"], 1)[0]}


def test_a_function_may_return_a_fit_a_dict_or_a_table():
    functions = {
        "fit": lambda data: lr.ols("y ~ x", data),
        "dict": slope,
        "series": lambda data: pd.Series(slope(data)),
        "table": lambda data: lr.ols("y ~ x", data).table(),
    }
    study = lr.study({"OLS": OLS} | functions, draw, {"x": 2}, reps=60, seed=1)
    table = study.table(0.5).droplevel("parameter")
    np.testing.assert_allclose(table.rmse, table.rmse["OLS"])
    np.testing.assert_allclose(table.loc["fit"], table.loc["OLS"])
    assert table.coverage[["dict", "series"]].isna().all()
    z = (study.estimates["OLS", "x"] - 2) / study.std_errors["OLS", "x"]
    assert table.coverage["table"] == (z.abs() < stats.norm.ppf(0.75)).mean()


def test_a_function_gets_a_row_of_given_responses():
    responses = np.random.default_rng(0).normal(size=(70, 9))
    study = lr.study({"median": lambda y: y.sort() or {"centre": y[4]}}, responses)
    np.testing.assert_array_equal(study.estimates["median", "centre"], np.median(responses, axis=1))
    assert (np.diff(responses) < 0).any()


def test_a_function_that_raises_fails_and_its_first_error_is_shown():
    seen = []

    def fussy(data):
        seen.append(data["x"][0] > 0)
        if seen[-1]:
            raise ValueError(f"<no> {sum(seen)}")
        return slope(data)

    with pytest.warns(lr.LikregWarning, match="ValueError: <no> 1 "), pytest.warns(match="ZeroDivisionError"):
        study = lr.study({"fussy": fussy, "never": lambda data: 1 / 0, "OLS": OLS}, draw, {"x": 2}, reps=60, seed=1)
    assert study.table().failed.tolist() == [sum(seen), 60, 0]
    assert study.errors["fussy"] == f"ValueError: <no> 1 (replicate {seen.index(True)})"
    assert study.errors["fussy"] in repr(study) and "&lt;no&gt; 1" in study._repr_html_()
    assert study.plot().axes


def test_labels_may_come_and_go():
    study = lr.study({"f": lambda data: {"a": 1.0, "b": np.nan} if data["x"][0] > 0 else {"b": 3.0}}, draw, reps=30)
    table = study.table().loc["f"].sort_index()
    assert table["mean"].tolist() == [1, 3] and table.failed.sum() == 30


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_a_function_cannot_spoil_the_table(kind):
    def vandal(data):
        data["y"] *= 0
        del data["x"]
        return {"x": 0}

    options = {"responses": lambda rng: kind(draw(rng)), "reps": 30, "seed": 3}
    study = lr.study({"vandal": vandal, "OLS": OLS, "slope": slope}, **options)
    pd.testing.assert_frame_equal(study.estimates["OLS"], lr.study({"OLS": OLS}, **options).estimates["OLS"])
    np.testing.assert_allclose(study.estimates["slope", "x"], study.estimates["OLS", "x"])


@pytest.fixture(scope="module")
def sized():
    fits = {"OLS": OLS, "slope": slope}
    return lr.study(fits, draw, {"x": 2, "sigma": 1}, sizes=[80, 10], reps=1000, seed=1)


def test_sizes(sized):
    table = sized.table()
    assert table.index.names == ["n", "estimator", "parameter"] == sized.estimates.columns.names
    for n in (10, 80):
        row = table.loc[n, "OLS", "x"]
        assert abs(row.rmse - (n - 3) ** -0.5) < 3 * row.rmse_mcse and abs(row.coverage - 0.95) < 3 * row.coverage_mcse
    one = lr.study({"OLS": OLS}, lambda rng: draw(rng, 10), reps=70, seed=1)
    np.testing.assert_allclose(one.estimates["OLS"], sized.estimates.xs((10, "OLS"), axis=1)[:70])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(sized)).table(), table)


def test_error_against_n_beside_the_bound(sized):
    bounds = sized.cramer_rao()
    np.testing.assert_allclose(bounds.xs(("OLS", "sigma"), level=[1, 2]), [160**-0.5, 20**-0.5])
    np.testing.assert_allclose(bounds.xs(("OLS", "x"), level=[1, 2]), [80**-0.5, 10**-0.5], rtol=0.06)
    assert bounds.xs("slope", level="estimator").isna().all()
    (ax,) = sized.plot("rmse", parameters="x").axes
    dashed = next(line for line in ax.lines if line.get_linestyle() == "--")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[n, sized.table().rmse[n, "OLS", "x"]] for n in (10, 80)])
    np.testing.assert_allclose(dashed.get_ydata(), [bounds[n, "OLS", "x"] for n in (10, 80)])
    wide, narrow = (np.ptp(sized.plot("x", n=n).axes[0].get_xlim()) for n in (10, None))
    assert wide > 2 * narrow


def test_the_bound_of_a_free_form_likelihood():
    def loglik(p, y):
        return lr.dist.log(p["rate"]) - p["rate"] * y

    fit = lr.mle(loglik, {"rate": 1.0}, np.ones(25), constraints={"rate": "positive"})
    options = {"labels": {"ML": {"rate": "r"}}, "sizes": [25], "reps": 100, "seed": 1}
    study = lr.study({"ML": fit}, lambda rng, n: rng.exponential(1 / 3, n), {"r": 3}, **options)
    assert study.cramer_rao().item() == pytest.approx(3 / 5, rel=0.04)


def test_the_bound_of_a_likelihood_with_a_kink():
    fit = lr.fit("y ~ 1", {"y": np.arange(51.0)}, "laplace")
    study = lr.study(
        {"LAD": fit},
        lambda rng, n: {"y": rng.laplace(0, 2, n)},
        {"Intercept": 0, "scale": 2},
        sizes=[25],
        reps=8,
        seed=1,
    )
    assert study.cramer_rao()[25, "LAD", "Intercept"] == pytest.approx(2 / 5, rel=0.03)


def test_a_parameter_may_be_called_rmse():
    assert (
        lr.study({"f": lambda data: {"rmse": data["x"][0]}}, draw, reps=9).plot("rmse").axes[0].get_ylabel()
        == "density"
    )


def test_coverage_of_profile_intervals():
    def fitter(y):
        return lr.fit("y ~ x", {"x": np.linspace(-1, 1, 8), "y": y}, "poisson")

    responses, truth = np.random.default_rng(1).poisson(1.0, (25, 8)), {"Intercept": 0, "slope": 0}
    responses[:, [0, -1]] += responses.sum(axis=1, keepdims=True) < 4
    fits, labels = {"fit": fitter(responses[0]), "function": fitter}, dict.fromkeys(["fit", "function"], {"x": "slope"})
    remaining = iter(responses)
    given = lr.study(fits, responses, truth, labels=labels, intervals="profile")
    drawn = lr.study(
        {"fit": fits["fit"]},
        lambda rng: {"x": np.linspace(-1, 1, 8), "y": next(remaining)},
        {"Intercept": 0, "x": 0},
        reps=25,
        intervals="profile",
    )
    for level in (0.3, 0.8):
        ends = [fitter(y).confint("profile", level) for y in responses]
        expected = np.mean([(each.conf_low <= 0) & (each.conf_high >= 0) for each in ends], axis=0)
        np.testing.assert_allclose([*given.table(level).coverage, *drawn.table(level).coverage], np.tile(expected, 3))


@pytest.mark.parametrize(
    ("fits", "options", "message"),
    [
        ({"f": lambda data: 1.0}, {}, "must return a Fit"),
        ({"f": lambda data: {"x": [1, 2]}}, {}, "one number for each label"),
        ({"f": lambda data: {"b": 1}, "OLS": OLS}, {"truth": {"x": 2}}, "f estimates nothing that is in truth"),
        ({"f": slope}, {"truth": {"x": 2, "y": 1}}, "Unknown parameter 'y'"),
        ({"OLS": OLS}, {"sizes": [5, 5]}, "distinct positive whole"),
        ({"OLS": OLS}, {"sizes": [5], "responses": lambda rng: draw(rng)}, r"draw\(rng, n\)"),
        ({"OLS": OLS}, {"intervals": "exact"}, "Unknown intervals"),
        ({"OLS": OLS}, {"intervals": "profile"}, "needs truth"),
        ({"OLS": OLS.with_cov("HC3")}, {"intervals": "profile", "truth": {"x": 2}}, "robust"),
    ],
)
def test_refusals_come_early(fits, options, message):
    with pytest.raises(lr.LikregError, match=message):
        lr.study(fits, **{"responses": draw, "reps": 10**5} | options)
