"""A fit's summary, as text like R's and as HTML."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from likreg.errors import RowsGone, plural
from likreg.estimation.estimate import Estimate
from likreg.likelihood.protocol import Description
from likreg.numerics.arrays import Floats
from likreg.results.report import STAR_CODES, Report, p_text, significant, stars

if TYPE_CHECKING:
    from likreg.results.fit import Fit


def summarise(fit: Fit) -> Report:
    """All that R's summary prints, with the covariance and reference distribution stated."""
    estimate, covariance = fit._estimate, fit._covariance
    model = estimate.likelihood.describe()
    parts: list[str | pd.DataFrame] = [_heading(estimate, model)]
    if estimate.has_deviance and (quartiles := fit._goodness.residual_quartiles()) is not None:
        weighted = estimate.likelihood.as_regression("A residual").data.weighted
        title = "Deviance residuals" if not estimate.is_normal else "Weighted residuals" if weighted else "Residuals"
        parts += [f"\n{title}:", _quartile_cells(quartiles)]
    table, letter = fit.table(), covariance.reference[0]
    df = covariance.df_of(estimate.jacobian)
    cells = {
        "Estimate": [significant(value, 6) for value in table.estimate],
        "Std. Error": [significant(value, 5) for value in table.std_error],
        **({"df": ["" if np.isinf(each) else f"{each:.1f}" for each in df]} if np.ndim(df) else {}),
        f"{letter} value": ["" if np.isnan(value) else f"{value:.3f}" for value in table.statistic],
        f"Pr(>|{letter}|)": [p_text(value) for value in table.p_value],
        "": [stars(value) for value in table.p_value],
    }
    parts += ["\nEstimates:", pd.DataFrame(cells, table.index), f"---\n{STAR_CODES}"]
    if estimate.likelihood.smoothed is not None:
        parts += ["\nSmooths:", _smooth_cells(fit.smooths(), np.isfinite(covariance.df))]
    if model.groups:
        parts += ["\nVariances:", _variance_cells(estimate, table.estimate)]
    try:
        lines = _against_the_null_model(fit)
    except RowsGone as gone:
        lines = [f"The goodness of fit is left out. {gone}"]
    if hasattr(fit, "loglik"):
        parameters = f"{fit.n_params} {plural('parameter', fit.n_params)}"
        parameters = parameters if estimate.likelihood.smoothed is None else f"{fit.n_params:.2f} effective parameters"
        title = "Restricted log-likelihood" if model.is_restricted else "Log-likelihood"
        lines.append(f"{title}: {fit.loglik:.3f} with {parameters},  AIC: {fit.aic:.2f},  BIC: {fit.bic:.2f}")
    lines += [f"Covariance: {covariance.label}; reference {covariance.reference}", *_notes(estimate, model)]
    return Report((*parts, "\n" + "\n".join(lines)))


def _heading(estimate: Estimate, model: Description) -> str:
    method = "Quasi-likelihood" if estimate.is_quasi else estimate.estimator.title
    method = "Restricted maximum likelihood (REML)" if model.is_restricted else method
    dropped = f" ({model.n_dropped} {plural('row', model.n_dropped)} dropped for missing values)"
    lines = [
        f"{method}: {model.family} family, {model.link} link" if model.family else method,
        *(f"Formula: {formula}" for formula in model.formulas),
        f"Observations: {estimate.nobs}{dropped if model.n_dropped else ''}",
        f"Censored: {', '.join(model.censored)}" if model.censored else "",
        f"Groups: {', '.join(model.groups)}" if model.groups else "",
        f"Absorbed: {', '.join(f'{name} ({count:,})' for name, count in model.absorbed)}" if model.absorbed else "",
        f"Left out: {'; '.join(model.left_out)}" if model.left_out else "",
        model.integration and f"Integration: {model.integration}",
        model.event and f"Modelled: P({model.event})",
    ]
    return "\n".join(filter(None, lines))


def _smooth_cells(table: pd.DataFrame, is_f: bool) -> pd.DataFrame:
    cells = {
        "edf": [f"{value:.3f}" for value in table.edf],
        "df": [f"{value:.3f}" for value in table.df],
        "F" if is_f else "Chi-square": [f"{value:.3f}" for value in table.statistic],
        "p-value": [p_text(value) for value in table.p_value],
        "": [stars(value) for value in table.p_value],
    }
    return pd.DataFrame(cells, table.index)


def _variance_cells(estimate: Estimate, values: pd.Series) -> pd.DataFrame:
    """Those of the random effects and, in a linear mixed model, of the residual."""
    latent, known = estimate.likelihood.latent, values.to_dict() | dict(estimate.fixed)
    assert latent is not None
    deviations = {
        f"{term.prefix}{name} | {term.group}": known[label]
        for term in latent.structure.terms
        for name, label in zip(term.names, term.labels, strict=False)
    }
    if latent.is_linear:
        deviations["Residual"] = known[latent.parameters.labels[latent.parameters.n_main]]
    cells = [[significant(sd**2, 5), significant(sd, 5)] for sd in deviations.values()]
    return pd.DataFrame(cells, list(deviations), ["Variance", "Std. Dev."])


def _quartile_cells(quartiles: Floats) -> pd.DataFrame:
    largest = np.abs(quartiles).max()
    decimals = 4 - int(np.floor(np.log10(largest))) if largest > 0 else 0
    cells = [f"{value:.{max(decimals, 0)}f}" if decimals < 9 else f"{value:.3e}" for value in quartiles]
    return pd.DataFrame([cells], [""], ["Min", "1Q", "Median", "3Q", "Max"])


def _against_the_null_model(fit: Fit) -> list[str]:
    estimate, lines = fit._estimate, []
    if estimate.is_normal:
        lines.append(f"Residual standard error: {significant(fit.s2**0.5)} on {fit.df_resid} degrees of freedom")
        if estimate.is_exact:
            lines.append("The fit is exact: its residuals are only rounding, so nothing can be tested.")
        if estimate.is_linear and fit._covariance.is_sampled:
            lines.append(f"Multiple R-squared: {fit.r2:.4g}")
        elif estimate.is_linear and (test := fit.f_test).df and not np.isnan(test.statistic):
            lines.append(f"Multiple R-squared: {fit.r2:.4g},  Adjusted R-squared: {fit.r2_adj:.4g}")
            if estimate.likelihood.absorbed is not None:
                lines[-1] += f",  Within R-squared: {fit._goodness.r2_within():.4g}"
            lines.append(
                f"F-statistic{' (classical)' * fit._covariance.robust}: {significant(test.statistic)} on {test.df:g} "
                f"and {fit.df_resid} DF,  p-value: {p_text(test.p_value)}"
            )
    elif estimate.likelihood.smoothed is not None:
        if hasattr(fit, "deviance"):
            explained = f"Deviance explained: {1 - fit.deviance / fit.null_deviance:.1%}"
            lines.append(explained + (f",  Adjusted R-squared: {fit.r2_adj:.4g}" if hasattr(fit, "r2") else ""))
    elif estimate.has_deviance:
        if estimate.is_glm:
            df_null = fit._goodness.df_null
            lines.append(f"Null deviance: {significant(fit.null_deviance, 5)} on {df_null} degrees of freedom")
        lines.append(f"Residual deviance: {significant(fit.deviance, 5)} on {fit.df_resid} degrees of freedom")
        if estimate.has_dispersion:
            lines.append(f"Dispersion (Pearson): {significant(fit._goodness.dispersion, 6)}")
    return lines


def _notes(estimate: Estimate, model: Description) -> list[str]:
    parameters = estimate.likelihood.parameters
    notes = {
        "Reference levels": list(model.reference_levels),
        "Fixed": [f"{label} = {value:g}" for label, value in estimate.fixed.items()],
        "Aliased, so not estimated": [
            parameters.labels[k] for k in np.flatnonzero(parameters.aliased & ~parameters.hidden)
        ],
        "On the boundary": [boundary.description for boundary in estimate.optimum.boundaries],
    }
    return [f"{title}: {', '.join(items)}" for title, items in notes.items() if items] + [*estimate.optimum.caveats]
