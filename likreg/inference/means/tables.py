"""The tables of `means` and `contrasts`, with emmeans' definitions (Lenth, 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from likreg.errors import DataError, listing, require_choice
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.means.adjustments import adjusted
from likreg.inference.means.grid import Grid, read_together, reference_grid
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.intervals import wald_ends
from likreg.inference.prediction.link_scale import predictors_of, quantity_on
from likreg.inference.prediction.settings import (
    Numbers,
    mean_name,
    response_name,
    value_text,
    values_at,
    variables_in,
    variables_of,
)
from likreg.inference.term_table import TermTable
from likreg.inference.wald import COLUMNS, critical_value, wald_columns
from likreg.limits import MAX_CONTRASTS
from likreg.numerics.arrays import Array, Floats, float64

_ADJUSTMENTS = {
    "tukey": "P-values and intervals adjusted by Tukey's method, for {k} means",
    "sidak": "P-values and intervals adjusted by Sidak's method, for {m} comparisons",
    "holm": "P-values adjusted by Holm's method and intervals by Bonferroni's, for {m} comparisons",
    "none": "P-values and intervals are not adjusted for the {m} comparisons",
}


@dataclass(frozen=True, eq=False)
class MarginalMeans:
    """All that means and contrasts need of a fit. `model` has any random effects at zero."""

    model: FittedModel
    covariance: Covariance
    numbers: Numbers

    @np.errstate(all="ignore")
    def means(self, variables: Any, by: Any, at: Any, scale: str, level: float, parameter: str | None) -> TermTable:
        """A row for each cell; for a categorical response, one for each level of those."""
        model = self.model.having(parameter).under(self.covariance)
        quantity = quantity_on(scale, model, parameter, "A mean")
        on_link, k = predictors_of(model, parameter), quantity.predictor
        used = on_link if scale == "link" else range(len(model.predictors.each)) if k is None else [k]
        grid, focal = self._grid(model, used, variables, by, at)
        rows, each_cell = grid.cell_rows, sparse.eye_array(len(grid.cells), format="csr")
        origins = np.array([model.predictors.origin(j) for j in range(len(model.predictors.each))])
        natural = (
            grid.limits(lambda etas: etas) + np.array([model.centring(j) for j in range(len(origins))])[:, None]
        ).T
        with float64():
            values = natural[:, on_link] if scale == "link" else grid.limits(lambda etas: quantity.at(rows, etas))
            on_etas = quantity.gradient(rows, list(grid.etas())).reshape(len(origins), len(rows), -1)
        values = np.where(np.all([grid.is_estimable(j, each_cell) for j in used], axis=0), values.T, np.nan).T
        is_natural = scale == "link" or k is not None  # a family's mean is the same whatever the centring
        gradient = sum(on_etas[j][..., None] * (grid.slopes(j) + is_natural * origins[j])[:, None] for j in used)
        has_error = np.isfinite(natural[:, used]).all(axis=1)[:, None] & np.isfinite(values).reshape(len(rows), -1)
        values, (errors, df) = values.ravel(), self._errors(model, gradient, has_error)
        errors = model.widened(errors, np.ravel(model.shared_variance(on_etas)))

        columns = wald_columns(values, errors, df, level)
        centre = natural[:, k] if k is not None else quantity.link.forward(values)
        half = critical_value(level, df) * errors / np.abs(quantity.link.slope(centre))
        columns[:, 4:] = np.sort(wald_ends(quantity, centre, half), axis=0).T
        if not quantity.domain.low < 0 < quantity.domain.high:
            columns[:, 2:4] = np.nan
        subject, condition = _subject(model, parameter, scale)
        index = _with_levels(grid.cells.to_frame(index=False), quantity.levels, model)
        table = self._table(columns, index, df, [f"Marginal means of {subject}{condition}"], grid, focal, used)
        table.attrs["subject"] = subject
        return table

    @np.errstate(all="ignore")
    def contrasts(
        self, variable: Any, by: Any, at: Any, against: Any, adjust: str, level: float, exp: bool, parameter: str | None
    ) -> TermTable:
        """Each group of `by`, and each predictor of a multinomial response, is a family of comparisons."""
        require_choice("adjustment", adjust, _ADJUSTMENTS)
        critical_value(level)
        model = self.model.having(parameter)
        used = predictors_of(model, parameter)
        grid, focal = self._grid(model, used, variable, by, at)
        cells = grid.cells.to_frame(index=False)
        compared = cells[focal].drop_duplicates()
        n_groups, kinds = len(cells) // len(compared), [model.encoder.kinds.get(name) for name in focal]
        labels = [":".join(map(value_text, row, kinds)) for row in compared.itertuples(index=False)]
        earlier, later = _pairs(compared, against, n_groups * len(used))
        one_group = sparse.eye_array(len(compared), format="csr")
        differences = sparse.block_diag([one_group[later] - one_group[earlier]] * n_groups, format="csr")

        values = grid.limits(lambda etas: differences @ etas[list(used)].T)
        values = np.where(np.column_stack([grid.is_estimable(k, differences) for k in used]), values, np.nan)
        gradient = np.stack([differences @ grid.slopes(k) for k in used], axis=1)
        values, (errors, df) = values.ravel(), self._errors(model, gradient, np.isfinite(values))
        columns = wald_columns(values, errors, df, level)
        method = "sidak" if adjust == "tukey" and against is not None else adjust  # Tukey's is for all pairs
        families = np.arange(len(values)).reshape(n_groups, len(later), len(used)).transpose(0, 2, 1)
        for family in families.reshape(-1, len(later)):
            tested = np.isfinite(columns[family, 2])
            own, n_means = family[tested], len({*earlier[tested], *later[tested]})
            p, critical = adjusted(method, columns[own, 2], np.broadcast_to(df, len(values))[own], level, n_means)
            columns[own, 3:] = np.column_stack([p, *(values[own] + sign * critical * errors[own] for sign in (-1, 1))])
        if exp:
            columns[:, [0, 4, 5]] = np.exp(columns[:, [0, 4, 5]])
            columns[:, 1] *= columns[:, 0]

        names = [f"{labels[j]} {'/' if exp else '-'} {labels[i]}" for i, j in zip(earlier, later, strict=True)]
        groups = cells.drop(columns=focal).iloc[:: len(compared)]
        index = groups.loc[groups.index.repeat(len(names))].reset_index(drop=True)
        index.insert(index.shape[1], ":".join(focal), names * n_groups)
        subject = _subject(model, parameter, "link")[0]
        heading = [f"{'Ratios, from differences' if exp else 'Differences'} of marginal means of {subject}"]
        heading += [_ADJUSTMENTS[method].format(k=len(compared), m=len(names))] * (len(names) > 1)
        levels = [model.family.parameters[k].label for k in used] if len(used) > 1 else None
        return self._table(columns, _with_levels(index, levels, model), df, heading, grid, focal, used)

    def _grid(
        self, model: FittedModel, used: Sequence[int], variables: Any, by: Any, at: Any
    ) -> tuple[Grid, list[str]]:
        levels, read = variables_of(model), set[str]().union(*read_together(model, used))
        focal, groups = variables_in(variables, "The first argument", model), variables_in(by, "by", model)
        if not focal or set(focal) & set(groups):
            raise DataError("Name a variable, and in by= only other ones, as in means('dose', by='sex').")
        if unread := [name for name in focal if name not in read]:
            raise DataError(
                f"{listing(unread)} is not in the formula that this is about. For another formula, give its parameter=."
            )
        return reference_grid(model, self.numbers, groups + focal, values_at(at, levels), used), focal

    def _errors(self, model: FittedModel, gradient: Any, known: Array) -> tuple[Floats, Array]:
        """Standard errors and degrees of freedom, from gradients in the model's part of theta along the last axis."""
        gradient = np.where(known[..., None], gradient, 0).reshape(known.size, -1)
        gradient = gradient * np.where(gradient == 0, 1.0, model.error_factors)
        gradient = np.pad(gradient, ((0, 0), (0, len(self.covariance.matrix) - len(model.theta))))
        return np.where(known.ravel(), self.covariance.std_errors(gradient), np.nan), self.covariance.df_of(gradient)

    def _table(
        self, columns: Floats, index: pd.Index, df: Array, heading: list[str], grid: Grid, focal: list[str], used: Any
    ) -> TermTable:
        table = TermTable(columns, index, COLUMNS)
        if np.ndim(df):
            table.insert(2, "df", np.where(table.std_error.isna(), np.nan, df))
        model, covariance = grid.model, self.covariance
        lines = [heading[0], *grid.in_words(), *heading[1:]]
        lines += [f"Covariance: {covariance.label}; reference {covariance.reference}"] * covariance.robust
        with_focal = set[str]().union(*(names for names in read_together(model, used) if names.intersection(focal)))
        notes = []
        if (hidden := [name for name in grid.averaged if name in with_focal]) and model.of_curve is None:
            notes.append(f"The average hides the interaction with {listing(hidden)}. See by={hidden[0]!r}.")
        if table.estimate.isna().any():
            notes.append("NaN is not estimable, as when a cell that it averages over has no rows. See at= and by=.")
        table.attrs.update(heading=lines, notes=notes)
        return table


def _subject(model: FittedModel, parameter: str | None, scale: str) -> tuple[str, str]:
    """What the means are of, in words, and what qualifies that."""
    family, response = model.family, model.encoder.response
    own = family.parameters[predictors_of(model, parameter)[0]]
    is_mean = parameter is None and (scale == "response" or family.mean_parameter == 0)
    name, link = "latent " * bool(family.censoring) + mean_name(response) if is_mean else own.label, own.link.name
    if family.levels and parameter is None:
        name, link = f"P({response_name(response)})" if is_mean else response_name(response), family.link_name
    name += f" on the {link} scale" * (scale == "link" and link != "identity")
    is_linear = scale == "link" or (own.link.name == "identity" and (family.mean_parameter == 0 or not is_mean))
    return name, ", with the random effects at zero" * (bool(model.encoder.grouped) and not is_linear)


def _pairs(compared: pd.DataFrame, against: Any, n_families: int) -> tuple[Array, Array]:
    """The positions of the earlier and the later mean of each difference."""
    k, name = len(compared), ":".join(compared)
    if k < 2:
        raise DataError(f"A contrast needs two values of {name}. Give them, as in at={{{name!r}: [0, 1]}}.")
    if (count := n_families * (k * (k - 1) // 2 if against is None else k - 1)) > MAX_CONTRASTS:
        raise DataError(f"That would be {count:,} contrasts, past the limit of {MAX_CONTRASTS:,}. Use against= or at=.")
    if against is None:
        earlier, later = np.triu_indices(k, 1)
        return earlier, later
    choices = [row if len(row) > 1 else row[0] for row in compared.itertuples(index=False, name=None)]
    require_choice(f"level of {name}", against := tuple(against) if isinstance(against, list) else against, choices)
    return np.full(k - 1, control := choices.index(against)), np.delete(np.arange(k), control)


def _with_levels(index: pd.DataFrame, levels: Sequence[Any] | None, model: FittedModel) -> pd.Index:
    """These columns as an index, with each row repeated for any levels of the response."""
    if levels:
        index = index.loc[index.index.repeat(len(levels))]
        index.insert(
            index.shape[1], response_name(model.encoder.response), list(levels) * (len(index) // len(levels)), True
        )
    return pd.MultiIndex.from_frame(index) if index.shape[1] > 1 else pd.Index(index.iloc[:, 0])
