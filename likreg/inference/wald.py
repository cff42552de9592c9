"""Wald and t inference: the table that every set of estimates is reported in."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from likreg.errors import DataError, Unavailable
from likreg.families.links import Domain
from likreg.numerics.arrays import Array, Floats

COLUMNS = pd.Index(["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"])


class Parts(NamedTuple):
    """The equations of a hypothesis, and their `COLUMNS`."""

    labels: list[str]
    columns: Floats


@dataclass(frozen=True)
class Test:
    """The result of a hypothesis test.

    Attributes:
        name: Of the test, as in "Wald test".
        statistic: On the scale of its reference distribution: an F statistic is already divided by `df`.
        df: The degrees of freedom of the chi-square, or of the F's numerator.
        p_value: The probability of a larger statistic under the null.
        df_denominator: Finite for an F test, and infinite for a chi-square one.
        note: What qualifies the p-value, such as a null on a boundary.
    """

    __test__ = False  # pytest would otherwise collect it by its name

    name: str
    statistic: float
    df: float
    p_value: float
    df_denominator: float = np.inf
    note: str = ""
    _parts: Parts | None = field(default=None, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        """Each part of the hypothesis: its left side's estimate, a Wald test against its right, and a 95% interval.

        >>> fit = lr.ols("Balance ~ Ethnicity", lr.datasets.credit())
        >>> fit.test("Ethnicity[T.Asian] = Ethnicity[T.Caucasian]").table.estimate.round(2).to_dict()
        {'Ethnicity[T.Asian] - Ethnicity[T.Caucasian]': -6.18}
        """
        if self._parts is None:
            raise Unavailable(
                "Only a hypothesis that is written out, as in fit.test('x = z'), has a table of its parts."
            )
        return pd.DataFrame(self._parts.columns, pd.Index(self._parts.labels, dtype=str), COLUMNS, copy=True)

    def __repr__(self) -> str:
        df, denominator, note = self.df, self.df_denominator, self.note and f". {self.note}"
        reference = f"chi-square({df:g})" if np.isinf(denominator) else f"F({df:g}, {denominator:g})"
        return f"{self.name}: {reference} = {self.statistic:.4g}, p = {self.p_value:.4g}{note}"


def chi_square_or_f(name: str, chi_square: float, df: float, df_denominator: float = np.inf) -> Test:
    """Refer a statistic to chi-square or, divided by `df`, to F where the denominator's are finite."""
    chi_square = max(float(chi_square), 0.0)
    if np.isinf(df_denominator):
        return Test(name, chi_square, df, float(special.chdtrc(df, chi_square)))
    statistic = chi_square / df if df else np.nan
    return Test(name, statistic, df, float(special.fdtrc(df, df_denominator, statistic)), df_denominator)


def critical_value(level: float, df: Array = np.inf) -> Array:
    """The quantile of t(df), or of z, that a two-sided interval multiplies its standard error by."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise DataError(f"level must lie between 0 and 1, as in level=0.95, but is {level!r}.")
    if np.ndim(df):
        return np.where(np.isinf(df), critical_value(level), -special.stdtrit(df, (1 - level) / 2))
    return float(-special.ndtri((1 - level) / 2) if np.isinf(df) else -special.stdtrit(df, (1 - level) / 2))


def two_sided_p(statistic: Array, df: Array) -> Array:
    """Against t(df), or against z if `df` is infinite."""
    return 2 * (special.ndtr(-np.abs(statistic)) if np.isinf(df).all() else special.stdtr(df, -np.abs(statistic)))


@np.errstate(all="ignore")
def wald_columns(values: Floats, errors: Floats, df: Array, level: float, bounds: Floats | None = None) -> Floats:
    """The columns of a table, along a new last axis. A bounded parameter's interval is built on its link's scale."""
    half_width = critical_value(level, df) * errors
    statistic, low, high = values / np.where(errors > 0, errors, np.nan), values - half_width, values + half_width
    for k in [] if bounds is None else np.flatnonzero(np.isfinite(bounds).any(axis=1)):
        domain = Domain(*bounds[k])  # type: ignore[index]
        link = domain.link
        centre = link.forward(values[..., k])
        half = half_width[..., k] / link.slope(centre)
        low[..., k], high[..., k] = link.inverse(centre - half), link.inverse(centre + half)
        if not domain.low < 0 < domain.high:
            statistic[..., k] = np.nan
    return np.stack([values, errors, statistic, two_sided_p(statistic, df), low, high], axis=-1)


def wald_table(
    index: Any, values: Floats, errors: Floats, df: Array, level: float, bounds: Floats | None = None
) -> pd.DataFrame:
    """Estimates with their standard errors, tests against zero and intervals."""
    return pd.DataFrame(wald_columns(values, errors, df, level, bounds), index=index, columns=COLUMNS)
