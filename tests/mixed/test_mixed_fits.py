"""Fits with random effects, against the dense normal density, direct integration and closed forms."""

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import stress_mixed
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr
from likreg.numerics.block_cholesky import BlockCholesky, Pattern


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 300
    g, c, x = rng.integers(20, size=n), rng.integers(6, size=n), rng.normal(size=n)
    eta = 0.5 * x + rng.normal(size=20)[g] + 0.6 * rng.normal(size=20)[g] * x + 0.6 * rng.normal(size=6)[c]
    responses = {
        "y": eta + rng.normal(size=n),
        "count": rng.poisson(np.exp(eta / 2)),
        "yes": rng.logistic(size=n) < eta,
    }
    return pd.DataFrame({"g": g, "h": g // 4, "c": c, "x": x, "w": rng.integers(1, 4, n), **responses})


def assert_same(one, other, rtol=1e-6):
    assert_allclose([*one.params, *one.se, one.loglik], [*other.params, *other.se, other.loglik], rtol=rtol)


@pytest.mark.parametrize("seed", [*range(12), 536])
def test_random_fits_are_the_maxima_of_independent_likelihoods(seed):
    assert stress_mixed.verdict(seed) in stress_mixed.RIGHT


@pytest.mark.parametrize("most_pairs", [0, 10**6])
@pytest.mark.parametrize("kind", ["one", "nested", "crossed", "sparse"])
def test_the_factorisation_is_that_of_the_dense_matrix(kind, most_pairs, monkeypatch):
    monkeypatch.setattr("likreg.numerics.borders._MOST_PAIRS", most_pairs)
    rng, n = np.random.default_rng(1), 900
    first = rng.permutation(n) % (400 if kind == "sparse" else 30)
    later = {"one": [], "nested": [first // 4, first // 12], "crossed": [rng.integers(7, size=n), first // 4]}
    codes = [first, *later.get(kind, [rng.permutation(n) % 60])]
    pattern = Pattern(codes, [(q, own.max() + 1) for q, own in zip((2, 1, 2), codes, strict=False)])
    places, dense, blocks = pattern.split(np.arange(pattern.size)), 30 * np.eye(pattern.size), {}
    where = {(f, g): (places[f][:, None, c.left], places[g][None, :, c.right]) for (f, g), c in pattern.cells.items()}
    for down, across in where.values():
        dense[down, across] += rng.uniform(-0.5, 0.5, dense[down, across].shape)
    dense = dense + dense.T
    blocks = {pair: dense[cells] for pair, cells in where.items()}
    factor, inverse = BlockCholesky(pattern, blocks), np.linalg.inv(dense)
    assert_allclose(factor.logdet, np.linalg.slogdet(dense)[1])
    assert_allclose(factor.solve(np.eye(pattern.size)), inverse, atol=1e-14)
    for pair, cells in where.items():
        assert_allclose(factor.selected_inverse[pair], inverse[cells], atol=1e-14)
    root = np.array([factor.draw(unit) for unit in np.eye(pattern.size)])
    assert_allclose(root.T @ root, inverse, atol=1e-14)


def test_a_balanced_design_has_the_analysis_of_variance():
    rng, (groups, size) = np.random.default_rng(2), (8, 5)
    y = rng.normal(size=(groups, size)) + 2 * rng.normal(size=(groups, 1))
    data = {"y": y.ravel(), "g": np.repeat(np.arange(groups), size)}
    within, between = y.var(axis=1, ddof=1).mean(), size * y.mean(axis=1).var(ddof=1)
    fit = lr.fit("y ~ (1 | g)", data)
    assert_allclose(fit.params, [y.mean(), within**0.5, ((between - within) / size) ** 0.5])
    t = stats.ttest_1samp(y.mean(axis=1), 0)
    assert_allclose(fit.table().iloc[0, 2:], [t.statistic, t.pvalue, *t.confidence_interval()], rtol=1e-5)
    shrinkage = 1 - within / between
    assert_allclose(fit.random_effects().estimate, shrinkage * (y.mean(axis=1) - y.mean()))
    assert_allclose(fit.random_effects().std_error, (shrinkage * within / size) ** 0.5)
    by_ml = lr.fit("y ~ (1 | g)", data, reml=False).params["sd(Intercept | g)"]
    assert_allclose(by_ml**2, (between * (groups - 1) / groups - within) / size)


def test_reml_alone_is_least_squares(table):
    fit, ols = lr.fit("y ~ x", table, reml=True, weights="w"), lr.ols("y ~ x", table, weights="w")
    assert_allclose(fit.params, ols.params)
    assert_allclose(fit.table().iloc[:2], ols.table().iloc[:2], rtol=1e-4)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("random", ["(x | g)", "(x || g) + (1 | c)"])
def test_a_users_normal_density_has_the_closed_forms_maximum(table, random, reml):
    own = lr.family(mu="real", sigma="positive")(lambda y, mu, sigma: lr.dist.normal.logpdf(y, mu, sigma))
    fit, exact = (lr.fit(f"y ~ x + {random}", table, family, reml=reml) for family in (own, "normal"))
    assert_allclose([*fit.params, fit.loglik], [*exact.params, exact.loglik], rtol=1e-6)
    assert_allclose(fit.se, exact.with_cov("observed").se, rtol=1e-4)


def test_laplace_with_crossed_factors_is_the_dense_formula(table):
    fit = lr.fit("count ~ x + (1 | g) + (1 | c)", table, "poisson")
    z, y = np.hstack([np.eye(20)[table.g], np.eye(6)[table.c]]), table["count"].to_numpy()

    def loglik(p):
        scaled, v = z * np.repeat(p[2:], [20, 6]), np.zeros(26)
        for _ in range(25):
            mu = np.exp(p[0] + p[1] * table.x.to_numpy() + scaled @ v)
            v += np.linalg.solve(h := scaled.T * mu @ scaled + np.eye(26), scaled.T @ (y - mu) - v)
        return stats.poisson.logpmf(y, mu).sum() - v @ v / 2 - np.linalg.slogdet(h)[1] / 2

    at = fit.params.to_numpy()
    assert_allclose(fit.loglik, loglik(at), rtol=1e-10)
    assert_allclose(optimize.approx_fprime(at, loglik, 1e-7), 0, atol=1e-4)


@pytest.mark.parametrize(
    ("formulas", "family", "options"),
    [
        ("yes ~ x + (x | g)", "binomial", {"nodes": 1}),
        ("yes ~ x + (x | g)", "binomial", {"nodes": 3}),
        ("count ~ x + (1 | h/g)", "poisson", {"reml": True}),
        (["y ~ x + (1 | g)", "sigma ~ (1 | g)"], "normal", {"nodes": 1}),
        ("y ~ x + (x | g) + (1 | c)", "normal", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The maximum is on the boundary")
def test_the_score_and_information_are_the_values_derivatives(table, formulas, family, options):
    likelihood = lr.fit(formulas, table, family, **options)._estimate.likelihood
    theta = likelihood.start() + 0.1
    at, pairs = (
        likelihood.evaluate(theta),
        [[likelihood.evaluate(theta + s * h) for s in (1, -1)] for h in 1e-5 * np.eye(len(theta))],
    )
    assert_allclose(at.score, [(up.value - down.value) / 2e-5 for up, down in pairs], rtol=1e-6, atol=1e-6)
    assert_allclose(at.information, [(down.score - up.score) / 2e-5 for up, down in pairs], rtol=1e-4, atol=1e-4)


def test_the_default_is_accurate_where_laplace_is_not():
    rng = np.random.default_rng(3)
    g, x = np.repeat(np.arange(300), 3), rng.normal(size=900)
    data = {"y": rng.logistic(size=900) < x + 2.5 * rng.normal(size=300)[g], "x": x, "g": g}
    default, laplace, fine = (lr.fit("y ~ x + (1 | g)", data, "binomial", nodes=nodes) for nodes in (None, 1, 101))
    assert (abs(default.params - fine.params) < 0.01 * fine.se).all()
    assert (abs(laplace.params - fine.params) > 0.5 * fine.se).any()
    z, (a, b, sd) = np.linspace(-9, 9, 1001), fine.params
    rows = special.log_expit((2 * data["y"] - 1)[:, None] * (a + b * x[:, None] + sd * z)).reshape(300, 3, -1)
    assert_allclose(fine.loglik, special.logsumexp(rows.sum(axis=1), 1, stats.norm.pdf(z) * 0.018).sum(), rtol=1e-9)


@pytest.mark.parametrize(("response", "family"), [("y", "normal"), ("yes", "binomial")])
def test_units_order_labels_frequencies_and_dask_change_nothing(table, response, family):
    formula = f"{response} ~ x + (x | g)"
    fit = lr.fit(formula, table, family)
    moved = lr.fit(formula, table.assign(x=(table.x + 2000) * 1e5, g="id" + (-table.g).astype(str))[::-1], family)
    assert_allclose(moved.predict().sort_index(), fit.predict(), atol=1e-6)
    assert_allclose(moved.table().loc["x", "statistic"], fit.table().loc["x", "statistic"], rtol=1e-5)
    assert_same(
        lr.fit(formula, table, family, freq_weights="w"),
        lr.fit(formula, table.loc[table.index.repeat(table.w)], family),
    )
    formula = f"{response} ~ x + (1 | g)"
    lazy, eager = (lr.fit(formula, each, family, nodes=1) for each in (dd.from_pandas(table, npartitions=3), table))
    assert_same(lazy.with_cov("cluster"), eager.with_cov("cluster"))
    assert_allclose(lazy.random_effects(), eager.random_effects(), rtol=1e-6)
    assert cloudpickle.dumps(lazy._estimate.likelihood.scores(lazy._estimate.theta))  # as a cluster would


@pytest.mark.parametrize("nodes", [1, 5])
@pytest.mark.parametrize("link", ["identity", "inverse"])
def test_errors_under_a_power_link_are_free_of_the_responses_unit(link, nodes):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    x = rng.uniform(size=300)
    y = rng.gamma(20, 1 / (20 * (1 + 0.3 * x + rng.normal(0, 0.1, 30)[g])))
    tables = [{"x": x, "g": g, "y": y * unit} for unit in (1, 1e-8, 1e8)]
    fits = [lr.fit("y ~ x + (1 | g)", table, "gamma", link=link, nodes=nodes) for table in tables]
    for fit in fits[1:]:
        assert_allclose(fit.se / fit.params, fits[0].se / fits[0].params, 1e-4)


def test_a_partition_of_one_row_keeps_its_weight(table):
    table = table.assign(w=table.w + 1)
    lazy = dd.from_map(table.iloc.__getitem__, [slice(1), slice(1, None)], meta=table[:0])
    assert_same(*(lr.fit("y ~ x + (1 | g)", each, weights="w") for each in (lazy, table)))


def test_dask_refuses_groups_that_it_would_split(table):
    with pytest.raises(lr.DataError, match="Add it to the table"):
        lr.fit("yes ~ x + (1 | floor(g / 4))", dd.from_pandas(table, npartitions=3), "binomial")


def test_a_slope_is_no_intercept_in_rows_where_its_column_is_one(table):
    fit = lr.fit("y ~ x + (0 + x | g)", table.assign(x=5 * table.x))
    slope = fit.coef["x"] + fit.random_effects().estimate["g", 3, "x"]
    assert_allclose(fit.predict({"x": [1], "g": [3]}), fit.coef["Intercept"] + slope)


def test_a_fixed_value_is_the_model_without_it(table):
    assert_same(lr.fit("y ~ x + (1 | g)", table, fixed={"x": 1}), lr.fit("y ~ offset(x) + (1 | g)", table))
    assert_same(lr.fit("y ~ (x | g)", table, fixed={"cor(Intercept, x | g)": 0}), lr.fit("y ~ (x || g)", table))


def test_boundaries_are_named(table):
    noise = np.random.default_rng(4).normal(size=len(table))
    flat = table.assign(y=noise - pd.Series(noise).groupby(table.g).transform("mean"))
    with pytest.warns(lr.LikregWarning, match=r"sd\(Intercept \| g\) = 0"):
        fit = lr.fit("y ~ x + (1 | g)", flat)
    assert_allclose(fit.se[:2], lr.ols("y ~ x", flat).se[:2])
    assert fit.confint("profile", params="sd(Intercept | g)").conf_low.item() == 0
    g, x = np.repeat(np.arange(10), 4), np.tile([0, 1, 2, 3], 10)
    with pytest.warns(lr.LikregWarning, match=r"cor\(Intercept, x \| g\) = -1"):
        lr.fit("y ~ x + (x | g)", {"y": g * (5 - x) + np.tile([1, -1, -1, 1], 10), "x": x, "g": g})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (1 | one)", {}, "only one level"),
        ("y ~ (1 | id)", {}, "one row in each"),
        ("yes ~ (1 | id)", {"family": "binomial"}, "one row in each"),
        ("y ~ (x + w | pair)", {}, "450 random effects, and there are only 300 rows"),
        ("h ~ (1 | g)", {}, "does not vary within"),
        ("y ~ factor(c) + (1 | c)", {}, "fixed or random"),
        ("y ~ (1 | g) + (x | g)", {}, "two random effects"),
        ("y ~ (x + I(2 * x) | g)", {}, "combination"),
        ("y ~ (1 | g) + (1 | I(-g))", {}, "do not identify"),
        ("yes ~ (1 | g) + (1 | c)", {"family": "binomial", "nodes": 5}, "one grouping factor"),
        ("count ~ (1 | g)", {"family": "quasipoisson"}, "has none"),
        ("y ~ (1 | g)", {"nodes": 0}, "whole number"),
    ],
)
def test_refusals(table, formula, options, message):
    with pytest.raises(lr.LikregError, match=message):
        lr.fit(formula, table.assign(one=1, id=table.index, pair=table.index // 2), **options)


def test_only_crossed_factors_have_a_limit_on_their_levels():
    rng, g = np.random.default_rng(5), np.arange(48_000) // 2
    data = {"g": g, "h": g // 4, "c": rng.permutation(g) // 4}
    data["y"] = rng.normal(size=len(g)) + rng.normal(size=len(g))[g] + rng.normal(size=len(g))[g // 4]
    assert_allclose(lr.fit("y ~ (1 | h/g)", data).params[1:], 1, atol=0.05)
    with pytest.raises(lr.DataError, match="limit of 5,000"):
        lr.fit("y ~ (1 | g) + (1 | c)", data)


def test_a_curves_parameter_can_vary_by_group(table):
    """With a curve that is a line, it is the linear mixed model."""
    line = lr.fit("y ~ x + (0 + x | g)", table)
    curve = lr.fit(["y ~ a + b * x", "b ~ (1 | g)"], table, start={"a": 0, "b": 1}, reml=True)
    assert list(curve.params.index) == ["a", "b.Intercept", "sigma", "b.sd(Intercept | g)"]
    assert_allclose([*curve.params, curve.loglik], [*line.params, line.loglik], rtol=1e-6)
    for member in (lr.Fit.predict, lr.Fit.influence, lambda fit: fit.residuals("standardized")):
        assert_allclose(member(curve), member(line), rtol=1e-5)
    assert "normality" in curve.check().table.index


@pytest.mark.parametrize("formula", ["{} ~ x + (1 | g)", "{} ~ x + s(z)", "{} ~ x + s(z) + (1 | g)"])
def test_reml_integrates_cut_points_as_it_does_an_intercept(table, formula):
    data = table.assign(z=np.sin(table.x * 50) + table.y / 4, yes=table.yes * 1, grade=np.digitize(table.y, [-1, 0, 1]))
    binomial, binary = (lr.fit(formula.format("yes"), data, family, reml=True) for family in ("binomial", "ordinal"))
    assert_allclose([binary.loglik, binary.se["x"]], [binomial.loglik, binomial.se["x"]], rtol=1e-6)
    assert_allclose(binary.predict()[1], binomial.predict(), atol=1e-6)
    near, far = (lr.fit(formula.format("grade"), data.assign(x=data.x + by), "ordinal", reml=True) for by in (0, 2000))
    assert_allclose([far.loglik, far.se["x"]], [near.loglik, near.se["x"]], rtol=1e-6)
    assert_allclose(far.predict(), near.predict(), atol=1e-6)
    if formula.endswith("s(z)"):
        of_k = [fit.check().table.statistic["k of s(z)"] for fit in (far, near, binary, binomial)]
        assert_allclose(of_k[::2], of_k[1::2], rtol=1e-5)


def test_a_cut_point_is_tested_by_ml(table):
    data = table.assign(grade=np.digitize(table.y, [-1, 1]))
    fits = (lr.fit("grade ~ x + (1 | g)", data, "ordinal", reml=reml, nodes=1) for reml in (True, False))
    restricted, plain = (fit.test("`0|1` = -1", "lr") for fit in fits)
    assert restricted.statistic == pytest.approx(plain.statistic, rel=1e-5)


def test_the_nodes_do_not_depend_on_the_unit(table):
    times = np.exp(table.y)
    fits = [lr.fit("t ~ x + (1 | g)", table.assign(t=times * unit), "gamma", link="log") for unit in (1, 1e100)]
    assert_allclose(fits[1].se, fits[0].se, rtol=1e-6)
    assert fits[1].loglik + len(table) * np.log(1e100) == pytest.approx(fits[0].loglik, abs=1e-6)


def separated_at_the_reference(seed):
    rng, n = np.random.default_rng(seed), 1500
    g, x, arm = rng.integers(60, size=n), rng.normal(size=n), rng.choice(list("abc"), n, p=[0.1, 0.5, 0.4])
    y = np.digitize(x / 2 + rng.normal(size=60)[g] + rng.logistic(size=n), [-1, 0, 1]) * (arm != "a")
    return pd.DataFrame({"y": y, "x": x, "arm": arm, "g": g})


@pytest.mark.parametrize("seed", [1, 3, 7])
def test_separation_along_several_coordinates_gives_the_fit_to_the_other_rows(seed):
    data = separated_at_the_reference(seed)
    with pytest.warns(lr.SeparationWarning):
        fit = lr.fit("y ~ x + arm + (1 | g)", data, "ordinal")
    rest = lr.fit("y ~ x + arm + (1 | g)", data[data.arm != "a"], "ordinal")
    assert np.isposinf(fit.coef[["arm[T.b]", "arm[T.c]"]]).all()
    assert_allclose([fit.coef["x"], fit.se["x"], fit.loglik], [rest.coef["x"], rest.se["x"], rest.loglik], rtol=1e-4)


@pytest.mark.parametrize("family", ["ordinal", "poisson"])
@pytest.mark.parametrize("terms", ["arm + (1 | g)", "I(arm == 'a') + (1 | g)", "I(arm == 'a')"])
def test_reml_refuses_separation(family, terms):
    with pytest.raises(lr.SeparationError, match=r"REML integrates over .*arm.* Use reml=False"):
        lr.fit(f"y ~ x + {terms}", separated_at_the_reference(0), family, reml=True)
