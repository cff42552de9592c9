"""What a formula means, which rows it uses, and what it refuses."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import likreg as lr
from likreg import DataError
from likreg.formula.response import SUCCESSES_AND_FAILURES, ResponseColumns
from likreg.sources.model_data import from_arrays, from_formulas

BINOMIAL = {"response": "binary", "response_columns": (SUCCESSES_AND_FAILURES,)}


def sample():
    rng = np.random.default_rng(0)
    columns = {"y": rng.normal(size=12), "x": rng.normal(size=12), "z": rng.uniform(2, 3, 12), "k": np.arange(1, 13)}
    return pd.DataFrame(columns).assign(g=list("abc") * 4)


@pytest.fixture
def table():
    return sample()


def model(formula, table, **options):
    return from_formulas([formula], table, **options)


def columns(formula, table, **options):
    return model(formula, table, **options).source.rows.matrices[0].to_array()[:, 1:]


def labels(formula, table, **options):
    return model(formula, table, **options).designs[0].labels[1:]


@pytest.mark.parametrize(
    ("term", "dtype", "value", "want"),
    [
        ("I(u^2 + 1)", "int64", 3, 10),
        ("I(u**2)", "int32", 60_000, 3.6e9),
        ("u:v", "int8", 100, 1e4),
        ("I(u^3)", "int64", 3_000_000, 2.7e19),
        ("poly(u, 3, raw=True)", "int64", 3_000_000, 2.7e19),
        ("I(u - 2)", "uint8", 1, -1),
        ("I(-u)", "uint8", 1, -1),
        ("np.log(u)", "int8", 100, np.log(100)),
        ("I(u*v)", "float32", 4097, 4097**2),
        ("I((u > 2) + (v > 2))", "int64", 3, 2),
        ("I(u + v)", "bool", True, 2),
        ("log(u, v)", "float64", 7, 1),
        ("ifelse(u > 0, log(u), 5)", "float64", -1, 5),
        ("I(u > 0 & log(u) > 1)", "float64", -1, 0),
    ],
)
def test_arithmetic_is_in_double_precision(term, dtype, value, want):
    u = np.array([value], dtype=dtype)
    assert_allclose(columns(f"y ~ {term}", {"y": [0.0], "u": u, "v": u})[0, -1], want, rtol=1e-15)


@pytest.mark.parametrize("left", ["y - x", "y^2", "y/z", "-y + 1"])
def test_the_left_side_is_one_expression(left, table):
    data = model(f"{left} ~ k", table)
    assert_allclose(data.source.rows.y, table.eval(left.replace("^", "**")))
    assert data.response.label == left


def test_dot_leaves_out_what_has_another_role(table):
    table = table.assign(w=1.0, f=1, low=-np.inf, e=2.0)
    options = {"weights": "w", "freq_weights": "f", "columns": {"left": "low"}}
    assert labels("scale(y) ~ . - g + offset(log(e))", table, **options) == ("x", "z", "k")
    assert labels("y ~ y + x", table) == ("x",)


@pytest.mark.parametrize("name", ["x.T", "x.size", "class", "lambda", "C", "log", "scale", "pi", "T", "größe", "2nd"])
def test_any_name_is_a_column(name, table):
    table[name] = table.z
    got = columns(f"y ~ {name} + I(x * {name}) + log(`{name}`) + scale(x) + C(g)", table)
    assert_allclose(got[:, :3], np.column_stack([table.z, table.x * table.z, np.log(table.z)]))


def test_names_that_could_collide(table):
    table = table.assign(**{"Intercept": table.z, "my x": table.x, "my_x": table.k, "log(z)": 1.0})
    data = model("y ~ Intercept + scale(`my x`) + `my x` + my_x", table)
    assert data.designs[0].labels == ("Intercept", "`Intercept`", "scale(`my x`)", "my x", "my_x")
    assert_allclose(data.encoder.new_rows(table[:2])[0].matrices[0].dense, data.source.rows.matrices[0].dense[:2])
    with pytest.raises(DataError, match="both be labelled"):
        model("y ~ log(z) + `log(z)`", table)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X", "no column 'X'. Did you mean 'x'"),
        ("y ~ table", "no column 'table'"),
        ("y ~ . - typo", "no column 'typo'"),
        ("y ~ T", "no column 'T'"),
        ("y ~ x + x^2", "write I(x^2)"),
        ("y ~ log(z)**2", "write I(log(z)**2)"),
        ("y ~ x:x", "write I(x^2)"),
        ("y ~ 2*x", "inside I()"),
        ("y ~ x/2", "inside I()"),
        ("y ~ x > 0", "inside I()"),
        ("y ~ (x + z)^0.5", "whole number"),
        ("y ~ x | g | x", "its own formula"),
        ("y ~ x * (1 | g)", "added with +"),
        ("y ~ my x", "backticks"),
        ("y ~ log('x')", "backticks"),
        ("'y' ~ x", "backticks"),
        ("y ~ log(x", "ends too soon"),
        ("y ~ x +", "ends too soon"),
        ("y ~ x ~ z", "unexpected '~'"),
        ("y ~ x | z ~ k", "no part for instruments"),
        ("y ~ x | g | (z ~ k)", "no part for instruments"),
        ("log(y ~ x", "Join terms with +"),
        ("y ~ x | g[z]", "factor(g):x before the bar"),
        ("y ~ i(g, x)", "factor(g):x"),
        ("y ~ x | i(g)", "write factor(g)"),
        ("y ~ te(x, z, k=c(3, 3))", "s(x, by=z)"),
        ("y ~ s(x) + ti(x, z)", "no smooth of two variables"),
        ("y ~ x | (g^k)", "write g:k"),
        ("y ~ x | z + g^k:z", "write g:k"),
        ("y ~ x + (1 | g^k)", "write g:k"),
        ("y ~ x | g + s(z)", "all other terms go before it"),
        ("y ~ x | g + ridge(z, k)", "all other terms go before it"),
        ("y ~ x | g + .", "takes no dot"),
        ("y ~ x + (. | g)", "takes no dot"),
        ("y = x", "as in 'y ~ x'"),
        ("~ x", "as in 'y ~ x'"),
        ("y ~ exp10(x)", "cannot call 'exp10'"),
        ("y ~ cr(x, df=3)", "cannot call 'cr'"),
        ("y ~ I(x - x.mean())", "cannot call 'x.mean'"),
        ("y ~ I(x/np.std(x))", "cannot call 'np.std'"),
        ("y ~ I(__import__('os'))", "cannot call '__import__'"),
        ("y ~ I(x[0])", "unexpected '['"),
        ("y ~ {x + 1}", "unexpected '{'"),
        ("y ~ exp(x, z)", "too many"),
        ("y ~ I(x:z)", "only joins terms"),
        ("y ~ log(poly(z, 2))", "several columns"),
        ("y ~ poly(x, z)", "must be a constant"),
        ("y ~ factor(z, scale(x))", "must be a constant"),
        ("y ~ ns(x, df=2, df=3)", "once"),
        ("y ~ poly(x, 2.5)", "whole number"),
        ("y ~ poly(k %% 3, 3)", "distinct values, 3"),
        ("y ~ scale(0*x + 0.1)", "constant"),
        ("y ~ ns(k %% 3, 4)", "needs 5 distinct values, but there are 3"),
        ("y ~ relevel(g, 'A')", "no row in use has the level 'A'"),
        ("y ~ relevel(g, b)", "Text goes in quotes"),
        ("y ~ factor(g, levels=c('a', 'b'))", "unknown level 'c'"),
        ("y ~ x:offset(z)", "interaction"),
        ("y ~ x - offset(z)", "offset(-x)"),
        ("y ~ I(x + offset(z))", "a term of its own"),
        ("y ~ log(g)", "g must be numeric"),
        ("y ~ I(g > 'a')", "a factor is compared by"),
        ("y ~ I(g == 1)", "a factor is compared by"),
        ("y ~ I(k == '1')", "compares a number with text"),
        ("g ~ x", "g must be numeric"),
        ("cbind(k, k) ~ x", "binomial family"),
        ("y ~ cbind(k, k)", "left side"),
        ("y ~ log(k - 2)", "log(k - 2) is infinite or not a number in rows 0, 1."),
        ("y ~ g:log(k - 1)", "g:log(k - 1) is infinite or not a number in row 0."),
        ("log(k - 1) ~ x", "log(k - 1) is infinite"),
        ("y ~ offset(log(k - 1))", "offset(log(k - 1)) is infinite"),
        ("y ~ scale(log(k - 1))", "log(k - 1) is infinite"),
        ("y ~ I(log(k - 2) > 0)", "not a number in row 0."),
        ("y ~ factor(sqrt(k - 2))", "not a number in row 0."),
        ("y ~ ifelse(sqrt(k - 2) > 1, 1, 0)", "not a number in row 0."),
    ],
)
def test_refusals_name_their_cause(formula, message, table):
    with pytest.raises(DataError, match=re.escape(message)):
        model(formula, table)


def expressions(inner):
    functions = [
        "I",
        "log",
        "factor",
        "relevel",
        "poly",
        "ns",
        "bs",
        "scale",
        "offset",
        "c",
        "cbind",
        "ifelse",
        "pmin",
        "round",
        "mean",
    ]
    calls = st.builds("{}({})".format, st.sampled_from(functions), st.lists(inner, max_size=3).map(", ".join))
    symbols = st.sampled_from([*"+-*/:^&|>", "==", "%in%", "%%"])
    return calls | st.builds("({} {} {})".format, inner, symbols, inner) | inner.map("-{}".format)


EXPRESSIONS = st.recursive(st.sampled_from([*"xxzkgg.0123", "'a'", "TRUE", "Inf"]), expressions, max_leaves=5)


def test_any_formula_gives_finite_rows_or_a_data_error():
    accepted = set()

    @settings(max_examples=400)
    @given(st.just("y") | EXPRESSIONS, EXPRESSIONS)
    def check(left, right):
        try:
            rows = model(f"{left} ~ {right}", sample(), weights=[1] * 11 + [0]).source.rows
        except DataError:
            return
        assert rows.y.shape == (11,) and np.isfinite(rows.y).all() and np.isfinite(rows.matrices[0].dense).all()
        accepted.add((left, right))

    check()
    assert len(accepted) >= 20  # about one formula in five is valid


def arithmetic(inner):
    """Pairs of an expression that is valid for any finite arguments, and its value by NumPy."""
    unary = {"-({})": np.negative, "abs({})": np.abs, "tanh({})": np.tanh, "({})^2": np.square}
    binary = {"({} + {})": np.add, "({} - {})": np.subtract, "({} * {})": np.multiply, "pmin({}, {})": np.minimum}

    def applied(operation, *arguments):
        (template, function), (texts, values) = operation, zip(*arguments, strict=True)
        return template.format(*texts), function(*values)

    one, two = (st.sampled_from(list(operations.items())) for operations in (unary, binary))
    return st.builds(applied, one, inner) | st.builds(applied, two, inner, inner)


@settings(max_examples=60)
@given(st.recursive(st.sampled_from("xzk").map(lambda name: (name, sample()[name] * 1.0)), arithmetic, max_leaves=5))
def test_valid_arithmetic_is_accepted_and_has_its_value(expression):
    text, want = expression
    assert_allclose(columns(f"y ~ I({text})", sample())[:, 0], want, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("term", ["x", "I(x > 0)", "C(x > 0)", "scale(x)", "center(x)", "offset(x)", "x - 1"])
def test_a_missing_value_drops_its_row_once(term, table):
    table.loc[4, "x"] = np.nan
    table.loc[[4, 7], "g"] = None
    table.index = table.k % 2
    data = model(f"y ~ I(g == 'a') + {term}", table)
    clean = model(f"y ~ I(g == 'a') + {term}", table.dropna())
    assert (data.nobs, data.n_dropped) == (10, 2)
    assert data.index.equals(table.dropna().index)
    assert_array_equal(data.source.rows.matrices[0].dense, clean.source.rows.matrices[0].dense)


def test_one_mask_serves_every_formula_weight_and_column(table):
    table = table.assign(w=2.0, low=-np.inf, unused=np.nan)
    for row, name in enumerate(["z", "w", "low", "y"]):
        table.loc[row, name] = np.nan
    data = from_formulas(["y ~ x", "sigma ~ z"], table, weights="w", columns={"left": "low"})
    rows = data.source.rows
    assert (data.targets, data.n_dropped, data.weighted) == (("sigma",), 4, True)
    assert_array_equal(rows.position, np.arange(4, 12))
    assert_array_equal(rows.matrices[1].dense[:, 1], table.z[4:])
    assert_array_equal([rows.columns["weights"], rows.columns["left"]], [[2] * 8, [-np.inf] * 8])
    assert list(data.frame()) == ["y", "x", "z", "low", "w"]
    with pytest.raises(DataError, match="'unused' misses 12"):
        model("y ~ x + unused", table)


@pytest.mark.parametrize("option", ["weights", "freq_weights"])
def test_a_row_of_weight_zero_is_deleted(option, table):
    keep = table.g != "a"
    table.loc[[0, 3], "z"] = [-1, np.nan]
    data = model("y ~ g + scale(log(z))", table, **{option: keep * 1})
    assert (data.nobs, data.n_dropped) == (8, 0)
    assert_allclose(data.source.rows.matrices[0].dense[:, 1:], columns("y ~ g + scale(log(z))", table[keep]))
    for bad, message in [([-1] * 12, "negative"), ([np.inf] * 12, "infinite"), ([1], "12 rows"), ([0] * 12, "no rows")]:
        with pytest.raises(DataError, match=message):
            model("y ~ x", table, **{option: bad})


def test_weights_that_cannot_mean_what_they_seem(table):
    with pytest.raises(DataError, match="whole number"):
        model("y ~ x", table, freq_weights="z")
    with pytest.raises(DataError, match="another order"):
        model("y ~ x", table.sort_values("x"), weights=table.z)


@pytest.mark.parametrize(
    ("kind", "values", "levels", "y"),
    [
        ("numeric", [True, False, True], None, [1, 0, 1]),
        ("binary", [True, False, True], (False, True), [1, 0, 1]),
        ("binary", [True, True, True], (False, True), [1, 1, 1]),
        ("binary", ["yes", "no", "yes"], ("no", "yes"), [1, 0, 1]),
        ("binary", pd.Categorical(["b", "a", "b"], ["x", "b", "a"]), ("b", "a"), [0, 1, 0]),
        ("binary", [0.5, 0, 1], None, [0.5, 0, 1]),
        ("nominal", ["c", "a", "b"], ("a", "b", "c"), [2, 0, 1]),
        ("ordered", [10.0, 9.0, 2.0], (2, 9, 10), [2, 1, 0]),
        ("ordered", pd.Categorical(["hi", "lo", "hi"], ["lo", "hi"], True), ("lo", "hi"), [1, 0, 1]),
    ],
)
def test_responses(kind, values, levels, y):
    for data in (model("y ~ 1", {"y": values}, response=kind), from_arrays(np.arange(3), values, response=kind)):
        assert data.response.levels == levels and data.source.rows.y.dtype == np.float64
        assert_array_equal(data.source.rows.y, y)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [("binary", "abc", "two levels"), ("binary", "aaa", "one level"), ("ordered", "abc", "no order")],
)
def test_unfit_responses(kind, values, message):
    with pytest.raises(DataError, match=message):
        model("y ~ 1", {"y": list(values)}, response=kind)


def test_successes_and_failures():
    table = {"s": [1, 0, 3, 2], "n": [4, 0, 3, 8], "g": list("abcc")}
    data = model("cbind(s, n - s) ~ g", table, **BINOMIAL)
    assert data.designs[0].labels == ("Intercept", "g[T.c]") and data.weighted
    pair = from_arrays(np.ones(4), np.column_stack([table["s"], [3, 0, 0, 6]]), **BINOMIAL)
    for rows in (data.source.rows, pair.source.rows, data.encoder.new_rows(data.frame(), need_response=True)[0]):
        assert_array_equal([rows.y, rows.columns["weights"]], [[0.25, 1, 0.25], [4, 3, 8]])
    with pytest.raises(DataError, match="already gives the trials"):
        model("cbind(s, n - s) ~ g", table, **BINOMIAL, weights="n")
    with pytest.raises(DataError, match="negative count in rows 0, 3"):
        model("cbind(s, s - n) ~ g", table, **BINOMIAL)


def test_a_family_may_declare_other_response_columns():
    def convert(frame, label, entry, time, event):
        frame.refuse(time < entry, f"{label} ends before it starts")
        return time, {"entry": entry, "event": event}

    form = ResponseColumns(
        "Span", ("entry", "time", "event"), ("entry", "event"), convert, lambda y, entry, event: y > entry
    )
    table = pd.DataFrame({"a": [0, 2, 1, 0], "t": [3, 2, 5, None], "d": [1, 0, 0, 1], "x": 1.0})
    by_formula = model("Span(a, t, d == 1) ~ x", table, response_columns=(form,))
    by_arrays = from_arrays(table[["x"]], table[["a", "t", "d"]], response_columns=(form,))
    assert by_formula.n_dropped == by_arrays.n_dropped == 1 and not (by_formula.weighted or by_arrays.weighted)
    for rows in (by_formula.rows, by_arrays.rows, by_formula.encoder.new_rows(table, need_response=True)[0]):
        assert_array_equal([rows.y, rows.columns["entry"], rows.columns["event"]], [[3, 5], [0, 1], [1, 0]])
    assert not by_formula.encoder.new_rows(table[["x"]])[0].columns
    with pytest.raises(DataError, match="ends before it starts in rows 0, 2"):
        model("Span(t, a, d) ~ x", table, response_columns=(form,))
    with pytest.raises(DataError, match="Span takes entry and time and event"):
        model("Span(t, d) ~ x", table, response_columns=(form,))


def test_new_rows_keep_their_places(table):
    data = model("y ~ x + g + offset(z)", table)
    new = pd.DataFrame({"x": [1, None, 3], "g": ["c", "a", "c"], "z": 2}, index=list("pqr"))
    rows, index = data.encoder.new_rows(new)
    assert rows.y is None and list(rows.position) == [0, 2] and list(index) == list("pqr")
    assert_array_equal(rows.matrices[0].dense, [[1, 1, 0, 1], [1, 3, 0, 1]])
    assert_array_equal(rows.offsets[0], [2, 2])
    assert data.encoder.new_rows(new.assign(g=None))[0].matrices[0].dense.shape == (0, 4)
    assert len(data.encoder.new_rows(new[:0])[0]) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "zzz"}, "unknown level 'zzz'"),
        ({"g": 1}, "unknown level 1"),
        ({"k": "1"}, "unknown level '1'"),
        ({"x": "a"}, "must be numeric"),
        ({"x": pd.Timestamp("2020-01-01")}, "holds dates"),
        ({"x": np.inf}, "x is infinite"),
    ],
)
def test_new_rows_of_another_kind_are_refused(change, message, table):
    with pytest.raises(DataError, match=message):
        model("y ~ x + g + C(k)", table).encoder.new_rows(table.assign(**change))


def test_new_rows_need_weights_only_on_demand(table):
    data = model("y ~ x", table, weights="z")
    assert not data.encoder.new_rows({"x": [1]})[0].columns
    assert_array_equal(data.encoder.new_rows({"x": [1, 2], "z": [3, None]})[0].columns["weights"], [3, np.nan])
    assert list(data.encoder.new_rows({"x": [1, 2], "z": [3, None]}, need_columns=True)[0].position) == [0]
    for weighted in (data, model("y ~ x", table, weights=table.z)):
        with pytest.raises(DataError):
            weighted.encoder.new_rows({"x": [1]}, need_columns=True)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("factor(Cards, levels=9:1)", "factor(Cards, levels=c(9, 8, 7, 6, 5, 4, 3, 2, 1))"),
        ("I(Cards %in% 2:4)", "I(Cards >= 2 & Cards <= 4)"),
        ("factor(Cards, ordered=TRUE)", "factor(Cards)"),
        ("ordered(Cards)", "factor(Cards)"),
        ("factor(Student, c('Yes', 'No'), labels=c('in', 'out'))", "relevel(Student, 'Yes')"),
        ("as.integer(-Income)", "ceiling(-Income)"),
        ("splines::ns(Age, 3)", "ns(Age, 3)"),
    ],
)
def test_other_spellings_from_r(typed, plain):
    first, second = (lr.ols(f"Balance ~ {term}", lr.datasets.credit()).coef for term in (typed, plain))
    np.testing.assert_allclose(first, second)
    assert "labels" not in typed or first.index[1].endswith("[T.out]")
