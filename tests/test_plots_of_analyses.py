"""Rates, censored rows, proportions, ratios, means and rootograms: what each plot draws."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr
from likreg.plots.style import ratio_axis

CREDIT = lr.datasets.credit()
COUNTS = lr.fit("Cards ~ Age + Student + offset(log(Education))", CREDIT, "poisson")
FIT = lr.ols("Balance ~ Limit * Income + Student + Ethnicity", CREDIT)


def sorted_points(points):
    points = np.asarray(points, float)
    return points[np.lexsort(points.T)]


def test_an_offset_gives_rates():
    ax = COUNTS.plot("fit").axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Age", "Cards / Education")
    rates = np.column_stack([CREDIT.Age, CREDIT.Cards / CREDIT.Education])
    assert_allclose(sorted_points(ax.collections[0].get_offsets().round(9)), sorted_points(rates.round(9)))
    age, rate = ax.lines[0].get_xydata().T
    assert_allclose(rate, COUNTS.predict(pd.DataFrame({"Age": age, "Student": "No", "Education": 1})))
    assert COUNTS.plot("fit", x="Education").axes[0].get_ylabel() == "Cards"


@pytest.mark.parametrize("kind", ["fit", "residuals"])
def test_censored_rows_are_open(kind):
    fit = lr.fit("Balance ~ Limit", CREDIT, lr.censored("normal", left=0, right=1500))
    points = fit.plot(kind).axes[0].collections[0]
    is_open = points.get_facecolors()[:, 3] == 0
    assert (is_open == ~CREDIT.Balance.between(0, 1500, "neither")).all()
    tips = np.array([path.vertices[0, 1] for path in points.get_paths()])
    assert (np.sign(tips[is_open]) == np.where(CREDIT.Balance[is_open] > 0, 1, -1)).all()


def test_no_group_is_drawn_last():
    data = CREDIT.sort_values("Student")
    colours = lr.ols("Balance ~ Limit + Student", data).plot("fit").axes[0].collections[0].get_facecolors()
    assert len(np.unique(colours[-40:], axis=0)) == 2


def test_a_categorical_response_shows_its_proportions_in_panels():
    fit = lr.fit("Ethnicity ~ Student + Married", CREDIT, "multinomial")
    figure = fit.plot("fit", x="Student", by="Married")
    figure.draw_without_rendering()
    shares = pd.crosstab([CREDIT.Married, CREDIT.Student], CREDIT.Ethnicity, normalize="index")
    for ax, married in zip(figure.axes, ["No", "Yes"], strict=True):
        circles = [each.get_offsets()[:, 1] for each in ax.collections[1::2]]
        assert_allclose(np.transpose(circles), shares.loc[married])
        assert not figure.axes[-1].get_legend().get_window_extent().overlaps(ax.bbox)
    assert len(fit.plot("fit", x="Student", by="Married", ax=Figure().add_subplot()).axes[0].lines) == 6


def test_at_holds_variables_and_chooses_groups():
    ax = FIT.plot("fit", x="Limit", at={"Income": [20, 100], "Student": "Yes", "Limit": [0, 9000]}).axes[0]
    assert len(ax.collections[0].get_offsets()) == (CREDIT.Student == "Yes").sum()
    for drawn, income in zip(ax.lines, [20, 100], strict=True):
        x, y = drawn.get_xydata().T
        new = pd.DataFrame({"Limit": x, "Income": income, "Student": "Yes", "Ethnicity": "Caucasian"})
        assert_allclose([x[0], x[-1], *y], [0, 9000, *FIT.predict(new)])
    with pytest.raises(lr.DataError, match="by='Income'"):
        FIT.plot("fit", x="Limit", by="Student", at={"Income": [20, 100]})


@pytest.mark.parametrize(
    "ends", [(1.0001, 1.0002), (0.9, 0.95), (0.3, 0.9), (0.2, 2.3), (3, 40), (1e-9, 0.1), (2, 1e30)]
)
def test_a_ratio_axis_has_ticks_on_both_sides_of_one(ends):
    ax = Figure().add_subplot()
    ax.plot(ends, [0, 0])
    ratio_axis(ax)
    ticks, (low, high) = ax.get_xticks(), ax.get_xlim()
    assert low <= ticks.min() < 1 < ticks.max() <= high and 1 in ticks and len(ticks) <= 10
    assert low < ends[0] and ends[1] < high


def test_constant_leverage_gives_way_to_a_factor():
    data = {"y": [1, 3, 2, 7, 4, 4.5], "g": list("aabbcc")}
    ax = lr.ols("y ~ g", data).plot("leverage").axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "c"] and "0.5" in ax.get_title()


def test_residuals_go_against_any_column():
    ax = FIT.plot("residuals", x="Age").axes[0]
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([CREDIT.Age, FIT.residuals()]))
    bars = FIT.plot("residuals", x="Married").axes[0].collections[1].get_segments()
    assert_allclose([bar[0, 1] for bar in bars], FIT.residuals().groupby(CREDIT.Married).mean())


@pytest.mark.parametrize("response", ["Cards", "Rating"])
def test_a_rootogram_hangs_the_observed_from_the_expected(response):
    fit = lr.fit(f"{response} ~ Age", CREDIT, "poisson")
    bars = fit.plot("rootogram").axes[0].patches
    width = round(bars[0].get_width() / 0.85)
    for bar in bars:
        counts = round(bar.get_center()[0] - (width - 1) / 2) + np.arange(width)
        expected = stats.poisson.pmf(counts[:, None], fit.predict()).sum()
        assert_allclose(bar.get_height() ** 2, CREDIT[response].isin(counts).sum())
        assert_allclose((bar.get_y() + bar.get_height()) ** 2, expected, atol=1e-9)
    with pytest.raises(lr.DataError, match="counts"):
        FIT.plot("rootogram")


def test_means_and_contrasts_are_drawn_as_their_tables():
    ax, table = FIT.plot("means", x="Ethnicity", by="Student").axes[0], FIT.means("Ethnicity", by="Student")
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines]), table.estimate)
    assert_allclose(np.vstack([bars.get_segments() for bars in ax.collections])[..., 1], table.iloc[:, -2:])
    bars = FIT.plot("contrasts", x="Ethnicity").axes[0].collections[0].get_segments()
    assert_allclose(np.array(bars)[..., 0], FIT.contrasts("Ethnicity").iloc[:, -2:])


def test_the_summary_has_every_reference_level():
    formula = "Ethnicity ~ factor(Cards > 2) + relevel(Student, 'Yes') + Age + Age:Married + C(Gender, sum)"
    line = "Reference levels: Ethnicity = African American, factor(Cards > 2) = False, Student = Yes, Married = No"
    assert line in str(lr.fit(formula, CREDIT, "multinomial").summary()).splitlines()


def test_means_with_an_offset_are_drawn_as_rates():
    rates = COUNTS.plot("means").axes[0].lines[0].get_ydata()
    assert_allclose(rates, COUNTS.means("Student", at={"Education": 1}).estimate)
