"""Surv responses, against R's survival package and against likelihoods that are written out."""

import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr
from likreg.cli import main
from likreg.inference.diagnostics.survival_curves import kaplan_meier, turnbull

R = json.loads((Path(__file__).parent / "reference/survival.json").read_text())
DATA, NEW = pd.DataFrame(R["data"]), pd.DataFrame(R["new"])
RIGHT, LATE = "Surv(time, event) ~ x + arm", "Surv(entry, time, event) ~ x + arm"
INTERVAL = "Surv(low, high, type='interval2') ~ x + arm"


@pytest.fixture(scope="module")
def fit():
    return lr.fit(RIGHT, DATA, "weibull")


@pytest.mark.parametrize(("kind", "family"), [(kind, family) for kind in ("right", "interval") for family in R[kind]])
def test_against_survreg(kind, family):
    fit, want = lr.fit(RIGHT if kind == "right" else INTERVAL, DATA, family), R[kind][family]
    assert_allclose([fit.coef, fit.se[:3]], [want["coef"], want["se"]], 1e-7)
    assert fit.loglik == pytest.approx(want["loglik"], rel=1e-10)
    assert fit.params.get("sigma", 1 / fit.params.get("shape", 1)) == pytest.approx(want["scale"], rel=1e-7)
    assert_allclose(fit.predict_interval(NEW, quantile=[0.1, 0.5]), want["quantiles"], 1e-6)
    assert_allclose(fit.predict(NEW, survival=20), want["survival"], 1e-7)


def test_a_survival_interval_is_the_delta_methods(fit):
    def log_odds(p):
        return -jnp.log(jnp.expm1((20 / jnp.exp(p["Intercept"] - p["x"])) ** p["shape"]))

    want = stats.logistic.cdf(fit.derive(log_odds)[["estimate", "conf_low", "conf_high"]])
    assert_allclose(fit.predict_interval(NEW[:1], survival=20), want, 1e-7)
    assert fit.predict_interval(NEW, survival=[0, 20]).conf_low[0].tolist() == [1, 1]


def test_follow_up_that_is_split_in_two_is_the_same_follow_up(fit):
    first, second = DATA.assign(entry=0, time=DATA.time / 3, event=0), DATA.assign(entry=DATA.time / 3)
    split = lr.fit(LATE, pd.concat([first, second]), "weibull")
    assert_allclose([*split.params, *split.se, split.loglik], [*fit.params, *fit.se, fit.loglik], 1e-8)
    assert_allclose(split.predict(NEW, survival=[5, 20]), fit.predict(NEW, survival=[5, 20]), 1e-8)
    assert_allclose(split.residuals().groupby(level=0).sum(), fit.residuals(), atol=1e-8)


def test_a_family_of_ones_own_with_late_entry():
    @lr.family(
        scale="positive", shape="positive", logsf=lambda y, scale, shape: -((y / scale) ** shape), support="positive"
    )
    def own(y, scale, shape):
        return jnp.log(shape / y) + shape * jnp.log(y / scale) - (y / scale) ** shape

    fit = pickle.loads(pickle.dumps(lr.fit(LATE, DATA, own)))
    law = stats.weibull_min(fit.params["shape"], scale=fit.predict(parameter="scale"))
    rows = np.where(DATA.event, law.logpdf(DATA.time), law.logsf(DATA.time)) - law.logsf(DATA.entry)
    assert fit.loglik == pytest.approx(rows.sum(), rel=1e-12)
    assert_allclose(fit.params, lr.fit(LATE, DATA, "weibull").params, 1e-7)
    assert_allclose(fit.predict(quantile=0.3), law.ppf(0.3), 1e-9)


def test_a_censored_count_lies_beyond_its_time():
    fit = lr.fit(RIGHT, DATA, "poisson")
    law = stats.poisson(fit.predict())
    assert fit.loglik == pytest.approx(np.where(DATA.event, law.logpmf(DATA.time), law.logsf(DATA.time)).sum())


def test_an_exponential_frailty_model_is_a_poisson_mixed_model():
    data = DATA.assign(ward=np.arange(120) // 6)
    data["time"] = data.time * np.exp(np.sin(data.ward))
    frailty = lr.fit("Surv(time, event) ~ x + (1 | ward)", data, "exponential", nodes=9)
    counts = lr.fit("event ~ x + offset(log(time)) + (1 | ward)", data, "poisson", nodes=9)
    assert_allclose([frailty.params * [-1, -1, 1], frailty.se], [counts.params, counts.se], 1e-5)
    (mean, _, sd), z = frailty.params, stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    averaged = frailty.predict_interval({"x": [0]}, survival=20, random="average").iloc[0]
    assert averaged.estimate == pytest.approx(np.exp(-20 / np.exp(mean + sd * z)).mean(), rel=1e-5)
    assert averaged.conf_low < averaged.estimate < averaged.conf_high


def test_open_ends():
    full, data = lr.fit(INTERVAL, DATA, "weibull"), DATA.fillna({"low": 0, "high": np.inf})
    data.loc[120] = {"x": 0, "arm": "a"}
    fit = lr.fit(INTERVAL, data, "weibull")
    assert_allclose(fit.params, full.params, 1e-9)
    left, right = DATA.low.isna().sum(), DATA.high.isna().sum()
    between = (DATA.low < DATA.high).sum()
    assert "Observations: 120 (1 row dropped for missing values)" in str(fit)
    assert f"Censored: {right} on the right, {left} on the left, {between} in an interval" in str(fit)


def test_quantile_residuals_are_normal_after_late_entry_and_censoring():
    rng = np.random.default_rng(0)
    time, entry = rng.weibull(2, 6000), rng.uniform(0, 1, 6000)
    end = entry + rng.exponential(size=6000)
    data = pd.DataFrame({"entry": entry, "time": np.minimum(time, end), "event": time < end})[entry < time]
    fit = lr.fit("Surv(entry, time, event) ~ 1", data, "weibull")
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.05
    assert fit.residuals().sum() == pytest.approx(0, abs=1e-6)


def test_a_group_without_events_is_separated():
    with pytest.warns(lr.SeparationWarning):
        fit = lr.fit(RIGHT, DATA.assign(event=DATA.event * (DATA.arm == "a")), "weibull")
    assert fit.coef["arm[T.b]"] == np.inf
    assert fit.predict(NEW, survival=20)[1] == pytest.approx(1)


@pytest.mark.parametrize("placeholder", [None, np.inf, 1e9, DATA.time + 1])
def test_unseen_censoring_times_are_not_guessed(fit, placeholder):
    unseen = fit
    if placeholder is not None:
        data = DATA.assign(end=np.where(DATA.event, placeholder, DATA.time))
        unseen = lr.fit("time ~ x + arm", data, lr.censored("weibull", right="end"))
    for needs_them in (
        unseen.simulate,
        lambda: unseen.bootstrap(10, "parametric"),
        lambda: lr.study({"ML": unseen}, np.ones((2, 120)), truth={"x": 0}),
        lambda: unseen.with_cov("expected"),
        lambda: unseen.predict(observed=True),
    ):
        with pytest.raises(lr.LikregError, match="needs every row's censoring time.*Surv"):
            needs_them()
    assert_allclose(unseen.bootstrap(300, seed=1).se, fit.se, 0.2)
    assert unseen.test("x", "score").statistic == pytest.approx(fit.test("x", "score").statistic)


@pytest.mark.parametrize("ends", [[25.0], [20.0, 40.0], [15.0, 30.0, 1000.0]])
def test_true_bounds_are_not_taken_for_a_flag(ends):
    fit = lr.fit("time ~ x + arm", DATA.assign(end=np.resize(ends, 120)), lr.censored("weibull", right="end"))
    assert_allclose(fit.with_cov("expected").se, fit.se, 0.2)


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("Surv(time, event + 1)", "weibull", "neither 0 nor 1.*status == 2"),
        ("Surv(time, 0 * event)", "weibull", "Every row .* is censored on the right"),
        ("Surv(time - 1, event)", "weibull", "outside the support"),
        ("Surv(ifelse(event, time, -1), event)", "weibull", "outside the support"),
        ("Surv(time, entry, event)", "weibull", "entry .* is not before its time"),
        ("Surv(high, low, type='interval2')", "weibull", "is above its high end"),
        ("Surv(log(low - 9), high, type='interval2')", "normal", "is not a number"),
        ("Surv(time)", "weibull", r"Write Surv\(time, event\)"),
        ("Surv(time, event, type='left')", "weibull", r"Write Surv\(time, event\)"),
        ("Surv(time, status=event)", "weibull", r"Write Surv\(time, event\)"),
        ("Surv(time, event)", "binomial", "needs a family of numbers"),
        ("Surv(time, event)", "quasipoisson", "needs a distribution"),
        ("Surv(time, event)", lr.censored("normal", right=9), "already says which rows are censored"),
        ("Surv(time, event)", lr.family(mu="positive")(lambda y, mu: -y / mu - jnp.log(mu)), "add cdf="),
    ],
)
def test_refusals(left, family, message):
    with pytest.raises(lr.LikregError, match=message):
        lr.fit(f"{left} ~ x", DATA, family)


def test_least_squares_refuses_and_selection_does_not_use_it():
    with pytest.raises(lr.DataError, match="cannot allow for censoring"):
        lr.ols(RIGHT, DATA)
    assert lr.best_subset(RIGHT, DATA).table.loglik.max() == pytest.approx(R["right"]["gaussian"]["loglik"])


@pytest.mark.parametrize(
    ("term", "remedy"), [("strata(arm)", "shape ~ g"), ("frailty(arm)", r"\(1 \| g\)"), ("cluster(arm)", "with_cov")]
)
def test_rs_special_terms_get_our_spelling(term, remedy):
    with pytest.raises(lr.DataError, match=remedy):
        lr.fit(f"Surv(time, event) ~ {term}", DATA, "weibull")


def test_a_kink_is_found_among_many_censored_rows():
    rng = np.random.default_rng(2)
    time, end = rng.laplace(size=400), np.append(rng.normal(-2, size=398), [-9, 9])
    data = {"time": np.minimum(time, end), "event": (time < end) & (np.arange(400) < 398)}
    with pytest.warns(lr.LikregWarning, match="The data are sparse"):
        assert "Powell's kernel sandwich" in str(lr.fit("Surv(time, event) ~ 1", data, "laplace"))


def test_fits_with_other_entries_are_not_compared(fit):
    assert "different censoring or entry" in lr.compare(fit, lr.fit(LATE, DATA, "weibull")).notes[1]
    assert len(lr.compare(fit, lr.fit(LATE, DATA.assign(entry=0), "weibull")).notes) == 1


def test_a_study_draws_whole_tables(fit):
    def draw(rng):
        time, end = np.exp(3 + 0.4 * DATA.x) * rng.weibull(1.5, 120), rng.uniform(5, 70, 120)
        return DATA.assign(time=np.minimum(time, end), event=time < end)

    found = lr.study({"ML": fit}, draw, truth={"x": 0.4}, reps=300, seed=1).table().iloc[0]
    assert 0.91 < found.coverage < 0.98


def test_keywords_are_rs(fit):
    assert_allclose(lr.fit("Surv(event=event == 1, time=time) ~ x + arm", DATA, "weibull").params, fit.params)


def test_curves_without_a_model():
    want, ones = R["kaplan_meier"], np.ones(120)
    times, curve, variance = kaplan_meier(*(DATA[name].to_numpy() for name in ("entry", "time", "event")), ones)
    alive = curve > 0
    assert_allclose([times, curve], [want["time"], want["survival"]], atol=1e-10)
    assert_allclose(np.sqrt(variance[alive]), np.array(want["error"], float)[alive], 1e-9)
    _, ends, curve = turnbull(DATA.low.fillna(-np.inf).to_numpy(), DATA.high.fillna(np.inf).to_numpy(), ones)
    assert_allclose(curve[np.searchsorted(ends, [8, 16, 24, 32, 40], "right") - 1], R["turnbull"], atol=2e-3)


@pytest.mark.parametrize("formula", [RIGHT, LATE, INTERVAL])
def test_the_default_plot_sets_each_groups_fit_beside_its_own_curve(formula):
    rng, n = np.random.default_rng(1), 12_000
    data = pd.DataFrame({"x": rng.normal(size=n), "arm": rng.choice(["a", "b"], n), "entry": rng.uniform(-0.5, 2, n)})
    true, end = np.exp(data.x + (data.arm == "b")) * rng.weibull(2, n), rng.uniform(2, 6, n)
    data = data.assign(time=np.minimum(true, end), event=true < end, low=np.floor(np.minimum(true, 5)))
    data = data.assign(high=np.where(true < 5, data.low + 1, np.nan)).query(
        "entry < time" if formula == LATE else "x == x"
    )
    (ax,) = lr.fit(formula, data, "weibull").plot().axes
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    curves = [line.get_xydata() for line in ax.lines if line.get_marker() != "|"]
    for own, fitted in zip(curves[::2], curves[1::2], strict=True):
        assert np.nanmax(np.abs(np.interp(own[:, 0], *fitted.T) - own[:, 1])) < 0.03


def test_the_command_line(tmp_path, capsys):
    DATA.to_csv(data := tmp_path / "times.csv", index=False)
    NEW.to_csv(new := tmp_path / "new.csv", index=False)
    main(["fit", str(data), INTERVAL, "--family", "weibull", "--json", "--predict", str(new), "--survival", "20"])
    record = json.loads(capsys.readouterr().out)
    assert_allclose([row["estimate"] for row in record["predictions"]], R["interval"]["weibull"]["survival"], 1e-7)
    assert record["loglik"] == pytest.approx(R["interval"]["weibull"]["loglik"])
