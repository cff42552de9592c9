"""What the plots draw, and that they leave matplotlib as they found it."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr
from likreg.numerics.quantiles import sample_quantiles
from likreg.plots.kinds import KINDS

CREDIT = lr.datasets.credit()
FIT = lr.ols("Balance ~ Limit + Student", CREDIT)


def line(figure, label):
    return next(line for line in figure.axes[0].lines if line.get_label().startswith(label)).get_xydata().T


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_renders_odd_names_and_touches_no_global_state(kind):
    data = CREDIT.rename(columns={"Balance": "$\\y$", "Limit": "$_$"})
    data["Student"] = data.Student.map({"No": "_no", "Yes": "$\\yes$"})
    settings, open_figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    if kind == "random":
        fit = lr.fit("`$\\y$` ~ `$_$` + (1 | Student)", data)
    elif kind == "survival":
        fit = lr.fit("Surv(`$_$`, Cards > 1) ~ Student", data, "weibull")
    elif kind == "smooths":
        fit = lr.fit("`$\\y$` ~ s(`$_$`, by=Student) + Student", data)
    elif kind == "rootogram":
        fit = lr.fit("`$\\y$` ~ `$_$` + Student", data, "poisson")
    else:
        fit = lr.ols("`$\\y$` ~ `$_$` + Student", data)
    image = fit.plot(kind)._repr_png_()
    assert image.startswith(b"\x89PNG")
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (settings, open_figures)


def test_fitted_lines_are_the_predictions():
    ax = FIT.plot("fit").axes[0]
    assert [text.get_text() for text in ax.get_legend().texts] == ["No", "Yes"]
    for drawn, student in zip(ax.lines, ["No", "Yes"], strict=True):
        x, y = drawn.get_xydata().T
        assert_allclose(y, FIT.predict({"Limit": x, "Student": [student] * len(x)}))


def test_boxes_may_group_by_any_column():
    ax = FIT.plot("box", by="Ethnicity").axes[0]
    medians = [drawn.get_ydata()[0] for drawn in ax.lines if drawn.get_linewidth() == 2]
    assert_allclose(medians, CREDIT.groupby("Ethnicity").Balance.median())


def test_quantiles_treat_frequencies_as_repeats():
    values, counts = np.array([3.0, 1, 7, 4]), np.array([2, 1, 3, 1])
    assert_allclose(
        sample_quantiles(values, counts, [0.1, 0.5, 0.6]), np.quantile(values.repeat(counts), [0.1, 0.5, 0.6])
    )


def test_the_profile_is_the_likelihood():
    counts = [5, 0, 1, 1, 0, 3, 2, 3, 4, 1]
    fit = lr.mle(lambda p, y: lr.dist.poisson.logpdf(y, p["r"]), {"r": 1.0}, counts, constraints={"r": "positive"})
    figure = fit.plot()
    rate, height = line(figure, "Log-likelihood")
    assert_allclose(height, 20 * np.log(rate / 2) - 10 * (rate - 2), atol=1e-4)
    assert_allclose(line(figure, "95% profile")[0], [1.2466, 3.0090], rtol=1e-4)


def test_a_lopsided_profile_is_drawn_truly():
    x = np.linspace(0, 2, 150)
    fit = lr.fit("y ~ x", {"x": x, "y": x > 1}, "binomial", firth=True)
    figure = fit.plot("profile", param="x")
    slope, height = line(figure, "Profile")
    assert np.nanmax(height) <= 0
    assert_allclose(np.interp(line(figure, "95% profile")[0], slope, height), -1.9207, atol=0.02)


def test_the_contour_is_where_the_likelihood_ratio_is_critical():
    y = CREDIT.Age[:12].to_numpy()
    fit = lr.fit("y ~ 1", {"y": y})
    mu, sigma = line(fit.plot("contour"), "Likelihood regions")
    assert_allclose(2 * (fit.loglik - stats.norm.logpdf(y[:, None], mu, sigma).sum(axis=0)), 5.9915, rtol=0.03)


def test_it_draws_on_the_callers_axes():
    figure, axes = pyplot.subplots(2, 2)
    assert FIT.plot("diagnostics", ax=axes) is figure
    assert all(ax.collections for ax in axes.flat)
    with pytest.raises(lr.DataError, match="4"):
        FIT.plot("diagnostics", ax=axes[0, 0])
    pyplot.close(figure)


def test_many_rows_are_thinned_but_outliers_stay():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=50_000), "y": rng.normal(size=50_000)})
    table.loc[123, "y"] = 40
    ax = lr.ols("y ~ x", table).plot("residuals").axes[0]
    points = ax.collections[0].get_offsets()
    assert len(points) < 5100 and points[:, 1].max() > 39
    assert any("5,000 of 50,000" in text.get_text() for text in ax.texts)


@pytest.mark.parametrize(
    ("formula", "family", "panels"),
    [
        ("Ethnicity ~ Age", "multinomial", 1),
        ("Cards ~ Age", "quasipoisson", 4),
        ("Balance ~ Limit", lr.censored("normal", left=0), 4),
        ("Age ~ Limit", lr.family(mu="real")(lambda y, mu: -((y - mu) ** 2)), 1),
    ],
)
def test_each_sort_of_fit_has_a_default(formula, family, panels):
    figure = lr.fit(formula, CREDIT, family).plot()
    figure.savefig(io.BytesIO(), format="svg")
    assert len(figure.axes) == panels


def test_bad_options_list_the_valid_ones():
    for options, message in [
        ({"kind": "pie"}, "'box'"),
        ({"kind": "box", "x": "Age"}, "'by'"),
        ({"x": "limit"}, "Limit"),
    ]:
        with pytest.raises(lr.DataError, match=message):
            FIT.plot(**options)
    with pytest.raises(lr.LikregError, match="HC1"):
        FIT.with_cov("HC1").plot("contour")
