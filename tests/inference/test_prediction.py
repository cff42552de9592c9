"""Predictions, their intervals and marginal effects, against closed forms and simulation."""

import contextlib

import cloudpickle
import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr
from likreg.inference.prediction.distribution import about
from likreg.inference.prediction.intervals import predict_interval
from likreg.inference.prediction.predict import predict


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0.5, 3, 400), "z": rng.normal(size=400), "g": rng.choice(list("abc"), 400)})
    table = table.assign(flag=rng.random(400) < 0.4, t=rng.uniform(1, 2, 400), k=rng.integers(1, 4, 400))
    table["y"] = np.exp(0.3 * table.x + rng.normal(size=400) * np.exp(0.2 * table.z - 1))
    table["count"] = rng.poisson(table.t * np.exp(0.4 * table.x)) * (rng.random(400) < 0.8)
    table["band"] = pd.qcut(table.y, 3, labels=["low", "mid", "high"])
    return table


@lr.family(mu="real", sigma="positive", mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2), support="positive")
def lognormal(y, mu, sigma):
    return lr.dist.normal.logpdf(jnp.log(y), mu, sigma) - jnp.log(y)


def delta_errors(fit, function):
    """Standard errors of a function of `params`, by complex steps."""
    p = fit.params.to_numpy()
    gradient = np.array([np.imag(function(p + 1e-20j * step)) / 1e-20 for step in np.eye(len(p))])
    return np.sqrt(np.einsum("i...,ij,j...->...", gradient, fit.vcov.to_numpy(), gradient))


def test_parameters_and_quantiles(data):
    fit = lr.fit(["y ~ x", "sigma ~ z"], data)
    sigma = np.exp(fit.params["sigma.Intercept"] + fit.params["sigma.z"] * data.z)
    assert_allclose(fit.predict(data, parameter="sigma"), sigma)
    assert_allclose(fit.predict(data, quantile=[0.1, 0.9])[0.9], stats.norm.ppf(0.9, fit.predict(), sigma))
    ols = lr.ols("y ~ x", data)
    assert_allclose(ols.predict(parameter="sigma"), ols.s2**0.5)
    assert_allclose(ols.predict_interval(data[:1], parameter="sigma").iloc[0, 1:], ols.table().iloc[-1, -2:])


def test_incomplete_rows_keep_their_place(data):
    new = pd.DataFrame({"x": [1.0, np.nan, 2.0]}, index=["p", "q", "p"])
    probabilities = lr.fit("band ~ x", data, "ordinal").predict(new)
    assert (list(probabilities.index), list(probabilities)) == (["p", "q", "p"], ["low", "mid", "high"])
    assert_allclose(probabilities.sum(axis=1, skipna=False), [1, np.nan, 1])
    assert lr.ols("y ~ x", data).predict_interval(new[:0]).shape == (0, 3)


def test_a_mean_of_several_parameters_uses_the_delta_method(data):
    fit = lr.fit(["y ~ x", "sigma ~ z"], data, lognormal)
    x, z = data.x[:4].to_numpy(), data.z[:4].to_numpy()
    half = stats.norm.ppf(0.975) * delta_errors(fit, lambda p: p[0] + p[1] * x + np.exp(2 * (p[2] + p[3] * z)) / 2)
    ends = fit.predict_interval(data[:4])
    assert_allclose([ends.conf_low, ends.conf_high], ends.estimate.to_numpy() * np.exp([-half, half]), rtol=1e-8)


def test_two_levels_have_the_intervals_and_effects_of_a_logit(data):
    nominal, binary = (lr.fit("flag ~ x + g", data, family) for family in ("multinomial", "binomial"))
    assert_allclose(nominal.predict_interval().xs(True, axis=1, level=1), binary.predict_interval(), rtol=1e-7)
    assert_allclose(nominal.effects().xs(True, level="level"), binary.effects(), rtol=1e-5)


def test_an_interval_stops_at_the_links_pole(data):
    fit = lr.fit("y ~ x", data, "gamma")
    ends = fit.predict_interval({"x": [-0.999 * fit.coef.Intercept / fit.coef.x]}).iloc[0]
    assert 0 < ends.conf_low < ends.estimate < ends.conf_high == np.inf


def test_what_an_aliased_design_cannot_estimate_is_nan(data):
    some = data[(data.g != "c") | data.flag].assign(twice=lambda d: 2e6 * d.x + 1)
    with pytest.warns(lr.LikregWarning):
        fit = lr.ols("y ~ x + twice + z + g * flag", some)
    new = {
        "x": [1, 1, 1],
        "twice": [2e6 + 1, 2e6 + 100, 2e6 + 1],
        "z": [0, 0, 0],
        "g": list("aac"),
        "flag": [False] * 3,
    }
    assert fit.predict(new).isna().tolist() == [False, True, True]
    assert fit.predict_interval(new, "prediction").conf_low.isna().tolist() == [False, True, True]
    assert fit.predict().notna().all()
    assert list(fit.effects().estimate.dropna().index) == ["z", "g[T.b]"]


@pytest.mark.parametrize(
    ("family", "link", "law", "new"),
    [
        ("gamma", "log", lambda x: stats.gamma(3, scale=np.exp(x) / 3), 2.0),
        ("normal", "log", lambda x: stats.norm(np.exp(2 + x), 1), 1.5),
        ("poisson", "log", lambda x: stats.poisson(np.exp(4 + x)), 3.0),
    ],
)
def test_prediction_intervals_cover_far_from_a_few_rows(family, link, law, new):
    rng, x, covered = np.random.default_rng(1), np.linspace(0, 1, 25), []
    for _ in range(200):
        fit = lr.fit("y ~ x", {"x": x, "y": law(x).rvs(random_state=rng)}, family, link=link)
        low, high = fit.predict_interval({"x": [new]}, "prediction").iloc[0, 1:]
        covered.append(law(new).cdf(high) - law(new).cdf(low - 1e-9))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
def test_a_vague_df_does_not_blow_up_the_interval():
    rng, x = np.random.default_rng(2), np.linspace(0, 1, 100)
    for _ in range(15):
        table = {"x": x, "y": x + rng.normal(size=100)}
        got, exact = (
            lr.fit("y ~ x", table, f).predict_interval({"x": [1]}, "prediction") for f in ("student_t", "normal")
        )
        assert (got.conf_high - got.conf_low)[0] == pytest.approx((exact.conf_high - exact.conf_low)[0], rel=0.1)


def test_dask_tables(data):
    lazy, formula = dd.from_pandas(data, npartitions=3), "count ~ log(x) + g + offset(log(t))"
    fit, on_dask = lr.fit(formula, data, "poisson"), lr.fit(formula, lazy, "poisson")
    assert_allclose(on_dask.predict(lazy).compute(), fit.predict(), rtol=1e-7)
    assert_allclose(fit.predict_interval(lazy, "prediction").compute(), fit.predict_interval(data, "prediction"))
    assert_allclose(on_dask.effects().iloc[:, :2], fit.effects().iloc[:, :2], rtol=1e-6)
    assert_allclose(on_dask.check().table.statistic, fit.check().table.statistic.drop("independence"), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ x * g + I(x^2):z + flag + offset(log(t))", "poisson"),
        ("y ~ bs(x, df=5) * flag + poly(z, 2) + factor(k) + k:t", "normal"),
        ("y ~ ns(x, df=3) + x:log(x) + relevel(g, 'b')", "gamma"),
        (["y ~ x + g", "sigma ~ x + z"], lognormal),
        (["count ~ x + g", "zero ~ z + g"], "zero_inflated_poisson"),
        ("band ~ x * flag", "ordinal"),
        ("band ~ x + g", "multinomial"),
    ],
)
def test_effects_are_average_changes_in_the_prediction(data, formula, family):
    fit = lr.fit(formula, data, family)
    levels = {"a": "a", "b": "b", "c": "c", "True": True, "2": 2, "3": 3}
    first = {"g": "b" if "relevel" in formula else "a", "flag": False, "k": 1}
    effects = fit.effects().estimate
    assert len(effects) and np.isfinite(effects).all()
    for label in effects.index.get_level_values(0).unique():
        name, _, level = label.rstrip("]").partition("[T.")
        low, high, step = (first[name], levels[level], 1) if level else (data[name] - 1e-6, data[name] + 1e-6, 2e-6)
        want = (fit.predict(data.assign(**{name: high})) - fit.predict(data.assign(**{name: low}))).mean() / step
        assert_allclose(effects[label], want, rtol=1e-5, atol=1e-8, err_msg=label)


def test_errors_of_effects_follow_the_covariance(data):
    fit = lr.fit(["y ~ log(x) + flag", "sigma ~ x"], data, lognormal).with_cov("HC0")
    x = data.x.to_numpy()

    def mean(p, flag):
        return np.exp(p[0] + p[1] * np.log(x) + p[2] * flag + np.exp(2 * (p[3] + p[4] * x)) / 2)

    def effects(p):
        slope = mean(p, data.flag.to_numpy()) * (p[1] / x + p[4] * np.exp(2 * (p[3] + p[4] * x)))
        return np.array([slope.mean(), (mean(p, 1) - mean(p, 0)).mean()])

    assert_allclose(fit.effects().estimate, effects(fit.params.to_numpy()), rtol=1e-7)
    assert_allclose(fit.effects().std_error, delta_errors(fit, effects), rtol=1e-6)
    assert list(fit.effects(parameter="sigma").index) == ["x"]


def test_effects_of_a_matrix_are_those_of_its_formula(data):
    X = np.column_stack([np.ones(400), data.x, data.z])
    assert_allclose(lr.fit(X, data.flag, "binomial").effects(), lr.fit("flag ~ x + z", data, "binomial").effects())


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_effects_are_free_of_units_and_exact_near_a_pole(data, unit):
    table = data.assign(x=np.exp(6 * data.z) * unit)
    fit = lr.ols("y ~ log(x)", table)
    assert fit.effects().estimate["x"] == pytest.approx(fit.coef.iloc[1] * (1 / table.x).mean(), rel=1e-7, abs=0)


@pytest.mark.parametrize("low", [0, 1e-13])
@pytest.mark.parametrize(
    ("term", "slope"), [("asinh(x)", lambda x: 1 / np.hypot(1, x)), ("log(1 + x)", lambda x: 1 / (1 + x))]
)
def test_effects_of_amounts_with_zeros_beside_millions(data, term, slope, low):
    table = data.assign(x=np.where(data.flag, low, np.exp(10 + 3 * data.z)))
    fit, curve = lr.ols(f"y ~ {term}", table), lr.ols(f"y ~ a + b * {term}", table, start={"a": 0, "b": 1})
    want = np.array([fit.coef.iloc[1], fit.se.iloc[1]]) * slope(table.x).mean()
    for each in (fit, curve):
        assert_allclose(each.effects().loc["x", ["estimate", "std_error"]], want, rtol=1e-6)


@pytest.mark.parametrize("term", ["bs(x, 6)", "ns(x, 4)", "bs(x, 4, degree=1)"])
def test_effects_of_a_spline_that_is_a_line_over_many_orders_of_magnitude(data, term):
    x = np.exp(8 * data.z)
    table = pd.DataFrame({"x": np.tile(x, 2), "y": np.r_[3 * x + 1e3, 3 * x - 1e3]})
    fit = lr.ols(f"y ~ {term}", table).effects().loc["x"]
    assert abs(fit.estimate - 3) < 1e-6 * fit.std_error + 1e-6


def test_the_effect_of_a_broken_line_takes_both_sides_of_a_knot():
    table = {"x": [0, 0, 1, 1, 2, 2], "y": [-0.1, 0.1, 0.9, 1.1, 3.9, 4.1]}
    for term in ("bs(x, knots=1, degree=1)", "x + pmax(x, 1)"):
        assert lr.ols(f"y ~ {term}", table).effects().estimate["x"] == pytest.approx((1 + 2 + 3) / 3)


def test_effects_at_the_edge_of_a_domain_and_of_steps(data):
    table = data.assign(k=data.k - 1)
    fit = lr.ols("y ~ I(k^1.5) + I(z > 0)", table)
    assert_allclose(fit.effects().estimate, [fit.coef.iloc[1] * 1.5 * np.sqrt(table.k).mean(), fit.coef.iloc[2]], 1e-3)
    assert list(fit.effects().index) == ["k", "I(z > 0)[T.True]"]
    with pytest.warns(lr.LikregWarning, match="k has no average effect"):
        assert lr.ols("y ~ sqrt(k) + x", table).effects().estimate.isna().tolist() == [True, False]


def test_refusals_say_what_to_do(data):
    fit = lr.ols("y ~ x", data, weights="t")
    free = lr.mle(lambda p, y: -((y - p["m"]) ** 2), {"m": 0.0}, [1.0, 2.0])
    for call, message in [
        (lambda: fit.predict(parameter="sd"), "'sigma'"),
        (lambda: fit.predict(quantile=95), "between 0 and 1"),
        (lambda: fit.predict_interval({"x": [1]}, "prediction"), "'t'"),
        (lambda: fit.predict_interval(data, "tolerance"), "'confidence'"),
        (lambda: lr.fit("count ~ x", data, "quasipoisson").predict_interval(data, "prediction"), "quasi"),
        (free.predict, "lr.family"),
    ]:
        with pytest.raises(lr.LikregError, match=message):
            call()


@pytest.mark.parametrize("by_matrix", [False, True])
def test_columns_that_sum_to_a_constant_are_aliased_with_cut_points(by_matrix):
    credit = lr.datasets.credit()
    table = (
        credit[["Income"]].join(pd.get_dummies(credit.Ethnicity, dtype=float).set_axis([*"abc"], axis=1)).assign(k=2.0)
    )
    y = pd.qcut(credit.Balance, 3, labels=False)
    with pytest.warns(lr.LikregWarning, match="estimated for c, k:"):
        fit = lr.fit(table, y, "ordinal") if by_matrix else lr.fit("y ~ .", table.assign(y=y), "ordinal")
    want = lr.fit("y ~ Income + a + b", table.assign(y=y), "ordinal")
    assert_allclose(fit.table().drop(["c", "k"]), want.table(), rtol=1e-6)
    assert_allclose(fit.predict(table), want.predict(table), rtol=1e-7)
    assert fit.predict(table.assign(c=0.5)).isna().all(axis=None)
    effects = fit.effects()
    assert_allclose(effects.loc["Income"], want.effects().loc["Income"], rtol=1e-5)
    assert effects.loc["a"].estimate.isna().all()
    assert_allclose(fit.anova().loc["Income"], want.anova().loc["Income"], rtol=1e-6)


def test_a_fixed_parameter_may_identify_columns_that_sum_to_a_constant():
    credit = lr.datasets.credit()
    table = credit.assign(y=pd.qcut(credit.Balance, 3, labels=False), a=credit.Age > 50, b=credit.Age <= 50)
    table = table.astype({"a": float, "b": float})
    want = lr.fit("y ~ Income + a", table, "ordinal").loglik
    for label in ("0|1", "a", "b"):
        assert lr.fit("y ~ Income + a + b", table, "ordinal", fixed={label: 0}).loglik == pytest.approx(want)
    with pytest.warns(lr.LikregWarning, match="estimated for b"):
        with pytest.raises(lr.DataError, match="Intercept cannot be fixed, as an aliased column depends on it"):
            lr.fit("y ~ Income + a + b", table, fixed={"Intercept": 0})
        assert lr.fit("y ~ Income + a + b", table, fixed={"Income": 0}).loglik == pytest.approx(
            lr.fit("y ~ a", table).loglik
        )


@pytest.mark.parametrize("has_intercept", [False, True])
def test_a_family_without_an_intercept_keeps_the_columns_that_it_cannot_absorb(has_intercept):
    @lr.categorical(intercept=False, absorption=-1 if has_intercept else 0)
    def pair(levels, link):
        @lr.family(
            eta="real", **({"shift": "real"} if has_intercept else {}), mean=lambda **p: link.inverse(sum(p.values()))
        )
        def density(y, **p):
            return lr.dist.binomial.logpdf(y, link.inverse(sum(p.values())))

        return density

    credit = lr.datasets.credit()
    table = credit.assign(a=1.0 * (credit.Age > 50), b=1.0 * (credit.Age <= 50))
    with pytest.warns(lr.LikregWarning, match="estimated for eta.b") if has_intercept else contextlib.nullcontext():
        fit = lr.fit("Married ~ Income + a + b", table, pair)
    assert fit.loglik == pytest.approx(lr.fit("Married ~ Income + a", table, "binomial").loglik)


@pytest.mark.parametrize(
    ("make", "parameter"),
    [
        (lambda table: lr.ols("y ~ ns(x, 3) + scale(z) * g", table, weights="t"), "sigma"),
        (lambda table: lr.fit("y ~ poly(x, 2) + g", table, "gamma"), None),
        (lambda table: lr.fit("count ~ x + g + offset(log(t))", table, "negative_binomial"), "theta"),
    ],
)
def test_a_fitted_model_has_no_rows_and_predicts_the_same(data, make, parameter):
    fit, new = make(data.sample(20_000, replace=True, random_state=0)), data[:7]
    saved = cloudpickle.dumps((fit._model, fit._covariance))
    assert len(saved) < 20_000  # less than a byte a row
    model, covariance = cloudpickle.loads(saved)
    for options in ({}, {"parameter": parameter}):
        assert_allclose(predict(model, new, **options), fit.predict(new, **options), rtol=1e-12, equal_nan=False)
    deciles = predict(about(model, [0.1, 0.9]), new)
    assert_allclose(deciles, fit.predict(new, quantile=[0.1, 0.9]), rtol=1e-12, equal_nan=False)
    for kind in ("confidence", "prediction"):
        found = predict_interval(model, covariance, new, kind)
        assert_allclose(found, fit.predict_interval(new, kind), rtol=1e-12, equal_nan=False)
    with pytest.raises(lr.DataError, match="does not hold the rows"):
        predict(model, None)
