"""`likreg fit --save`, and then `likreg predict`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_command_line import CREDIT, FORMULA, likreg  # noqa: F401

import likreg as lr


@pytest.fixture
def run(likreg):  # noqa: F811
    return likreg


def test_a_saved_model_predicts_as_the_fit_did(run):
    options = ["credit.csv", "Balance ~ ns(Limit, 3) + Student + factor(Cards)", "--ols", "--cov", "HC1"]
    status, summary, _ = run("fit", *options, "--save", "model.json")
    assert status == 0
    assert summary.strip() == str(lr.load("model.json")).strip()
    assert run("predict", "model.json", "credit.csv") == run("fit", *options, "--predict", "credit.csv")


def test_intervals_levels_and_json(run):
    (fit := lr.ols(FORMULA, CREDIT, weights="Cards")).save("model.json")
    out = run("predict", "model.json", "credit.csv", "--interval", "prediction", "--level", "0.8", "--json")[1]
    np.testing.assert_allclose(
        pd.DataFrame(json.loads(out)["predictions"]), fit.predict_interval(CREDIT, "prediction", 0.8)
    )


def test_cells_are_read_as_the_fitted_columns_were(run):
    table = pd.DataFrame({"y": [1.0, 2, 4, 3, 7], "code": ["01", "02", "A", "01", "A"]})
    table["day"] = pd.to_datetime("2024-01-01") + pd.to_timedelta([0, 3, 5, 9, 20], "D")
    (fit := lr.ols("y ~ factor(code) + day", table)).save("model.json")
    Path("new.csv").write_text("Day;Code\n21.01.2024;02\n")
    found = pd.read_csv(io.StringIO(run("predict", "model.json", "new.csv")[1]))
    np.testing.assert_allclose(found.estimate, fit.predict(table.tail(1).assign(code="02")))
    Path("new.csv").write_text("day,code\n45312,02\n")
    assert "held dates when it was fitted" in run("predict", "model.json", "new.csv")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", "credit.csv", "model.json"], "credit.csv is not a model saved by likreg"),
        (["predict", "absent.json", "credit.csv"], "absent.json: No such file"),
        (["predict", "model.json", "other.csv"], "Student"),
        (["predict", "matrix.json", "other.csv"], "columns have no names"),
        (["fit", "credit.csv", FORMULA, "--ols", "--save", "./credit.csv"], "would overwrite the data"),
        (["fit", "credit.csv", FORMULA, "--ols", "--save", "absent/model.json"], "absent/model.json: No such file"),
    ],
)
def test_failures_are_a_sentence(run, words, message):
    lr.ols(FORMULA, CREDIT).save("model.json")
    lr.ols(CREDIT[["Limit", "Age"]].to_numpy(), CREDIT.Balance).save("matrix.json")
    Path("other.csv").write_text("Limit,Age\n1,2\n")
    status, out, err = run(*words)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
