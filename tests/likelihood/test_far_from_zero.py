"""A fit must not depend on where a column has its zero."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr

SHIFT = 1e7
CUTS = ["0|1", "1|2", "2|3"]
FORMULA = "y ~ x + z + g"
aliases = pytest.mark.filterwarnings("ignore:No coefficient is estimated")


def draw(n, seed=0, levels=3):
    rng = np.random.default_rng(seed)
    x, z, g = np.round(1024 * rng.normal(size=n)) / 1024, rng.normal(size=n), rng.integers(levels, size=n)
    latent = x + z / 2 + (g == 1) + rng.logistic(size=n)
    count = rng.poisson(np.exp(0.5 + 0.4 * x)) * (rng.random(n) < 0.7)
    table = pd.DataFrame({"x": x, "z": z, "g": [f"g{k}" for k in g], "y": np.digitize(latent, [-1, 0, 1])})
    return table.assign(latent=latent, high=latent > 0, count=count, id=np.arange(n) // 10, f=1 + np.arange(n) % 3)


def moved(table, shift=SHIFT):
    return table.assign(x=table.x + shift)


NEAR = draw(400)
FAR = moved(NEAR)


def both(formula=FORMULA, family="ordinal", **options):
    return [lr.fit(formula, table, family, **options) for table in (NEAR, FAR)]


def agree(got, want, rtol=1e-6):
    assert_allclose(np.asarray(got, float), np.asarray(want, float), rtol=rtol, atol=1e-9)


def agree_in_slopes(far, near):
    slopes = [label for label in near.params.index if label.split(".")[-1] in ("x", "z")]
    assert slopes
    agree([*far.params[slopes], *far.se[slopes], far.loglik], [*near.params[slopes], *near.se[slopes], near.loglik])
    assert (far.df_resid, far.n_params) == (near.df_resid, near.n_params)


def agree_in_all(far, near, cuts=CUTS, slope="x", shift=SHIFT):
    """Each cut point moves by the shift times the slope."""
    change = pd.DataFrame(np.eye(len(near.params)), near.params.index, near.params.index)
    change.loc[cuts, slope] = shift
    agree(far.params, change @ near.params)
    agree(far.vcov, change @ near.vcov @ change.T)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("observed", {}), ("expected", {}), ("HC1", {}), ("cluster", {"by": "id"}), ("HAC", {"lags": 3})],
)
def test_estimates_and_covariances(kind, options):
    near, far = (fit.with_cov(kind, **options) for fit in both())
    agree_in_all(far, near)


def test_frequencies_and_pickles():
    near, far = both(freq_weights="f")
    agree_in_all(pickle.loads(pickle.dumps(far)).with_cov("HC0"), near.with_cov("HC0"))


def test_timestamps_of_ten_minutes_and_a_raw_cubic_in_the_year():
    table = NEAR.assign(t=pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * NEAR.x).round(), "s"))
    table = table.assign(s=(100 * NEAR.x).round(), year=2010 + (4 * NEAR.x).round())
    for far, near in [("t", "s"), ("year + I(year**2) + I(year**3)", "poly(year, 3)")]:
        got, want = (lr.fit(f"y ~ {terms}", table, "ordinal") for terms in (far, near))
        agree(got.table().statistic.iloc[-4], want.table().statistic.iloc[-4])
        agree(got.predict_interval(table), want.predict_interval(table))


def test_two_levels_are_the_binomial():
    ordinal, binomial = (lr.fit("high ~ x + z", FAR, family) for family in ("ordinal", "binomial"))
    agree(ordinal.params * [1, 1, -1], binomial.params.iloc[[1, 2, 0]])
    agree(ordinal.se, binomial.se.iloc[[1, 2, 0]])
    agree(ordinal.influence(), binomial.influence())


def test_what_is_computed_by_row():
    near, far = both()
    agree(far.predict(FAR), near.predict(NEAR))
    agree(far.predict_interval(FAR), near.predict_interval(NEAR))
    agree(far.effects().iloc[:, :2], near.effects().iloc[:, :2])
    agree(far.effects(parameter="eta").iloc[:, :2], near.effects(parameter="eta").iloc[:, :2])
    agree(far.influence(), near.influence())
    agree(far.vif(), near.vif())
    agree(far.influence().leverage.sum(), far.n_params)


def test_a_predictor_alone_is_not_centred():
    fit = lr.fit("y ~ x + z", FAR, "ordinal")
    columns = FAR[["x", "z"]].to_numpy()
    eta, errors = columns @ fit.coef, np.sqrt(np.einsum("ij,jk,ik->i", columns, fit.vcov.iloc[:2, :2], columns))
    agree(fit.predict(FAR, parameter="eta"), eta)
    agree(fit.predict_interval(FAR, parameter="eta").conf_high, eta + 1.959963985 * errors)
    agree(fit.predict(FAR, parameter="1|2"), fit.params["1|2"])
    agree(fit.predict_interval(FAR[:1], parameter="1|2").iloc[0, 1:], fit.confint(method="wald").loc["1|2"])


@pytest.mark.parametrize("method", ["wald", "lr", "score"])
def test_hypotheses(method):
    near, far = both()
    for of_near, of_far in [("x = 1",) * 2, ("`1|2` - `0|1` = 1",) * 2, ("`1|2` = 0", f"`1|2` = {SHIFT:.0f} * x")]:
        agree(far.test(of_far, method).statistic, near.test(of_near, method).statistic)


def test_profiles():
    near, far = (fit.confint(method="profile") for fit in both("y ~ x + z"))
    agree(far.loc[["x", "z"]], near.loc[["x", "z"]], 1e-4)
    agree(far.loc["1|2"], SHIFT * near.loc["x"], 1e-4)


def test_nested_models():
    near, far = both()
    agree(far.anova().select_dtypes("number"), near.anova().select_dtypes("number"))
    for formula in ("y ~ 1", "y ~ z", "y ~ x"):
        for small in both(formula):
            for large in (near, far):
                agree(lr.lr_test(small, large).statistic, 2 * (near.loglik - small.loglik))
    with pytest.raises(lr.LikregError, match="not nested"):
        lr.lr_test(lr.fit("y ~ I(z**2)", FAR, "ordinal"), far)


def test_fixed_coefficients_and_cut_points():
    near, far = both(fixed={"z": 1})
    agree_in_all(far, near)
    agree_in_slopes(*both(fixed={"x": 1}))
    held = [lr.fit(FORMULA, moved(NEAR, s), "ordinal", fixed={"x": 1, "1|2": s + 0.25}) for s in (0, SHIFT)]
    agree_in_slopes(*held)

    free = lr.fit(FORMULA, FAR, "ordinal")
    fit = lr.fit(FORMULA, FAR, "ordinal", fixed={"1|2": SHIFT})
    assert fit.df_resid == free.df_resid
    agree(fit.params["x"], 1)
    agree(lr.lr_test(fit, free).statistic, free.test(f"`1|2` = {SHIFT:.0f}", "lr").statistic)
    small = lr.fit("y ~ x", FAR, "ordinal", fixed={"1|2": SHIFT})
    agree(lr.lr_test(small, fit).statistic, 2 * (fit.loglik - small.loglik))
    with pytest.raises(lr.LikregError, match="not nested"):
        lr.lr_test(lr.fit("y ~ x", FAR, "ordinal"), fit)


@pytest.mark.parametrize(
    ("response", "family", "start"),
    [("y", "ordinal", {"x": 1}), ("y", "ordinal", {"1|2": SHIFT}), ("high", "binomial", {"x": 1})],
)
def test_intercepts_follow_a_partial_start(response, family, start):
    want = lr.fit(f"{response} ~ x + z", FAR, family)
    agree(lr.fit(f"{response} ~ x + z", FAR, family, start=start).params, want.params)
    agree(lr.fit(f"{response} ~ x + z", FAR, family, start=want.params).params, want.params)


def test_an_offset():
    agree_in_slopes(*both("y ~ z + offset(x)"))


@aliases
def test_aliased_columns():
    near, far = both(FORMULA + " + I(2 * x + 3) + I(1.0 * (g == 'g0'))")
    assert far.params.isna().sum() == 2
    agree_in_slopes(far, near)
    agree(far.predict(FAR), lr.fit(FORMULA, NEAR, "ordinal").predict(NEAR))
    agree(far.effects().iloc[:, :2], near.effects().iloc[:, :2])
    agree(far.anova().select_dtypes("number"), near.anova().select_dtypes("number"))


@pytest.mark.parametrize("kind", ["pairs", "parametric"])
def test_bootstraps(kind):
    near, far = (fit.bootstrap(40, kind, seed=1) for fit in both())
    agree(far.se[["x", "z"]], near.se[["x", "z"]])
    agree(far.se["1|2"], SHIFT * near.se["x"])


def test_a_study_has_the_errors_of_single_fits():
    fit = lr.fit(FORMULA, FAR, "ordinal")
    responses = fit.simulate(100, seed=1)
    study, first = lr.study({"far": fit}, responses), lr.fit(FORMULA, FAR.assign(y=responses[0].astype(int)), "ordinal")
    agree(study.estimates.iloc[0], first.params)
    agree(study.std_errors.iloc[0], first.se)


def test_large_data_with_a_compact_factor():
    table = draw(80_000, levels=20)
    near, far = (lr.fit(FORMULA, moved(table, shift), "ordinal") for shift in (0, SHIFT))
    assert far._estimate.likelihood.is_large
    assert far._estimate.likelihood.rows().matrices[0].indicators
    agree_in_all(far, near)
    agree_in_all(far.with_cov("cluster", by="id"), near.with_cov("cluster", by="id"))


def test_dask():
    dd = pytest.importorskip("dask.dataframe")
    near, far = lr.fit(FORMULA, NEAR, "ordinal"), lr.fit(FORMULA, dd.from_pandas(FAR, npartitions=3), "ordinal")
    agree_in_all(far, near)
    agree(far.effects().iloc[:, :2], near.effects().iloc[:, :2])


def test_a_cut_point_with_a_formula():
    near, far = both(["y ~ x + g", "cut3 ~ z"])
    agree_in_all(far, near, ["0|1", "1|2", "2|3.Intercept"])
    cut = far.params["2|3.Intercept"] + far.params["2|3.z"] * FAR.z
    agree(far.predict(FAR, parameter="2|3"), cut, 1e-12)
    agree(far.effects(parameter="2|3").loc["z"].iloc[:2], [far.params["2|3.z"], far.se["2|3.z"]])
    small = lr.fit("y ~ x", FAR, "ordinal")
    agree(lr.lr_test(small, far).statistic, 2 * (far.loglik - small.loglik))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_users_cut_points(sign):
    @lr.categorical(ordered=True, intercept=False, absorption=sign)
    def continuation(levels, link):
        @lr.family(eta="real", first="real", second="real", third="real")
        def density(y, eta, first, second, third):
            stops = enumerate(link.inverse(cut - sign * eta) for cut in (first, second, third))
            return sum((y == k) * lr.dist.log(p) + (y > k) * lr.dist.log1m(p) for k, p in stops)

        return density

    near, far = both(family=continuation)
    agree_in_all(far, near, ["first", "second", "third"], shift=sign * SHIFT)
    small = lr.fit("y ~ x", NEAR, continuation)
    agree(lr.lr_test(small, far).statistic, 2 * (near.loglik - small.loglik))


def test_cut_points_absorb_one_main_predictor():
    @lr.categorical(intercept=False, absorption=1)
    def two(levels, link):
        return lr.family(a="real", b="real", cut="real", main=["a", "b"])(lambda y, a, b, cut: -((cut - a - b) ** 2))

    with pytest.raises(lr.DataError, match="only main one"):
        lr.fit("y ~ x", NEAR, two)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + z", "multinomial"),
        (["latent ~ x + z", "sigma ~ x"], "normal"),
        (["count ~ x + z", "zero ~ x"], lr.zero_inflated("poisson")),
        (["count ~ x + z", "zero ~ x"], lr.hurdle("poisson")),
        ("high ~ 0 + x + g", "binomial"),
        (["latent ~ 0 + g + x", "sigma ~ 0 + g + x"], "normal"),
    ],
)
def test_other_families(formula, family):
    agree_in_slopes(*both(formula, family))


@aliases
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("latent ~ 0 + g + x", "normal"),
        ("latent ~ 0 + x + g", "normal"),
        ("high ~ 0 + x + g + z", "binomial"),
        ("high ~ g * x", "binomial"),
        ("y ~ g * x", "ordinal"),
        (["latent ~ 0 + x + g", "sigma ~ 0 + g + x"], "normal"),
        ("high ~ 0 + x + g + I(x + (g == 'g1')) + z + h", "binomial"),
        ("y ~ I(x + (g == 'g1')) + x + g + h", "ordinal"),
    ],
)
def test_dummies_that_are_stored_as_codes(formula, family, monkeypatch):
    table = draw(1000, levels=10)
    table["h"] = table.g.map(lambda level: f"h{int(level[1:]) // 2}")
    want = lr.fit(formula, table, family).with_cov("cluster", by="id")
    monkeypatch.setattr("likreg.design.contrasts._COMPACT_CELLS", 0)
    for shifted in (table, moved(table, 2000), moved(table)):
        fit = lr.fit(formula, shifted, family).with_cov("cluster", by="id")
        assert fit._estimate.likelihood.rows().matrices[0].indicators
        assert fit.params.isna().equals(want.params.isna())
        agree(fit.loglik, want.loglik, 1e-9)
        agree(fit.predict_interval(shifted), want.predict_interval(table), 1e-5)
        agree(fit.influence(), want.influence(), 1e-5)


@pytest.mark.filterwarnings("ignore:No coefficient is estimated")
@pytest.mark.parametrize(
    ("formula", "family"),
    [(["y ~ x * g"], "normal"), (["y ~ x:g + g + x + I(x * (g == 'g1'))", "sigma ~ g + x:g"], "normal")],
)
def test_slopes_that_are_stored_as_codes(formula, family, monkeypatch):
    table = draw(1000, levels=10)
    want = lr.fit(formula, table, family).with_cov("cluster", by="id")
    monkeypatch.setattr("likreg.design.contrasts._COMPACT_CELLS", 0)
    monkeypatch.setattr("likreg.design.contrasts._COMPACT_SLOPES", 4)
    for shifted in (table, moved(table, 2000), moved(table)):
        fit = lr.fit(formula, shifted, family).with_cov("cluster", by="id")
        assert any(each.values is not None for each in fit._estimate.likelihood.rows().matrices[0].indicators)
        assert fit.params.isna().equals(want.params.isna())
        agree(fit.loglik, want.loglik, 1e-9)
        agree(fit.se.filter(like="x:").dropna(), want.se.filter(like="x:").dropna(), 1e-5)
        for kind in ("confidence", "prediction"):
            agree(fit.predict_interval(shifted, kind), want.predict_interval(table, kind), 1e-5)
        agree(fit.influence(), want.influence(), 1e-5)


def test_new_rows_may_store_dummies_otherwise(monkeypatch):
    table = moved(draw(400, levels=10))
    fit = lr.fit(FORMULA, table, "ordinal")
    want = fit.predict_interval(table)
    monkeypatch.setattr("likreg.design.contrasts._COMPACT_CELLS", 0)
    agree(fit.predict_interval(table), want)
