"""Absorbed effects against the same model with dummies."""

import pickle
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import likreg as lr
from likreg.cli import main
from likreg.likelihood.absorbed import factors
from likreg.numerics import schur_iteration


def close(got, want, rtol=1e-6, atol=1e-9):
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(want, float), rtol=rtol, atol=atol)


def quietly(function, *args, **options):
    with warnings.catch_warnings(action="ignore", category=lr.LikregWarning):
        return function(*args, **options)


def panel(n=480, seed=0):
    rng = np.random.default_rng(seed)
    g, t = rng.integers(12, size=n), rng.integers(5, size=n)
    x, z, f = rng.normal(size=n) + np.sin(g), rng.normal(size=n), rng.choice(list("abc"), n)
    eta = 0.4 * x - 0.2 * z + 0.3 * (f == "b") - 0.6 * np.sin(g) + 0.1 * t
    mean = np.exp(eta + 1)
    columns = {
        "y": eta + rng.normal(size=n) * np.exp(0.3 * z),
        "count": rng.negative_binomial(3, 3 / (3 + mean)),
        "yes": rng.random(n) < 1 / (1 + np.exp(-eta)),
        "amount": rng.gamma(3, mean / 3),
        "grade": np.digitize(eta + rng.logistic(size=n), [-0.5, 0.8]),
        "heavy": eta + rng.standard_t(4, n),
        "w": rng.uniform(0.5, 2, n),
        "times": rng.integers(1, 4, n),
        "region": rng.integers(40, size=n),
    }
    return pd.DataFrame({"g": g, "t": t, "x": x, "z": z, "f": f, **columns})


DATA = panel()
NEW = DATA.iloc[:7].assign(g=[3, 1, 4, 1, 5, 9, 2], x=np.linspace(-1, 2, 7))


@pytest.fixture(params=["dense", "iterative"])
def solver(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(factors, "_FEW_LEVELS", 0)


def both(function, response, *args, data=DATA, terms="x + z + f", more=(), **options):
    formulas = f"{response} ~ {terms} | g + t", f"{response} ~ {terms} + factor(g) + factor(t)"
    return [quietly(function, [formula, *more], data, *args, **options) for formula in formulas]


def same_fit(absorbed, dummies, rtol=1e-6):
    labels = absorbed.params.index
    close(absorbed.params, dummies.params[labels], rtol)
    close(absorbed.vcov, dummies.vcov.loc[labels, labels], rtol)
    assert (absorbed.nobs, absorbed.n_params, absorbed.df_resid) == (dummies.nobs, dummies.n_params, dummies.df_resid)
    if hasattr(dummies, "loglik"):
        close([absorbed.loglik, absorbed.bic], [dummies.loglik, dummies.bic], 1e-10)


def same_errors(absorbed, dummies, kind, **options):
    ours, theirs = (quietly(fit.with_cov, kind, **options).se for fit in (absorbed, dummies))
    close(ours, theirs[ours.index])


@lr.family(mu="real", scale="positive")
def gumbel(y, mu, scale):
    z = (y - mu) / scale
    return -z - jnp.exp(-z) - jnp.log(scale)


@pytest.mark.parametrize("weights", [{}, {"weights": "w", "freq_weights": "times"}, {"sampling_weights": "w"}])
def test_least_squares(solver, weights):
    absorbed, dummies = both(lr.ols, "y", terms="x + z + f + offset(w)", **weights)
    same_fit(absorbed, dummies)
    assert "Intercept" not in absorbed.params
    close([absorbed.r2, absorbed.r2_adj, absorbed.s2], [dummies.r2, dummies.r2_adj, dummies.s2])
    for kind in ("HC0", "HC1", "HC3", "HAC"):
        same_errors(absorbed, dummies, kind)
    for by in ("g", "region"):
        same_errors(absorbed, dummies, "cluster", by=by)
    close(absorbed.predict(NEW), dummies.predict(NEW))
    close(absorbed.residuals("studentized"), dummies.residuals("studentized"))
    close(absorbed.influence(), dummies.influence())


FAMILIES = {
    "normal": ("y", "normal", {}),
    "spread": ("y", "normal", {"more": ["sigma ~ z"]}),
    "poisson": ("count", "poisson", {"terms": "x + f + offset(log(w))", "freq_weights": "times"}),
    "quasi": ("count", "quasipoisson", {}),
    "probit": ("yes", "binomial", {"link": "probit"}),
    "negative_binomial": ("count", "negative_binomial", {}),
    "gamma": ("amount", "gamma", {"link": "log", "weights": "w"}),
    "student_t": ("heavy", "student_t", {}),
    "own": ("y", gumbel, {}),
    "fixed": ("count", "poisson", {"fixed": {"z": -0.1}}),
    "ordinal": ("grade", "ordinal", {}),
    "multinomial": ("grade", "multinomial", {}),
    "survival": ("Surv(amount, yes)", "weibull", {}),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_any_family(solver, name):
    response, family, options = FAMILIES[name]
    absorbed, dummies = both(lr.fit, response, family, **options)
    same_fit(absorbed, dummies)
    same_errors(absorbed, dummies, "HC1")
    same_errors(absorbed, dummies, "cluster", by="region")
    parameter = {"parameter": "mu"} if name == "own" else {}
    close(absorbed.predict(NEW, **parameter), dummies.predict(NEW, **parameter))
    close(absorbed.predict_interval(NEW, **parameter), dummies.predict_interval(NEW, **parameter), 1e-5)
    close(absorbed.effects("x", **parameter), dummies.effects("x", **parameter), 1e-4)
    assert "Absorbed: g (12), t (5)" in str(absorbed.summary())


@pytest.mark.parametrize("name", ["normal", "probit", "negative_binomial", "quasi"])
def test_tests_and_profiles(name):
    response, family, options = FAMILIES[name]
    absorbed, dummies = both(lr.fit, response, family, **options)
    for method in ["wald", "lr", "score"] + ["f"] * (name in ("normal", "quasi")):
        ours, theirs = (fit.test("f, x = 0.3", method) for fit in (absorbed, dummies))
        close([ours.statistic, ours.p_value], [theirs.statistic, theirs.p_value], 1e-5)
    close(absorbed.anova().loc[["x", "f"]], dummies.anova().loc[["x", "f"]], 1e-5)
    labels = ["x", absorbed.params.index[-1]]
    close(absorbed.confint("profile", params=labels), dummies.confint("profile", params=labels), 1e-5)
    same_errors(absorbed, dummies, "expected")
    close(absorbed.means("f"), dummies.means("f"), 1e-5)
    close(absorbed.contrasts("f"), dummies.contrasts("f"), 1e-5)
    close(absorbed.predict_interval(), dummies.predict_interval(), 1e-5)
    if name != "negative_binomial":
        close([absorbed.deviance, absorbed.null_deviance], [dummies.deviance, dummies.null_deviance])
    close(absorbed.influence(), dummies.influence(), 1e-5)


def test_the_effects_reproduce_the_dummies():
    absorbed, dummies = both(lr.fit, "count", "poisson")
    effects, coef = absorbed.absorbed().estimate, dummies.coef
    close(effects["g"], coef["Intercept"] + np.append(0, coef.filter(like="factor(g)")))
    close(effects["t"], np.append(0, coef.filter(like="factor(t)")))
    assert effects.index.names == ["factor", "level"] and effects["t"].index.tolist() == [0, 1, 2, 3, 4]


def dummy_rank(data, names):
    return np.linalg.matrix_rank(np.hstack([pd.get_dummies(data[name]).to_numpy(float) for name in names]))


@pytest.mark.parametrize("seed", range(6))
def test_redundant_levels_and_disconnected_sets(solver, seed):
    rng = np.random.default_rng(seed)
    a, b, c, island = rng.integers([[7], [6], [4], [3]], size=(4, 90))
    levels = {
        "a": a + 7 * island,
        "b": b + 6 * island,
        "age": a,
        "period": b,
        "cohort": b - a,
        "c": c,
        "coarse": a // 2,
    }
    levels |= {"ab": a * 6 + b, "ac": a * 4 + c, "bc": b * 4 + c, "sparse": rng.integers(60, size=90)}
    data = pd.DataFrame(levels).assign(x=rng.normal(size=90), y=rng.normal(size=90))
    for names in ("a b", "a sparse", "a b c", "age period cohort", "age coarse c", "ac bc age cohort", "a b coarse c"):
        fit = lr.ols(f"y ~ x | {names.replace(' ', ' + ')}", data)
        assert fit.df_resid == 90 - 1 - dummy_rank(data, names.split()), names
        design = np.column_stack([data.x, *(pd.get_dummies(data[name]) for name in names.split())]).astype(float)
        close(fit.predict(), design @ np.linalg.lstsq(design, data.y)[0], atol=1e-8)


def test_a_row_that_joins_disconnected_sets_has_no_prediction():
    data = DATA.assign(t=DATA.t + 5 * (DATA.g > 5))
    fit = lr.ols("y ~ x | g + t", data)
    assert fit.predict({"x": [0, 0, 0], "g": [0, 0, None], "t": [1, 6, 1]}).isna().tolist() == [False, True, True]


def test_levels_that_only_a_long_chain_connects():
    rng, firms = np.random.default_rng(0), 3000
    worker = np.arange(firms - 1).repeat(4)
    firm = worker + np.tile([0, 0, 1, 1], firms - 1)
    x, noise = rng.normal(size=(2, len(worker)))
    fit = lr.ols("y ~ x | worker + firm", {"worker": worker, "firm": firm, "x": x, "y": x + firm / 100 + noise})
    # The graph is a tree, so each pair of a worker and a firm has a free effect.
    dx, dy = (np.diff(each.reshape(-1, 2)).ravel() for each in (x, x + noise))
    close(fit.coef, dx @ dy / (dx @ dx), 1e-10)
    assert fit.df_resid == len(dx) - 1 and fit._estimate.likelihood.factors.crossings.has_chains


def test_absorbed_regressors_are_aliased(solver):
    data = DATA.assign(born=1950 + np.sin(DATA.g), shifted=DATA.x + DATA.t**2, stamp=1.7e9 + 100 * DATA.z)
    with pytest.warns(lr.LikregWarning, match="for born, shifted: .* absorbed effects"):
        fit = lr.ols("y ~ born + x + shifted + stamp | g + t", data)
    plain = lr.ols("y ~ x + I(100 * z) | g + t", data)
    close(fit.table().loc[["x", "stamp"]], plain.table().iloc[:2], 1e-6)
    assert fit.df_resid == plain.df_resid and "Aliased, so not estimated: born, shifted" in str(fit)
    close(fit.predict(data), plain.predict(), atol=1e-6)
    assert fit.predict(data.head(3).assign(born=1940)).isna().all()
    assert fit.effects().estimate.isna().tolist() == [True, True, True, False]


def test_groups_that_are_fitted_perfectly_leave():
    data = DATA.assign(count=DATA["count"] * (DATA.g > 1))
    absorbed, rest = lr.fit("count ~ x | g + t", data, "poisson"), data[data.g > 1]
    same_fit(absorbed, dummies := lr.fit("count ~ x + factor(g) + factor(t)", rest, "poisson"))
    same_errors(absorbed, dummies, "cluster", by="g")
    assert f"Left out: {len(data) - len(rest)} observations in 2 levels of g, fitted perfectly" in str(absorbed)
    assert absorbed.absorbed().estimate["g"][:2].tolist() == [-np.inf] * 2
    assert absorbed.predict().index.equals(rest.index) and (absorbed.predict(data)[data.g <= 1] == 0).all()


def test_a_group_can_become_perfect_once_another_has_left():
    yes = np.where(DATA.t == 0, 1, DATA.yes * (DATA.g > 0))
    fit = lr.fit("yes ~ x | g + t", DATA.assign(yes=yes), "binomial")
    same_fit(fit, lr.fit("yes ~ x + factor(g) + factor(t)", DATA.query("t > 0 and g > 0"), "binomial"))


def test_rows_that_a_regressor_separates_leave(solver):
    rare = (DATA["count"] == 0) & (DATA.z > 0.5)
    data = DATA.assign(rare=rare + np.sin(DATA.g) + DATA.t)  # only together with the effects does it pick them out
    with pytest.warns(lr.LikregWarning, match=f"for rare: .* {rare.sum()} separated observations"):
        fit = lr.fit("count ~ x + rare | g + t", data, "poisson")
    close(fit.table().loc[["x"]], lr.fit("count ~ x | g + t", data[~rare], "poisson").table())
    assert f"Left out: {rare.sum()} separated observations" in str(fit)
    assert lr.fit("count ~ x + rare | g + t", data, "poisson", fixed={"rare": 0}).nobs == len(data)


def test_rows_that_the_effects_separate_together_leave(solver):
    data = DATA.assign(t=DATA.t + 5 * (DATA.g > 5))
    bridges = data.head(3).assign(g=0, t=7, count=0)  # the only links between two sets, and all zero
    fit = lr.fit("count ~ x | g + t", pd.concat([data, bridges]), "poisson")
    same_fit(fit, lr.fit("count ~ x | g + t", data, "poisson"))
    assert "3 separated observations" in str(fit)


def test_complete_separation_is_an_error():
    for yes in (DATA.g > 5, DATA.x > np.sin(DATA.g)):
        with pytest.raises(lr.SeparationError, match="Every row"):
            lr.fit("yes ~ x | g", DATA.assign(yes=yes), "binomial")


def test_small_groups_warn_where_they_bias():
    data = DATA.assign(pair=np.arange(len(DATA)) // 4)
    for response, family, link, words in [
        ("yes", "binomial", None, "order of 1/4"),
        ("amount", "inverse_gaussian", "log", "order of 1/4"),
        ("amount", "gamma", "log", "biased for shape"),
        ("y", "normal", None, "biased for sigma"),
    ]:
        with pytest.warns(lr.LikregWarning, match=f"{words}.*incidental"):
            lr.fit(f"{response} ~ x | pair", data, family, link=link)

    @lr.family(mu="positive")
    def counts(y, mu):
        return y * jnp.log(mu) - mu

    for family in ("poisson", "quasipoisson", counts):
        lr.fit("count ~ x | pair", data, family)
    report = lr.mle_vs_ols("y ~ x | pair", data)
    close(report.sigma2_mle / report.s2, (480 - 121) / 480)


def test_two_fits_are_tested_if_they_are_nested():
    data = DATA.assign(born=np.sin(DATA.g), half=DATA.g // 6)
    large, dummies = both(lr.fit, "count", "negative_binomial")
    for terms, written, family in [
        ("x | g", "x + factor(g)", "negative_binomial"),
        ("x + born | half", "x + born + factor(half)", "negative_binomial"),
        ("x + born", "x + born", "negative_binomial"),
        ("x + z + f | g + t", "x + z + f + factor(g) + factor(t)", "poisson"),
    ]:
        small, same = (lr.fit(f"count ~ {each}", data, family) for each in (terms, written))
        ours, theirs = lr.lr_test(small, large), lr.lr_test(same, dummies)
        close([ours.statistic, ours.df, ours.p_value], [theirs.statistic, theirs.df, theirs.p_value], atol=0)
    for other in ("x | times", "x + w | g", "w"):
        with pytest.raises(lr.LikregError, match="not nested"):
            lr.lr_test(lr.fit(f"count ~ {other}", data, "negative_binomial"), large)
    small, large = (lr.ols(f"y ~ x | {each}", data) for each in ("t", "g + t"))
    close(lr.lr_test(small, large, "f").statistic, both(lr.ols, "y", terms="x")[1].test("factor(g)").statistic)


@pytest.mark.parametrize("kind", ["pairs", "parametric", "wild"])
def test_bootstraps_draw_what_they_would_with_dummies(kind):
    fits = both(lr.ols, "y") if kind == "wild" else both(lr.fit, "count", "poisson")
    ours, theirs = (fit.bootstrap(5, kind, seed=1).params for fit in fits)
    close(ours, theirs[ours.columns])


def test_a_comparison_shows_the_factors_and_keeps_some_rows():
    fits = [lr.ols(f"y ~ x + z + f{bar}", DATA) for bar in ("", " | g", " | g + t")]
    comparison = lr.compare(fits, keep=["f", "x"])
    lines = [line.split() for line in str(comparison).splitlines()]
    assert ["Absorbed:", "g", "no", "yes", "yes"] in lines and ["Absorbed:", "t", "no", "no", "yes"] in lines
    assert comparison.table.loc["(3)"].index.tolist() == ["f[T.b]", "f[T.c]", "x"]
    assert "Not shown: Intercept, z, sigma." in comparison.notes and "AIC" in str(comparison)
    with pytest.raises(lr.DataError, match="Unknown parameter or term to keep 'w'"):
        lr.compare(fits, keep="w")


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_a_pickle_has_the_effects(family):
    fit = lr.fit("count ~ x | g + t", DATA, family).with_cov("cluster", by="region")
    loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded) == str(fit)
    close(loaded.predict(NEW), fit.predict(NEW))


def test_formulas():
    data = DATA[["y", "x", "z", "g", "t"]].assign(g=DATA.g.map("firm {}".format).mask(DATA.index == 0))
    fit = lr.ols("y ~ . | g:t", data)
    same_fit(fit, lr.ols("y ~ x + z + factor(12 * t + g)", DATA.iloc[1:]))
    assert fit.absorbed().index[0] == ("g:t", "firm 0:0")
    same_fit(fit.update(". ~ . - z"), lr.ols("y ~ x | g:t", data))
    same_fit(lr.ols("y ~ 1 | g", DATA), lr.ols("y ~ factor(g)", DATA))
    same_fit(lr.fit("count ~ 1 | g", DATA, "poisson"), lr.fit("count ~ factor(g)", DATA, "poisson"))
    assert "exact" in str(lr.ols("I(x + sin(g) + t) ~ x | g + t", DATA))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.predict(NEW.assign(g=99)), "g has a level that was not fitted"),
        (lambda fit: fit.predict(NEW.drop(columns="g")), "need 'g' in the new rows"),
        (lambda fit: fit.check(), "does not allow for absorbed effects"),
        (lambda fit: fit.projection_matrix(), "does not allow for absorbed effects"),
        (lambda _: lr.ols("y ~ x", DATA).absorbed(), "absorbs no effects"),
        (lambda _: lr.best_subset("y ~ x + z | g", DATA), "does not allow for absorbed effects"),
        (lambda _: lr.fit("yes ~ x | g", DATA, "binomial", firth=True), "does not allow for absorbed effects"),
        (lambda _: lr.fit("y ~ x | g", DATA, reml=True), "does not allow for absorbed effects"),
        (lambda _: lr.fit("y ~ x + (1 | t) | g", DATA), "do not work with random effects"),
        (lambda _: lr.fit("y ~ x | g", DATA, "laplace"), "has a kink"),
        (lambda _: lr.ols("y ~ a * exp(x) | g", DATA, start={"a": 1}), "nonlinear"),
        (lambda _: lr.fit(["y ~ x", "sigma ~ z | g"], DATA), "Only the main formula"),
        (lambda _: lr.ols("y ~ x | g^t", DATA), "write g:t"),
        (lambda _: lr.ols("y ~ x | g:z", DATA), "z holds fractions"),
        (lambda _: lr.ols("y ~ x | poly(z, 2)", DATA), "several columns"),
        (lambda _: lr.ols("y ~ x | 1", DATA), "factors to absorb"),
        (lambda _: lr.ols("y ~ factor(g)", {"y": np.zeros(12000), "g": np.arange(12000) // 2}), "absorb it"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(lr.LikregError, match=words):
        call(lr.ols("y ~ x | g", DATA))


def test_a_sandwich_gives_no_error_for_what_rests_on_the_effects():
    absorbed, dummies = (fit.with_cov("HC1") for fit in both(lr.fit, "count", "poisson"))
    close(absorbed.contrasts("f"), dummies.contrasts("f"), 1e-5)
    close(absorbed.effects().std_error, dummies.effects(["x", "z", "f"]).std_error, 0.1)
    assert absorbed.means("f").std_error.isna().all() and absorbed.predict_interval(NEW).conf_low.isna().all()


@pytest.mark.parametrize(("family", "link"), [("multinomial", None), ("ordinal", None), ("binomial", "cauchit")])
def test_a_level_with_one_response_leaves_in_any_family(family, link):
    data = DATA.assign(grade=np.where(DATA.g == 11, 2, DATA.grade) // (1 + (family == "binomial")))
    fit = quietly(lr.fit, "grade ~ x | g", data, family, link=link)
    same_fit(fit, lr.fit("grade ~ x + factor(g)", data[data.g < 11], family, link=link))


def test_a_study_refits_drawn_tables():
    def draw(rng):
        return DATA.assign(y=DATA.x + DATA.g + rng.normal(size=len(DATA)))

    estimators = {"absorbed": lr.ols("y ~ x | g", DATA), "dummies": lr.ols("y ~ x + factor(g)", DATA)}
    table = lr.study(estimators, draw, truth={"x": 1, "sigma": 1}, reps=5, seed=1).table()
    close(table.loc["absorbed"], table.loc["dummies"].loc[["x", "sigma"]])


def test_the_command_line(tmp_path, capsys):
    DATA[["y", "x", "g", "region"]].to_csv(path := tmp_path / "panel.csv", index=False)
    assert main(["fit", str(path), "y ~ . | g", "--cluster", "region"]) == 0
    want = lr.ols("y ~ x | g", DATA).with_cov("cluster", by="region")
    printed = capsys.readouterr().out
    assert "Absorbed: g (12)" in printed and f"{want.se['x']:.5g}" in printed and "\nregion" not in printed


def test_many_redundant_levels_do_not_slow_the_iteration(monkeypatch):
    monkeypatch.setattr(factors, "_FEW_LEVELS", 0)
    monkeypatch.setattr(schur_iteration, "_STEPS", 40)
    monkeypatch.setattr(schur_iteration, "_MOST_STEPS", 40)
    rng, (i, j, t) = np.random.default_rng(0), np.indices((20, 20, 6)).reshape(3, -1)
    x = rng.normal(size=len(i))
    trade = pd.DataFrame({"i": i, "j": j, "t": t, "x": x, "y": rng.poisson(np.exp(3 + 0.3 * x + np.sin(i * j + t)))})
    fit = lr.fit("y ~ x | i:j + i:t + j:t", trade, "poisson")
    assert fit.df_resid == 19 * 19 * 5 - 1 and not fit._estimate.likelihood.factors.crossings.has_chains
    residuals = fit.residuals()
    for by in (["i", "j"], ["i", "t"], ["j", "t"]):  # the likelihood's equations
        close(residuals.groupby([trade[name] for name in by]).sum(), 0, atol=1e-7)
    close(residuals @ x, 0, atol=1e-6)


@pytest.mark.parametrize("response", ["y", "count"])
def test_rows_in_many_blocks_beside_a_factor_that_is_held_as_codes(response):
    data, options = panel(55_000), {"terms": "x + factor(region %% 20)", "freq_weights": "times"}
    function, family = (lr.ols, ()) if response == "y" else (lr.fit, ("poisson",))
    absorbed, dummies = both(function, response, *family, data=data, **options)
    assert absorbed._estimate.likelihood.rows().matrices[0].indicators
    same_fit(absorbed, dummies)
    same_errors(absorbed, dummies, "HC3")
    same_errors(absorbed, dummies, "cluster", by=np.arange(len(data)) % 500)
    close(absorbed.predict_interval(NEW), dummies.predict_interval(NEW))
