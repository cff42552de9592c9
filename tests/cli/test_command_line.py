"""The command line gives what the library gives, and fails in a sentence."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import likreg as lr
from likreg.cli import arguments, fitting, main
from likreg.cli.files import Use

FORMULA = "Balance ~ Limit + Student"
CREDIT = lr.datasets.credit()


@pytest.fixture
def likreg(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CREDIT.to_csv("credit.csv", index=False)

    def run(*words):
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_demo(likreg):
    status, out, err = likreg("demo")
    assert (status, err) == (0, "")
    for figure in ("404.404", "39570.867", "39869.891", "-18.379268", "2.000000", "0.447214"):
        assert figure in out


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "likreg", "fit", "-h"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "--cluster" in done.stdout
    assert not [name for name in ("numpy", "pandas", "jax") if name in done.stderr]


def test_help_lists_the_families(likreg):
    listed = likreg("fit", "credit.csv", FORMULA, "--family", "?")[2].split("'")[3::2]
    assert listed and all(name in arguments._FAMILIES for name in listed)


def test_version(likreg):
    assert likreg("--version")[1] == f"likreg {lr.__version__}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([FORMULA], lambda: lr.fit(FORMULA, CREDIT)),
        ([FORMULA, "sigma ~ Limit"], lambda: lr.fit([FORMULA, "sigma ~ Limit"], CREDIT)),
        ([FORMULA, "--ols", "--weights", "Age"], lambda: lr.ols(FORMULA, CREDIT, weights="Age")),
        ([FORMULA, "--freq-weights", "Cards"], lambda: lr.fit(FORMULA, CREDIT, freq_weights="Cards")),
        ([FORMULA, "--cov", "HC3"], lambda: lr.fit(FORMULA, CREDIT).with_cov("HC3")),
        ([FORMULA, "--cov", "HAC", "--lags", "3"], lambda: lr.fit(FORMULA, CREDIT).with_cov("HAC", lags=3)),
        ([FORMULA, "--cluster", "Age"], lambda: lr.fit(FORMULA, CREDIT).with_cov("cluster", by="Age")),
        (
            ["Balance ~ .", "--cluster", "Age"],
            lambda: lr.fit("Balance ~ . - Age", CREDIT).with_cov("cluster", by="Age"),
        ),
        (
            ["Student ~ Income", "--family", "binomial", "--link", "probit", "--firth"],
            lambda: lr.fit("Student ~ Income", CREDIT, "binomial", link="probit", firth=True),
        ),
        (["Cards ~ Age", "--family", "quasipoisson"], lambda: lr.fit("Cards ~ Age", CREDIT, "quasipoisson")),
    ],
)
def test_json_is_the_library_s_table(likreg, words, expected):
    record, fit = strict(likreg("fit", "credit.csv", *words, "--json")[1]), expected()
    pd.testing.assert_frame_equal(pd.DataFrame(record["params"], dtype=float).T, fit.table(), rtol=1e-7)
    assert (record["nobs"], record["loglik"]) == (fit.nobs, pytest.approx(getattr(fit, "loglik", None)))


def test_standard_input(likreg, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(b"y;T\n3,5;2024-01-01\n4,5;2024-01-03\n6,5;2024-01-07\n"))
    )
    out = likreg("fit", "-", "y ~ T", "--ols")[1]
    assert "0.500000" in out and "In days since 1970-01-01: T" in out


def test_compare_ols(likreg):
    assert "Largest difference" in likreg("fit", "credit.csv", FORMULA, "--compare-ols")[1]
    both = strict(likreg("fit", "credit.csv", FORMULA, "--compare-ols", "--json")[1])["mle_vs_ols"]
    assert both["sigma2_mle"] / both["s2"] == pytest.approx(397 / 400)


def test_predictions_keep_every_row_and_run_nothing(likreg):
    new = pd.DataFrame({"=note": ["=1+1", "@A1", "-3"], "Limit": [-10, np.nan, 5000], "Student": ["Yes", "No", "No"]})
    new.to_csv("new.csv", index=False)
    printed = pd.read_csv(io.StringIO(likreg("fit", "credit.csv", FORMULA, "--predict", "new.csv")[1]))
    assert printed["'=note"].tolist() == ["'=1+1", "'@A1", "-3"]
    expected = lr.fit(FORMULA, CREDIT).predict_interval(new)
    np.testing.assert_allclose(printed[expected.columns], expected)
    record = strict(likreg("fit", "credit.csv", FORMULA, "--predict", "new.csv", "--json")[1])
    assert [row["estimate"] is None for row in record["predictions"]] == [False, True, False]


def test_predictions_for_each_level(likreg):
    out = likreg("fit", "credit.csv", "Ethnicity ~ Age", "--family", "multinomial", "--predict", "credit.csv")[1]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out)).filter(like="P(").sum(axis=1), np.ones(400))


def test_plot(likreg, tmp_path):
    assert likreg("fit", "credit.csv", FORMULA, "--plot", "checks.PNG")[0] == 0
    assert (tmp_path / "checks.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["credit.csv", "Balance ~ Limt"], "Did you mean 'Limit'"),
        (["credit.csv", "Balanse ~ Limt"], "Did you mean 'Balance'"),
        (["credit.csv", "Balance"], "a ~ and a right side"),
        (["absent.csv", FORMULA], "absent.csv: No such file"),
        (["*.csv", FORMULA], "No such file"),
        ([".", FORMULA], "error: . is a folder"),
        (["credit.csv", FORMULA, "--encoding", "runes"], "unknown encoding"),
        (["credit.csv", FORMULA, "--family", "lad"], "Did you mean 'laplace'"),
        (["credit.csv", FORMULA, "--format", "stata"], "cannot be read as stata"),
        (["credit.csv", FORMULA, *["--cluster", "Age"] * 3], "twice at most"),
        (["credit.csv", FORMULA, "--cov", "hc9"], "HC3"),
        (["credit.csv", FORMULA, "--cov", "HAC"], "needs --lags"),
        (["credit.csv", FORMULA, "--cov", "HC1", "--cluster", "Age"], "cannot go with"),
        (["credit.csv", FORMULA, "--cluster", "Aeg"], "'Age'"),
        (["credit.csv", FORMULA, "--family", "poisson", "--compare-ols"], "normal family"),
        (["credit.csv", FORMULA, "--plot", "credit.csv"], ".png"),
        (["credit.csv", "I(Limit > 5000) ~ Limit", "--family", "binomial"], "--firth"),
    ],
)
def test_errors_are_messages(likreg, words, message):
    status, out, err = likreg("fit", *words)
    assert status != 0 and out == "" and message in err


def test_warnings_are_messages(likreg):
    status, out, err = likreg("fit", "credit.csv", "Balance ~ Limit + I(2 * Limit)", "--ols", "--json")
    assert status == 0 and strict(out)["params"]["I(2 * Limit)"]["estimate"] is None
    assert err.startswith("likreg: warning: No coefficient") and err.count("\n") == 1


def test_labelled_values_as_numbers(likreg):
    CREDIT.assign(Student=(CREDIT.Student == "Yes") * 1).to_stata(
        "a.dta", value_labels={"Student": {0: "no", 1: "yes"}}
    )
    assert "--codes" in likreg("fit", "a.dta", "Student ~ 1")[2]
    assert strict(likreg("fit", "a.dta", "Student ~ 1", "--codes", "--json")[1])["params"]["Intercept"][
        "estimate"
    ] == pytest.approx(0.1)


@pytest.mark.parametrize("last", ["d,,", "Average,4000,1"])
def test_every_row_of_a_file_to_predict_is_answered(likreg, last):
    Path("new.csv").write_text(f"estimate,Limit,Cards\nLow,3000,2\nHigh,5000,\n{last}\n")
    status, out, err = likreg("fit", "credit.csv", "Balance ~ Limit", "--weights", "Cards", "--predict", "new.csv")
    assert (status, err) == (0, "")
    assert out.startswith("estimate (given),Limit,Cards,estimate,conf_low,conf_high\nLow,3000,2,")
    got = pd.read_csv(io.StringIO(out))
    np.testing.assert_allclose(got.estimate, lr.fit("Balance ~ Limit", CREDIT, weights="Cards").predict(got[["Limit"]]))
    assert len(got) == 3


@pytest.mark.parametrize(
    ("words", "categories", "both", "unused"),
    [
        (["y ~ x + factor(a) + relevel(factor(b), 1)"], "ab", "", ""),
        (["y ~ x + (x | a/b)", "--cluster", "c"], "abc", "", ""),
        (["y ~ x | a + b"], "ab", "", ""),
        (["y ~ x + I(a | b) + factor(c > 1)"], "", "", ""),
        (["y ~ a + b + factor(a)", "--cluster", "b"], "", "ab", ""),
        (["y ~ . - a - b + log(b)"], "", "", "a"),
        (["y ~ . - a", "sigma ~ ."], "", "", ""),
        (["y ~ .^2 - a"], "", "", ""),
    ],
)
def test_how_a_model_uses_its_columns(words, categories, both, unused):
    uses = fitting._formulas_and_uses(arguments.parse(["fit", "-", *words]))[1]
    found = ["".join(n for n in uses if uses[n] == use) for use in (Use.CATEGORY, Use.CATEGORY | Use.VALUE, Use.NONE)]
    assert found == [categories, both, unused]


def test_codes_are_compared_as_written(likreg):
    codes = pd.DataFrame({"y": CREDIT.Balance, "x": CREDIT.Age, "g": ["1.1", "1.10", "2", "02"] * 100})
    codes.assign(note=["NA", "a", "A", "7"] * 100).to_csv("codes.csv", index=False)
    labels = strict(likreg("fit", "codes.csv", "y ~ 0 + factor(g)", "--ols", "--json")[1])["params"]
    assert [*labels][:4] == [f"factor(g)[{code}]" for code in ("02", "1.1", "1.10", "2")]
    record = strict(likreg("fit", "codes.csv", "y ~ . - note", "--cluster", "g", "--ols", "--json")[1])
    expected = lr.ols("y ~ x", codes).with_cov("cluster", by="g").se["x"]
    assert record["params"]["x"]["std_error"] == pytest.approx(expected)
    assert "both as values and as categories" in likreg("fit", "codes.csv", "y ~ g", "--cluster", "g", "--ols")[2]


def test_infinite_results_leave_the_output_valid(likreg, monkeypatch):
    results = pd.DataFrame({"estimate": [np.inf, -np.inf, np.nan], "conf_low": np.nan, "conf_high": 1.5})
    monkeypatch.setattr(lr.Fit, "table", lambda fit: results)
    monkeypatch.setattr(lr.Fit, "predict_interval", lambda fit, new, *_, **asked: results.set_axis(new.index))
    Path("new.csv").write_text("Limit\n1\n2\n5\n")
    words = ["fit", "credit.csv", "Balance ~ Limit", "--ols", "--predict", "new.csv"]
    record = strict(likreg(*words, "--json")[1])
    row = {"estimate": None, "conf_low": None, "conf_high": 1.5}
    assert record["predictions"] == [*record["params"].values()] == [row] * 3
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(likreg(*words)[1]))[results.columns], results)


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_closed_stream_is_a_message(likreg, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        status, _, err = likreg("fit", "-", FORMULA, "--ols")
    assert status == 1 and "is closed" in err


def test_a_pipe_without_a_reader_is_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "likreg", "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


def test_a_nonlinear_formula_takes_its_parameters_from_start(likreg):
    formulas, start = ["Rating ~ a * Limit^b", "a ~ Student"], {"a": 1, "b": 0.5}
    want = lr.ols(formulas, CREDIT, start=start)
    for words in (["--start", "a=1", "b=0.5"], ["--start", "a=1, b=.5"], ["--start", "a=1", "--start", "b=5e-1"]):
        record = strict(likreg("fit", "credit.csv", *formulas, *words, "--ols", "--json", "--predict", "credit.csv")[1])
        assert {label: row["estimate"] for label, row in record["params"].items()} == pytest.approx(dict(want.params))
        assert [row["estimate"] for row in record["predictions"]] == pytest.approx(list(want.predict()))
    assert "is a column" in likreg("fit", "credit.csv", FORMULA, "--start", "Limit=1")[2]
    assert likreg("fit", "credit.csv", *formulas, "--start", "a")[0] == 2
