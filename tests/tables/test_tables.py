"""Every kind of table and column gives the same rows."""

import datetime
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from likreg import DataError, datasets
from likreg.design.block import raw_column
from likreg.sources.model_data import from_arrays, from_formulas
from likreg.tables.table import as_columns, row_labels

Y = [1.0, 2.0, 3.0, 4.0]
DAYS = [datetime.date(1970, 1, 3), None, datetime.date(1969, 12, 31), datetime.date(1970, 1, 8)]
TIMES = [day and datetime.datetime.combine(day, datetime.time(), datetime.UTC) for day in DAYS]
SPANS = [datetime.timedelta(2), None, datetime.timedelta(-1), datetime.timedelta(7)]
NUMBERS, TEXT, FLAGS = [2, None, -1, 7], ["z", None, "a", "m"], [True, None, False, True]
DECIMALS = [None if v is None else Decimal(v) for v in NUMBERS]


def tables(column):
    if isinstance(column, pl.Series):
        return [frame := pl.DataFrame({"y": Y, "x": column}), frame.lazy()]
    if isinstance(column, pa.Array):
        table = pa.table({"y": Y, "x": column})
        return [table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)]
    return [{"y": Y, "x": column}, pd.DataFrame({"y": Y, "x": column})]


def coded(table, formula="y ~ x"):
    data = from_formulas([formula], table)
    return data.designs[0].labels[1:], data.source.rows.matrices[0].dense[:, 1:].tolist()


@pytest.mark.parametrize(
    "column",
    [
        *(NUMBERS, DECIMALS, DAYS, TIMES, SPANS, [2.0, pd.NA, -1, 7]),
        *(pd.Series(NUMBERS, dtype=kind) for kind in ["float32", "Int8", "Int64", "Float64", object, "Sparse[float]"]),
        *(pd.Series(DAYS, dtype=f"datetime64[{unit}]") for unit in ["s", "ns"]),
        pd.to_datetime(TIMES).tz_convert("Asia/Tokyo"),
        pd.PeriodIndex(DAYS, freq="D"),
        np.ma.masked_equal([2, 0, -1, 7], 0),
        *(make(v) for make in (pl.Series, pa.array) for v in (NUMBERS, DECIMALS, DAYS, TIMES, SPANS)),
        *(make([2.0, np.nan, -1.0, 7.0]) for make in (pl.Series, pa.array)),
    ],
)
def test_numbers_and_times(column):
    for table in tables(column):
        assert coded(table) == (("x",), [[2], [-1], [7]])


@pytest.mark.parametrize(
    "column",
    [
        *(TEXT, ["z", np.nan, "a", "m"], pl.Series(TEXT), pl.Series(TEXT, dtype=pl.Categorical), pa.array(TEXT)),
        *(pd.Series(TEXT, dtype=kind) for kind in ["str", "string", "string[python]", object, "category"]),
        pa.array(TEXT, pa.large_string()),
    ],
)
def test_text_sorts(column):
    for table in tables(column):
        assert coded(table) == (("x[T.m]", "x[T.z]"), [[0, 1], [0, 0], [1, 0]])


ORDER = ["unused", "z", "a", "m"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(TEXT, ORDER, ordered=True),
        pl.Series(TEXT, dtype=pl.Enum(ORDER)),
        pa.array(pd.Categorical(TEXT, ORDER)),
    ],
)
def test_categoricals_keep_their_order_and_lose_unused_levels(column):
    for table in tables(column):
        assert coded(table) == (("x[T.a]", "x[T.m]"), [[0, 0], [1, 0], [0, 1]])


@pytest.mark.parametrize("column", [FLAGS, pd.array(FLAGS), pl.Series(FLAGS), pa.array(FLAGS)])
def test_logicals(column):
    for table in tables(column):
        assert coded(table) == (("x[T.True]",), [[1], [0], [1]])
        assert_array_equal(from_formulas(["x ~ y"], table).source.rows.y, [1, 0, 1])


@pytest.mark.parametrize("make", [pd.array, pl.Series, pa.array])
def test_long_identifiers_stay_distinct(make):
    for table in tables(make([2**60, None, 2**60 + 1, 2**60])):
        assert coded(table, "y ~ factor(x)") == ((f"factor(x)[T.{2**60 + 1}]",), [[0], [1], [0]])
        assert raw_column(from_formulas(["y ~ 1"], table).source.rows, "x")[2] == 2**60 + 1


def test_levels_and_their_labels():
    assert coded({"y": Y, "x": np.array(list("bAaB"))})[0] == ("x[T.B]", "x[T.a]", "x[T.b]")
    assert coded({"y": Y, "x": ["10", "9", "2", "2"]}, "y ~ C(x)")[0] == ("C(x)[T.2]", "C(x)[T.9]")
    assert coded({"y": Y, "x": [10, 9, None, 2.5]}, "y ~ C(x)")[0] == ("C(x)[T.9]", "C(x)[T.10]")
    assert coded({"y": Y, "x": NUMBERS}, "y ~ relevel(x, 7)")[0] == ("relevel(x, 7)[T.-1]", "relevel(x, 7)[T.2]")
    assert coded({"y": [None, 2, 3, 4], "x": list("abcc")})[0] == ("x[T.c]",)
    with pytest.raises(DataError, match="only one level, 'b'"):
        coded({"y": [None, 2, 3, 4], "x": list("abbb")})


def test_dates_in_expressions_and_as_levels():
    data = from_formulas(["y ~ C(x) + I(t > '1970-01-03') + I(t - x)"], {"y": Y, "x": DAYS, "t": TIMES})
    assert data.designs[0].labels[1:3] == ("C(x)[T.1970-01-03]", "C(x)[T.1970-01-08]")
    for rows in (data.source.rows, data.encoder.new_rows(data.frame())[0]):
        assert_array_equal(rows.matrices[0].dense[:, 1:], [[1, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0]])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "?", "-4e3"], "mostly numbers, but also '?'"),
        ([1.5, 2, "NA", 4], "mostly numbers, but also 'NA'"),
        (["1", "2", "7", "7"], "pd.to_numeric"),
        (["1,5", "2,25", "3", "1.234,5"], "decimal comma"),
        (["$1,200", "$15", "$3", "n/a"], "such as '$1,200'"),
        (["5%", "10%", "12%", "1%"], "such as '5%'"),
        (
            ["2020-01-05", "2020-02-05", "2021-01-05 10:00", "soon"],
            "dates as text, such as '2020-01-05', but also 'soon'",
        ),
        (["5/1/2020", "05.02.2020", "5 Jan 2021", "March 3, 2020"], "pd.to_datetime"),
    ],
)
def test_disguised_numbers_and_dates_are_refused(cells, message):
    for formula in ("y ~ x", "y ~ log(x)", "x ~ y", "y ~ I(x > 1)"):
        with pytest.raises(DataError, match=re.escape(message)):
            coded({"y": Y, "x": cells}, formula)
    assert len(coded({"y": Y, "x": cells}, "y ~ factor(x)")[0]) == len(set(cells)) - 1


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
def test_every_library_s_text_is_checked(make):
    for table in tables(make(["1", "2", "?", None])):
        with pytest.raises(DataError, match="mostly numbers"):
            coded(table)


def test_ranges_and_codes_are_ordinary_levels():
    assert len(coded({"y": Y, "x": ["25-34", "35-44", "75+", "<25"]})[0]) == 3
    assert len(coded({"y": Y, "x": ["A1", "May", "nan", "1"]})[0]) == 3


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"y": Y, "x": [1, 2]}, "differ in length"),
        ({"y": Y, "x": 1}, "single value"),
        ({"y": Y, "x": np.ones((4, 2))}, "one value per row"),
        ({"y": Y, "x": [[1], [1, 2], [], []]}, "holds a list"),
        ({"y": Y, "x": np.ones(4) * 1j}, "complex"),
        ({"y": [], "x": []}, "no rows"),
        (pd.DataFrame(np.ones((4, 3)), columns=list("yxx")), "more than one column named 'x'"),
        (None, "got NoneType"),
    ],
)
def test_unusable_tables(table, message):
    with pytest.raises(DataError, match=message):
        coded(table)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame])
def test_later_changes_to_the_table_change_nothing(make):
    table = make({name: np.array(Y) for name in "yxwc"})
    data = from_formulas(["y ~ x"], table, weights="w")
    for name in "yxwc":
        if make is dict:
            table[name][0] = 9.0
        else:
            (table.loc if make is pd.DataFrame else table)[0, name] = 9.0
    rows = data.source.rows
    seen = [rows.y, rows.matrices[0].dense[:, 1], rows.columns["weights"], raw_column(rows, "c"), data.frame().x]
    assert_array_equal(seen, [Y] * 5)


def test_raw_columns_and_row_labels_follow_the_rows():
    table = pd.DataFrame({"y": Y, "x": NUMBERS, "firm": list("abcd")}, index=list("pqrs"))
    rows = from_formulas(["y ~ x"], table).source.rows[1:]
    assert list(raw_column(rows, "firm")) == ["c", "d"]
    assert str(row_labels(rows, np.array([False, True]))) == "s"
    with pytest.raises(DataError, match="Did you mean 'firm'"):
        raw_column(rows, "frim")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_as_columns(make):
    columns = as_columns(make({"k": NUMBERS, "flag": FLAGS, "g": list("abcd")}))
    assert_array_equal([columns["k"], columns["flag"]], [[2, np.nan, -1, 7], [1, np.nan, 0, 1]])
    assert list(columns["g"]) == list("abcd")


def test_arrays_are_used_as_given_and_copied():
    X, y = np.column_stack([[0, 1, 2, 0], [np.nan, 2, 2, 2], [5, 6, 7, np.inf]]), np.array([1, 2, 3, np.nan])
    data = from_arrays(X, y, weights=Y)
    design = data.designs[0]
    assert (design.labels, design.intercept, data.n_dropped, list(data.index)) == (("x0", "x1", "x2"), 1, 2, [1, 2])
    assert [term.label for term in design.terms] == ["x0", "x2"]
    assert list(data.encoder.new_rows(X[:3])[0].position) == [1, 2]
    whole = from_arrays(X[1:3], y[1:3]).source.rows
    assert not np.shares_memory(whole.matrices[0].dense, X) and not np.shares_memory(whole.y, y)
    with pytest.raises(DataError, match="x2 is infinite or not a number in row 3"):
        from_arrays(X, Y)
    with pytest.raises(DataError, match="3 columns"):
        data.encoder.new_rows(X[:, :2])


def test_a_large_matrix_is_not_copied_and_is_checked_throughout():
    X = np.ones((1_100_000, 4))
    X[600_000, 0] = 2
    data = from_arrays(X, X[:, 0])
    assert data.source.rows.matrices[0].dense is X and data.designs[0].intercept == 1


def test_a_table_as_the_matrix_is_matched_by_name():
    X = pd.DataFrame({"one": 1, "k": pd.array(NUMBERS), "flag": [True, True, False, True]}, index=list("pqrs"))
    data = from_arrays(X, pd.Series(Y, X.index, name="spend"))
    assert (data.designs[0].labels, data.response.label, list(data.index)) == (tuple(X), "spend", list("prs"))
    for new in (X[["flag", "k", "one"]], data.frame()):
        assert_array_equal(data.encoder.new_rows(new)[0].matrices[0].dense, [[1, 2, 1], [1, -1, 0], [1, 7, 1]])
    with pytest.raises(DataError, match="must be numeric"):
        from_arrays(X.assign(g=TEXT), Y)
    with pytest.raises(DataError, match="more than one column"):
        from_arrays(pd.DataFrame(np.ones((4, 2)), columns=["a", "a"]), Y)


def test_shipped_tables_are_tidy():
    assert set(datasets.credit().Gender) == {"Female", "Male"}
    assert datasets.default()["default"].value_counts().to_dict() == {"No": 9667, "Yes": 333}
