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
from likreg.results.fit import Fit
from likreg.results.report import Printed, Report
from likreg.selection import search as subsets
from likreg.solvers.maximise import maximise
from likreg.tables.table import as_column, is_dask

MAX_LINEAR_TERMS = 24
MAX_LINEAR_WORK = 1e10  # numbers computed, which wide factors multiply
MAX_REFITTED_TERMS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printed):
    """The chosen `terms`, their `fit`, and a `table` of the best model with each number of terms."""

    terms: tuple[str, ...]
    fit: Fit
    table: pd.DataFrame
    criterion: str

    def _report(self) -> Report:
        table = self.table
        cells = {name: table[name].map("{:.2f}".format) for name in ("loglik", "aic", "bic")}
        shown = pd.DataFrame({"n_params": table.n_params, **cells, "": table.terms.map(" + ".join)})
        title = (
            f"Best by {self.criterion.upper()}, on {self.fit.nobs} observations: {' + '.join(self.terms) or 'no term'}"
        )
        caution = "The chosen fit's tests and intervals do not allow for the search."
        return Report((f"{title}\n\nThe best model with each number of terms:", shown.rename_axis(None), caution))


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

    >>> lr.best_subset("Balance ~ Income + Limit + Cards + Age + Student + Married", lr.datasets.credit()).terms
    ('Income', 'Limit', 'Cards', 'Student')
    """
    require_choice("criterion", criterion, ["aic", "bic"])
    family = resolve(family).with_link(link)
    if family.quasi:
        raise DataError(f"{family.name} has no likelihood, so no AIC or BIC. Select with a family that has one.")
    with warnings.catch_warnings(action="ignore", category=LikregWarning):  # only the chosen model's matter
        models = _Submodels(model_of(formula, data, family, weights, freq_weights), family, weights, freq_weights)
        models.take_rows_of(data)
        leaders = models.search(2.0 if criterion == "aic" else float(np.log(models.full.nobs)))
    best = [leaders.models[size] for size in sorted(leaders.models)]
    table = pd.DataFrame(best, pd.Index(sorted(leaders.models), name="size"))
    table.insert(0, "terms", [models.labels(mask) for mask in table.pop("mask")])
    for name, penalty in (("aic", 2), ("bic", np.log(models.full.nobs))):
        table[name] = penalty * table.n_params - 2 * table.loglik
    # An aliased term changes nothing but the rounding, so a tie goes to the smaller model.
    chosen = best[int(np.argmax(table[criterion] <= table[criterion].min() + 1e-9 * models.full.nobs))]
    fit = Fit(MaximumLikelihood().fit(models.regression(chosen.mask)))
    return Selection(models.labels(chosen.mask), fit, table, criterion)


class _Submodels:
    """The models within a full one, on its rows."""

    def __init__(self, full: Regression, family: Family, weights: Any, freq_weights: Any) -> None:
        if full.data.encoder.spec is None:
            raise DataError("best_subset takes a formula and a table, as in lr.best_subset('y ~ .', table).")
        self.full, self.family, self.weights = full, family, [weights, freq_weights]
        self.spec, self.terms = full.data.encoder.spec, full.data.designs[0].terms

    def take_rows_of(self, data: Any) -> None:
        self.data = data
        if self.full.data.n_dropped and is_dask(data):
            self.data = data.dropna(subset=list(self.spec.variables))
        elif self.full.data.n_dropped:
            rows = self.full.data.rows
            self.data = _rows_at(rows.table.data, rows.position)
            self.weights = [w if isinstance(w, str | None) else _rows_at(w, rows.position) for w in self.weights]

    def labels(self, mask: int) -> tuple[str, ...]:
        return tuple(term.label for k, term in enumerate(self.terms) if mask >> k & 1)

    def regression(self, mask: int) -> Regression:
        spec = self.spec
        expansion = spec.expansions[0]
        parts = [":".join(map(_as_factor_of_a_term, term)) for k, term in enumerate(expansion.terms) if mask >> k & 1]
        parts = ["0"] * (not expansion.intercept) + parts + [node.label for node in expansion.offsets]
        formulas = [f"{deparse(spec.left)} ~ {' + '.join(parts) or '1'}", *spec.formulas[1:]]
        model = model_of(formulas, self.data, self.family, *self.weights)
        return replace(model, data=replace(model.data, n_dropped=self.full.data.n_dropped))

    def search(self, penalty: float) -> subsets.Leaders:
        leaders, n_terms = subsets.Leaders(len(self.terms), penalty), len(self.terms)
        is_linear = self.family == resolve("normal") and not self.full.data.targets and self._columns_stay()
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
            optimum = maximise(model, model.start(), supremum=True)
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
