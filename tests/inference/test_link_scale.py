"""The linear predictor, and the design at new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import likreg as lr

CREDIT = lr.datasets.credit()
NEW = CREDIT.tail(4)


def test_the_linear_predictor_is_x_beta_and_the_offset():
    fit = lr.fit("Cards ~ ns(Age, df=2) + Student + offset(log(Education))", CREDIT, "poisson")
    x = fit.model_matrix(new=NEW)
    assert x.equals(fit.model_matrix().tail(4))
    eta, half = x @ fit.coef + np.log(NEW.Education), special.ndtri(0.975) * np.sqrt(np.diag(x @ fit.vcov @ x.T))
    assert_allclose(fit.predict(NEW, scale="link"), eta)
    assert_allclose(fit.predict_interval(NEW, scale="link").T, [eta, eta - half, eta + half])
    assert fit.model_matrix(new={"Age": [None, 30], "Student": ["No"] * 2, "Education": [1, 1]}).iloc[0].isna().all()


def test_another_parameter_has_its_own_link():
    fit = lr.fit(["Balance ~ Limit", "sigma ~ Student"], CREDIT)
    assert_allclose(fit.predict(NEW, parameter="sigma", scale="link"), np.log(fit.predict(NEW, parameter="sigma")))
    fit = lr.fit("Balance ~ Limit", CREDIT)
    assert_allclose(fit.predict(NEW, parameter="sigma", scale="link"), np.log(fit.params["sigma"]))


def test_a_categorical_response_has_its_predictors():
    fit = lr.fit("Ethnicity ~ Age", CREDIT, "multinomial")
    shares, ends = fit.predict(NEW).to_numpy(), fit.predict_interval({"Age": [0]}, scale="link")
    assert_allclose(fit.predict(NEW, scale="link"), np.log(shares[:, 1:] / shares[:, :1]))
    assert_allclose(ends.conf_low.iloc[0], fit.table().conf_low.iloc[[0, 2]])
    fit = lr.fit("Cards ~ Age", CREDIT, "ordinal")
    assert_allclose(fit.predict(NEW, scale="link"), NEW.Age * fit.coef["Age"])


def test_separated_rows_have_an_infinite_predictor():
    with pytest.warns(lr.SeparationWarning):
        fit = lr.fit("y ~ g", {"y": [0, 1, 1, 0, 0], "g": list("aaabb")}, "binomial")
    ends = fit.predict_interval({"g": ["a", "b"]}, scale="link")
    assert_allclose(fit.predict({"g": ["a", "b"]}, scale="link"), [np.log(2), -np.inf])
    assert_allclose(ends.estimate, [np.log(2), -np.inf])
    assert ends.conf_high.isna().tolist() == [False, True]


def test_the_link_is_refused_for_what_is_about_the_response():
    fit = lr.ols("Balance ~ Limit", CREDIT)
    for options in ({"quantile": 0.5}, {"observed": True}):
        with pytest.raises(lr.DataError, match="not both"):
            fit.predict(scale="link", **options)
    with pytest.raises(lr.DataError, match="kind='confidence'"):
        fit.predict_interval(kind="prediction", scale="link")
    with pytest.raises(lr.DataError, match="'link'"):
        fit.predict(scale="linear")
