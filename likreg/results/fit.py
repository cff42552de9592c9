"""`Fit`, the one result type. It labels what inference, resampling and plots compute."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, LikregError, Unavailable, require_choice
from likreg.estimation.estimate import Estimate
from likreg.inference import natural_scale
from likreg.inference.covariance import kinds as covariance
from likreg.inference.diagnostics import influence, residuals
from likreg.inference.goodness_of_fit import GoodnessOfFit
from likreg.inference.prediction.distribution import about
from likreg.inference.prediction.fitted_model import FittedModel, fitted_model
from likreg.inference.prediction.intervals import predict_interval
from likreg.inference.prediction.predict import predict
from likreg.inference.testing import anova, hypothesis, tests
from likreg.inference.testing.profile import profile_intervals
from likreg.inference.testing.smooths import smooth_table, smooth_test
from likreg.inference.wald import Test, wald_table
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import operations
from likreg.results.convergence import Convergence
from likreg.results.diagnostics import Checks, report_checks
from likreg.results.interop import reduced
from likreg.results.report import Printed, Report
from likreg.results.spellings import OURS, advises
from likreg.results.summary import summarise
from likreg.results.update import Call, update
from likreg.sources.model_data import ModelData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from likreg.inference.diagnostics.given_effects import GivenEffects
    from likreg.inference.means.tables import MarginalMeans
    from likreg.results.bootstrap import Bootstrap

_ENDS = ["conf_low", "conf_high"]


@advises
@operations
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printed):
    """What `fit`, `ols` and `mle` return: an estimate, and the covariance under which it is reported.

    It is immutable. Each member is computed when asked for, and returns a copy. For a quantity that the model lacks,
    such as a Poisson fit's `r2`, `hasattr` is False. It prints as its `summary()`, and can be saved or pickled.

    >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
    >>> fit.coef.round(2).tolist(), fit.se.round(2).tolist(), fit.nobs, round(fit.r2, 3)
    ([-292.79, 0.17], [26.68, 0.01, 8.28], 400, 0.743)
    """

    _estimate: Estimate
    _chosen: covariance.Covariance | None = None  # by `with_cov`
    _call: Call | None = None  # for `update`

    # The model

    @property
    def formula(self) -> str | list[str]:
        """The formula as it was given, or a list if there are several."""
        likelihood = self._estimate.likelihood
        if likelihood.family is None or not (formulas := likelihood.as_regression("A formula").data.formulas):
            raise Unavailable("This model was not fitted from a formula.")
        return formulas[0] if len(formulas) == 1 else list(formulas)

    def update(self, formula: str | Sequence[str] = (), **options: Any) -> Fit:
        """Fit a changed model to the same table, with the same options and kind of covariance.

        Args:
            formula: A dot stands for that side as it was. "sigma ~ . + z" changes another parameter's formula.
            options: Any of `fit` or `ols`, to replace this fit's. A new `family` brings its own link.

        >>> lr.ols("Balance ~ Limit * Student", lr.datasets.credit()).update("sqrt(.) ~ . - Limit:Student").formula
        'sqrt(Balance) ~ Limit + Student'
        """
        return update(self, formula, options)

    # Estimates

    @property
    def params(self) -> pd.Series:
        """All estimated parameters."""
        return self._series(self._estimate.values)

    @property
    def coef(self) -> pd.Series:
        """The main formula's coefficients."""
        return self._series(self._estimate.values[: self._estimate.n_main])

    @property
    def se(self) -> pd.Series:
        """The standard errors of `params`."""
        return self._series(self._errors)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return self._square(self._vcov)

    @property
    def nobs(self) -> int:
        """The observations used, with each row counted as often as its frequency."""
        return self._estimate.nobs

    @property
    def n_params(self) -> float:
        """How many parameters were estimated, sigma and its like included. A smooth counts as its `edf`."""
        return self._estimate.n_params

    @property
    def df_resid(self) -> int:
        """Observations less the main formula's estimated coefficients."""
        return self._estimate.df_resid

    def table(self, level: float = 0.95, exp: bool = False, *, method: str = "wald") -> pd.DataFrame:
        """Estimates, standard errors, two-sided tests against zero, and intervals.

        Args:
            level: The intervals' confidence level.
            exp: Turn coefficients into odds or rate ratios. Cut points and bounded parameters stay as they are.
            method: That of the intervals: "wald" or "profile". The other columns are Wald's in either case.

        >>> lr.fit("Balance ~ Limit", lr.datasets.credit()).table().round(3).iloc[:2, :3]
                   estimate  std_error  statistic
        Intercept  -292.790     26.683    -10.973
        Limit         0.172      0.005     33.879
        """
        require_choice("method", method, ["wald", "profile"])
        estimate = self._estimate
        df = self._covariance.df_of(estimate.jacobian)
        table = wald_table(estimate.labels, estimate.values, self._errors, df, level, estimate.bounds)
        if method == "profile":
            table[_ENDS] = self.confint(method, level)
        return natural_scale.as_ratios(estimate, table) if exp else table

    def summary(self) -> Report:
        """Text like R's, which renders as HTML in a notebook.

        >>> print(lr.fit("Balance ~ Limit + Student", lr.datasets.credit()).summary())
        Maximum likelihood: normal family, identity link
        ...
        Residual standard error: 199.7 on 397 degrees of freedom
        ...
        """
        return summarise(self)

    _report = summary

    # The likelihood at the estimate

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, with all its constants."""
        if self._estimate.is_quasi:
            name = self._estimate.likelihood.describe().family
            raise Unavailable(f"{name} has no likelihood, so no loglik, aic or bic. Use deviance.")
        self._estimate.likelihood.require_unweighted(
            "A log-likelihood, and so AIC or BIC,", "Compare models by test()."
        )
        return float(self._estimate.loglik)

    @property
    def aic(self) -> float:
        """Akaike's (1974) information criterion, -2 loglik + 2 n_params. Smooths are held at their estimates."""
        return self._misfit + 2 * self.n_params

    @property
    def bic(self) -> float:
        """Schwarz's (1978) information criterion, -2 loglik + log(nobs) n_params."""
        return self._misfit + float(np.log(self.nobs)) * self.n_params

    @property
    def score(self) -> pd.Series:
        """The log-likelihood's gradient, on the scale of `params`."""
        return self._series(natural_scale.score(self._estimate))

    @property
    def information(self) -> pd.DataFrame:
        """The observed information, on the scale of `params`."""
        return self._square(natural_scale.information(self._estimate))

    @property
    def convergence(self) -> Convergence:
        """The `iterations` taken, the `starts` tried, and the other `maxima` that they met.

        >>> lr.fit("Cards ~ Age", lr.datasets.credit(), "poisson", starts=3).convergence.starts
        4
        """
        return Convergence.of(self._estimate)

    # Goodness of fit, in GLMs and the linear model

    @property
    def deviance(self) -> float:
        """The residual deviance of a GLM."""
        return self._goodness.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of a GLM with only its intercept, its offset and any fixed coefficients."""
        return self._goodness.null_deviance

    @property
    def rss(self) -> float:
        """The residual sum of squares, weighted."""
        return self._goodness.rss()

    @property
    def s2(self) -> float:
        """The unbiased variance, RSS / (n - p). The MLE is RSS / n."""
        return self._goodness.s2()

    @property
    def r2(self) -> float:
        """R-squared. Without an intercept it is uncentred, as in R."""
        return self._goodness.r2()

    @property
    def r2_adj(self) -> float:
        """Adjusted R-squared."""
        return self._goodness.r2_adj()

    @property
    def f_test(self) -> Test:
        """The classical F test that every estimated coefficient but the intercept is zero."""
        return self._goodness.f_test("F test of all terms" + " (classical, not robust)" * self._covariance.robust)

    def deviance_table(self) -> pd.DataFrame:
        """A GLM's total deviance, split into the model's part and the residual. In a linear model, sums of squares.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).deviance_table()[["df", "share"]].round(4)
                   df   share
        model       2  0.8123
        residual  397  0.1877
        total     399  1.0000
        """
        return self._goodness.table()

    # Covariances, intervals and tests

    def with_cov(self, kind: str, **options: Any) -> Fit:
        """The same estimate under another covariance, which tables, Wald tests, `derive` and `effects` then use.

        Args:
            kind: "default", "observed", "expected", "opg", "HC0" to "HC3", "cluster" or "HAC".
            options: For "cluster", `by`: a column's name or an array, or a list of two. For "HAC", `lags`.

        >>> fit = lr.ols("Balance ~ Limit + Student", lr.datasets.credit())
        >>> print(round(fit.with_cov("HC3").se["Student[T.Yes]"], 2))
        42.52
        """
        return replace(self, _chosen=covariance.covariance_of(self._estimate, kind, **options))

    def confint(
        self, method: str = "wald", level: float = 0.95, *, params: str | Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Confidence intervals. A profile that never falls far enough ends at the limit of the parameter's domain.

        Args:
            method: "wald", "profile", "bootstrap" or, in the linear model, "exact".
            level: The confidence level.
            params: One label or several; by default, all.
            options: For "bootstrap", the arguments of `bootstrap`.

        >>> fit = lr.fit("default ~ balance", lr.datasets.default(), family="binomial")
        >>> fit.confint("profile", params="Intercept").round(3)
                   conf_low  conf_high
        Intercept   -11.383     -9.967
        """
        require_choice("method", method, ["wald", "profile", "bootstrap", "exact"])
        estimate = self._estimate
        labels = list(estimate.labels if params is None else [params] if isinstance(params, str) else params)
        for label in [] if params is None else labels:
            require_choice("parameter", label, estimate.labels)
        if method == "bootstrap":
            return self.bootstrap(**options).confint(level).loc[labels]
        for option in options:
            require_choice(f"option of method {method!r}", option, ["level", "params"])
        if method == "wald":
            return self.table(level).loc[labels, _ENDS]
        self._covariance.require_model_based(f"The {method} interval")
        if method == "profile":
            return pd.DataFrame(profile_intervals(estimate, labels, level), pd.Index(labels, dtype=str), _ENDS)
        return pd.DataFrame(natural_scale.exact_intervals(estimate, level), estimate.labels, _ENDS).loc[labels]

    def sigma2_interval(self, level: float = 0.95) -> pd.Series:
        """The exact chi-square interval for the linear model's error variance.

        Args:
            level: The confidence level.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).sigma2_interval().round().tolist()
        [34857.0, 46054.0]
        """
        self._covariance.require_model_based("The exact interval")
        return pd.Series(natural_scale.variance_interval(self._estimate, level), _ENDS)

    def test(self, text: str | Sequence[str], method: str = "wald") -> Test:
        """Test a linear hypothesis.

        Args:
            text: Equations in the labels, in a list or between commas. A label or a term alone means that it is zero.
            method: "wald", "lr", "score" or "f".

        >>> fit = lr.fit("Balance ~ Limit + Student + Ethnicity", lr.datasets.credit())
        >>> fit.test("Ethnicity, Student[T.Yes] = 2000 * Limit")
        Wald test: F(3, 395) = ...
        """
        require_choice("method", method, tests.METHODS)
        if (of_smooth := smooth_test(self._estimate, self._covariance, text)) is not None:
            if method != "wald":
                self._estimate.likelihood.require_unpenalised()
            return of_smooth
        parsed = hypothesis.parse_hypothesis(self._estimate, text)
        return tests.run_test(self._estimate, self._covariance, parsed, method)

    def anova(self, method: str | None = None, type: int = 2) -> pd.DataFrame:
        """Test every term. A linear model's table also has sums of squares, and a last row for the residuals.

        Args:
            method: "f", "lr", "wald" or "score". By default Wald if robust, F where the reference is t, and else LR.
            type: 1 tests a term after the earlier ones, 2 after all that do not contain it, and 3 after all others.

        >>> lr.ols("Balance ~ Limit * Student", lr.datasets.credit()).anova().df.to_dict()
        {'Limit': 1, 'Student': 1, 'Limit:Student': 1, 'Residuals': 396}
        """
        if isinstance(method, Fit):
            raise DataError(OURS["anova"])
        return anova.by_term(self._estimate, self._covariance, method, type)

    def derive(
        self, function: Callable[[dict[str, Any]], Any], level: float = 0.95, *, method: str = "wald"
    ) -> pd.DataFrame:
        """Estimates, standard errors and intervals for a function of the parameters, by the delta method.

        Args:
            function: Takes a dict of the parameters, and returns a number, an array or a dict of them. Use `jax.numpy`.
            level: The confidence level.
            method: "wald", or "profile" for the limits of each result's profile likelihood.

        >>> fit = lr.fit("default ~ balance", lr.datasets.default(), family="binomial")
        >>> fit.derive(lambda p: {"even odds": -p["Intercept"] / p["balance"]}).round(1).iloc[:, :2]
                   estimate  std_error
        even odds    1937.0       ...
        """
        from likreg.inference.covariance.delta import delta_method
        from likreg.inference.testing.derived_profile import derived_intervals

        require_choice("method", method, ["wald", "profile"])
        table = delta_method(self._estimate, self._covariance, function, level)
        if method == "profile":
            self._covariance.require_model_based("The profile interval")
            table[_ENDS] = derived_intervals(self._estimate, function, table.estimate, level)
        return table

    # Prediction

    def random_effects(self) -> pd.DataFrame:
        """Each random effect's conditional mode and standard deviation, by group, level and term.

        >>> fit = lr.fit("Balance ~ Limit + (1 | Student)", lr.datasets.credit())
        >>> fit.random_effects().estimate.round().tolist()
        [-201.0, 201.0]
        """
        from likreg.inference.prediction.random_effects import conditional_modes

        return conditional_modes(self._estimate, lambda: self._posterior)

    def smooths(self) -> pd.DataFrame:
        """Each `s()` or `ridge()` term's effective degrees of freedom, `edf`, and the test that it is zero.

        `df` is the test's. An `edf` of one is a straight line.

        >>> lr.fit("Balance ~ s(Limit) + s(Age)", lr.datasets.credit()).smooths().edf.round().to_dict()
        {'s(Limit)': 6.0, 's(Age)': 2.0}
        """
        return smooth_table(self._estimate, self._covariance)

    def absorbed(self) -> pd.DataFrame:
        """Each absorbed effect, by factor and level. A level that is fitted perfectly has an infinite one.

        The factor with most levels takes the constant, and each other has its first level at zero, in each set of
        levels that rows connect.

        >>> lr.ols("Balance ~ Limit | Student", lr.datasets.credit()).absorbed().estimate.round().tolist()
        [-335.0, 70.0]
        """
        from likreg.inference.prediction.absorbed import absorbed_effects

        return absorbed_effects(self._model)

    def predict(
        self,
        new: Any = None,
        *,
        parameter: str | None = None,
        quantile: Any = None,
        survival: Any = None,
        probability: Any = None,
        random: str = "estimated",
        observed: bool = False,
        scale: str = "response",
    ) -> Any:
        """Each row's mean. A row that is incomplete, or that an aliased design cannot estimate, gets NaN.

        Args:
            new: A table or, for a fit to arrays, a matrix; by default, the rows fitted. Dask gets a lazy result.
            parameter: A parameter of the family, to predict in place of the mean.
            quantile: One probability or several, whose quantiles are predicted in place of the mean.
            survival: One time t or several, for P(Y > t).
            probability: One count k or several, for P(Y = k).
            observed: Under censoring, use the mean of what is observed in place of the latent mean.
            random: Random effects are "estimated" for each row's groups, "zero", or integrated out by "average".
            scale: "link" gives the linear predictor, with its offset: the main formula's, or that of `parameter`.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).predict({"Limit": [5000, None]}).round(1).tolist()
        [565.4, nan]
        """
        model = about(self._with_effects(random), quantile, survival, probability)
        return predict(model, new, parameter, self._fitted_rows, observed, scale)

    def predict_interval(
        self,
        new: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        parameter: str | None = None,
        quantile: Any = None,
        survival: Any = None,
        probability: Any = None,
        observed: bool = False,
        random: str = "estimated",
        scale: str = "response",
    ) -> Any:
        """Each row's prediction, with an interval.

        Args:
            new: As in `predict`.
            kind: "confidence", for the mean, or "prediction", for a new response.
            level: The interval's coverage.
            parameter: A parameter of the family, for a confidence interval in place of the mean's.
            quantile, survival, probability: As in `predict`, likewise.
            observed: Under censoring, use the mean of what is observed in place of the latent mean.
            random: As in `predict`. Under "average", a prediction interval is for a response in a new group.
            scale: As in `predict`.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).predict_interval({"Limit": [5000]}, "prediction").round(1)
           estimate  conf_low  conf_high
        0     565.4     105.6     1025.2
        """
        of_mean = self._with_effects("zero" if (random, scale) == ("average", "link") else random)
        model = about(of_mean, quantile, survival, probability)
        if (random, kind, scale) == ("average", "confidence", "response") and of_mean is not self._model:
            from likreg.inference.prediction.averages import confidence_interval

            return confidence_interval(self._estimate, model, self._covariance, new, level, parameter, observed)
        return predict_interval(
            model, self._covariance, new, kind, level, parameter, self._fitted_rows, observed, scale
        )

    def effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        level: float = 0.95,
        parameter: str | None = None,
        observed: bool = False,
    ) -> pd.DataFrame:
        """Each variable's average marginal effect on the mean, through every term that it enters.

        A number's effect is a derivative. A factor's is the change from its first level to each other one.
        The mean is averaged over any random effects.

        Args:
            variables: One name or several; by default, all.
            at: By variable, a value to give it in every row, or a list of values to give it in turn.
            by: A column or several, within whose groups of rows to average.
            level: The confidence level.
            parameter: A parameter of the family, to use in place of the mean.
            observed: Under censoring, use the mean of what is observed in place of the latent mean.

        >>> fit = lr.fit("default ~ I(balance / 1000) + student", lr.datasets.default(), family="binomial")
        >>> fit.effects().estimate.round(5).to_dict()
        {'balance': 0.00012, 'student[T.Yes]': -0.01462}
        >>> fit.effects("student", at={"balance": [1000, 2000]}).estimate.round(3).to_dict()
        {(1000, 'student[T.Yes]'): -0.003, (2000, 'student[T.Yes]'): -0.171}
        """
        from likreg.inference.prediction import averages, marginal_effects, populations, settings

        data, is_plain = self._estimate.likelihood.as_regression("An effect").data, not self._estimate.likelihood.latent
        effects = marginal_effects.effects if is_plain else partial(averages.effects, self._estimate)
        options = self._model, self._covariance, variables, level, parameter, observed
        levels = settings.variables_of(self._model)
        return populations.over_populations(lambda rows: effects(rows, *options), data, levels, at, by)

    def means(
        self,
        variables: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        *,
        level: float = 0.95,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """Estimated marginal means: the other factors' levels weigh equally, and numbers are at their means.

        The average is taken on the link's scale, with any random effects at zero.

        Args:
            variables: One name or several, for whose levels there are means.
            by: More of them, which come first in the index.
            at: By variable, a value or a list of values in place of its levels or its mean.
            scale: "response" or "link".
            level: The confidence level.
            parameter: A parameter of the family, to use in place of the mean.

        >>> fit = lr.ols("Balance ~ Limit + Student + Ethnicity", lr.datasets.credit())
        >>> fit.means("Student").estimate.round().to_dict()
        {'No': 478.0, 'Yes': 882.0}
        """
        return self._marginal_means.means(variables, by, at, scale, level, parameter)

    def contrasts(
        self,
        variable: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        against: Any = None,
        adjust: str = "tukey",
        *,
        level: float = 0.95,
        exp: bool = False,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """Differences of the `means` on the link's scale, each a later level less an earlier one.

        Args:
            variable: The one whose levels are compared, or several for their combinations.
            by: Variables within whose levels to compare, and to adjust.
            at: As in `means`.
            against: A level, with which alone the others are compared.
            adjust: "tukey", "sidak", "holm" or "none". With `against`, Sidak's method takes the place of Tukey's.
            level: The confidence level, which holds for the intervals together unless `adjust` is "none".
            exp: Turn the differences into odds or rate ratios.
            parameter: A parameter of the family, to use in place of the main one.

        >>> fit = lr.ols("Balance ~ Limit + Student + Ethnicity", lr.datasets.credit())
        >>> fit.contrasts("Ethnicity", against="Caucasian").estimate.round().to_dict()
        {'African American - Caucasian': -20.0, 'Asian - Caucasian': -2.0}
        """
        return self._marginal_means.contrasts(variable, by, at, against, adjust, level, exp, parameter)

    # Diagnostics

    def residuals(self, kind: str = "response", *, seed: Any = 0) -> Any:
        """One residual per row used. Quantile residuals (Dunn and Smyth, 1996) are normal under any correct model.

        Args:
            kind: "response", "pearson", "deviance", "standardized", "studentized" or "quantile".
            seed: Draws the quantile residuals where the cdf jumps.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).residuals().head(2).round(2).tolist()
        [47.66, -309.31]
        """
        if self._given_effects:
            return self._given_effects.residuals(kind, seed)
        return residuals.residuals(self._estimate, self._model, kind, seed)

    def influence(self) -> pd.DataFrame:
        """Each row's `leverage` and `cooks_distance` (Cook, 1977). In a linear model or GLM they are R's.

        >>> print(lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).influence().leverage.sum().round(6))
        3.0
        """
        if self._given_effects:
            return self._given_effects.influence()
        return influence.influence(self._estimate, self._model)

    def vif(self) -> pd.DataFrame:
        """Each term's generalised variance inflation factor (Fox and Monette, 1992), `df` and `se_factor`.

        `se_factor` is the factor by which collinearity multiplies the term's standard errors.

        >>> lr.ols("Balance ~ Age + Limit + Rating", lr.datasets.credit()).vif().vif.round(1).tolist()
        [1.0, 160.6, 160.7]
        """
        return influence.variance_inflation(self._estimate)

    def check(self) -> Checks:
        """Tests of the assumptions that this model makes, with a plain reading of each.

        >>> lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).check().table.test.tolist()
        ['RESET', 'Breusch-Pagan', 'Breusch-Godfrey', 'Jarque-Bera']
        """
        from likreg.inference.diagnostics.specification_tests import check_assumptions

        self._estimate.likelihood.require_unabsorbed("check()")
        if (smoothed := self._estimate.likelihood.smoothed) is not None:
            from likreg.inference.diagnostics.smooths import check_smooths

            return report_checks(check_smooths(self._estimate, smoothed))
        given = self._given_effects
        return report_checks(given.check() if given else check_assumptions(self._estimate, self._model))

    def model_matrix(self, parameter: str | None = None, *, new: Any = None) -> Any:
        """The design matrix X.

        Args:
            parameter: The parameter whose formula to use; by default, the main one.
            new: As in `predict`.

        >>> lr.ols("Balance ~ Student", lr.datasets.credit()).model_matrix().head(2)
           Intercept  Student[T.Yes]
        0        1.0             0.0
        1        1.0             1.0
        """
        return influence.model_matrix(self._estimate, parameter, new)

    def projection_matrix(self) -> pd.DataFrame:
        """The linear model's hat matrix, which takes y to the fitted values. It is refused past 5,000 rows.

        >>> lr.ols("y ~ 1", {"y": [1.0, 2.0]}).projection_matrix().to_numpy().round(6).tolist()
        [[0.5, 0.5], [0.5, 0.5]]
        """
        return influence.projection_matrix(self._estimate)

    # Simulation and the bootstrap

    def simulate(self, reps: int = 1, seed: Any = None) -> Floats:
        """Responses drawn from the fitted model, shape (reps, nobs). Levels are coded 0, 1, ...

        Args:
            reps: How many sets of responses to draw.
            seed: Makes the draws repeatable.

        >>> lr.fit("Cards ~ Age", lr.datasets.credit(), family="poisson").simulate(3, seed=1).shape
        (3, 400)
        """
        from likreg.resampling.draws import simulate

        return simulate(self._estimate, reps, seed)

    def bootstrap(self, reps: int = 2000, kind: str = "pairs", by: Any = None, seed: Any = None) -> Bootstrap:
        """Refit to replicates of the data (Efron, 1979).

        Args:
            reps: How many replicates.
            kind: "pairs" resamples rows; "parametric", "residual" and "wild" draw new responses.
            by: A column's name or an array, whose clusters the pairs and wild bootstraps draw whole.
            seed: Makes the draws repeatable.

        >>> boot = lr.ols("Balance ~ Limit", lr.datasets.credit()).bootstrap(2000, seed=1)
        >>> boot.params.shape, boot.failed, float(boot.se["Limit"].round(3))
        ((2000, 3), 0, 0.005)
        """
        from likreg.resampling.bootstrap import bootstrap
        from likreg.results.bootstrap import Bootstrap

        return Bootstrap(kind, *bootstrap(self._estimate, reps, kind, by, seed))

    # Plots

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Figure:
        """A matplotlib figure: by default, a regression's diagnostics, or the profiles of any other likelihood.

        Args:
            kind: "fit", "means", "contrasts", "box", "diagnostics", "residuals", "qq", "scale", "leverage",
                "rootogram", "profile", "contour", "coefficients", "random", "smooths" or "survival".
            ax: Matplotlib Axes to draw on, one for each panel.
            options: For "fit", x, by, at, interval and level; "means" and "contrasts", x and the options of their
                tables; "box", by; the residual plots, x and seed; "profile", param and level; "contour", params and
                level; "coefficients", params, level and exp; "random", group and level;
                "smooths", terms, level and residuals; "survival", by and level.

        >>> figure = lr.ols("Balance ~ Limit + Student", lr.datasets.credit()).plot("fit", x="Limit", by="Student")
        >>> figure.axes[0].get_ylabel()
        'Balance'
        """
        from likreg.plots.kinds import plot

        return plot(self, kind, ax, options)

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without rows or code, for `lr.load` in this release or any later one.

        Args:
            path: The file. If the save fails, one that is already there stays as it was.

        >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).save("balance.json")
        """
        from likreg.saving.model import save

        save(self, path)

    # The protocols of pickle and maketables

    def __reduce__(self) -> tuple[Any, ...]:
        by = None if self._chosen is None else self._chosen.options.get("by")
        ways = by if isinstance(by, tuple) else [by]
        return reduced(self, self._estimate, [way for way in ways if isinstance(way, str)])

    def __deepcopy__(self, memo: Any = None) -> Fit:
        return replace(self)  # it is immutable, and a pickle would lose the table's other columns

    __copy__ = __deepcopy__

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return self.table().set_axis(["b", "se", "t", "p", "ci95l", "ci95u"], axis=1).rename_axis("Coefficient")

    @property
    def __maketables_depvar__(self) -> str:
        return self._estimate.likelihood.describe().response or "Likelihood"

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "r2" if self._estimate.is_linear else "ll" if hasattr(self, "loglik") else "deviance", "se_type"]

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":  # maketables gives LaTeX the same text as HTML and Word, unescaped
            return re.sub(r"[&%$#_{}~^\\<>|]", " ", self._covariance.label.replace("S^2 = ", ""))
        names = {"N": "nobs", "ll": "loglik", "adj_r2": "r2_adj"}
        names |= {name: name for name in ("aic", "bic", "r2", "deviance", "null_deviance", "df_resid")}
        try:
            return getattr(self, names[key]) if key in names else None
        except LikregError:
            return None

    # Computed once

    @property
    def _misfit(self) -> float:
        loglik, smoothed = self.loglik, self._estimate.likelihood.smoothed
        return -2 * (loglik if smoothed is None else float(smoothed.smoothness.loglik))

    @cached_property
    def _covariance(self) -> covariance.Covariance:
        return self._chosen or covariance.default(self._estimate)

    @cached_property
    def _vcov(self) -> Floats:
        return self._covariance.of_values(self._estimate)

    @cached_property
    def _errors(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.sqrt(self._vcov.diagonal())

    @cached_property
    def _goodness(self) -> GoodnessOfFit:
        return GoodnessOfFit(self._estimate)

    @cached_property
    def _model(self) -> FittedModel:
        return fitted_model(self._estimate, "Anything computed from fitted values")

    @cached_property
    def _averaged(self) -> FittedModel:
        return self._model.averaged()

    @cached_property
    def _posterior(self) -> Any:
        latent = self._estimate.likelihood.latent
        return latent and latent.posterior(self._estimate.theta)

    def _with_effects(self, random: str) -> FittedModel:
        require_choice("value of random", random, ["estimated", "zero", "average"])
        if random == "average":
            self._estimate.likelihood.require_unabsorbed("random='average'")
        if self._estimate.likelihood.latent is None:
            return self._averaged if random == "zero" else self._model
        from likreg.inference.prediction.random_effects import with_effects

        return with_effects(self._estimate, self._model, random, lambda: self._posterior)

    @cached_property
    def _numbers(self) -> Mapping[str, list[float]]:
        from likreg.inference.prediction.settings import numbers_of

        return numbers_of(self._estimate.likelihood.as_regression("A marginal mean").data, self._model)

    @property
    def _marginal_means(self) -> MarginalMeans:
        from likreg.inference.means.tables import MarginalMeans

        numbers = self._numbers
        return MarginalMeans(self._with_effects("zero"), self._covariance, numbers)

    @cached_property
    def _given_effects(self) -> GivenEffects | None:
        if self._estimate.likelihood.latent is None:
            return None
        from likreg.inference.diagnostics.given_effects import GivenEffects

        return GivenEffects.of(self._estimate, self._model, self._posterior)

    @cached_property
    def _fitted_rows(self) -> ModelData:
        return self._estimate.likelihood.as_regression("A prediction").data

    # Labels

    def _series(self, values: Floats) -> pd.Series:
        labels = self._estimate.labels
        return pd.Series(values.copy(), labels if len(values) == len(labels) else labels[: len(values)], copy=False)

    def _square(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self._estimate.labels, self._estimate.labels, copy=True)
