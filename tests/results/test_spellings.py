"""What users of R and statsmodels type first works, or its error gives our spelling."""

import pytest

import likreg as lr

CREDIT = lr.datasets.credit()
SMALL, LARGE = lr.ols("Balance ~ Limit", CREDIT), lr.ols("Balance ~ Limit + poly(Age, 2) + I(Cards^2)", CREDIT)


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        (lambda: SMALL.predict(type="link"), "predict(new, scale='link')"),
        (lambda: SMALL.predict(interval="confidence"), "predict_interval"),
        (lambda: SMALL.residuals(type="pearson"), "kind='pearson'"),
        (lambda: lr.fit("Cards ~ Age", CREDIT, "poisson", offset=CREDIT.Limit), "offset(log(t))"),
        (lambda: lr.fit("Cards ~ Age", CREDIT, "poisson", exposure="Limit"), "offset(log(t))"),
        (lambda: lr.ols("Cards ~ Age", CREDIT, subset=CREDIT.Age > 30), "table.query"),
        (lambda: lr.ols("Cards ~ Age", CREDIT, wieghts="Limit"), "Did you mean 'weights'"),
        (lambda: SMALL.update(family="poisson"), "option of lr.fit"),
        (lambda: SMALL.anova(LARGE), "lr.lr_test(small, large)"),
        (lambda: LARGE.confint(params="poly(Age,2)[1]"), "Did you mean 'poly(Age, 2)[1]'?"),
    ],
)
def test_options(typed, ours):
    with pytest.raises(lr.DataError) as raised:
        typed()
    assert ours in str(raised.value)


@pytest.mark.parametrize(
    ("owner", "name", "ours"),
    [(SMALL, "fitted", "predict()"), (SMALL, "pvalues", "table().p_value"), (SMALL, "AIC", "'aic'"), (lr, "lm", "ols")],
)
def test_attributes(owner, name, ours):
    with pytest.raises(AttributeError) as raised:
        getattr(owner, name)
    assert ours in str(raised.value)


def test_other_errors_keep_their_message():
    with pytest.raises(AttributeError, match="not fitted from a formula"):
        lr.ols([1.0, 2, 3], [1.0, 3, 2]).formula  # noqa: B018
    with pytest.raises(TypeError, match="'data'"):
        lr.ols("Balance ~ Limit")


def test_a_list_of_fits_is_numbered():
    assert (
        str(lr.compare([SMALL, LARGE]))
        == str(lr.compare({"(1)": SMALL, "(2)": LARGE}))
        == str(lr.compare(SMALL, LARGE))
    )


def test_a_term_with_other_spacing():
    assert LARGE.test("poly( Age,2 ), I(Cards ^ 2)").statistic == LARGE.test("poly(Age, 2), I(Cards^2)").statistic
