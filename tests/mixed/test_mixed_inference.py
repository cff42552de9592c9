"""What a fit with random effects gives, against generalised least squares, closed forms and refits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr
from likreg.cli import main


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(1), 200
    g, c, x = rng.integers(20, size=n), rng.integers(8, size=n), rng.normal(size=n)
    eta = 0.5 * x + rng.normal(size=20)[g] + 0.7 * rng.normal(size=20)[g] * x + 0.7 * rng.normal(size=8)[c]
    columns = {"g": g, "c": c, "x": x, "f": rng.choice(["a", "b"], n)}
    return pd.DataFrame({**columns, "y": eta + rng.normal(size=n), "count": rng.poisson(np.exp(eta / 2))})


@pytest.fixture(scope="module")
def linear(table):
    return lr.fit("y ~ x + (x | g)", table)


@pytest.fixture(scope="module")
def counts(table):
    return lr.fit("count ~ x + f + (x || g)", table, "poisson")


def test_predictions_and_influence_solve_hendersons_equations(table):
    fit = lr.fit("y ~ x + (1 | g) + (1 | c)", table)
    sigma, of_g, of_c = fit.params[2:]

    def design(rows):
        return np.column_stack([np.ones(len(rows)), rows.x, np.eye(20)[rows.g], np.eye(8)[rows.c]])

    both, penalty = design(table), np.diag(np.repeat([0, of_g**-2, of_c**-2], [2, 20, 8]))
    covariance = np.linalg.inv(both.T @ both / sigma**2 + penalty)
    solution = covariance @ both.T @ table.y / sigma**2
    assert_allclose([*fit.coef, *fit.random_effects().estimate], solution)
    assert_allclose(fit.residuals(), table.y - both @ solution)
    h = np.diag(both @ covariance @ both.T) / sigma**2
    assert_allclose(fit.influence().leverage, h)
    shift = (covariance @ both.T)[:2] * fit.residuals().to_numpy() / (1 - h) / sigma**2
    assert_allclose(fit.influence().cooks_distance, (shift * np.linalg.solve(covariance[:2, :2], shift)).sum(0) / 2)
    new = pd.DataFrame({"x": 1.0, "g": np.repeat(np.arange(20), 8), "c": np.tile(np.arange(8), 20)})  # new pairs too
    ends, errors = fit.predict_interval(new), np.sqrt(np.diag(design(new) @ covariance @ design(new).T))
    assert_allclose(ends.estimate, design(new) @ solution)
    typical = fit.derive(lambda p: p["Intercept"] + p["x"]).iloc[0]
    assert_allclose(
        (ends.conf_high - ends.estimate) / errors, (typical.conf_high - typical.estimate) / typical.std_error
    )


def test_a_split_plot_has_its_classical_f_tests():
    rng = np.random.default_rng(2)
    y = rng.normal(size=(3, 4, 2)) + 2 * rng.normal(size=(3, 4, 1))
    a, plot, b = (each.ravel() for each in np.indices(y.shape))
    found = lr.fit("y ~ factor(a) * factor(b) + (1 | a:plot)", {"y": y.ravel(), "a": a, "plot": plot, "b": b}).anova()
    whole, within = stats.f_oneway(*y.mean(axis=2)), stats.f_oneway(*np.diff(y)[..., 0])
    assert_allclose(found.df_denominator, 9, rtol=1e-5)
    assert_allclose(found.p_value.iloc[[0, 2]], [whole.pvalue, within.pvalue], rtol=1e-5)


def test_the_average_is_the_log_normal_mean(counts, table):
    def mean(p, rows):
        variance = p["sd(Intercept | g)"] ** 2 + (p["sd(x | g)"] * rows.x.to_numpy()) ** 2
        return np.e ** (
            p["Intercept"] + p["x"] * rows.x.to_numpy() + p["f[T.b]"] * (rows.f == "b").to_numpy() + variance / 2
        )

    new = table[["x", "f"]].head(3)
    want, got = counts.derive(lambda p: mean(p, new)), counts.predict_interval(new, random="average")
    assert_allclose(counts.predict(new, random="average"), want.estimate)
    assert_allclose(
        np.log(got.conf_high / got.estimate), stats.norm.ppf(0.975) * want.std_error / want.estimate, rtol=1e-5
    )

    def effects(p):
        slope = (mean(p, table) * (p["x"] + p["sd(x | g)"] ** 2 * table.x.to_numpy())).mean()
        return {"x": slope, "f": (mean(p, table.assign(f="b")) - mean(p, table.assign(f="a"))).mean()}

    assert_allclose(counts.effects().iloc[:, :2], counts.derive(effects).iloc[:, :2], rtol=1e-5)


def test_a_level_must_be_known_only_for_its_own_effects(linear):
    for new in ({"x": [1.0]}, {"x": [1.0], "g": [99]}):
        with pytest.raises(lr.DataError, match="average"):
            linear.predict(new)
        assert_allclose(linear.predict(new, random="zero"), linear.coef.sum())
    assert linear.predict({"x": [1.0, 1.0], "g": [None, 3]}).isna().tolist() == [True, False]


def test_likelihood_ratios_are_between_comparable_fits(linear, table):
    smaller, simpler = lr.fit("y ~ (x | g)", table), lr.fit("y ~ x + (1 | g)", table)
    small, large = (lr.fit(formula, table, reml=False) for formula in ("y ~ (x | g)", "y ~ x + (x | g)"))
    for test in (lr.lr_test(smaller, linear), linear.test("x", "lr")):
        assert "ML" in test.note and test.statistic == pytest.approx(2 * (large.loglik - small.loglik))
    statistic = 2 * (linear.loglik - simpler.loglik)
    for test in (lr.lr_test(simpler, linear), linear.test("sd(x | g) = 0", "lr")):
        assert_allclose([test.statistic, test.p_value], [statistic, stats.chi2.sf(statistic, [1, 2]).mean()], rtol=1e-5)
    with pytest.raises(lr.LikregError, match="not nested"):
        lr.lr_test(lr.fit("y ~ x + (1 | c)", table), linear)
    assert "different fixed parts" in lr.compare({"a": smaller, "b": linear}).notes[-1]
    assert "AIC" in repr(lr.compare({"a": simpler, "b": linear}))


def test_fits_with_different_nodes_are_refitted_alike(table):
    small, large = (lr.fit(f"count ~ {x} + (1 | g)", table, "poisson", nodes=9) for x in "1x")
    rough = lr.fit("count ~ 1 + (1 | g)", table, "poisson", nodes=1)
    assert lr.lr_test(rough, large).statistic == pytest.approx(2 * (large.loglik - small.loglik))
    assert "nodes" in lr.compare({"a": rough, "b": large}).notes[-1]


def test_a_profile_ends_where_the_likelihood_has_fallen(linear, table):
    for label, ends in linear.confint("profile", params=list(linear.params.index[3:])).iterrows():
        falls = [linear.loglik - lr.fit("y ~ x + (x | g)", table, fixed={label: end}).loglik for end in ends]
        assert_allclose(falls, stats.chi2.ppf(0.95, 1) / 2, rtol=1e-4)
    with pytest.warns(lr.LikregWarning, match="refitted by ML"):
        ends = linear.confint("profile", params="x")
    assert_allclose(ends, lr.fit("y ~ x + (x | g)", table, reml=False).confint("profile", params="x"), rtol=1e-5)


def test_a_derived_profile_is_by_ml(linear):
    with pytest.warns(lr.LikregWarning, match="refitted by ML"):
        twice, ends = linear.derive(lambda p: 2 * p["x"], method="profile"), linear.confint("profile", params="x")
    assert_allclose(twice[ends.columns], 2 * ends, rtol=1e-4)


def test_a_sandwich_sums_over_groups(table):
    fit = lr.fit("y ~ x + (1 | g)", table)
    (sigma, sd), x = fit.params[2:], fit.model_matrix().to_numpy()
    same = table.g.to_numpy()[:, None] == table.g.to_numpy()
    weighted = np.linalg.solve(sigma**2 * np.eye(len(x)) + sd**2 * same, x)
    scores, bread = weighted * (table.y - x @ fit.coef).to_numpy()[:, None], np.linalg.inv(x.T @ weighted)
    assert_allclose(fit.with_cov("HC0").vcov.iloc[:2, :2], bread @ scores.T @ same @ scores @ bread, rtol=1e-6)
    with pytest.raises(lr.DataError, match="split"):
        fit.with_cov("cluster", by="c")
    with pytest.raises(lr.LikregError, match="crossed"):
        lr.fit("y ~ x + (1 | g) + (1 | c)", table).bootstrap(10)


@pytest.mark.filterwarnings("ignore:The maximum is on the boundary")
def test_replicates_are_single_fits(linear, table):
    responses = linear.simulate(8, seed=3)
    alone = [lr.fit("y ~ x + (x | g)", table.assign(y=y)).params for y in responses]
    assert_allclose(linear.bootstrap(8, "parametric", seed=3).params, alone, rtol=1e-6)
    picks = [3, 3, 5, 7, 7, 7, 11]
    drawn = pd.concat([table[table.g == level].assign(g=k) for k, level in enumerate(picks)])
    estimate = linear._estimate
    replicate = estimate.likelihood.with_counts(np.bincount(picks, minlength=20)[table.g])
    assert_allclose(
        estimate.estimator.refit(estimate, replicate, estimate.theta).loglik, lr.fit("y ~ x + (x | g)", drawn).loglik
    )


def test_simulation_draws_new_effects(linear, table):
    (_, _, sigma, a, b, r), z = linear.params, np.column_stack([np.ones(len(table)), table.x])
    rows = np.flatnonzero(table.g < 2)
    want = (z @ [[a * a, a * b * r], [a * b * r, b * b]] @ z.T) * np.equal.outer(
        *[table.g.to_numpy()] * 2
    ) + sigma**2 * np.eye(len(z))
    scale = np.sqrt(np.outer(*[want.diagonal()[rows]] * 2))
    assert_allclose(np.cov(linear.simulate(20_000, seed=1)[:, rows].T) / scale, want[rows][:, rows] / scale, atol=0.04)


def test_quantile_residuals_and_checks_hold_in_small_groups():
    rng, g = np.random.default_rng(4), np.arange(4000) // 2
    data = {
        "g": g,
        "x": (x := rng.normal(size=4000)),
        "y": rng.poisson(np.exp(0.3 * x + 1.2 * rng.normal(size=2000)[g] - 0.5)),
    }
    fit = lr.fit("y ~ x + (1 | g)", data, "poisson")
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    assert (fit.check().table.p_value > 0.002).all()
    skewed = lr.fit("y ~ (1 | g)", {"g": g, "y": rng.normal(size=4000) + 3 * rng.exponential(size=2000)[g]})
    assert skewed.check().table.p_value["normality of (Intercept | g)"] < 1e-6


def test_the_check_of_the_effects_keeps_its_level_where_the_draw_is_mostly_noise():
    rng, g, p_values = np.random.default_rng(5), np.arange(300) // 5, []
    for _ in range(30):
        data = {"g": g, "y": rng.logistic(size=300) < 0.3 * rng.normal(size=60)[g]}
        fit = lr.fit("y ~ (1 | g)", data, "binomial", nodes=1, fixed={"sd(Intercept | g)": 0.3})
        p_values.append(fit.check().table.p_value["normality of (Intercept | g)"])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_reports_pickles_and_refusals(linear, counts):
    assert all(text in str(linear) for text in ("REML", "Groups: g (20)", "Satterthwaite", "Residual"))
    assert "quadrature" in str(counts)
    assert [ax.get_title() for ax in linear.plot("random").axes] == ["Intercept | g", "x | g"]
    assert counts.plot().axes and counts.plot("fit").axes
    assert_allclose(pickle.loads(pickle.dumps(counts)).predict(), counts.predict())
    assert not any(hasattr(linear, name) for name in ("r2", "deviance", "rss", "f_test"))
    for refused in (
        lambda: linear.bootstrap(5, "wild"),
        lambda: linear.with_cov("HAC"),
        lambda: linear.predict(quantile=0.9, random="average"),
    ):
        with pytest.raises(lr.LikregError):
            refused()


def test_the_command_line(table, tmp_path, capsys):
    table.to_csv(file := tmp_path / "data.csv", index=False)
    assert not main(["fit", str(file), "y ~ x + (x | g)", "--no-reml", "--predict", str(file)])
    printed = [float(line.split(",")[-3]) for line in capsys.readouterr().out.splitlines()[1:]]
    assert_allclose(printed, lr.fit("y ~ x + (x | g)", table, reml=False).predict(), rtol=1e-6)
