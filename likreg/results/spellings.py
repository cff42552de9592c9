"""What users of R and statsmodels type first, and how likreg spells it. One table serves options and attributes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from likreg.errors import DataError, listing, suggestion

T = TypeVar("T")
P = ParamSpec("P")

_OURS = {
    # Options. One that means something else in another function carries the name of its own.
    "predict.type predict.which predict.linear": "predict(new) is the mean, and predict(new, scale='link') the linear "
    "predictor. For a parameter, give parameter=",
    "interval se_fit get_prediction": "Use fit.predict_interval(new, kind='confidence') or kind='prediction'",
    "newdata exog": "New rows are the first argument, as in fit.predict(new)",
    "re_form allow_new_levels": "Use predict(new, random='zero') or random='average'",
    "residuals.type": "Use residuals(kind='pearson')",
    "anova.test": "Use anova(method='lr') or method='f'",
    "typ": "Use anova(type=2)",
    "alpha conf_level": "An interval takes its level, as in fit.table(level=0.95)",
    "offset": "An offset is a term of the formula, as in 'y ~ x + offset(log(t))'",
    "exposure": "An exposure is an offset in the formula, as in 'y ~ x + offset(log(t))'",
    "subset": "Select the rows first, as in lr.fit('y ~ x', table.query('x > 0'))",
    "na_action missing": "Rows with a missing value are always dropped, and the summary counts them",
    "contrasts": "Contrasts are chosen in the formula: C(g, sum), or relevel(g, 'b') for another reference",
    "cov_type cov_kwds vcov robust cluster": "Use fit.with_cov('HC1') or fit.with_cov('cluster', by='firm')",
    "groups random": "Random effects are terms of the formula, as in 'y ~ x + (1 | group)'",
    "var_weights": "Use weights=",
    "start_params": "Use start={'label': value}",
    "dist": "Use family=",
    "predict.p": "Use predict(new, quantile=0.5)",
    "predict.times": "Use predict(new, survival=[365, 730])",
    "pweights design": "Use sampling_weights=",
    "nagq": "Use nodes=",
    "ols.family ols.link ols.fixed ols.firth ols.reml": "That is an option of lr.fit",
    # Members of a fit
    "fitted fittedvalues fitted_values mu": "Use fit.predict()",
    "linear_predictors": "Use fit.predict(scale='link')",
    "pvalues p_values": "Use fit.table().p_value",
    "tvalues zvalues": "Use fit.table().statistic",
    "coefficients coef_ fixef fe_params": "Use fit.coef",
    "tidy": "Use fit.table()",
    "bse": "Use fit.se",
    "cov_params": "Use fit.vcov",
    "conf_int": "Use fit.confint()",
    "resid resid_response resid_pearson resid_deviance": "Use fit.residuals(), with kind='pearson' or 'deviance'",
    "llf": "Use fit.loglik",
    "rsquared r_squared": "Use fit.r2",
    "rsquared_adj": "Use fit.r2_adj",
    "fvalue f_pvalue": "Use fit.f_test",
    "ssr": "Use fit.rss",
    "mse_resid": "Use fit.s2",
    "sigma": "Use fit.params['sigma']",
    "df_residual": "Use fit.df_resid",
    "ranef": "Use fit.random_effects()",
    "get_margeff": "Use fit.effects()",
    "get_influence": "Use fit.influence()",
    "get_robustcov_results": "Use fit.with_cov('HC1')",
    "t_test wald_test": "Use fit.test('x = 0')",
    "drop1 anova_lm": "Use fit.anova()",
    "emmeans": "Use fit.means('g')",
    "fit": "lr.fit and lr.ols return the fitted model, so there is no further step",
    # Functions
    "lm nls": "Use lr.ols",
    "glm logit glm_nb": "Use lr.fit, as in lr.fit('y ~ x', table, family='binomial')",
    "lmer glmer mixedlm": "Use lr.fit, as in lr.fit('y ~ x + (1 | group)', table)",
    "surv survreg coxph": "Use lr.fit, as in lr.fit('Surv(time, event) ~ x', table, family='weibull'). There is no Cox "
    "model",
    "svyglm": "Use lr.fit, with sampling_weights=",
    "gam": "Use lr.fit, as in lr.fit('y ~ s(x)', table)",
    "anova lrtest compare_lr_test compare_f_test": "For the terms of one fit, use fit.anova(). For two fits, use "
    "lr.lr_test(small, large), or add method='f' for the F test",
}
OURS = {name: f"{advice}." for names, advice in _OURS.items() for name in names.split()}


class UnknownOption(DataError, TypeError):
    """A function was given a keyword that it does not take."""


def advice(name: str, valid: Iterable[str], owner: str = "") -> str:
    """A sentence, after a space, with our spelling of a name that is not among the valid ones; or nothing."""
    ours = OURS.get(f"{owner.partition('_')[0]}.{name}") or OURS.get(name.lower())
    return f" {ours}" if ours else suggestion(name, valid)


def advising(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function answer an unknown keyword with our spelling of it, and with the valid ones."""

    @functools.wraps(function)
    def advised(*args: P.args, **options: P.kwargs) -> T:
        try:
            return function(*args, **options)
        except TypeError:
            parameters = inspect.signature(function).parameters
            unknown = [name for name in options if name not in parameters]
            if not unknown or any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                raise
        name, valid = function.__name__, [each for each in parameters if each != "self"]
        known = f"It takes {listing(valid, most=40) or 'none'}."
        raise UnknownOption(f"{name} has no option {unknown[0]!r}.{advice(unknown[0], valid, name)} {known}")

    return advised


def advises(cls: type[T]) -> type[T]:
    """Make a class's public methods `advising`, and its objects answer an unknown attribute in the same way."""

    def missing(self: Any, name: str) -> Any:
        if name.startswith("_") or hasattr(cls, name):  # Python also comes here when a property refuses
            return object.__getattribute__(self, name)
        valid = [each for each in dir(cls) if not each.startswith("_")]
        raise AttributeError(f"{cls.__name__} has no attribute {name!r}.{advice(name, valid)}")

    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, advising(member))
    cls.__getattr__ = missing  # type: ignore[attr-defined]
    return cls
