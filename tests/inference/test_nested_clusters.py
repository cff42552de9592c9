"""The p of the clustered errors' factor (n - 1) / (n - p), which leaves out factors nested in the clusters."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import likreg as lr
from likreg.design import contrasts
from likreg.inference.covariance.clusters import cluster_meats

pytestmark = pytest.mark.filterwarnings("ignore:No coefficient is estimated")


def panel(rng):
    """Twenty states of two firms, each seen twice in each of three years."""
    firm, year = np.arange(240) // 6, np.arange(240) % 3
    x = rng.normal(size=240)
    names = {"firm": firm, "state": firm // 2, "year": year, "half": np.arange(240) // 3 % 2}
    numbers = {"x": x, "size": np.sin(firm), "y": x + rng.normal(size=240), "count": rng.poisson(9 * np.exp(x / 3))}
    return pd.DataFrame({name: [f"{name}{k}" for k in codes] for name, codes in names.items()} | numbers)


DATA = panel(np.random.default_rng(1))


def counted(fit, by):
    """p, from the ratio of the variance to that of the sandwich without the factor."""
    estimate = fit._estimate
    scores = pd.DataFrame(estimate.likelihood.row_scores(estimate.theta))
    influence = scores @ (estimate.jacobian[fit.params.index.get_loc("x")] @ estimate.inverse_information)
    sums = influence.groupby(DATA[by].to_numpy()).sum()
    plain = sums @ sums * len(sums) / (len(sums) - 1)
    return round(fit.nobs - (fit.nobs - 1) * plain / fit.with_cov("cluster", by=by).se["x"] ** 2, 5)


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    ("terms", "by", "p"),
    [
        ("firm + year", "firm", 4),
        ("firm + year", "state", 4),
        ("0 + firm + year", "firm", 4),
        ("0 + year + firm", "firm", 4),
        ("size + firm", "firm", 2),
        ("firm + size", "firm", 2),
        ("state + firm", "state", 2),
        ("state * year", "state", 2),
        ("state:year", "state", 2),
        ("state / year", "state", 2),
        ("state:year + state:half", "state", 2),
        ("year * half", "state", 7),
        ("state", "firm", 21),
    ],
)
def test_nested_levels_are_not_counted(terms, by, p, compact, monkeypatch):
    if compact:
        monkeypatch.setattr(contrasts, "_COMPACT_CELLS", 0)
    assert counted(lr.ols(f"y ~ x + {terms}", DATA), by) == p


def test_one_stray_row_of_the_reference_level_undoes_the_nesting():
    data = DATA.assign(unit=DATA.firm.mask(DATA.index == 239, "firm0"))
    with pytest.warns(lr.LikregWarning, match="too few clusters for 41 coefficients"):
        assert counted(lr.ols("y ~ x + unit", data), "firm") == 41


def test_other_families_and_fixed_levels():
    assert counted(lr.fit("count ~ x + state", DATA, "poisson", fixed={"state[T.state3]": 0}), "state") == 2
    assert counted(lr.fit("grade ~ x + state", DATA.assign(grade=DATA["count"] % 3), "ordinal"), "state") == 1
    assert counted(lr.fit(["y ~ x + state", "sigma ~ year"], DATA), "state") == 2


def test_two_ways_arrays_and_dask():
    data = DATA.assign(week=[f"w{k}" for k in np.arange(240) % 12])
    fit = lr.ols("y ~ x + state + week", data)
    # By Frisch, Waugh and Lovell's theorem, the residuals on the dummies have the same scores, and p = 2.
    within = data.assign(**{name: lr.ols(f"{name} ~ state + week", data).residuals() for name in "xy"})
    want = lr.ols("y ~ x", within).with_cov("cluster", by="state").se["x"] * np.sqrt(238 / 227)
    lazy = lr.ols(
        "y ~ x + state + week", dd.from_pandas(data.sample(frac=1, random_state=0), npartitions=4, sort=False)
    )
    for each, by in [(fit, "state"), (fit, data.state.to_numpy()), (lazy, "state")]:
        assert_allclose(each.with_cov("cluster", by=by).se["x"], want)
    assert [cluster_meats(each._estimate, ["state", "week"])[1] for each in (fit, lazy)] == [2, 2]


def test_replicates_of_a_study():
    def fitted(data):
        return lr.ols("y ~ x + firm", data).with_cov("cluster", by="firm")

    study = lr.study({"within": fitted(DATA)}, [DATA.y, DATA["count"]])
    assert_allclose(study.std_errors["within", "x"], [fitted(DATA.assign(y=DATA[y])).se["x"] for y in ("y", "count")])


@pytest.mark.parametrize(
    ("response", "family"), [("y", "normal"), ("count", "poisson"), ("I(1e6 * count)", "quasipoisson")]
)
def test_what_rests_on_nested_levels_has_no_error(response, family):
    fit = lr.fit(f"{response} ~ x + year + firm", DATA, family).with_cov("cluster", by="firm")
    assert fit.se[fit.coef.index].dropna().index.tolist() == ["x", "year[T.year1]", "year[T.year2]"]
    assert fit.effects().std_error.dropna().index.tolist() == ["x", "year[T.year1]", "year[T.year2]"]
    derived = fit.derive(lambda p: {"slope": 2 * p["x"], "level": p["x"] + p["firm[T.firm3]"]}).std_error
    assert_allclose(derived, [2 * fit.se["x"], np.nan])
    assert fit.predict_interval(DATA[:3]).isna().all().tolist() == [False, True, True]
    assert "nested" in str(fit.summary())
    with pytest.raises(lr.LikregError, match="nested"):
        fit.test("firm[T.firm3] = 0")


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
def test_a_column_that_is_constant_in_each_nested_level_has_no_error():
    fit = lr.ols("y ~ x + size + firm", DATA).with_cov("cluster", by="firm")
    assert fit.se.dropna().index.tolist() == ["x", "sigma"]


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
@pytest.mark.parametrize("by", ["week", ["state", "week"]])
@pytest.mark.parametrize(("response", "family"), [("y", "normal"), ("count", "quasipoisson")])
def test_nested_levels_have_no_errors_in_two_ways_or_in_few_clusters(by, response, family):
    data = DATA.assign(week=[f"w{k}" for k in np.arange(240) % 12], x=1e4 + 1e3 * DATA.x)
    errors = lr.fit(f"{response} ~ x + state + week", data, family).with_cov("cluster", by=by).se.drop("Intercept")
    assert errors.isna().tolist() == [label.startswith(tuple(np.atleast_1d(by))) for label in errors.index]


def test_nested_levels_alone_have_no_errors():
    assert lr.fit("count ~ firm", DATA, "poisson").with_cov("cluster", by="firm").se.isna().all()


def test_cut_points_rest_on_nested_levels_and_sigma_does_not():
    fit = lr.fit("grade ~ x + state", DATA.assign(grade=DATA["count"] % 3), "ordinal").with_cov("cluster", by="state")
    assert fit.se.dropna().index.tolist() == ["x"]
    assert fit.predict_interval(DATA[:1]).conf_low.isna().all(axis=None)
    normal = lr.fit("y ~ x + state", DATA).with_cov("cluster", by="state")
    assert normal.predict_interval(DATA[:1], parameter="sigma").notna().all(axis=None)
