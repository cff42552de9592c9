"""A loaded fit answers as the original did: one saved just now, and one saved by each earlier format's release."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from saved_kinds import KINDS, OWN, answers, fitted

import likreg as lr
from likreg.saving.file import FORMAT

KEPT = sorted(Path(__file__).parent.glob("format-*/*.json"))


def assert_same(got, want):
    assert got.keys() >= want.keys()
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-6, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_file_gives_the_answers_of_its_fit(path):
    loaded = lr.load(path, family=OWN.get(path.stem))
    assert_same(answers(loaded, path.stem), json.loads((path.parent / "answers" / path.name).read_text()))


def test_each_kind_has_a_kept_file():
    assert {path.stem for path in KEPT if path.parent.name == f"format-{FORMAT}"} == set(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_round_trip(kind, tmp_path):
    fit, first, second = fitted(kind), tmp_path / "first.json", tmp_path / "second.json"
    fit.save(first)
    loaded = lr.load(first, family=OWN.get(kind))
    assert isinstance(loaded, lr.Fit)
    assert str(loaded) == str(fit)
    assert_same(answers(loaded, kind), answers(fit, kind))
    pickle.loads(pickle.dumps(loaded)).save(second)
    assert second.read_text() == first.read_text()
