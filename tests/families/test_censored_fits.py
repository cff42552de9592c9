"""What a censored fit says of its bounds, and the mean of what it observes."""

import pickle

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import likreg as lr
from likreg.families.combinators.censoring import as_observed

RNG = np.random.default_rng(4)
DATA = pd.DataFrame({"x": RNG.normal(size=150), "g": RNG.choice(["a", "b"], 150), "top": RNG.uniform(1, 4, 150)})
DATA = DATA.assign(y=(0.5 + DATA.x + RNG.normal(size=150)).clip(0), count=RNG.poisson(np.exp(1 + 0.4 * DATA.x)))
DATA = DATA.assign(time=RNG.gamma(2, 1.5, 150), died=RNG.random(150) < 0.7, copies=RNG.integers(1, 4, 150))
TOBIT = lr.censored("normal", left=0)


@pytest.fixture(scope="module")
def tobit():
    return lr.fit("y ~ x + g", DATA, TOBIT)


def tobit_mean(mu, sigma):
    return mu * stats.norm.cdf(mu / sigma) + sigma * stats.norm.pdf(mu / sigma)


def test_the_summary_counts_censored_observations(tobit):
    assert f"Censored: {(DATA.y == 0).sum()} at left=0\n" in str(tobit.summary())
    both = lr.fit("y ~ x", DATA, lr.censored("normal", left=0, right="top"), freq_weights="copies")
    left, right = DATA.copies[DATA.y == 0].sum(), DATA.copies[DATA.y >= DATA.top].sum()
    assert f"Censored: {left} at left=0, {right} at right=top\n" in str(pickle.loads(pickle.dumps(both)).summary())


@pytest.mark.parametrize(("side", "bound"), [("left", -1), ("right", 99), ("right", "far")])
def test_a_bound_that_censors_nothing_is_named(side, bound):
    with pytest.warns(lr.LikregWarning, match=f"{side}={bound} censors no row"):
        fit = lr.fit("y ~ x", DATA.assign(far=np.inf), lr.censored("normal", **{side: bound}))
    assert_allclose(fit.coef, lr.ols("y ~ x", DATA).coef, 1e-6)


@pytest.mark.parametrize(("side", "bound"), [("left", 99), ("right", 0), ("right", "y")])
def test_a_bound_that_censors_everything_is_refused(side, bound):
    with pytest.raises(lr.DataError, match=f"{side}={bound} censors every row"):
        lr.fit("y ~ x", DATA, lr.censored("normal", **{side: bound}))


def test_every_row_may_be_censored_on_one_side_or_the_other():
    below = DATA.time < DATA.top
    seen = DATA.assign(low=DATA.top.where(below, -np.inf), high=DATA.top.where(~below, np.inf))
    fit = lr.fit("top ~ 1", seen, lr.censored("normal", left="low", right="high"))
    assert_allclose(fit.loglik, lr.fit("below ~ top", DATA.assign(below=below), "binomial", link="probit").loglik)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("name", "response"), [("gamma", "time"), ("normal", "time"), ("poisson", "count")])
@pytest.mark.parametrize("kind", [bool, int])
def test_a_flag_is_no_bound(side, name, response, kind):
    with pytest.raises(lr.DataError, match=rf"{side}=died holds only 0 and 1.*Surv\(.*{response}"):
        lr.fit(f"{response} ~ x", DATA.astype({"died": kind}), lr.censored(name, **{side: "died"}))


def test_bounds_may_really_be_zero_and_one():
    data = DATA.assign(low=DATA.died * 1.0, y=np.maximum(DATA.y, DATA.died))
    assert f"{(data.y == data.low).sum()} at left=low" in str(
        lr.fit("y ~ x", data, lr.censored("normal", "low")).summary()
    )


def test_latent_results_say_so(tobit):
    assert tobit.predict().name == tobit.effects().index.name == tobit.predict_interval().columns.name == "latent y"
    assert "latent" in tobit.predict_interval(kind="prediction").columns.name
    assert tobit.predict(observed=True).name == tobit.predict(quantile=0.5).name == "y"
    assert tobit.effects(observed=True).index.name is tobit.predict_interval(observed=True).columns.name is None


def test_the_tobit_mean_and_residuals(tobit):
    mu, sigma = tobit.predict().to_numpy(), tobit.params["sigma"]
    mean = tobit_mean(mu, sigma)
    variance = mu * mean + sigma**2 * stats.norm.cdf(mu / sigma) - mean**2
    assert_allclose(tobit.predict(observed=True), mean, 1e-10)
    assert_allclose(tobit.predict_interval(kind="prediction", observed=True).estimate, mean, 1e-10)
    assert_allclose(tobit.residuals(), DATA.y - mean, atol=1e-10)
    assert_allclose(tobit.residuals("pearson"), (DATA.y - mean) / np.sqrt(variance), 1e-8)
    far = tobit.predict_interval({"x": [-6, 400, None], "g": ["a"] * 3}, observed=True)
    assert_allclose(far.estimate, tobit_mean(tobit.predict({"x": [-6, 400, None], "g": ["a"] * 3}), sigma), 1e-8)
    assert (far.conf_low[:2] > 0).all()


def test_the_tobit_effects_and_their_errors(tobit):
    def effects(params):
        constant, slope, step, sigma = params
        mu = constant + slope * DATA.x
        contrast = tobit_mean(mu + step, sigma) - tobit_mean(mu, sigma)
        return np.array([slope * stats.norm.cdf((mu + step * (DATA.g == "b")) / sigma).mean(), contrast.mean()])

    at = tobit.params.to_numpy()
    jacobian = np.column_stack([(effects(at + step) - effects(at - step)) / 2e-6 for step in 1e-6 * np.eye(4)])
    found = tobit.effects(observed=True)
    assert_allclose(found.estimate, effects(at), 1e-7)
    assert_allclose(found.std_error, np.sqrt(np.diag(jacobian @ tobit.vcov.to_numpy() @ jacobian.T)), 1e-5)


def test_a_censored_poisson_is_its_sum():
    fit, counts = lr.fit("count ~ x", DATA, lr.censored("poisson", left=0.5, right="top")), np.arange(80)[:, None]
    chances, seen = stats.poisson.pmf(counts, fit.predict()), np.clip(counts, 0.5, DATA.top.to_numpy())
    mean = (chances * seen).sum(axis=0)
    assert_allclose(fit.predict(observed=True), mean, 1e-10)
    spread = np.sqrt((chances * (seen - mean) ** 2).sum(axis=0))
    assert_allclose(fit.residuals("pearson"), (DATA["count"].clip(0.5, DATA.top) - mean) / spread, 1e-8)
    slope = fit.coef["x"] * (chances * seen * (counts - fit.predict().to_numpy())).sum(axis=0).mean()
    assert_allclose(fit.effects(observed=True).estimate["x"], slope, 1e-6)
    with pytest.raises(lr.DataError, match="needs the column 'top'"):
        fit.predict({"x": [0]}, observed=True)


@lr.family(mu="real", scale="positive", cdf=lambda y, mu, scale: jnp.exp(-jnp.exp(-(y - mu) / scale)))
def gumbel(y, mu, scale):
    return -(y - mu) / scale - jnp.exp(-(y - mu) / scale) - jnp.log(scale)


@pytest.mark.parametrize(
    ("family", "values", "low", "high"),
    [
        (lr.censored(gumbel, left=1000, right=1000.02), {"mu": 1000.005, "scale": 0.01}, 1000, 1000.02),
        (lr.censored(gumbel, right=1), {"mu": 9.0, "scale": 2.0}, -9, 1),
        (lr.censored("gamma", right=3), {"mu": 2.0, "shape": 0.2, "weights": 2.0}, 0, 3),
        (lr.censored("student_t", -4, 3), {"mu": 2.0, "sigma": 0.5, "df": 1.0, "weights": 1.0}, -4, 3),
        (lr.censored("beta", left=0.1), {"mu": 0.4, "phi": 3.0}, 0.1, 1),
        (lr.censored(lr.hurdle("gamma"), right=3), {"mu": 2.0, "shape": 90.0, "zero": 0.7, "weights": 1.0}, 0, 3),
        (lr.zero_inflated(lr.censored(gumbel, -2, 60)), {"mu": 58.0, "scale": 1.0, "zero": 0.3}, -2, 60),
        (lr.censored(lr.censored(gumbel, left=0), right=2), {"mu": 1.0, "scale": 1.0}, 0, 2),
        (lr.censored(lr.truncated(gumbel, left=0), right=2), {"mu": 1.0, "scale": 1.0}, 0, 2),
    ],
)
def test_observed_moments_are_integrals_of_the_tail(family, values, low, high):
    def moment(order):
        def tail(y):
            return order * (y - low) ** (order - 1) * np.exp(family.logsf(np.float64(y), **values))

        with lr.numerics.arrays.float64():
            return integrate.quad(tail, low, high, points=[0] if low < 0 < high else None)[0]

    observed = as_observed(family)
    assert_allclose(observed.mean(**values) - low, moment(1), 1e-7)
    assert_allclose(observed.variance(**values), moment(2) - moment(1) ** 2, 1e-6, 1e-20)


def test_a_family_without_a_mean_has_an_observed_one():
    fit = lr.fit("y ~ x", DATA, lr.censored(gumbel, left=0))
    with pytest.raises(lr.LikregError, match="observed=True"):
        fit.predict()
    assert abs(fit.residuals().mean()) < 0.05
    assert 0 < fit.effects(observed=True).estimate["x"] < fit.coef["x"]


def test_on_dask(tobit):
    table = dd.from_pandas(DATA, npartitions=3)
    fit = lr.fit("y ~ x + g", table, TOBIT)
    assert f"Censored: {(DATA.y == 0).sum()} at" in str(fit.summary())
    assert_allclose(fit.predict(table, observed=True).compute(), tobit.predict(observed=True), 1e-5)
    assert fit.predict_interval(table).compute().columns.name == "latent y"


def test_without_censoring_all_is_observed(tobit):
    fit = lr.fit("count ~ x", DATA, "poisson")
    assert fit.predict(observed=True).equals(fit.predict())
    with pytest.raises(lr.DataError, match="not both"):
        tobit.predict(parameter="sigma", observed=True)
