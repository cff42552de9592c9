"""Columns, their order and their labels, against R's model.matrix (see formulas_in_r/make.R)."""

import json
import pickle
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likreg.design import contrasts as design
from likreg.sources.model_data import from_formulas

R = json.loads((Path(__file__).parent / "formulas_in_r/expected.json").read_text())
TRAIN, NEW = pd.DataFrame(R["train"]), pd.DataFrame(R["new"])


def matrix(rows):
    return rows.matrices[0].to_array()


def squeezed(label):
    return label.replace(" ", "").replace('"', "'")


@pytest.mark.parametrize("formula", R["cases"])
def test_columns_equal_r_on_training_and_new_rows(formula):
    want, data = R["cases"][formula], from_formulas([formula], TRAIN)
    assert [squeezed(term.label) for term in data.designs[0].terms] == list(map(squeezed, want["terms"]))
    np.testing.assert_allclose(TRAIN.y @ matrix(data.source.rows), want["train"], rtol=1e-9, atol=1e-12)
    restored = pickle.loads(pickle.dumps(data))
    np.testing.assert_allclose(NEW.y @ matrix(restored.encoder.new_rows(NEW)[0]), want["new"], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(matrix(data.encoder.new_rows(data.frame())[0]), matrix(data.source.rows))


@pytest.mark.parametrize("formula", ["y ~ x + a*c + z", "y ~ 0 + a:b:c + x:c", "y ~ factor(tied)*b*t"])
def test_codes_stand_for_the_same_columns_as_dummies(formula, monkeypatch):
    dense = from_formulas([formula], TRAIN).source.rows
    monkeypatch.setattr(design, "_COMPACT_CELLS", 0)
    compact = from_formulas([formula], TRAIN).source.rows
    assert compact.matrices[0].indicators and not dense.matrices[0].indicators
    np.testing.assert_array_equal(matrix(compact), matrix(dense))


def test_large_data_is_column_major_with_wide_factors_as_codes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": 0.0, "x": rng.normal(size=50_000), "g": rng.integers(40, size=50_000)})
    table.loc[49_000, "x"] = np.nan
    data = from_formulas(["y ~ factor(g) + x"], table)
    built, kept = data.source.rows.matrices[0], table.dropna()
    assert built.dense.flags.f_contiguous and built.indicators[0].codes.dtype == np.int32
    coef = rng.normal(size=41)
    np.testing.assert_allclose(built.times(coef), coef[0] + np.r_[0, coef[1:40]][kept.g] + coef[40] * kept.x)


def test_labels_terms_and_variables():
    first = from_formulas(["y ~ b:x + I(z ** 2) + factor(tied > 2) + poly(x, 2) + t + offset(z)"], TRAIN).designs[0]
    assert first.labels == (
        *("Intercept", "I(z ** 2)", "factor(tied > 2)[T.True]", "poly(x, 2)[1]", "poly(x, 2)[2]", "t[T.True]"),
        *("b[u]:x", "b[v]:x"),
    )
    assert first.terms[-1][:3] == ("b:x", slice(6, 8), {"b", "x"})
    assert (first.intercept, first.has_offset) == (0, True)
    assert first.variables == {"z": None, "tied": None, "x": None, "t": (False, True), "b": ("u", "v")}


def test_a_family_with_its_own_intercept_gets_contrasts():
    for formula in ("y ~ a + x", "y ~ 0 + a + x"):
        first, second = from_formulas([formula, "s ~ b"], TRAIN, intercept=False).designs
        assert (first.labels, first.intercept) == (("a[T.q]", "a[T.r]", "x"), None)
        assert second.labels == ("Intercept", "b[T.v]")
    assert matrix(from_formulas(["y ~ 1"], TRAIN, intercept=False).source.rows).shape == (40, 0)


STATEFUL = "scale(y) ~ scale(x) + poly(z, 3) + ns(year, 3) + bs(x, df=5) + I(z - median(z)/sd(z) + mean(x)) + c"


@given(st.lists(st.integers(0, 4), min_size=20, max_size=20))
def test_frequency_weights_are_repeated_rows(counts):
    counts = np.array(counts + [1] * 20)
    weighted = from_formulas([STATEFUL], TRAIN, freq_weights=counts)
    repeated = from_formulas([STATEFUL], TRAIN.loc[TRAIN.index.repeat(counts)])
    rows, again = weighted.source.rows, counts[counts > 0]
    assert weighted.nobs == repeated.nobs == rows.freq.sum()
    np.testing.assert_allclose(matrix(rows).repeat(again, axis=0), matrix(repeated.source.rows), atol=1e-12)
    np.testing.assert_allclose(rows.y.repeat(again), repeated.source.rows.y, atol=1e-12)


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=9))
def test_quantiles_are_exact_at_any_magnitude(values):
    got = matrix(from_formulas(["y ~ 0 + median(x)"], {"y": values, "x": values}).source.rows)
    np.testing.assert_allclose(got, np.median(values), rtol=0, atol=1e-15 * np.abs(np.sort(values)).max())
    if len(values) % 2:
        assert got[0, 0] == np.median(values)


def test_learnt_constants_come_from_training():
    data = from_formulas(["y ~ I(center(x)*center(x)) + I(x/sd(x)) + C(x > median(x)) + poly(scale(z), 2)"], TRAIN)
    x = TRAIN.x
    want = np.column_stack([(x - x.mean()) ** 2, x / x.std(), x > x.median()])
    np.testing.assert_allclose(matrix(data.source.rows)[:, 1:4], want)
    np.testing.assert_allclose(matrix(data.encoder.new_rows(TRAIN.head(1))[0]), matrix(data.source.rows)[:1])


@pytest.mark.parametrize(
    "term", ["scale(x)", "median(x)", "poly(x, 3)", "poly(x, 2, raw=TRUE)", "bs(x, 5)", "ns(x, 3)"]
)
def test_a_learnt_transform_survives_json(term):
    (transform,) = from_formulas([f"y ~ {term}"], TRAIN).encoder.state.values()
    fields = json.loads(json.dumps(asdict(transform), default=np.ndarray.tolist))
    x = np.linspace(-5, 5, 9)
    np.testing.assert_array_equal(type(transform)(**fields)(x), transform(x))
