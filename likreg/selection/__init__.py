"""`best_subset`: the terms of a formula that an information criterion prefers."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from likreg.design.contrasts import code
from likreg.errors import ConvergenceError, DataError, LikregWarning, require_choice
from likreg.estimation.estimators import MaximumLikelihood
from likreg.families import Family, resolve
from likreg.formula.parser import Node, deparse
from likreg.likelihood.regression.build import model_of
from likreg.likelihood.regression.model import Regression
from likreg.limits import MAX_LINEAR_TERMS, MAX_LINEAR_WORK, MAX_REFITTED_TERMS
from likreg.numerics.checksums import operation
from likreg.results.fit import Fit
from likreg.results.report import Printed, Report
from likreg.results.spellings import advising
from likreg.results.update import Call
from likreg.selection import search as subsets
from likreg.solvers.search import search as highest_maximum
from likreg.tables.table import as_column, is_dask

_TIE = 1e-9  # for each observation: an aliased term changes a criterion by no more, and the smaller model wins


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printed):
    """What `best_subset` returns. It prints as a report.

    Attributes:
        terms: The chosen model's.
        fit: The chosen model. Its tests and intervals do not allow for the search.
        table: The best model with each number of terms.
        criterion: "aic" or "bic".

    >>> lr.best_subset("Balance ~ Limit + Gender", lr.datasets.credit()).table.terms.tolist()
    [(), ('Limit',), ('Limit', 'Gender')]
    """

    terms: tuple[str, ...]
    fit: Fit
    table: pd.DataFrame
    criterion: str

    def _report(self) -> Report:
        table = self.table
        cells = {name: table[name].map("{:.2f}".format) for name in ("loglik", "aic", "bic")}
        shown = pd.DataFrame({"n_params": table.n_params, **cells, "": table.terms.map(" + ".join)})
        terms = " + ".join(self.terms) or "no term"
        title = f"Best by {self.criterion.upper()}, on {self.fit.nobs} observations: {terms}"
        caution = "The chosen fit's tests and intervals do not allow for the search."
        return Report((f"{title}\n\nThe best model with each number of terms:", shown.rename_axis(None), caution))


@advising
@operation
def best_subset(
    formula: str | list[str],
    data: Any,
    family: str | Family = "normal",
    criterion: str = "bic",
    *,
    link: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
) -> Selection:
    """Search all subsets of the main formula's terms, on the rows that the full model uses.

    A factor enters whole, and an interaction only with its margins. The intercept, offsets and later formulas stay.

    Args:
        formula: The full model, or a list of formulas as in `fit`.
        data: A table.
        family: A name or a `Family`, but no quasi family.
        criterion: "aic" or "bic".
        link: The main parameter's link; by default, the family's.
        weights: Precision weights or a binomial's trials, as a column's name or an array.
        freq_weights: How often each row is repeated, as a column's name or an array.

    >>> lr.best_subset("Balance ~ Income + Limit + Cards + Age + Student + Married", lr.datasets.credit()).terms
    ('Income', 'Limit', 'Cards', 'Student')
    """
    require_choice("criterion", criterion, ["aic", "bic"])
    family = resolve(family).with_link(link)
    if family.quasi:
        raise DataError(f"{family.name} has no likelihood, so no AIC or BIC. Select with a family that has one.")
    with warnings.catch_warnings(action="ignore", category=LikregWarning):  # only the chosen model's matter
        full = model_of(formula, data, family, weights, freq_weights)
        if any(design.smooths for design in full.data.designs):
            raise DataError("best_subset does not choose among s() or ridge() terms. Compare such fits by aic.")
        models = _Submodels(full, full.requested, data, [weights, freq_weights])
        penalties = {"aic": 2.0, "bic": float(np.log(full.nobs))}
        leaders = models.search(penalties[criterion])
    best = [leaders.models[size] for size in sorted(leaders.models)]
    table = pd.DataFrame(best, pd.Index(sorted(leaders.models), name="size"))
    table.insert(0, "terms", [models.labels(mask) for mask in table.pop("mask")])
    for name, penalty in penalties.items():
        table[name] = penalty * table.n_params - 2 * table.loglik
    chosen = best[int(np.argmax(table[criterion] <= table[criterion].min() + _TIE * full.nobs))]
    call = Call.of("fit", dict(zip(["weights", "freq_weights"], models.weights, strict=True)))
    fit = Fit(MaximumLikelihood().fit(models.regression(chosen.mask)), _call=call)
    return Selection(models.labels(chosen.mask), fit, table, criterion)


class _Submodels:
    """The models within a full one, on its rows."""

    def __init__(self, full: Regression, family: Family, data: Any, weights: list[Any]) -> None:
        if full.data.encoder.spec is None:
            raise DataError("best_subset takes a formula and a table, as in lr.best_subset('y ~ .', table).")
        full.require_unabsorbed("best_subset")
        if full.data.encoder.grouped:
            raise DataError("best_subset does not search models with random effects. Test their terms with anova().")
        self.full, self.family, self.data, self.weights = full, family, data, weights
        self.spec, self.terms = full.data.encoder.spec, full.data.designs[0].terms
        if self.full.data.n_dropped and is_dask(data):
            self.data = data.dropna(subset=list(self.spec.variables))
        elif self.full.data.n_dropped:
            rows = self.full.data.rows
            self.data = _rows_at(rows.table.data, rows.position)
            self.weights = [w if isinstance(w, str | None) else _rows_at(w, rows.position) for w in self.weights]

    def labels(self, mask: int) -> tuple[str, ...]:
        return tuple(term.label for k, term in enumerate(self.terms) if mask >> k & 1)

    def regression(self, mask: int) -> Regression:
        """Built from its formula, so that factors are coded for this subset and the fit needs only its own columns."""
        spec, expansion = self.spec, self.spec.expansions[0]
        parts = [":".join(map(_as_factor_of_a_term, term)) for k, term in enumerate(expansion.terms) if mask >> k & 1]
        parts = ["0"] * (not expansion.intercept) + parts + [node.label for node in expansion.offsets]
        formulas = [f"{deparse(spec.left)} ~ {' + '.join(parts) or '1'}", *spec.formulas[1:]]
        model = model_of(formulas, self.data, self.family, *self.weights)
        return replace(model, data=replace(model.data, n_dropped=self.full.data.n_dropped))

    def search(self, penalty: float) -> subsets.Leaders:
        leaders, n_terms = subsets.Leaders(len(self.terms), penalty), len(self.terms)
        is_linear = self.full.family == resolve("normal") and not self.full.data.targets and self._columns_stay()
        if n_terms > (MAX_LINEAR_TERMS if is_linear else MAX_REFITTED_TERMS):
            raise DataError(
                f"There are {n_terms} candidate terms. The limit is {MAX_LINEAR_TERMS} for a linear model, and "
                f"{MAX_REFITTED_TERMS} where each subset is refitted: for other families, several formulas, or factors "
                "whose coding depends on the subset. Leave some terms out."
            )
        if not is_linear:
            subsets.by_refits(self.terms, self._refit, leaders)
        elif subsets.projection_work(self.terms) > MAX_LINEAR_WORK:
            raise DataError(
                f"{n_terms} candidate terms with {len(self.full.data.designs[0].labels):,} columns are past the limit "
                "of an exhaustive search. Leave some terms out, or group the levels of the widest factors."
            )
        else:
            subsets.by_projections(self.full, leaders)
        if not leaders.models:
            raise DataError("There are too few rows to estimate any of the models.")
        return leaders

    def _refit(self, mask: int) -> subsets.Candidate:
        model = self.regression(mask)
        try:
            optimum = highest_maximum(model, model.start(), supremum=True).optimum
        except ConvergenceError as error:
            raise type(error)(f"In the subset {model.data.formulas[0]}: {error}", error.partial) from None
        return subsets.Candidate(mask, optimum.value, model.parameters.size)

    def _columns_stay(self) -> bool:
        """Whether each term has the same columns in the smallest model that has it as in the full one."""
        expansion, coding = self.spec.expansions[0], [term.parts for term in self.terms]
        levels = {part.node: part.levels for parts in coding for part in parts if part.levels is not None}
        widths = {part.node: part.width for parts in coding for part in parts}
        for term, parts in zip(expansion.terms, coding, strict=True):
            smallest = replace(expansion, terms=tuple(other for other in expansion.terms if set(other) <= set(term)))
            if code(smallest, levels, widths, expansion.intercept)[-1] != parts:
                return False
        return True


def _as_factor_of_a_term(node: Node) -> str:
    return deparse(node) if node.kind in ("name", "call") else f"({node.label})"


def _rows_at(values: Any, positions: Any) -> Any:
    if isinstance(values, dict):
        return {name: _rows_at(column, positions) for name, column in values.items()}
    if hasattr(values, "take"):  # pandas, Arrow and NumPy
        return values.take(positions)
    return values[positions] if hasattr(values, "columns") else as_column(values)[positions]
