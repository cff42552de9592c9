"""The table of terms: each one tested after the earlier terms, after those that do not contain it, or after all."""

from __future__ import annotations

from functools import cache

import numpy as np
import pandas as pd

from likreg.errors import DataError, NoTest, listing, require_choice
from likreg.estimation.estimate import Estimate
from likreg.estimation.glm import deviance
from likreg.inference.covariance.kinds import Covariance, default
from likreg.inference.covariance.satterthwaite import Satterthwaite
from likreg.inference.term_table import TermTable
from likreg.inference.testing import tests
from likreg.inference.testing.comparable import for_coefficients
from likreg.inference.testing.hypothesis import Hypothesis, from_equations, without_terms
from likreg.inference.testing.smooths import smooth_table
from likreg.inference.wald import chi_square_or_f
from likreg.numerics.linalg import ScaledSymmetric

_TYPES = {
    1: "each term after the earlier ones",
    2: "each term after all that do not contain it",
    3: "each term after all others, averaged over the factors that it interacts with",
}
_NAMES = {"wald": "Wald", "lr": "Likelihood ratio", "score": "Score", "f": "F"}
_SOLVER_ERROR = 1e-4  # a difference of two statistics may be this negative, absolutely plus relatively


def by_term(estimate: Estimate, covariance: Covariance, method: str | None, kind: int) -> TermTable:
    """The table of type `kind`. A term that the method cannot test has NaN, and a note says why."""
    if method is None:
        method = (
            "wald" if covariance.robust or estimate.likelihood.smoothed else "f" if np.isfinite(covariance.df) else "lr"
        )
    require_choice("method", method, tests.METHODS)
    require_choice("type", kind, _TYPES)
    if method != "wald":
        estimate.likelihood.require_unpenalised()
    if estimate.likelihood.family is None:
        raise DataError("A table of terms needs a regression. For any other likelihood, name the parameters in test().")
    denominator = estimate.df_dispersion if method == "f" else covariance.df if method == "wald" else np.inf
    own = default(estimate) if method == "f" else covariance
    denominators: list[float] | None = [] if np.isfinite(denominator) and isinstance(own, Satterthwaite) else None
    estimate, refit = for_coefficients(estimate) if method in ("lr", "score") else (estimate, "")
    comparisons, terms = _Comparisons(estimate, covariance, method), estimate.likelihood.terms()
    if not terms:
        estimate.require_linear_formula("A table of terms", "Use test(), or lr_test for nested curves.")
    rows, untested = [], dict[str, list[str]]()
    for position, (label, term) in enumerate(terms.items(), 1):
        later = (other for other in list(terms)[position:] if terms[other].formula == term.formula)
        absent = tuple(later if kind == 1 else term.containing if kind == 2 else ())
        null, alternative = comparisons.without((label, *absent), kind == 3), comparisons.without(absent, False)
        df, statistic, p_value = null.df - alternative.df, np.nan, np.nan
        try:
            if denominators is not None:
                denominators.append(np.nan)
                denominators[-1] = denominator = comparisons.denominator(own, null, alternative) if df else np.nan
            if df:
                test = chi_square_or_f("", comparisons.chi_square(null, alternative), df, denominator)
                statistic, p_value = test.statistic, test.p_value
            elif estimate.likelihood.parameters.aliased.any():
                raise NoTest("The aliased design cannot estimate what would be tested.")
        except NoTest as reason:
            untested.setdefault(str(reason), []).append(label)
        rows.append((df, comparisons.sum_sq(null) - comparisons.sum_sq(alternative), statistic, p_value))
    if estimate.is_linear:
        rows.append((estimate.df_resid, deviance(estimate), np.nan, np.nan))
    index = pd.Index([*terms, *["Residuals"] * estimate.is_linear], dtype=str)
    table = TermTable(rows, index, ["df", "sum_sq", "statistic", "p_value"], float).astype({"df": int})
    table["sum_sq"] = table.sum_sq.clip(lower=0)

    if denominators is not None:
        table.insert(1, "df_denominator", denominators)
    reference = "chi-square(df)" if np.isinf(denominator) else f"F(df, {denominator:g})"
    reference = reference if denominators is None else "F with Satterthwaite's denominator"
    heading = [f"{_NAMES[method]} tests of type {kind}, against {reference}: {_TYPES[kind]}"]
    heading += [f"Covariance: {covariance.label}"] * (method == "wald")
    notes = [f"No test of {listing(labels)}. {reason}" for reason, labels in untested.items()] + [refit] * bool(refit)
    f_is_wald = denominators is not None or (estimate.is_linear and covariance.kind in ("default", "expected"))
    if method == "f" and not f_is_wald:
        notes.append("F compares deviances, so it differs from the t of table(), which is method='wald'.")
    if estimate.likelihood.smoothed is not None:
        table = TermTable(pd.concat([table.astype(float), smooth_table(estimate, covariance)])[[*table, "edf"]])
        notes.append("Each smooth is tested after all other terms, and approximately: see smooths().")
    table.attrs.update(method=method, heading=heading, notes=notes)
    return table if estimate.is_linear else table.drop(columns="sum_sq")


class _Comparisons:
    """The models that lack some terms, each of which is fitted once."""

    def __init__(self, estimate: Estimate, covariance: Covariance, method: str) -> None:
        self.estimate, self.covariance, self.method = estimate, covariance, method
        self.without, self.sum_sq = cache(self._without), cache(self._sum_sq)
        self._against_full = cache(self._statistic)

    def _without(self, labels: tuple[str, ...], averaged: bool) -> Hypothesis:
        if not labels:
            return Hypothesis({}, np.empty((0, len(self.estimate.likelihood.parameters.labels))), np.empty(0))
        rows = without_terms(self.estimate, labels, averaged)
        return from_equations(self.estimate, rows, np.zeros(len(rows)))

    def _statistic(self, hypothesis: Hypothesis) -> float:
        if not hypothesis.df:
            return 0.0
        test = tests.METHODS[self.method](self.estimate, self.covariance, hypothesis)
        return test.statistic * (test.df if np.isfinite(test.df_denominator) else 1)

    def chi_square(self, null: Hypothesis, alternative: Hypothesis) -> float:
        """Wald, LR and F statistics against the full model add up along nested models. Score statistics do not."""
        if self.method == "score":
            return tests.score(self.estimate, self.covariance, null, alternative).statistic
        of_null, of_alternative = self._against_full(null), self._against_full(alternative)
        if of_null - of_alternative < -_SOLVER_ERROR * (1 + of_null):
            raise NoTest("The model with the term reached only a local maximum, below that of the model without it.")
        return of_null - of_alternative

    def denominator(self, covariance: Covariance, null: Hypothesis, alternative: Hypothesis) -> float:
        """That of the null's constraints, less their regression on the alternative's."""
        rows, given = (tests.departures(self.estimate, each)[1] for each in (null, alternative))
        spread = covariance.matrix @ given.T
        rows = rows - rows @ spread @ ScaledSymmetric(given @ spread).solve(given) if len(given) else rows
        return covariance.joint_df(rows, null.df - alternative.df)

    def _sum_sq(self, hypothesis: Hypothesis) -> float:
        return tests.extra_sum_of_squares(self.estimate, hypothesis) if self.estimate.is_linear and hypothesis.df else 0
