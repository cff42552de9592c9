"""A new kind of likelihood gets all general inference through the protocol, and wrappers keep the solvers' hooks."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr
from likreg.estimation.estimators import MaximumLikelihood
from likreg.families.links import as_domain
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.parameters import Linked, ParameterMap
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.regression.firth import JeffreysPrior

rng = np.random.default_rng(0)
GROUP = np.repeat([0, 1], [30, 50])
TIME = rng.gamma(2, np.where(GROUP, 1.0, 0.6))
POSITIVE = as_domain("positive")


@dataclass(frozen=True, eq=False)
class Rates(Likelihood):
    """Exponential times with a rate for each group, in NumPy alone."""

    parameters: ParameterMap
    groups: np.ndarray  # indicators, (n, k)
    counts: np.ndarray
    nobs: int

    def pointwise(self, theta):
        return self.groups @ theta - TIME * np.exp(self.groups @ theta)

    def row_scores(self, theta):
        return self.groups * (1 - TIME * np.exp(self.groups @ theta))[:, None]

    def evaluate(self, theta):
        information = np.diag((self.counts * TIME * np.exp(self.groups @ theta)) @ self.groups)
        return Evaluation(self.counts @ self.pointwise(theta), self.counts @ self.row_scores(theta), information)

    def with_counts(self, counts):
        return replace(self, counts=counts, nobs=round(counts.sum()))


def fit_rates(labels, groups):
    likelihood = Rates(ParameterMap([Linked(labels, POSITIVE, POSITIVE.link)]), groups, np.ones(80), 80)
    return lr.Fit(MaximumLikelihood().fit(likelihood, np.zeros(len(labels))))


FIT = fit_rates(["a", "b"], np.eye(2)[GROUP])
N = np.bincount(GROUP)
RATE = N / np.bincount(GROUP, TIME)


def test_table_and_summary():
    assert_allclose(FIT.table()[["estimate", "std_error"]], np.c_[RATE, RATE / np.sqrt(N)])
    assert_allclose(FIT.loglik, stats.expon.logpdf(TIME, scale=1 / RATE[GROUP]).sum())
    assert "Observations: 80" in str(FIT.summary())
    assert_allclose(FIT.derive(lambda p: p["a"] / p["b"]).std_error, RATE[0] / RATE[1] * np.sqrt((1 / N).sum()))


def test_sandwiches():
    scores, firms = 1 - TIME * RATE[GROUP], np.arange(80) // 5
    assert_allclose(FIT.with_cov("HC0").se, RATE * np.sqrt(np.bincount(GROUP, scores**2)) / N)
    by_firm = np.array([np.bincount(firms, scores * (group == GROUP)) for group in (0, 1)])
    meat = (by_firm**2).sum(axis=1) * 16 / 15 * 79 / 78
    assert_allclose(FIT.with_cov("cluster", by=firms).se, RATE * np.sqrt(meat) / N)


def test_profiles():
    def excess(ratio):
        return 2 * N[0] * (ratio - 1 - np.log(ratio)) - stats.chi2.ppf(0.95, 1)

    ends = [RATE[0] * optimize.brentq(excess, *bracket) for bracket in ((0.1, 1), (1, 5))]
    assert_allclose(FIT.confint("profile").loc["a"], ends, rtol=1e-6)


def test_likelihood_ratios():
    statistic = 2 * N @ np.log(RATE * TIME.mean())
    assert_allclose(FIT.test("a = b", method="lr").statistic, statistic, rtol=1e-6)
    assert_allclose(lr.lr_test(fit_rates(["a"], np.ones((80, 1))), FIT).statistic, statistic)


def test_bootstrap():
    boot = FIT.bootstrap(400, seed=1)
    assert boot.failed == 0
    assert_allclose(boot.se, FIT.with_cov("HC0").se, rtol=0.15)
    low, high = boot.confint(method="bca").to_numpy().T
    assert (low < RATE).all() and (high > RATE).all()


@pytest.mark.parametrize("call", [FIT.predict, FIT.residuals, FIT.simulate, lambda: FIT.with_cov("expected")])
def test_what_it_cannot_support_says_why(call):
    with pytest.raises(lr.LikregError, match="needs a regression"):
        call()


def test_only_the_likelihood_package_asks_for_a_kind_of_likelihood():
    root = Path(lr.__file__).parent
    outside = [path for path in root.rglob("*.py") if root / "likelihood" not in path.parents]
    asks = re.compile(r"isinstance\(.*\b(Regression|UserDefined|Penalised|LeastSquares|Firth|MaximumLikelihood)\b")
    assert len(outside) > 100 and [path.name for path in outside if asks.search(path.read_text())] == []


def test_firth_finds_a_start_inside_the_limits_of_its_link():
    x = np.linspace(0, 3, 40)
    y, offset = np.random.default_rng(1).poisson((3 + x) ** 2), -12 * np.sin(5 * x) ** 8
    fit = lr.fit("y ~ x + offset(o)", {"y": y, "x": x, "o": offset}, "poisson", link="sqrt", firth=True)
    # The Fisher weights of this link are constant, so the penalty changes nothing.
    assert_allclose(
        fit.params, lr.fit("y ~ x + offset(o)", {"y": y, "x": x, "o": offset}, "poisson", link="sqrt").params
    )


def test_firth_names_a_maximum_on_the_limit_of_its_link():
    data = {"x": np.arange(8.0), "y": [0, 0, 0, 0, 1, 6, 12, 20]}
    with pytest.warns(lr.LikregWarning, match="rows 0 are fitted with mu at the end"):
        fit = lr.fit("y ~ x", data, "poisson", link="sqrt", firth=True)
    assert_allclose(fit.params, [0, np.sqrt(39 / 140)], atol=1e-6)


def test_firth_starts_from_a_sample_of_large_data(monkeypatch):
    X = np.c_[np.ones(100_000), np.random.default_rng(2).normal(size=(100_000, 3))]
    y = np.random.default_rng(3).random(len(X)) < special.expit(X @ [-1, 1, 0.5, 0])
    passes, evaluate = [], JeffreysPrior.evaluate
    monkeypatch.setattr(JeffreysPrior, "evaluate", lambda *a: passes.append(a[1].source.n_rows) or evaluate(*a))
    p = special.expit(X @ lr.fit(X, y, "binomial", firth=True).params.to_numpy())
    leverage = p * (1 - p) * np.einsum("ij,ij->i", X @ np.linalg.inv((X.T * (p * (1 - p))) @ X), X)
    assert_allclose(X.T @ (y - p + leverage * (0.5 - p)), 0, atol=1e-6)
    assert 1 <= passes.count(len(X)) <= 2 < len(passes)
