"""Nonlinear formulas, against R's nls, SciPy, and the linear models that some curves are."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr
from likreg.formula import arithmetic
from likreg.formula.expressions import evaluate
from likreg.formula.nonlinear import curve_of
from likreg.formula.parser import parse
from likreg.tables.model_frame import Frame

RATES = [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200, 67, 51, 84, 86, 98, 115, 131, 124, 144, 158, 160]
ENZYME = pd.DataFrame({"conc": np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1] * 2, 2)[:-1], "rate": RATES})
ENZYME = ENZYME.assign(state=["treated"] * 12 + ["untreated"] * 11, w=1 / ENZYME.conc, times=np.arange(23) % 3 + 1)
CURVE, START = "rate ~ Vm * conc / (K + conc)", {"Vm": 1, "K": 1}
BY_STATE = [CURVE, "Vm ~ state"]


def enzyme(conc, top, half):
    return top * conc / (half + conc)


@pytest.fixture(scope="module")
def pooled():
    return lr.ols(CURVE, ENZYME, start=START)


@pytest.mark.parametrize(
    ("formula", "options", "coef", "se", "s", "loglik"),
    [  # from nls in R 4.2.2
        (CURVE, {}, [190.8064224, 0.06038898151], [8.764599415, 0.01076856742], 18.61457056, -98.84013748),
        (CURVE, {"weights": "w"}, [164.8706874, 0.03766273137], [11.58848806, 0.006404289], 54.20355389, -101.5122353),
        (BY_STATE, {}, [208.63007, -42.025974, 0.05797183], [5.803993, 6.272142, 0.005910176], 10.585111, -85.295637),
    ],
)
def test_both_estimators_agree_with_nls(formula, options, coef, se, s, loglik):
    report = lr.mle_vs_ols(formula, ENZYME, start=START, **options)
    assert "Gauss-Newton" in str(report)
    for fit in (report.ols, report.mle):
        assert_allclose([*fit.coef, fit.loglik, fit.s2**0.5], [*coef, loglik, s], rtol=1e-6)
        row = fit.table().iloc[0]
        assert_allclose((row.conf_high - row.estimate) / row.std_error, stats.t.ppf(0.975, 23 - len(coef)))
    assert_allclose(report.ols.se, [*se, s / np.sqrt(2 * report.ols.df_resid)], rtol=1e-6)
    assert report.ols.convergence.iterations > report.ols.convergence.starts > 0
    assert_allclose(report.mle.params["sigma"], s * np.sqrt(1 - len(coef) / 23), rtol=1e-6)


def test_maximum_likelihood_has_the_observed_information_with_s_squared():
    fit = lr.fit(CURVE, ENZYME, start={"K": 1, "Vm": 1})
    assert list(fit.params.index) == ["K", "Vm", "sigma"]
    with jax.enable_x64(True):
        x, y = ENZYME.conc.to_numpy(), ENZYME.rate.to_numpy()
        hessian = np.array(jax.hessian(lambda b: jnp.sum((y - enzyme(x, b[1], b[0])) ** 2) / 2)(fit.coef.to_numpy()))
    assert_allclose(fit.vcov.iloc[:2, :2], fit.s2 * np.linalg.inv(hessian), rtol=1e-7)


def test_tests_of_nested_curves(pooled):
    large = lr.ols(BY_STATE, ENZYME, start=START)
    assert list(large.coef.index) == ["Vm.Intercept", "Vm.state[T.untreated]", "K"]
    assert_allclose(large.anova().statistic, 44.943324372, rtol=1e-6)  # R's anova of the two nls fits
    hill = lr.ols("rate ~ top / (1 + (half / conc)^h)", ENZYME, start={"top": 200, "half": 0.1, "h": 1})
    constant = lr.ols("rate ~ 1", ENZYME)
    power = lr.ols("rate ~ a * conc^b", ENZYME, start={"a": 1, "b": 1})
    for small, bigger in [(pooled, large), (pooled, hill), (constant, power)]:
        assert_allclose(lr.lr_test(small, bigger).statistic, 23 * np.log(small.rss / bigger.rss))
    with pytest.raises(lr.LikregError, match="not nested"):
        lr.lr_test(power, hill)


@pytest.mark.parametrize(
    ("method", "family", "curve", "link"),
    [(lr.ols, None, "a + b * x", None), (lr.fit, "poisson", "exp(a + b * x)", "log")],
)
def test_a_curve_that_is_a_glm_has_all_its_results(method, family, curve, link):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": (x := rng.uniform(0, 2, 60)), "y": rng.poisson(np.exp(1 + x)), "g": np.arange(60) // 4})
    options = {"family": family} if family else {}
    linear, curved = method("y ~ x", data, **options), method(f"y ~ {curve}", data, start={"a": 0, "b": 1}, **options)
    for result in [
        lambda fit: fit.table(),
        lambda fit: [fit.deviance, fit.aic],
        lambda fit: fit.predict_interval(kind="confidence" if family else "prediction").iloc[:, : 1 if family else 3],
        lambda fit: fit.effects(),
        lambda fit: fit.residuals("studentized"),
        lambda fit: fit.influence(),
        lambda fit: 0 if family else fit.check().table.statistic,  # the checks depend on the link
        lambda fit: fit.confint("profile"),
        lambda fit: fit.with_cov("HC3").se,
        lambda fit: fit.with_cov("cluster", by="g").se,
        lambda fit: fit.bootstrap(50, seed=1).params,
    ]:
        assert_allclose(result(curved), result(linear), rtol=1e-5, atol=1e-9)


def test_intervals_and_effects_follow_the_gradient():
    fit = lr.ols(BY_STATE, ENZYME, start=START)
    (top, change, half), vcov = fit.coef, fit.vcov.iloc[:3, :3].to_numpy()
    gradient = np.array([1, 1, -(top + change) / (half + 0.3)]) * 0.3 / (half + 0.3)
    width = stats.t.ppf(0.975, 20) * np.sqrt(gradient @ vcov @ gradient + fit.s2)
    found = fit.predict_interval({"conc": [0.3, None], "state": ["untreated"] * 2}, "prediction")
    assert_allclose(found, [enzyme(0.3, top + change, half) + width * np.array([0, -1, 1]), [np.nan] * 3])
    assert_allclose(fit.predict(parameter="Vm").iloc[[0, -1]], [top, top + change])
    x, untreated = ENZYME.conc.to_numpy(), (ENZYME.state == "untreated").to_numpy(float)

    def by_hand(p):
        step = p["Vm.state[T.untreated]"]
        slopes = (p["Vm.Intercept"] + step * untreated) * p["K"] / (p["K"] + x) ** 2
        return jnp.array([slopes.mean(), enzyme(x, step, p["K"]).mean()])

    assert_allclose(fit.effects(), fit.derive(by_hand), rtol=1e-5)
    assert fit.plot("fit").axes[0].get_xlabel() == "conc"


@pytest.mark.parametrize(
    "formula",
    [
        "low + (high - low) / (1 + (dose / EC50)^-h)",
        "low + (high - low) / (1 + (EC50 / dose)^h)",
        "low + (high - low) * plogis(h * (log(dose) - log(EC50)))",
        "low + (high - low) / (1 + 10^(h * (log10(EC50) - log10(dose))))",
        "low + (high - low) * dose^h / (EC50^h + dose^h)",
    ],
)
def test_a_logistic_in_molar_units_with_a_dose_of_zero(formula):
    def logistic(nanomolar, low, high, half, h):
        return low + (high - low) * nanomolar**h / (half**h + nanomolar**h)

    nanomolar = np.repeat([0, *np.geomspace(1e-2, 1e2, 9)], 3)
    y = np.random.default_rng(0).normal(logistic(nanomolar, 5, 100, 1.3, 0.8), 3)
    want, covariance = optimize.curve_fit(logistic, nanomolar, y, [5, 100, 1.3, 0.8], xtol=1e-14, ftol=1e-14)
    data, unit = {"dose": nanomolar * 1e-9, "y": y}, np.array([1, 1, 1e-9, 1])
    for guess in (1e-9, 1e-6, 1.0):
        report = lr.mle_vs_ols(f"y ~ {formula}", data, start={"low": 0, "high": 50, "EC50": guess, "h": 1})
        assert_allclose([report.ols.coef / unit, report.mle.coef / unit], [want, want], rtol=1e-6)
    assert_allclose(report.ols.se.iloc[:4] / unit, np.sqrt(covariance.diagonal()), rtol=1e-5)
    assert_allclose(report.mle.predict_interval({"dose": [0.0]}).iloc[0, 1:], report.mle.confint().loc["low"])


@pytest.mark.parametrize(
    ("formula", "truth", "rough"),
    [
        ("a * (1 - exp(-b * x))", [200, 0.5], [1, 100]),
        ("a * exp(b / (x + c))", [0.01, 60, 4], [2, 4000, 250]),
        ("a / (1 + exp(b - c * x))", [70, 3, 0.8], [1, 1, 1]),
        ("a + b * pmax(x - c, 0)", [3, 2, 4.2], [0, 1, 2]),
    ],
)
def test_rough_starts_reach_the_minimum_that_the_truth_does(formula, truth, rough):
    def named(values):
        return dict(zip("abc", np.array(values, float), strict=False))

    x = np.linspace(0.5, 10, 30)
    mean = evaluate(parse(f"y ~ {formula}")[1], Frame({"x": x} | named(truth), x, None), {})
    data = {"x": x, "y": mean + np.random.default_rng(0).normal(size=30) * 0.01 * mean.std()}
    near, far = (lr.ols(f"y ~ {formula}", data, start=named(start)) for start in (truth, rough))
    assert_allclose(far.coef, near.coef, rtol=1e-6)
    exact = lr.ols(f"y ~ {formula}", {"x": x, "y": mean}, start=named(rough))
    assert_allclose(exact.coef, truth, rtol=1e-8)
    assert "The fit is exact" in str(exact)


def test_every_function_has_its_value_and_its_derivative():
    unary = "exp expm1 log log1p log2 log10 sqrt abs square sin cos tan sinh cosh tanh asin acos np.arctan asinh atanh"
    texts = [f"{name}(a * x)" for name in [*unary.split(), "plogis", "pnorm", "I"]]
    texts += ["acosh(a + x + 1)", "log(x, base = a)", "x^a - a^3 / a^x", "pmin(a, x, 0.7)"]
    texts += ["ifelse(x > a & !(x > 0.8), no = a^2, yes = sign(a) * a * x)", "power(x, a) + pmax(a, x) * pi"]
    x = np.linspace(0.1, 0.9, 8)
    for text in texts:
        right = parse(f"y ~ {text}")[1]
        curve = curve_of(right, ("a",), ["x"], ["a"])
        columns = [evaluate(part, Frame({"x": x}, x, None), {}) * 1.0 for part in curve.parts]
        low, middle, high = (
            evaluate(right, Frame({"x": x, "a": np.full(8, 0.6 + step)}, x, None), {}) for step in (-1e-6, 0, 1e-6)
        )
        want = [middle, (high - low) / 2e-6]
        assert_allclose(
            np.vstack(arithmetic.with_gradient(curve.tree, [np.float64(0.6)], columns)), want, 1e-7, 1e-9, err_msg=text
        )


@pytest.mark.parametrize("method", [lr.ols, lr.fit])
def test_intervals_cover_with_twelve_rows(method):
    fit = method(CURVE, ENZYME[:12], start=START)
    responses = np.random.default_rng(0).normal(enzyme(ENZYME.conc[:12], 210, 0.065), 11, (4000, 12))
    study = lr.study({"fit": fit}, responses, truth={"Vm": 210, "K": 0.065})
    assert study.table().coverage.between(0.938, 0.962).all()
    for k in range(3):  # the batch gives what single fits do
        alone = method(CURVE, ENZYME[:12].assign(rate=responses[k]), start=START)
        assert_allclose([study.estimates.iloc[k], study.std_errors.iloc[k]], [alone.params, alone.se], rtol=1e-6)


@pytest.mark.parametrize("method", [lr.ols, lr.fit])
def test_a_study_of_random_designs_gives_each_tables_own_fit(method):
    def draw(rng):
        conc, z, w = rng.uniform(0.02, 1, 30), rng.normal(size=30), rng.uniform(1, 2, 30)
        return {"conc": conc, "z": z, "w": w, "rate": rng.normal(enzyme(conc, 200 + 10 * z, 0.1), 5 / w**0.5)}

    def alone(data):
        return method([CURVE, "Vm ~ z"], data, start={"Vm": 150, "K": 0.2}, weights="w")

    study = lr.study({"batch": alone(draw(np.random.default_rng(0))), "alone": alone}, draw, reps=40, seed=1)
    for found in (study.estimates, study.std_errors):
        assert_allclose(found["batch"], found["alone"], rtol=1e-5)


def test_a_users_family_with_a_formula_for_its_other_parameter():
    @lr.family(median="positive", spread="positive", support="positive")
    def lognormal(y, median, spread):
        return lr.dist.normal.logpdf(jnp.log(y), jnp.log(median), spread) - jnp.log(y)

    own = lr.fit([CURVE, "spread ~ state"], ENZYME, lognormal, start=START)
    logged = lr.fit(["log(rate) ~ log(Vm * conc / (K + conc))", "sigma ~ state"], ENZYME, start=START)
    assert_allclose(own.table(), logged.table(), rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(own)).predict(parameter="median"), np.exp(logged.predict()))


def test_effects_include_the_columns_that_a_familys_mean_reads():
    @lr.family(mu="real", sigma="positive", mean=lambda mu, times: mu * times)
    def total(y, mu, sigma, *, times):
        return lr.dist.normal.logpdf(y, mu * times, sigma)

    data = ENZYME.assign(rate=ENZYME.rate * ENZYME.times)
    own, inside = lr.fit(CURVE, data, total, start=START), lr.fit(f"{CURVE} * times", data, start=START)
    assert_allclose(own.effects().iloc[:, :2], inside.with_cov("observed").effects().iloc[:, :2], rtol=1e-4)


def test_a_curve_may_touch_the_end_of_a_domain_where_the_response_is_certain():
    data = pd.DataFrame({"conc": [0, 0, 1, 2, 4, 8, 16], "rate": [0, 0, 4, 9, 11, 17, 18]})
    whole, rest = (lr.fit(CURVE, rows, "poisson", start=START) for rows in (data, data[2:]))
    assert_allclose([*whole.se, whole.loglik, whole.deviance], [*rest.se, rest.loglik, rest.deviance])
    with pytest.raises(lr.ConvergenceError, match="in rows 0"):
        lr.fit(CURVE, data.assign(rate=data.rate + 1), "poisson", start=START)


def test_a_binomial_curve_and_an_ordinal_one():
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.uniform(-2, 2, 150)), "y": rng.random(150) < special.ndtr(x - 0.5)}
    data["grade"] = np.digitize(x + rng.logistic(size=150), [-1, 1])
    probit = lr.fit("y ~ x", data, "binomial", link="probit")
    curved = lr.fit("y ~ pnorm(b * (x - ED50))", data, "binomial", start={"ED50": 0, "b": 1})
    assert_allclose(curved.table().loc["ED50"], probit.derive(lambda p: -p["Intercept"] / p["x"]).iloc[0], rtol=1e-6)
    linear, curved = lr.fit("grade ~ x", data, "ordinal"), lr.fit("grade ~ b * x", data, "ordinal", start={"b": 2})
    for result in (lr.Fit.table, lr.Fit.predict, lr.Fit.effects):
        assert_allclose(result(curved), result(linear), rtol=1e-4, atol=1e-8)


def test_fixed_values_frequencies_and_labelled_starts():
    held = lr.fit(CURVE, ENZYME, start={"Vm": 1}, fixed={"K": 0.05})
    assert_allclose(held.table(), lr.fit("rate ~ 0 + I(conc / (0.05 + conc))", ENZYME).table())
    repeated = lr.ols(BY_STATE, ENZYME.loc[ENZYME.index.repeat(ENZYME.times)], start=START)
    counted = lr.ols(BY_STATE, ENZYME, freq_weights="times", start=repeated.params)
    assert_allclose(counted.table(), repeated.table(), rtol=1e-6)


def test_parameters_may_be_named_like_the_familys():
    x = np.linspace(-3, 5, 40)
    y = np.random.default_rng(0).normal(4 * np.exp(-((x - 1) ** 2) / 2), 0.1)
    fit = lr.fit("y ~ A * exp(-(x - mu)^2 / (2 * sigma^2))", {"x": x, "y": y}, start={"A": 1, "mu": 0, "sigma": 2})
    assert list(fit.params.index) == ["A", "mu", "sigma", "(sigma)"]
    want = optimize.curve_fit(lambda x, a, m, s: a * np.exp(-((x - m) ** 2) / (2 * s * s)), x, y, [4, 1, 1])[0]
    assert_allclose(fit.coef, want, rtol=1e-6)


def test_large_data_and_dask_give_scipys_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"conc": (x := rng.uniform(0, 1, 40_000)), "rate": rng.normal(enzyme(x, 200, 0.1), 10)})
    want, covariance = optimize.curve_fit(enzyme, x, data.rate, [200, 0.1], xtol=1e-14, ftol=1e-14)
    in_memory, lazy = (lr.ols(CURVE, rows, start=START) for rows in (data, dd.from_pandas(data, npartitions=3)))
    for fit in (in_memory, lazy):
        assert_allclose([fit.coef, fit.se.iloc[:2]], [want, np.sqrt(covariance.diagonal())], rtol=1e-6)
    assert_allclose(lazy.effects(), in_memory.effects(), rtol=1e-6)
    assert_allclose(lr.fit(CURVE, dd.from_pandas(data, npartitions=3), start=START).coef, want, rtol=1e-7)


def test_a_refit_compiles_nothing_and_least_squares_needs_no_jax():
    def kernel(data, start):
        return lr.fit(CURVE, data, start=start)._estimate.likelihood.kernel

    assert kernel(ENZYME, START) == kernel(ENZYME[:15], {"Vm": 150, "K": 0.2})
    code = "import sys, likreg as lr; data = {'x': [1, 2, 3], 'y': [2, 9, 17]}"
    code += "; fit = lr.ols('y ~ a * x^b', data, start={'a': 1, 'b': 1})"
    code += "; str(fit); fit.predict_interval(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_needs_a_linear_predictor_is_refused(pooled):
    assert not any(hasattr(pooled, name) for name in ("r2", "r2_adj", "f_test", "null_deviance"))
    assert "R-squared" not in str(pooled)
    for name in ("vif", "anova", "model_matrix", "projection_matrix", "deviance_table", "sigma2_interval"):
        with pytest.raises(lr.LikregError, match="linear"):
            getattr(pooled, name)()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("rate ~ conc", {"start": {"conk": 1}}, "Did you mean 'conc'"),
        (CURVE, {"start": {"Vm": 1}}, "'K' is neither a column of the table nor a parameter"),
        (CURVE, {"start": START | {"sigmaa": 1}}, "Did you mean 'sigma'"),
        (CURVE, {"start": START | {"conc": 1}}, "is also a column"),
        (CURVE, {"start": {"Vm": [1, 2], "K": 1}}, "one finite number"),
        (CURVE, {"start": START, "link": "log"}, "takes no link"),
        ("rate ~ Vm * state", {"start": {"Vm": 1}}, "must be numeric"),
        ("rate ~ floor(Vm * conc)", {"start": {"Vm": 1}}, "has no derivative"),
        ("rate ~ Vm * __import__('os')", {"start": {"Vm": 1}}, "cannot call"),
        ("state ~ Vm * conc", {"start": {"Vm": 1}, "family": "multinomial"}, "needs several"),
    ],
)
def test_bad_models_are_refused_with_the_reason(formula, options, message):
    with pytest.raises(lr.DataError, match=message):
        lr.fit(formula, ENZYME, **options)


def test_failures_name_their_cause():
    with pytest.raises(lr.ConvergenceError, match="do not determine a, b"):
        lr.ols("rate ~ a * b * conc", ENZYME, start={"a": 1, "b": 2})
    with pytest.raises(lr.ConvergenceError, match="in rows 0, 1"):
        lr.ols("rate ~ a * log(conc - 0.03)", ENZYME, start={"a": 1})
    with pytest.raises(lr.DataError, match="To model sigma"):
        lr.ols([CURVE, "sigma ~ conc"], ENZYME, start=START)
