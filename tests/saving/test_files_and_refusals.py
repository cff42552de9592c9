"""What is refused: damaged files, newer formats, other families, and what needs rows. And what a file may hold."""

import copy
import datetime
import decimal
import json
import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from saved_kinds import DATA, OWN, gumbel, new_rows

import likreg as lr
from likreg.saving import file

KEPT = Path(__file__).parent / "format-1"
FIT = lr.ols("y ~ x + f", DATA)


@pytest.fixture
def path(tmp_path):
    FIT.save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: "y,x\n1,2\n", "not JSON"),
        (lambda text: '{"params": {}}', "no format number"),
        (lambda text: text[: len(text) // 2], "damaged: it is not valid JSON"),
        (lambda text: '{"a":' * 100_000, "damaged"),
        (lambda text: text.replace('"used": 120', '"used": 121'), "checksum"),
        (lambda text: text.replace('"b", "c"', '"c", "b"'), "checksum"),
        (lambda text: text.replace('"sha256"', '"sha"'), "checksum"),
        (lambda text: text.replace('"likreg_format": 1', '"likreg_format": 99'), "format 99.*Upgrade"),
    ],
)
def test_a_changed_file(path, change, message):
    path.write_text(change(path.read_text()))
    with pytest.raises(lr.DataError, match=message):
        lr.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_layout_and_encoding_are_free(path, encoding):
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True), encoding, newline="\r\n")
    assert str(lr.load(path)) == str(FIT)


def rewritten(document, path):
    document = {key: value for key, value in document.items() if key != "sha256"}
    path.write_text(json.dumps(document | {"sha256": file.checksum(document)}))
    return path


@pytest.mark.parametrize("kind", ["transforms", "linear_mixed", "absorbed"])
def test_a_missing_section_or_key_is_damage_even_under_a_true_checksum(kind, tmp_path):
    document = json.loads((KEPT / f"{kind}.json").read_text())
    want = str(lr.load(KEPT / f"{kind}.json"))
    for name, section in document.items():
        for key in section if isinstance(section, dict) else ():
            changed = copy.deepcopy(document)
            del changed[name][key]
            try:
                loaded = lr.load(rewritten(changed, tmp_path / "model.json"))
            except lr.DataError as error:
                assert "is damaged" in str(error)
            else:  # the key is only there for readers
                assert str(loaded) == want and np.isfinite(loaded.predict_interval(new_rows())).all(axis=None)


def test_a_formula_in_a_file_is_not_run(path):
    document = json.loads(path.read_text())
    document["design"]["formulas"] = ["y ~ print('run')"]
    with pytest.raises(lr.DataError, match="cannot call 'print'"):
        lr.load(rewritten(document, path))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space.*model.json"):
        lr.ols("y ~ z", DATA).save(path)
    with pytest.raises(lr.LikregError, match=r"level \(0, 1\).*cannot be saved"):
        lr.ols("y ~ p", DATA.assign(p=pd.Categorical.from_codes(DATA.even - 1, pd.Index([(0, 1), 2])))).save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


def test_a_save_keeps_a_link_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link.json")).symlink_to(path)
    lr.ols("y ~ z", DATA).save(link)
    assert link.is_symlink() and lr.load(path).formula == "y ~ z" and path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(lr.DataError, match="not a file"):
        FIT.save(path.parent)


def test_a_file_holds_no_rows(path):
    many = pd.concat([DATA] * 50, ignore_index=True).assign(secret=1.0)
    lr.ols("y ~ x + f", many, weights=many.z.to_numpy()).with_cov("cluster", by=np.arange(6000)).save(path)
    assert len(text := path.read_text()) < 4000
    assert "secret" not in text and not any(repr(value)[:12] in text for value in [*DATA.y, *DATA.x, *DATA.z])


@pytest.mark.parametrize(
    "levels",
    [
        ['é"\\', "名", "NA"],
        [0.1, np.inf, 2],
        [2**62, 2**62 + 1, 2**62 + 2],
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        pd.to_timedelta([1, 2, 3], "h"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        [decimal.Decimal(text) for text in ("0.1", "0.25", "3")],
        pd.period_range("2020", periods=3, freq="Q"),
        pd.IntervalIndex.from_breaks([-np.inf, 0, 1.5, 2]),
    ],
    ids=range(9),
)
def test_levels_of_any_kind(levels, path):
    levels = pd.Index(levels, dtype=object) if isinstance(levels, list) else levels
    table = DATA.assign(v=pd.Categorical.from_codes(np.arange(120) % 3, levels))
    for formula in ["y ~ x | factor(v)", "y ~ v"]:
        (fit := lr.ols(formula, table)).save(path)
        pd.testing.assert_series_equal(lr.load(path).predict(table), fit.predict(table))


def test_a_dask_fit_predicts_lazily(path):
    dd = pytest.importorskip("dask.dataframe")
    lr.ols("y ~ x + f", table := dd.from_pandas(DATA[["y", "x", "f"]], npartitions=2)).save(path)
    np.testing.assert_allclose(lr.load(path).predict(table).compute(), FIT.predict())


def other_gumbel(sign=1, **options):
    @lr.family(**{"mu": "real", "scale": "positive", "mean": lambda mu, scale: mu + np.euler_gamma * scale} | options)
    def again(y, mu, scale):
        return -jnp.log(scale) + sign * (mu - y) / scale - jnp.exp(sign * (mu - y) / scale)

    return again


def test_a_family_may_be_written_again():
    assert lr.load(KEPT / "own_family.json", other_gumbel()).aic == lr.load(KEPT / "own_family.json", gumbel).aic


@pytest.mark.parametrize(
    ("kind", "family", "message"),
    [
        ("own_family", None, "pass it as fit had it"),
        ("own_family", "normal", r"parameters are mu in \(-inf, inf\), sigma"),
        ("own_family", other_gumbel(-1), "its log-density is"),
        ("own_family", other_gumbel(mean=lambda mu: mu), "its mean is"),
        ("own_family", other_gumbel(mean=None), "has no mean"),
        ("own_family", other_gumbel(scale=(1, None)), r"scale in \(1, inf\)"),
        ("own_censored", lr.censored(OWN["own_censored"], right=1), "its log-density is"),
        ("glm", gumbel, "built-in family poisson"),
        ("mle", gumbel, "has no family"),
    ],
)
def test_another_family(kind, family, message):
    with pytest.raises(lr.DataError, match=message):
        lr.load(KEPT / f"{kind}.json", family=family)


@pytest.mark.parametrize("kind", ["glm", "poisson_mixed", "absorbed_glm", "nonlinear"])
def test_what_needs_rows_says_so(kind):
    loaded = lr.load(KEPT / f"{kind}.json")
    methods = [
        getattr(loaded, name) for name in ["predict", "residuals", "effects", "bootstrap", "simulate", "plot", "update"]
    ]
    for needs_rows in [*methods, lambda: loaded.with_cov("HC0"), lambda: loaded.with_cov("default").confint("profile")]:
        with pytest.raises(lr.LikregError, match="a loaded model has none"):
            needs_rows()


@pytest.mark.filterwarnings("ignore:The maximum is on the boundary")
def test_a_column_far_from_zero_loses_nothing(path):
    table = DATA.assign(stamp=1.7e9 + 1000 * DATA.z)
    for fit in (lr.ols("y ~ poly(year, 3, raw=TRUE) + stamp", table), lr.fit("y ~ stamp + (stamp | g)", table)):
        fit.save(path)
        pd.testing.assert_frame_equal(lr.load(path).table(), fit.table(), rtol=1e-9)
        np.testing.assert_allclose(lr.load(path).predict_interval(table), fit.predict_interval(table), atol=1e-6)


def test_a_loaded_linear_model_has_every_test(path):
    loaded = lr.load(path)
    pd.testing.assert_frame_equal(loaded.anova(), FIT.anova())
    pd.testing.assert_frame_equal(loaded.confint("profile"), FIT.confint("profile"))
    assert "not known to be of the same observations" in str(lr.compare([loaded, FIT]))
