"""`compare`: fits side by side, as text, HTML, LaTeX, Markdown or CSV."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.errors import DataError
from likreg.likelihood.pairing import pair
from likreg.results.fit import Fit
from likreg.results.report import Report, as_csv, latex_text, markdown_text, significant, stars

_CRITERIA = {"Log-likelihood": "loglik", "AIC": "aic", "BIC": "bic"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """It prints as text and renders in a notebook. `table` holds the numbers, by fit and parameter."""

    table: pd.DataFrame
    _estimates: pd.DataFrame
    _statistics: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def _cells(self) -> pd.DataFrame:
        return pd.concat([self._estimates, self._statistics])

    def _rows(self, cells: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
        return [list(map(escape, row)) for row in cells.itertuples()]

    def __repr__(self) -> str:
        return repr(Report((self._cells, "\n" + "\n".join(self.notes))))

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        return Report((self._cells, "\n".join(self.notes)))._repr_html_()

    def to_markdown(self) -> str:
        names = self._estimates.columns
        rows = [
            ["", *map(markdown_text, names)],
            [":--", *["--:"] * len(names)],
            *self._rows(self._cells, markdown_text),
        ]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "".join(
            f"\n{markdown_text(note)}\n" for note in self.notes
        )

    def to_latex(self) -> str:
        """A tabular that needs no package, with the notes in a paragraph below it."""
        names = self._estimates.columns
        lines = [rf"\begin{{tabular}}{{l{'c' * len(names)}}}", r"\hline"]
        for rows in (
            [["", *map(latex_text, names)]],
            *(self._rows(cells, latex_text) for cells in (self._estimates, self._statistics)),
        ):
            lines += [*(" & ".join(row) + r" \\" for row in rows), r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", "", rf"{{\footnotesize {latex_text(' '.join(self.notes))}}}", ""])

    def to_csv(self) -> str:
        """`table` at full precision, with each row's covariance."""
        rows = self.table.reset_index()
        return as_csv(rows.assign(covariance=rows.fit.map(self._statistics.loc["Covariance"])))


def compare(fits: Mapping[str, Fit], *, digits: int = 4) -> Comparison:
    """Set fits side by side. Likelihoods and information criteria are shown only if they can be compared.

    >>> credit = lr.datasets.credit()
    >>> print(lr.compare({"small": lr.ols("Balance ~ 1", credit), "large": lr.ols("Balance ~ Limit", credit)}))
                   small       large
    Intercept   520.0***   -292.8***
                 (22.99)     (26.68)
    Limit                  0.1716***
                          (0.005066)
    ...
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise DataError("compare takes a dict of fits, as in lr.compare({'small': small, 'large': large}).")
    if not isinstance(digits, int) or digits < 1:
        raise DataError(f"digits must be a positive whole number, not {digits!r}.")
    named = {str(name): fit for name, fit in fits.items()}
    tables = {name: fit.table() for name, fit in named.items()}
    main = [label for fit in named.values() for label in fit.coef.index]
    labels = list(dict.fromkeys([*main, *(label for table in tables.values() for label in table.index)]))
    estimates = pd.DataFrame({name: _estimates(table, labels, digits) for name, table in tables.items()})
    estimates.index = pd.Index([text for label in labels for text in (label, "")])

    statistics = pd.DataFrame({name: _statistics(fit) for name, fit in named.items()})
    notes = ["Standard errors are in parentheses. Signif. codes: *** 0.001, ** 0.01, * 0.05, . 0.1."]
    if reason := _why_incomparable({name: fit for name, fit in named.items() if hasattr(fit, "loglik")}):
        statistics = statistics.drop(list(_CRITERIA))
        notes.append(f"Log-likelihoods, AIC and BIC are left out, as they cannot be compared: {reason}.")
    table = pd.concat(tables, names=["fit", "parameter"])
    return Comparison(table, estimates, statistics[(statistics != "").any(axis=1)], tuple(notes))


def _estimates(table: pd.DataFrame, labels: list[str], digits: int) -> list[str]:
    cells = {
        label: (
            significant(row.estimate, digits) + stars(row.p_value).replace(".", " ."),
            "" if np.isnan(row.std_error) else f"({significant(row.std_error, digits)})",
        )
        for label, row in table.iterrows()
    }
    return [cell for label in labels for cell in cells.get(label, ("", ""))]


def _statistics(fit: Fit) -> dict[str, str]:
    estimate, model = fit._estimate, fit._estimate.likelihood.describe()
    return {
        "Response": model.response,
        "Model": ", ".join(filter(None, [model.family, model.link, estimate.estimator.label])),
        "Observations": str(fit.nobs),
        "R-squared": f"{fit.r2:.4f}" if estimate.is_linear else "",
        **{title: f"{getattr(fit, name):.2f}" if hasattr(fit, name) else "" for title, name in _CRITERIA.items()},
        "Covariance": "classical"
        if estimate.is_linear and fit._covariance.kind == "default"
        else fit._covariance.label,
        "Reference": fit._covariance.reference,
    }


def _why_incomparable(fits: Mapping[str, Fit]) -> str | None:
    names = list(fits)
    for name in names[1:]:
        first, other = fits[names[0]]._estimate, fits[name]._estimate
        if reason := pair(first.likelihood, other.likelihood).difference():
            return f"{names[0]} and {name} have {reason}"
    return None
