"""Which responses have an order, and where a spline's knots go when values are tied."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from likreg import DataError
from likreg.formula.bases import bs, ns
from likreg.sources.model_data import from_arrays, from_formulas

ORDER = ("low", "medium", "high")
TEXT = list(ORDER) * 2
UNORDERED, ORDERED = (pd.DataFrame({"y": pd.Categorical(TEXT, ORDER, ordered)}) for ordered in (False, True))


def levels(left, table):
    return from_formulas([f"{left} ~ 1"], table, response="ordered").response.levels


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"y": TEXT}),
        UNORDERED,
        pa.table(UNORDERED),
        pl.DataFrame({"y": TEXT}, {"y": pl.Categorical}),
        dd.from_pandas(UNORDERED, npartitions=2),
    ],
)
def test_text_and_unordered_categoricals_need_their_levels_listed(table):
    for left in ("y", "factor(y)", "ordered(y)", "factor(y, ordered=TRUE)", "relevel(y, 'low')"):
        with pytest.raises(DataError, match="no order"):
            levels(left, table)
    assert levels("factor(y, levels=c('low', 'medium', 'high'))", table) == ORDER


@pytest.mark.parametrize(
    "table",
    [ORDERED, pa.table(ORDERED), pl.DataFrame({"y": TEXT}, {"y": pl.Enum(ORDER)}), dd.from_pandas(ORDERED, 3)],
)
def test_ordered_columns(table):
    assert levels("y", table) == levels("factor(y)", table) == ORDER


def test_numbers_and_arrays():
    assert levels("factor(y)", {"y": [10, 9, 2]}) == (2, 9, 10)
    for y in (ORDERED.y, pl.Series(TEXT, dtype=pl.Enum(ORDER)), pa.array(ORDERED.y)):
        assert from_arrays(np.arange(6), y, response="ordered").response.levels == ORDER
    for y in (np.array(TEXT), UNORDERED.y, pl.Series(TEXT, dtype=pl.Categorical), pa.array(UNORDERED.y)):
        with pytest.raises(DataError, match="no order"):
            from_arrays(np.arange(6), y, response="ordered")


def test_partitions_must_agree_on_the_order():
    def table(*orders):
        parts = [pd.DataFrame({"y": pd.Categorical(order, order, ordered=True)}) for order in orders]
        return dd.from_map(lambda part: part, parts, meta=parts[0][:0], enforce_metadata=False)

    assert levels("y", table(["low", "high"], ORDER)) == ORDER
    with pytest.raises(DataError, match="some partitions"):
        levels("y", table(["low", "high"], ["low", "medium"]))


def learnt(basis, x, **options):
    return basis(lambda function: function(x, np.ones(len(x))), **options)


def test_a_knot_on_an_end_moves_an_eighth_of_the_way_to_the_next():
    x = np.r_[np.zeros(40), np.arange(1.0, 62)]  # the quartiles are 0, 11 and 36
    assert_allclose(learnt(ns, x, df=4).knots[4:-4], [11 / 8, 11, 36])
    assert_allclose(learnt(bs, -x, df=6).knots[4:-4], [-36, -11, -11 / 8])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from([ns, bs]), st.integers(4, 7), st.sampled_from([0, 10, 15, 29]), st.integers(30, 900))
def test_a_spline_has_full_rank_with_ties_at_an_end_or_in_the_middle(basis, df, tied, count):
    x = np.r_[np.arange(30.0), np.full(count, tied)]
    columns = np.column_stack([np.ones(len(x)), learnt(basis, x, df=df)(x).T])
    assert np.linalg.matrix_rank(columns) == columns.shape[1] == df + 1


def test_tied_knots_are_the_same_on_dask_and_with_frequencies():
    counts = pd.DataFrame({"y": 0.0, "x": np.arange(12.0), "n": [90] + [1] * 10 + [60]})
    long = counts.loc[counts.index.repeat(counts.n)].reset_index(drop=True)
    models = [from_formulas(["y ~ ns(x, 4)"], table) for table in (long, dd.from_pandas(long, npartitions=3))]
    for model in [*models, from_formulas(["y ~ ns(x, 4)"], counts, freq_weights="n")]:
        assert_allclose(next(iter(model.encoder.state.values())).knots[4:-4], [3, 5, 7])
