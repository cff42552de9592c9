"""Comparing fits: side by side in a table, or by a likelihood ratio test."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, RowsGone, listing, require_choice
from likreg.inference.testing.comparable import other_method
from likreg.inference.testing.likelihood_ratio import compare_nested, f_of_nested
from likreg.inference.wald import Test
from likreg.likelihood.pairing import pair, point_masses
from likreg.likelihood.protocol import Likelihood
from likreg.numerics.checksums import operation
from likreg.results.fit import Fit
from likreg.results.report import STAR_CODES, Report, as_csv, latex_text, markdown_text, significant, stars
from likreg.results.spellings import advising

_CRITERIA = {"Log-likelihood": "loglik", "AIC": "aic", "BIC": "bic"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. It prints as text, renders in a notebook, and exports with the `to_` methods.

    Attributes:
        table: The numbers, by fit and parameter.
        notes: The lines below the table.

    >>> comparison = lr.compare({"OLS": lr.ols("Balance ~ Limit", lr.datasets.credit())})
    >>> comparison.to_markdown().splitlines()[2]
    '| Intercept | -292.8...'
    >>> comparison.to_csv().startswith("fit,parameter,estimate"), "tabular" in comparison.to_latex()
    (True, True)
    """

    table: pd.DataFrame
    _estimates: pd.DataFrame
    _statistics: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def _cells(self) -> pd.DataFrame:
        return pd.concat([self._estimates, self._statistics])

    def __repr__(self) -> str:
        return repr(Report((self._cells, "\n" + "\n".join(self.notes))))

    def to_html(self) -> str:
        """An HTML table, with the notes below it."""
        return Report((self._cells, "\n".join(self.notes)))._repr_html_()

    _repr_html_ = to_html

    def to_markdown(self) -> str:
        """A pipe table, with the notes below it."""
        names = self._estimates.columns
        rows = [["", *names], [":--", *["--:"] * len(names)], *self._cells.itertuples()]
        table = "".join(f"| {' | '.join(map(markdown_text, row))} |\n" for row in rows)
        return table + "".join(f"\n{markdown_text(note)}\n" for note in self.notes)

    def to_latex(self) -> str:
        """A tabular that needs no package, with the notes in a paragraph below it."""
        names = self._estimates.columns
        lines = [rf"\begin{{tabular}}{{l{'c' * len(names)}}}", r"\hline"]
        for rows in ([("", *names)], self._estimates.itertuples(), self._statistics.itertuples()):
            lines += [*(" & ".join(map(latex_text, row)) + r" \\" for row in rows), r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", "", rf"{{\footnotesize {latex_text(' '.join(self.notes))}}}", ""])

    def to_csv(self) -> str:
        """`table` at full precision, with each row's covariance."""
        rows = self.table.reset_index()
        return as_csv(rows.assign(covariance=rows.fit.map(self._statistics.loc["Covariance"])))


@advising
@operation
def lr_test(small: Fit, large: Fit, method: str = "lr") -> Test:
    """Test a fit against a larger one that contains it, on the same rows.

    Where the small model is a limit of the large one, as the Poisson is of the negative binomial, the p-value comes
    from the mixture of chi-squares that holds on a boundary (Self and Liang, 1987).

    Args:
        small: The fit under the null hypothesis.
        large: The fit under the alternative.
        method: "lr", or "f" for the F test of linear models, linear mixed models and GLMs with a dispersion.

    >>> credit = lr.datasets.credit()
    >>> lr.lr_test(lr.fit("Balance ~ Limit", credit), lr.fit("Balance ~ Limit + Age", credit))
    Likelihood ratio test: chi-square(1) = 11.5..., p = 0.000...
    """
    require_choice("method", method, ["lr", "f"])
    for fit in (small, large):
        if not isinstance(fit, Fit):
            raise DataError(f"lr_test takes two fits, the smaller first, but was given a {type(fit).__name__}.")
        fit._covariance.require_model_based("An F test" if method == "f" else "A likelihood ratio test")
    return (f_of_nested if method == "f" else compare_nested)(small._estimate, large._estimate)


@advising
@operation
def compare(
    fits: Mapping[str, Fit] | Sequence[Fit] | Fit, *more: Fit, digits: int = 4, keep: str | Sequence[str] | None = None
) -> Comparison:
    """Set fits side by side. Likelihoods and information criteria are shown only if they can be compared.

    Args:
        fits: A dict, whose names head the columns, or a list, whose fits are numbered.
        more: Further fits, if they are not given in a list.
        digits: The significant digits of estimates and standard errors.
        keep: The parameters or terms to show, in this order; by default, all.

    >>> credit = lr.datasets.credit()
    >>> print(lr.compare({"small": lr.ols("Balance ~ 1", credit), "large": lr.ols("Balance ~ Limit", credit)}))
                   small       large
    Intercept   520.0***   -292.8***
                 (22.99)     (26.68)
    Limit                  0.1716***
                          (0.005066)
    ...
    """
    listed = [fits, *more] if more or isinstance(fits, Fit) else fits
    fits = {f"({k})": fit for k, fit in enumerate(listed, 1)} if isinstance(listed, list | tuple) else listed  # type: ignore[misc]
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise DataError("compare takes a list or a dict of fits, as in lr.compare({'small': small, 'large': large}).")
    if not isinstance(digits, int) or digits < 1:
        raise DataError(f"digits must be a positive whole number, not {digits!r}.")
    named = {str(name): fit for name, fit in fits.items()}
    tables = {name: fit.table() for name, fit in named.items()}
    main = [label for fit in named.values() for label in fit.coef.index]
    labels = list(dict.fromkeys([*main, *(label for table in tables.values() for label in table.index)]))
    everything, labels = labels, labels if keep is None else _kept(keep, labels, named.values())
    estimates = pd.DataFrame({name: _estimates(table, labels, digits) for name, table in tables.items()})
    estimates.index = pd.Index([text for label in labels for text in (label, "")])

    absorbed = [name for fit in named.values() for name, _ in fit._estimate.likelihood.describe().absorbed]
    smooths = [label for fit in named.values() for label in _edf(fit)]
    statistics = pd.DataFrame({name: _statistics(fit, absorbed, smooths) for name, fit in named.items()})
    notes = [f"Standard errors are in parentheses. {STAR_CODES}."]
    if hidden := list(pd.Index(everything).difference(labels, sort=False)):
        notes.append(f"Not shown: {listing(hidden)}.")
    likelihoods = {name: fit._estimate.likelihood for name, fit in named.items() if hasattr(fit, "loglik")}
    are_alike = len({likelihood.family for likelihood in likelihoods.values()}) < 2
    try:
        unknown = [] if are_alike else [name for name, each in likelihoods.items() if point_masses(each) is None]
        reason = _why_incomparable(likelihoods, unknown)
    except RowsGone:
        reason = "a fit no longer has its rows, so it is not known to be of the same observations"
    if not reason and any(each.smoothed for each in likelihoods.values()):
        statistics = statistics.drop("Log-likelihood")
        notes.append("AIC and BIC hold each smooth at its estimate, and count its effective degrees of freedom (edf).")
    if reason:
        statistics = statistics.drop(list(_CRITERIA))
        notes.append(f"Log-likelihoods, AIC and BIC are left out, as they cannot be compared: {reason}.")
    elif unknown:
        notes.append(
            f"It is not known whether {listing(unknown)} gives probabilities or densities, or keeps its constants. "
            "Log-likelihoods, AIC and BIC can be compared only between fits that agree in this."
        )
    if keep is not None:
        tables = {name: table.loc[[k for k in labels if k in table.index]] for name, table in tables.items()}
    table = pd.concat(tables, names=["fit", "parameter"])
    return Comparison(table, estimates, statistics[(statistics != "").any(axis=1)], tuple(notes))


def _estimates(table: pd.DataFrame, labels: list[str], digits: int) -> list[str]:
    """One fit's column: for each label, the estimate and below it the standard error."""
    cells = {
        label: (
            significant(row.estimate, digits) + stars(row.p_value).replace(".", " ."),
            "" if np.isnan(row.std_error) else f"({significant(row.std_error, digits)})",
        )
        for label, row in table.iterrows()
    }
    return [cell for label in labels for cell in cells.get(label, ("", ""))]


def _kept(keep: Any, labels: list[str], fits: Iterable[Fit]) -> list[str]:
    """The labels that `keep` names: each by itself, or as one of a term's."""
    members = {label: [label] for label in labels}
    for likelihood in (fit._estimate.likelihood for fit in fits):
        for term in likelihood.terms().keys() - set(labels):
            own = np.array(likelihood.parameters.labels)[likelihood.without_terms([term]).any(axis=0)]
            members.setdefault(term, []).extend(label for label in own.tolist() if label in members)
    names = list(keep) if pd.api.types.is_list_like(keep) else [keep]
    for name in names:
        require_choice("parameter or term to keep", name, members)
    return list(dict.fromkeys(label for name in names for label in members[name]))


def _edf(fit: Fit) -> dict[str, str]:
    if (smoothed := fit._estimate.likelihood.smoothed) is None:
        return {}
    return {each.label: f"{edf:.2f}" for each, edf in zip(smoothed.each, smoothed.edf, strict=True)}


def _statistics(fit: Fit, absorbed: list[str], smooths: list[str]) -> dict[str, str]:
    estimate, model = fit._estimate, fit._estimate.likelihood.describe()
    is_classical = estimate.is_linear and fit._covariance.kind == "default"
    edf = _edf(fit)
    return {
        **{f"edf of {label}": edf.get(label, "") for label in smooths},
        "Response": model.response,
        "Model": ", ".join(
            filter(None, [model.family, model.link, estimate.estimator.label, "REML" * model.is_restricted])
        ),
        "Groups": ", ".join(model.groups),
        **{f"Absorbed: {name}": "yes" if name in dict(model.absorbed) else "no" for name in absorbed},
        "Observations": str(fit.nobs),
        "R-squared": f"{fit.r2:.4f}" if estimate.is_linear else "",
        **{title: f"{getattr(fit, name):.2f}" if hasattr(fit, name) else "" for title, name in _CRITERIA.items()},
        "Covariance": "classical" if is_classical else fit._covariance.label,
        "Reference": fit._covariance.reference,
    }


def _why_incomparable(likelihoods: Mapping[str, Likelihood], unknown: list[str]) -> str | None:
    """All are set against one, whose point masses are known if any fit's are."""
    names = sorted(likelihoods, key=lambda name: name in unknown)
    for name in names[1:]:
        if reason := pair(likelihoods[names[0]], likelihoods[name]).difference():
            return f"{names[0]} and {name} have {reason}"
    for first, name in combinations(names, 2):
        if reason := other_method(likelihoods[first], likelihoods[name]):
            return f"{first} and {name} have {reason}"
    return None
