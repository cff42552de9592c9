"""Results are pickled, and work in other processes."""

import pickle
import re
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import likreg as lr

CREDIT = lr.datasets.credit()
FORMULA = "Balance ~ Limit + Student"


def fits_of_every_kind():
    @lr.family(mu="real", scale="positive")
    def gumbel(y, mu, scale):
        z = (y - mu) / scale
        return -z - jnp.exp(-z) - jnp.log(scale)

    with jax.enable_x64(True):
        exposure = jnp.asarray(1 / 3)
    return [
        lr.ols(FORMULA, CREDIT).with_cov("cluster", by="Age"),
        lr.fit("Ethnicity ~ ns(Age, 2)", CREDIT, "multinomial"),
        lr.fit("Student ~ Income", CREDIT, "binomial", firth=True),
        lr.fit(FORMULA, CREDIT, lr.censored("normal", left=0), fixed={"sigma": 200}),
        lr.fit([FORMULA, "scale ~ Student"], CREDIT, gumbel),
        lr.mle(lambda p, y: lr.dist.poisson.logpdf(y, jnp.exp(p["a"]) * exposure), {"a": 0.0}, CREDIT.Cards),
    ]


def test_fits_of_every_kind_work_in_a_new_process():
    fits = fits_of_every_kind()
    code = """if True:
        import pickle, sys
        fits = pickle.load(sys.stdin.buffer)
        import jax
        assert not jax.config.jax_enable_x64
        pickle.dump([(fit, fit.with_cov("opg").table()) for fit in fits], sys.stdout.buffer)"""
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(fits), stdout=subprocess.PIPE, check=True)
    for fit, (back, table) in zip(fits, pickle.loads(done.stdout), strict=True):
        assert repr(back) == repr(fit) and table.std_error.notna().all()
        pd.testing.assert_frame_equal(table, fit.with_cov("opg").table(), rtol=1e-11)


def test_a_script_s_family_in_a_spawned_worker(tmp_path):
    script = """
import multiprocessing, pickle, sys
import likreg as lr

@lr.family(mu="positive")
def counts(y, mu):
    return lr.dist.poisson.logpdf(y, mu)

def fitted(formula):
    return lr.fit(formula, lr.datasets.credit(), counts)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pickle.dump(pool.apply(fitted, ["Cards ~ Age"]), sys.stdout.buffer)
"""
    (tmp_path / "script.py").write_text(script)
    fit = pickle.loads(
        subprocess.run([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, check=True).stdout
    )
    want = lr.fit("Cards ~ Age", CREDIT, "poisson")
    np.testing.assert_allclose(fit.with_cov("HC0").se, want.with_cov("HC0").se, equal_nan=False)


def test_a_bootstrap_pickles():
    boot = lr.fit("Cards ~ Age", CREDIT, "poisson").bootstrap(200, by="Education", seed=1)
    ends = pickle.loads(pickle.dumps(boot)).confint(method="bca")
    pd.testing.assert_frame_equal(ends, boot.confint(method="bca"))
    assert (ends.conf_low < ends.conf_high).all()


def test_another_version_is_refused(monkeypatch):
    saved = pickle.dumps(lr.ols(FORMULA, CREDIT))
    monkeypatch.setattr(lr, "__version__", "99.0")
    with pytest.raises(lr.LikregError, match="cannot be loaded by likreg 99.0"):
        pickle.loads(saved)


@pytest.mark.parametrize("name", ["fit", "bootstrap", "best_subset", "mle_vs_ols", "sklearn_builtin", "sklearn_custom"])
def test_a_pickle_of_an_earlier_release_names_both_versions(name):
    """These were made by released/make_pickles.py. A module or class that they name must stay where it is."""
    with tarfile.open(Path(__file__).parent / "released" / "0.2.0.tar.xz") as archive:
        saved = archive.extractfile(name).read()
    with pytest.raises(lr.LikregError, match=rf"by likreg 0\.2\.0 on .* by likreg {re.escape(lr.__version__)} on"):
        pickle.loads(saved)


def test_what_cannot_be_pickled_is_named():
    with pytest.raises(lr.LikregError, match="lock"):
        pickle.dumps(lr.ols(FORMULA, CREDIT.set_axis([threading.Lock()] * 400)))
