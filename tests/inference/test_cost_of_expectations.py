"""An average over a small table's responses takes few calls, whether or not the family has one."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import betaln, gammaln
from scipy import stats

import likreg as lr
from likreg.families.combinators import moments
from likreg.families.one_row import OneRow
from likreg.likelihood.autodiff.kernel import Kernel

rng = np.random.default_rng(0)
X = rng.normal(size=23)
DATA = {"x": X, "k": rng.poisson(np.exp(1 + X / 3)), "b": rng.binomial(6, rng.beta(2, 3, 23)), "t": rng.weibull(2, 23)}
COUNTS = {"discrete": True, "support": (0, np.inf)}


def calls_of(owner, monkeypatch):
    calls, call = [], owner.__call__
    monkeypatch.setattr(owner, "__call__", lambda *args, **options: calls.append(1) or call(*args, **options))
    return calls


def hat_values(weights):
    q = np.linalg.qr(np.c_[np.ones(23), X] * np.sqrt(weights)[:, None]).Q
    return (q**2).sum(axis=1)


@pytest.mark.parametrize(("constant", "most"), [(lambda y: 0, 20), (lambda y: -gammaln(y + 1) - 1, 600)])
def test_probabilities_that_do_not_sum_to_one(constant, most, monkeypatch):
    family = lr.family(mu="positive", **COUNTS)(lambda y, mu: y * jnp.log(mu) - mu + constant(y))
    fit = lr.fit("k ~ x", DATA, family)
    calls = calls_of(Kernel, monkeypatch)
    np.testing.assert_allclose(fit.influence().leverage, hat_values(np.exp(fit.coef["x"] * X)))
    assert len(calls) < most


def test_a_density_that_is_infinite_past_its_trials(monkeypatch):
    @lr.family(p="unit", phi="positive", response="numeric", **COUNTS)
    def beta_binomial(y, p, phi):
        return betaln(y + p * phi, 6 - y + (1 - p) * phi) - betaln(p * phi, (1 - p) * phi)

    fit = lr.fit("b ~ x", DATA, beta_binomial)
    calls = calls_of(Kernel, monkeypatch)
    assert fit.influence().leverage.sum() == pytest.approx(2) and len(calls) < 100


def test_quantiles_from_a_cdf_share_their_calls(monkeypatch):
    @lr.family(
        scale="positive", k="positive", cdf=lambda y, scale, k: -jnp.expm1(-((y / scale) ** k)), support="positive"
    )
    def weibull(y, scale, k):
        return jnp.log(k / scale) + (k - 1) * jnp.log(y / scale) - (y / scale) ** k

    fit = lr.fit("t ~ x", DATA, weibull)
    calls = calls_of(OneRow, monkeypatch)
    np.testing.assert_allclose(fit.influence().leverage, hat_values(np.ones(23)))
    assert len(calls) <= 8 * 40


def test_a_truncated_mean_is_traced_once(monkeypatch):
    fit = lr.fit("t ~ x", DATA, lr.truncated("normal", left=0))
    fit.predict()
    monkeypatch.setattr(moments, "Program", None)
    z = (fit.coef["Intercept"] + fit.coef["x"] * X) / fit.params["sigma"]
    mills = stats.norm.pdf(z) / stats.norm.cdf(z)
    assert fit.effects().estimate["x"] == pytest.approx(fit.coef["x"] * np.mean(1 - mills * (z + mills)))


@pytest.mark.parametrize("n", [600, 1500])
def test_a_series_is_summed_in_short_blocks(n, monkeypatch):
    sizes, of_block = set(), Kernel._of_block
    monkeypatch.setattr(Kernel, "_of_block", lambda kernel, *rest: sizes.add(kernel.size) or of_block(kernel, *rest))
    y = np.minimum(np.random.default_rng(n).gamma(2, 1, n), 3)
    fit = lr.fit("y ~ 1", {"y": y}, lr.censored("gamma", right=3), link="log")
    gamma = stats.gamma(fit.params["shape"], scale=np.exp(fit.coef.iloc[0]) / fit.params["shape"])
    assert fit.loglik == pytest.approx(np.where(y < 3, gamma.logpdf(y), gamma.logsf(y)).sum(), rel=1e-12)
    assert sizes == {512}
