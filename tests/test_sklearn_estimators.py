"""The scikit-learn estimators."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import likreg as lr
from likreg.sklearn import Classifier, Regressor

CREDIT = lr.datasets.credit()
X = CREDIT[["Income", "Age"]] / 50


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
@parametrize_with_checks(
    [Regressor(), Regressor("quasipoisson"), Classifier(), Classifier("binomial", "probit"), Classifier("ordinal")]
)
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
    assert fitted.result_.nobs == 10


def test_partly_separated_classes_get_the_limiting_fit():
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), list("aabbbbbb")
    with pytest.warns(lr.SeparationWarning):
        fitted = Classifier().fit(X, y)
    assert fitted.result_.nobs == 8 and np.isfinite(fitted.coef_).all()
    np.testing.assert_allclose(fitted.predict_proba([[0.0], [1.0]]), [[0.5, 0.5], [0, 1]], atol=1e-12)


def test_an_exact_fit():
    assert Regressor().fit([[0.0], [1.0], [2.0]], [1, 3, 5]).predict([[3.0]]) == pytest.approx(7)


@pytest.mark.filterwarnings("ignore:No coefficient is estimated")
def test_a_column_that_training_never_saw_vary_has_no_say():
    credit = lr.datasets.credit().assign(rare=0.0)
    X, new = credit[["Income", "rare"]], pd.DataFrame({"Income": [50.0, 50.0], "rare": [0.0, 1.0]})
    answers = [Regressor(family).fit(X, credit.Cards).predict(new) for family in ("normal", "poisson")]
    answers += [
        Classifier(family).fit(X, credit.Ethnicity.factorize()[0]).predict_proba(new) for family in (None, "ordinal")
    ]
    for usual, null_directions in answers:
        np.testing.assert_allclose(null_directions, usual, equal_nan=False)


def test_an_ordinal_classifier_keeps_a_declared_order():
    credit = lr.datasets.credit()
    credit["grade"] = pd.qcut(credit.Balance, 3, ["Low", "Medium", "High"])
    model, want = (
        Classifier("ordinal").fit(credit[["Income"]], credit.grade),
        lr.fit("grade ~ Income", credit, "ordinal"),
    )
    assert model.classes_.tolist() == ["High", "Low", "Medium"]
    np.testing.assert_allclose(model.predict_proba(credit[["Income"]]), want.predict()[model.classes_], rtol=1e-7)


def test_an_ordinal_classifier_never_takes_the_alphabet_in_silence():
    grade = pd.qcut(CREDIT.Income + CREDIT.Balance / 5, 3, ["Low", "Medium", "High"])
    for y in (grade.cat.as_unordered(), pl.Series(list(grade), dtype=pl.Categorical)):
        with pytest.raises(lr.DataError, match="unordered categorical"):
            Classifier("ordinal").fit(X, y)
    for y in (list(grade), grade.astype(str), np.array(list(grade)), pl.Series(list(grade))):
        with pytest.warns(lr.LikregWarning, match="High < Low < Medium"):
            Classifier("ordinal").fit(X, y)


def test_a_classifier_refuses_a_mean_that_is_no_probability():
    credit = lr.datasets.credit()
    X, y = credit[["Limit"]], credit.Balance > 500
    with pytest.raises(lr.DataError, match="belongs in a Regressor"):
        Classifier("poisson").fit(X, y)
    line = lr.family(mu="real", mean=lambda mu: mu)(lambda y, mu: -((y - mu) ** 2))
    with pytest.raises(lr.DataError, match="outside 0 to 1"):
        Classifier(line).fit(X, y).predict(X)


def test_an_order_is_read_from_any_kind_of_column():
    X, grade = CREDIT[["Income"]], pd.qcut(CREDIT.Balance, 3, ["Low", "Medium", "High"])
    want = Classifier("ordinal").fit(X, grade.cat.codes).coef_
    for y in (grade.to_frame(), pl.Series(list(grade), dtype=pl.Enum(list(grade.cat.categories)))):
        with warnings.catch_warnings(action="ignore"):  # of a column vector
            np.testing.assert_allclose(Classifier("ordinal").fit(X, y).coef_, want)
    flag = pd.Categorical(CREDIT.Balance > 500, ordered=True)
    np.testing.assert_allclose(Classifier("ordinal").fit(X, flag).coef_, Classifier().fit(X, flag).coef_)


def test_a_log_link_is_certain_beyond_the_data():
    model = Classifier(link="log").fit(CREDIT[["Age"]], CREDIT.Income > 100)
    assert model.predict_proba(pd.DataFrame({"Age": [1000]})).tolist() == [[0, 1]]
