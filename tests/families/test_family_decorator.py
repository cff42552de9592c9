"""What `@lr.family` accepts and refuses, and what the built-in families promise the engine."""

import subprocess
import sys

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import likreg as lr
from likreg.families import NAMES, resolve


def laplace(y, mu, scale):
    return -jnp.abs(y - mu) / scale - jnp.log(2 * scale)


DOMAINS = {"mu": "real", "scale": "positive"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"mu": "real"}, "'scale' of laplace has no domain"),
        ({"mu": "real", "scal": "positive"}, "Did you mean 'scale'"),
        (DOMAINS | {"scale": "pos"}, "Unknown domain"),
        (DOMAINS | {"cfd": abs}, "options are: .*cdf"),
        (DOMAINS | {"mean": lambda m: m}, "mean= asks for 'm'.*mu, scale"),
        (DOMAINS | {"mean": "mu"}, "must be a function"),
        (DOMAINS | {"sample": lambda mu, scale: mu}, "must take rng first"),
        (DOMAINS | {"cdf": lambda mu, scale: mu}, "must take y first"),
        (DOMAINS | {"start": lambda y, mu: {}}, "start= asks for 'mu'"),
        (DOMAINS | {"links": ["logg"]}, "Did you mean 'log'"),
    ],
)
def test_a_mismatch_is_named(spec, message):
    with pytest.raises(lr.DataError, match=message):
        lr.family(**spec)(laplace)


def test_a_bare_function_or_unknown_name_is_explained():
    for wrong in (lambda: lr.family(laplace), lambda: resolve(laplace)):
        with pytest.raises(lr.DataError, match="@lr.family"):
            wrong()
    with pytest.raises(lr.DataError, match="hurdle_poisson"):
        resolve("gauss")
    with pytest.raises(lr.DataError, match="'identity', 'sqrt'"):
        resolve("poisson").with_link("logit")


def test_a_missing_function_says_what_to_add():
    with pytest.raises(lr.LikregError, match="add cdf=lambda y, mu, scale"):
        lr.family(**DOMAINS)(laplace).require("cdf", "a quantile residual")
    with pytest.raises(lr.LikregError, match="only a mean and a variance"):
        resolve("quasipoisson").require("sample", "simulation")


def test_a_family_is_called_like_its_function_in_float64():
    family = lr.family(**DOMAINS)(laplace)
    want = stats.laplace.logpdf([0.1, 2.0], 1, 3)
    for found in (family(np.array([0.1, 2.0]), 1.0, 3.0), family([0.1, 2.0], mu=1, scale=3)):
        np.testing.assert_allclose(found, want, rtol=1e-15)


def test_a_parameter_may_be_called_mean_and_a_column_y():
    family = lr.family(mean="real")(lambda x, mean, *, y: -((x - mean * y) ** 2))
    assert ([p.name for p in family.parameters], family.mean, dict(family.columns)) == (["mean"], None, {"y": "y"})
    assert family(3.0, mean=1.0, y=1.0) == -4


def test_quantiles_follow_from_a_cdf_at_any_scale():
    family = lr.family(**DOMAINS, cdf=lambda y, mu, scale: stats.laplace.cdf(y, mu, scale))(laplace)
    q, scale = np.array([[1e-12], [0.2], [0.9]]), np.array([1e-30, 1.0, 1e30, np.nan])
    np.testing.assert_allclose(family.quantile(q, mu=0.0, scale=scale), stats.laplace.ppf(q, 0, scale), rtol=1e-13)
    mu = np.array([1e-9, 3.0, 1e6])
    np.testing.assert_array_equal(resolve("poisson").quantile(q[1:], mu=mu), stats.poisson.ppf(q[1:], mu))


@pytest.mark.parametrize("name", NAMES)
def test_equal_families_are_equal_even_after_pickling(name):
    family = resolve(name)
    first, second = (family.with_link(family.links[-1]).for_levels("abc") for _ in range(2))
    assert len({first, second, cloudpickle.loads(cloudpickle.dumps(first))}) == 1
    assert (first.link_name, first.name) == (family.links[-1], name)
    assert first != family or len(family.links) == 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [0.0, 0.5, 1.0, 1e9])
def test_a_constant_response_starts_inside_the_domain(name, value):
    family, y = resolve(name).for_levels("abc"), np.full(4, value)
    if family.support(y).all():
        start = family.start(y)
        assert all(p.domain.low < start[p.name] < p.domain.high for p in family.parameters)
    else:
        assert value != (0.5 if name == "beta" else 1.0)  # which every family can give


@pytest.mark.parametrize(
    ("name", "powers"), [("normal", [1, 1]), ("student_t", [1, 1, 0]), ("gamma", [1, 0]), ("inverse_gaussian", [1, -1])]
)
def test_starts_follow_the_units(name, powers):
    y, start = np.array([1.0, 2.0, 7.0]), resolve(name).start
    ratios = np.divide(list(start(y * 1e9).values()), list(start(y).values()))
    np.testing.assert_allclose(ratios, 1e9 ** np.array(powers), rtol=1e-12)


def test_the_saturated_value_is_right_at_the_ends():
    y = np.array([0.0, 0.5, 1.0])
    np.testing.assert_allclose(resolve("binomial")(y, y, weights=np.full(3, 4.0)), stats.binom.logpmf(4 * y, 4, y))
    np.testing.assert_allclose(resolve("quasibinomial")(y, y), [0, -np.log(2), 0])
    np.testing.assert_allclose(resolve("quasipoisson")(y, y), 0)
    np.testing.assert_allclose(resolve("poisson")(2 * y, 2 * y), stats.poisson.logpmf(2 * y, 2 * y))
    np.testing.assert_allclose(
        resolve("negative_binomial")(2 * y, 2 * y, 3.0), stats.nbinom.logpmf(2 * y, 3, 3 / (3 + 2 * y))
    )


def test_binomial_support_needs_whole_successes_and_trials():
    y, trials = np.array([0.333333, 0.5, 1.0, 1.5, -0.5]), np.array([3.0, 3.0, 2.5, 2.0, 2.0])
    assert resolve("binomial").support(y, weights=trials).tolist() == [True, False, False, False, False]


def test_separation_constraints_say_which_way_a_row_gains():
    y = np.array([0.0, 1.0, 2.0])
    for name, direction, gains in [("multinomial", [1, 0], [0, 1, 0]), ("ordinal", [0, 1, 1], [1, 0, 0])]:
        assert (resolve(name).for_levels("abc").margins(y) @ direction >= 0).all(axis=1).tolist() == gains


def test_a_users_categorical_family_fits():
    @lr.categorical(ordered=True)
    def steps(levels, link):
        return lr.family(eta="real")(lambda y, eta: lr.dist.binomial.logpdf(y, link.inverse(eta), len(levels) - 1))

    fit = lr.fit("y ~ 1", {"y": [10, 20, 20, 30, 30]}, family=steps)
    assert fit.params.iloc[0] == pytest.approx(special.logit(0.6))


@pytest.mark.parametrize("sign", [1, -1])
def test_declared_cut_points_alias_a_column_that_completes_a_constant(sign):
    @lr.categorical(intercept=False, absorption=sign)
    def threshold(levels, link):
        return lr.family(eta="real", cut="real")(
            lambda y, eta, cut: lr.dist.binomial.logpdf(y, link.inverse(cut - sign * eta))
        )

    credit = lr.datasets.credit()
    table = credit.assign(a=1.0 * (credit.Age > 50), b=1.0 * (credit.Age <= 50))
    with pytest.warns(lr.LikregWarning, match="estimated for eta.b"):
        fit = lr.fit("Married ~ a + b", table, threshold)
    assert fit.loglik == pytest.approx(lr.fit("Married ~ a", table, "binomial").loglik)
    # Once the cut point has a formula without a constant, both columns are identified.
    fit = lr.fit(["Married ~ a + b", "cut ~ 0 + Income"], table, threshold)
    assert fit.loglik == pytest.approx(lr.fit("Married ~ a + Income", table, "binomial").loglik)


@pytest.mark.parametrize("options", [{"absorption": 1}, {"absorption": 2, "intercept": False}])
def test_absorption_is_a_sign_and_replaces_the_intercept(options):
    with pytest.raises(lr.DataError, match="absorption must be 1 or -1, and needs intercept=False"):
        lr.categorical(**options)


def test_a_vectorised_sampler_gets_the_generator_and_its_arguments_unchanged():
    family = lr.family(**DOMAINS, sample=lambda rng, mu, scale: (rng, mu, scale), vectorised=True)(laplace)
    rng, mu = np.random.default_rng(1), np.zeros(3)
    assert [id(each) for each in family.sample(rng, mu=mu, scale=np.pi)] == [id(rng), id(mu), id(np.pi)]


def test_the_mean_parameter_is_found_once():
    calls = []
    family = lr.family(**DOMAINS, mean=lambda scale: calls.append(1) or scale)(laplace)
    first, n_calls = family.mean_parameter, len(calls)
    assert (first, family.mean_parameter, len(calls)) == (1, 1, n_calls)
    assert resolve("hurdle_poisson").mean_parameter is None


def test_the_probe_for_counts_hides_no_fault_of_the_density():
    with pytest.raises(NameError):
        lr.hurdle(lr.family(mu="real")(lambda y, mu: misspelt(y, mu)))  # noqa: F821


def test_least_squares_needs_no_jax_from_the_normal_family():
    code = """
import sys, numpy as np
from likreg.families import resolve
normal, y = resolve("normal"), np.arange(3.0)
values = normal.start(y) | {"mu": normal.parameters[0].link.inverse(y)}
normal.support(y), normal.mean(**values), normal.variance(**values), normal.cdf(y, **values)
assert "jax" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "sample",
    [
        lambda rng, mu, scale: mu + scale * rng.laplace(),
        lambda rng, mu, scale: mu + rng.laplace(0, scale),
        lambda rng, mu, scale, size=None: mu + scale * rng.laplace(size=size),
        lambda rng, mu, scale: mu + scale * rng.laplace(size=np.shape(scale)),
        lambda rng, mu, scale: stats.laplace.rvs(mu, scale, random_state=rng),
        lambda key, mu, scale: mu + scale * jax.random.laplace(key, mu.shape),
    ],
)
def test_a_sampler_draws_anew_for_every_row(sample):
    family, mu = lr.family(**DOMAINS, sample=sample)(laplace), np.arange(2000.0)
    y, again = (family.sample(np.random.default_rng(1), mu=mu, scale=2.0) for _ in range(2))
    assert stats.kstest(y - mu, stats.laplace(0, 2).cdf).pvalue > 0.001
    np.testing.assert_array_equal(y, again)


def test_one_jax_draw_for_all_rows_is_refused():
    family = lr.family(**DOMAINS, sample=lambda key, mu, scale: mu + scale * jax.random.laplace(key))(laplace)
    with pytest.raises(lr.DataError, match="same draw"):
        family.sample(np.random.default_rng(1), mu=np.arange(5.0), scale=2.0)


@pytest.mark.parametrize(
    "function", [{"cdf": jax.scipy.stats.laplace.cdf}, {"cdf": stats.laplace.cdf}, {"sample": lambda rng, mu: mu}]
)
def test_a_function_of_the_distribution_cannot_ignore_a_parameter(function):
    with pytest.raises(lr.DataError, match=r"name, as in lambda \w+, mu, scale:"):
        lr.family(**DOMAINS, **function)(laplace)


@pytest.mark.parametrize(
    "start", [{"mu": 2, "scale": 1}, lambda y: (y.mean(), 1), lambda y: {"mu": y, "scale": jnp.ones(())}]
)
def test_ways_to_give_a_start(start):
    assert lr.family(**DOMAINS, start=start)(laplace).start(np.array([1.0, 3.0])) == {"mu": 2, "scale": 1}


@pytest.mark.parametrize("start", [lambda y: y.mean(), lambda y: {"sigma": 1}, lambda y: None])
def test_a_start_that_fits_no_parameter_lists_them(start):
    with pytest.raises(lr.DataError, match="mu'?, '?scale"):
        lr.family(**DOMAINS, start=start)(laplace).start(np.ones(2))


def test_a_keyword_with_a_domain_is_a_parameter():
    family = lr.family(**DOMAINS)(lambda y, mu, *, scale, exposure: laplace(y, mu * exposure, scale))
    assert [parameter.name for parameter in family.parameters] == ["mu", "scale"]
    assert list(family.columns) == ["exposure"]
