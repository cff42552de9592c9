"""What rests on a sum over the counts, at counts of any size."""

import jax.scipy.stats as jst
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import likreg as lr
from likreg.numerics.counts import expectation


def mean_and_square(logpmf, centre):
    """The moments about `centre`, and the number of terms that they took."""
    used = []

    def terms(y, _):
        used.append(len(y))
        return logpmf(y), np.stack([y - centre, (y - centre) ** 2])

    return expectation(terms, np.zeros(1), np.full(1, np.inf), 256)[:, 0], sum(used)


@pytest.mark.parametrize("mu", [0.01, 3, 47, 900, 1e5, 1e9, 1e13])
@pytest.mark.parametrize("theta", [0.02, 1, 300, 1e30])
def test_moments_take_few_terms(mu, theta):
    def logpmf(y):
        return lr.dist.negative_binomial.logpdf(y, mu, theta)

    (shift, variance), used = mean_and_square(logpmf, mu)
    assert_allclose([mu + shift, variance], [mu, mu + mu**2 / theta], 1e-8)
    assert used < 5000


def test_probabilities_that_are_not_smooth():
    found, _ = mean_and_square(lambda y: np.where(y % 3 == 0, stats.poisson.logpmf(y // 3, 700), -np.inf), 2100)
    assert_allclose(found, [0, 6300], atol=1e-6)


@pytest.mark.parametrize("total", [0.99, 1.01])
def test_probabilities_that_do_not_sum_to_one(total):
    assert np.isnan(mean_and_square(lambda y: stats.poisson.logpmf(y, 700) + np.log(total), 0)[0]).all()


def draw(size, theta=None, zeros=0.0, n=60):
    rng = np.random.default_rng(3)
    x = rng.normal(size=n)
    y = rng.poisson(size * np.exp(0.3 * x) * (rng.gamma(theta, 1 / theta, n) if theta else 1))
    return {"x": x, "y": np.where(rng.random(n) < zeros, 0, y), "exposure": size * np.exp(0.3 * x)}


def glm_errors(x, weights):
    X = np.column_stack([np.ones(len(x)), x])
    return np.sqrt(np.diag(np.linalg.inv((X.T * weights) @ X)))


def assert_diagnostics_work(fit):
    assert_allclose(fit.influence().leverage.sum(), 2, 1e-6)
    assert np.isfinite(fit.influence().cooks_distance).all()
    assert 0.6 < fit.residuals("quantile").std() < 1.4
    assert fit.test("x = 0.3", method="score").p_value > 0.001


@pytest.mark.parametrize("size", [1e4, 1e12])
@pytest.mark.parametrize("name", ["negative_binomial", "zero_inflated_negative_binomial"])
def test_overdispersed(name, size):
    data = draw(size, theta=2, zeros=0.2 * name.startswith("zero"))
    fit = lr.fit("y ~ x", data, name)
    mu, theta, kept = fit.predict(parameter="mu").to_numpy(), fit.params["theta"], 1 - fit.params.get("zero", 0)
    errors = fit.with_cov("expected").se
    assert_allclose(errors[:2], glm_errors(data["x"], kept / (1 / mu + 1 / theta)), 1e-4)
    # So far from zero, the counts are as good as gamma.
    assert_allclose(errors["theta"], (60 * kept * (special.polygamma(1, theta) - 1 / theta)) ** -0.5, 1e-3)
    assert_diagnostics_work(fit)


@pytest.mark.parametrize("size", [1e4, 1e12])
@pytest.mark.parametrize("name", ["poisson", "zero_inflated_poisson", "hurdle_poisson"])
def test_narrow_peak_far_from_zero(name, size):
    data = draw(size, zeros=0.2 * (name != "poisson"))
    fit = lr.fit("y ~ x", data, name)
    weights = (1 - fit.params.get("zero", 0)) * fit.predict(parameter="mu").to_numpy()
    assert_allclose(fit.with_cov("expected").se[:2], glm_errors(data["x"], weights), 1e-6)
    assert_diagnostics_work(fit)


@pytest.mark.parametrize(("combinator", "bounds"), [(lr.censored, {"right": 2e12}), (lr.truncated, {"left": 3e11})])
def test_bounds_on_large_counts_are_as_for_the_gamma(combinator, bounds):
    data = draw(1e12, theta=3, n=40)
    data = {name: column[data["y"] > bounds.get("left", 0)] for name, column in data.items()}
    fit = lr.fit("y ~ x", data, combinator("negative_binomial", **bounds))
    limit = lr.fit("y ~ x", data, combinator("gamma", **bounds), link="log")
    assert_allclose(fit.with_cov("expected").se, limit.with_cov("expected").se, 1e-4)
    assert_allclose(fit.predict(observed=True), limit.predict(observed=True), 1e-6)
    assert_diagnostics_work(fit)


def test_a_users_family_with_no_cdf_and_no_values_between_the_counts():
    own = lr.family(mu="positive", discrete=True, support="positive")(lambda y, mu: jst.poisson.logpmf(y, mu))
    fit = lr.fit("y ~ x", data := draw(1e8), own)
    assert_allclose(fit.with_cov("expected").se, glm_errors(data["x"], fit.predict(parameter="mu").to_numpy()), 1e-5)


def test_many_trials():
    data = draw(1e11) | {"trials": np.full(60, 1e12)}
    data["y"] = np.where(np.arange(60) < 12, 0, data["y"] / 1e12)
    fit = lr.fit("y ~ x", data, lr.zero_inflated("binomial"), link="log", weights="trials")
    mu = fit.predict(parameter="mu").to_numpy()
    assert_allclose(fit.with_cov("expected").se[:2], glm_errors(data["x"], 0.8e12 * mu / (1 - mu)), 1e-6)


@pytest.mark.parametrize("size", [1e3, 1e9, 1e13])
@pytest.mark.parametrize(
    ("small", "large", "theta", "zeros"),
    [
        ("poisson", "negative_binomial", 2, 0),
        ("poisson", "zero_inflated_poisson", None, 0.2),
        ("negative_binomial", "zero_inflated_negative_binomial", 20, 0.2),
        ("zero_inflated_poisson", "zero_inflated_negative_binomial", 2, 0.2),
    ],
)
def test_nested_at_a_boundary(small, large, theta, zeros, size):
    fits = [lr.fit("y ~ x", draw(size, theta, zeros), name) for name in (small, large)]
    test = lr.lr_test(*fits)
    assert_allclose(test.statistic, 2 * (fits[1].loglik - fits[0].loglik))
    assert "boundary" in str(test)
