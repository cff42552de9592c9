"""Rows of totals and averages, which are not observations."""

from __future__ import annotations

import numpy as np
import pandas as pd

from likreg.cli.files.layout import FOOT, HEAD, rows_named
from likreg.cli.files.numbers import Notation
from likreg.errors import DataError, warn

_TOTAL = r"(?:grand |sub-? ?)?totals?:?|totals? (?:for|of|all)\b.*|.+ (?:sub)?total|sum:?|summe|gesamt"
_STATISTIC = r"(?:mean|average|avg|median|min|max|count|sd|std\.? ?dev\.?):?"


def without_summaries(
    table: pd.DataFrame, used: list[str], notation: Notation, totals: str | None, are_scenarios: bool
) -> pd.DataFrame:
    """Leave out totals and averages. A row is one if it says so and its numbers agree; half of that is a question."""
    if totals == "keep" or len(table) < 3:
        return table
    labels = _labelled_as_summaries(table, used, notation)
    observed = table.drop(labels.index) if len(labels) else table
    if are_scenarios and totals is None:  # to predict at the average is a common wish
        is_modelled = table.loc[labels.index, used].isin(labels.tolist()).any(axis=1)
        if (labels := labels[is_modelled | ~labels.str.fullmatch(_STATISTIC, case=False)]).empty:
            return table
    if len(labels):
        at_foot = len(observed) and labels.index.min() > observed.index.max()
        if totals == "skip" or (at_foot and _summarises(table.loc[labels.index], observed, notation)):
            warn(f"Skipped the summary in {rows_named(labels.index)}: {labels.iloc[0]!r}.")
            return table.drop(labels.index)
        problem = f"Row {labels.index[0]} is labelled {labels.iloc[0]!r}"
    elif _is_sum_of_the_rest(table[used], notation):
        if totals == "skip":
            warn(f"Skipped the totals in row {table.index[-1]}.")
            return table.iloc[:-1]
        problem = f"Row {table.index[-1]} holds the sums of the rows above it"
    else:
        return table
    raise DataError(f"{problem}, so it may not be an observation. Say which with --totals skip or --totals keep.")


def _labelled_as_summaries(table: pd.DataFrame, used: list[str], notation: Notation) -> pd.Series:
    """A total's label starts its row. "Average" could be a rating, so it must also be unique and near the foot."""
    labels: dict[int, str] = {}
    leading = pd.Series(True, table.index)
    for name, column in table.items():
        if column.dtype != "str" or not leading.any():
            break
        cells = (column if leading.all() else column[leading]).str.strip()
        totals = cells[cells.str.fullmatch(_TOTAL, case=False)]
        if not _are_levels(totals, table, name in used, notation):
            labels |= totals.to_dict()
        foot = cells[cells.index >= table.index[-min(FOOT, len(table))]]
        statistics = foot[foot.str.fullmatch(_STATISTIC, case=False)]
        for number, cell in statistics.items():
            if (column == column[number]).sum() == 1 and table.loc[number:].index.isin(
                [*labels, *statistics.index]
            ).all():
                labels[number] = cell
        leading[leading] = (cells == "").to_numpy()
    return pd.Series(labels, dtype=str).sort_index()


def _are_levels(labels: pd.Series, table: pd.DataFrame, is_modelled: bool, notation: Notation) -> bool:
    """Whether "Total" is a level like "Partial": it recurs, in consecutive rows or in rows that add nothing up."""
    if not labels.duplicated().any():
        return False
    is_labelled = table.index.isin(labels.index)
    if labels.reindex(table.index).pipe(lambda spread: spread == spread.shift()).sum() > 1:
        return True
    if not is_modelled:
        return False
    for _, column in table.items():
        values = notation.roughly(column).to_numpy()
        blocks = np.bincount(np.cumsum(is_labelled), np.where(is_labelled, 0, np.nan_to_num(values)))
        for sums in (blocks[:-1], blocks[1:]):  # a subtotal may follow its rows or lead them
            if np.mean(np.isclose(values[is_labelled], sums, rtol=1e-3) & (sums != 0)) > 0.5:
                return False
    return True


def _summarises(summaries: pd.DataFrame, observed: pd.DataFrame, notation: Notation) -> bool:
    for k in range(observed.shape[1]):
        given = notation.roughly(summaries.iloc[:, k])
        if not given.any() or (values := notation.roughly(observed.iloc[:, k])).nunique() < 2:
            continue
        if np.isclose(given.to_numpy()[:, None], [values.sum(), values.mean()], rtol=1e-4).any():
            return True
    return False


def _is_sum_of_the_rest(table: pd.DataFrame, notation: Notation) -> bool:
    found = False
    for _, column in table.items():
        last = notation.roughly(column.tail(1)).iloc[0]
        if not np.isnan(last):
            if notation.roughly(column.head(HEAD).iloc[:-1]).abs().max() > abs(last):
                return False
            values = notation.roughly(column.iloc[:-1])
            if not np.isclose(values.sum(), last, rtol=1e-6):
                return False
            found |= (values.abs() > 0).sum() >= 4
    return found
