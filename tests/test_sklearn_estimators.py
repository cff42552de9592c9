"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import likreg as lr
from likreg.sklearn import Classifier, Regressor

CREDIT = lr.datasets.credit()
X = CREDIT[["Income", "Age"]] / 50


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
@parametrize_with_checks([Regressor(), Regressor("quasipoisson"), Classifier(), Classifier("binomial", "probit")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_same_as_scikit_learn_s_own():
    ours, theirs = Regressor("poisson").fit(X, CREDIT.Cards), PoissonRegressor(alpha=0, tol=1e-10).fit(X, CREDIT.Cards)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], atol=1e-6)
    for y in (CREDIT.Student, CREDIT.Ethnicity):
        theirs = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(X, y)
        np.testing.assert_allclose(Classifier().fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_ordered_classes():
    y = np.minimum(CREDIT.Cards, 4)
    fit = lr.fit("y ~ Income + Age", X.assign(y=y), "ordinal")
    np.testing.assert_allclose(Classifier("ordinal").fit(X, y).predict_proba(X), fit.predict())


def test_a_user_s_family():
    @lr.family(mu="positive", mean=lambda mu: mu)
    def counts(y, mu):
        return lr.dist.poisson.logpdf(y, mu)

    scores = [cross_val_score(Regressor(family), X, CREDIT.Cards, cv=2) for family in (counts, "poisson")]
    np.testing.assert_allclose(*scores)
    fitted = Regressor(counts).fit(X, CREDIT.Cards)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


def test_separated_classes_get_a_warning_and_a_classifier():
    x, y = np.arange(10.0)[:, None], list("aaaaabbbbb")
    with pytest.warns(lr.LikregWarning, match="separated"):
        fitted = Classifier().fit(x, y)
    assert fitted.predict(x).tolist() == y and fitted.predict_proba([[4.5]]) == pytest.approx(0.5)


def test_an_exact_fit():
    assert Regressor().fit([[0.0], [1.0], [2.0]], [1, 3, 5]).predict([[3.0]]) == pytest.approx(7)
