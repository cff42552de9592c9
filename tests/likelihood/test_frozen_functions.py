"""A user's function is what it was when the fit began: a refit sees every change, and a finished fit sees none."""

import functools
import pickle
import subprocess
import sys
import threading
import types
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likreg as lr
from likreg.tracing import program
from likreg.tracing.snapshot import snapshot

Y = np.random.default_rng(0).normal(3, 2, 50)
SHIFT = 0.0
TABLE = np.zeros(2)
PRIOR = stats.norm(0.0)
settings = types.ModuleType("settings")
settings.shift = 0.0


@jax.jit
def jitted(x):
    return x + SHIFT


@jax.jit
def from_table(x):
    return x + jnp.sum(TABLE * jnp.ones_like(x)[..., None], -1)


def step(x, _):
    return x + SHIFT, None


def with_attribute(x):
    return x + with_attribute.shift


with_attribute.shift = 0.0


class Base:
    shift = 0.0

    def __call__(self, x):
        return x + self.shift


@dataclass
class Derived(Base):
    name: str = "derived"

    def __call__(self, x):
        return super().__call__(x) + SHIFT


other = lr.family(m="real", cdf=lambda y, m: (y + SHIFT - m) / 1e3)(lambda y, m: -((y - m) ** 2))


def set_global(patch):
    patch.setitem(globals(), "SHIFT", 1.0)


def fill_table(patch):
    TABLE[0] = 1.0


HOLDERS = {
    "global": (lambda x: x + SHIFT, set_global),
    "jit": (jitted, set_global),
    "scan": (lambda x: jax.lax.scan(step, x, length=1)[0], set_global),
    "array under jit": (from_table, fill_table),
    "attribute": (with_attribute, lambda patch: patch.setattr(with_attribute, "shift", 1.0)),
    "scipy": (lambda x: x + PRIOR.mean(), lambda patch: patch.setitem(globals(), "PRIOR", stats.norm(1.0))),
    "module": (lambda x: x + settings.shift, lambda patch: patch.setattr(settings, "shift", 1.0)),
    "class": (Derived(), lambda patch: patch.setattr(Base, "shift", 1.0)),
    "method": (Derived().__call__, set_global),
    "partial": (functools.partial(lambda k, x: x + k * SHIFT, 1), set_global),
    "another family": (lambda x: other.cdf(x, m=0.0) * 1e3, set_global),
}


@pytest.fixture(autouse=True)
def clean_table():
    TABLE[:] = 0


@pytest.fixture
def compilations():
    seen = []

    def listener(event, *_, **__):
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listener)


def elsewhere(result):
    """Through pickle, into a process that has compiled nothing."""
    saved = pickle.dumps(result)
    program._kept.clear()
    return pickle.loads(saved)


def family_with(shifted):
    return lr.family(
        mu="real",
        mean=lambda mu: shifted(mu),
        cdf=lambda y, mu: stats.norm.cdf(y, shifted(mu)),
        sample=lambda rng, mu: rng.normal(shifted(mu)),
        discrete=False,
    )(lambda y, mu: -((y - shifted(mu)) ** 2) / 2)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_change_reaches_a_refit_and_no_finished_fit(holder, monkeypatch):
    shifted, change = HOLDERS[holder]
    family = family_with(shifted)

    def fits():
        return lr.fit("y ~ 1", {"y": Y}, family), lr.mle(lambda p, y: -((y - shifted(p["mu"])) ** 2) / 2, {"mu": 0}, Y)

    fits()  # the first use of a family changes its snapshot
    before = fits()
    change(monkeypatch)
    assert_allclose([fit.params.iloc[0] for fit in fits()], Y.mean() - 1)
    for regression, mle in (before, map(elsewhere, before)):
        assert_allclose([regression.predict().iloc[0], regression.predict(quantile=0.5).iloc[0]], Y.mean())
        assert abs(np.mean(regression.simulate(40, seed=1)) - Y.mean()) < 0.1
        for fit in (regression, mle):
            assert_allclose(fit.confint(method="profile").to_numpy().mean(), Y.mean(), rtol=1e-6)
        for data in (Y[:7], Y + 1):
            assert abs(mle._estimate.likelihood.with_data(data).score(np.array([data.mean()]))) < 1e-9


def test_replicates_combinators_and_workers_keep_the_fits_functions(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    family = lr.family(mu="real", logcdf=lambda y, mu: lr.dist.normal.logcdf(y, jitted(mu)), discrete=False)(
        lambda y, mu: lr.dist.normal.logpdf(y, jitted(mu))
    )
    table, tobit = pd.DataFrame({"y": np.maximum(Y, 1)}), lr.censored(family, left=1)

    def results(fit, lazy):
        study = lr.study({"ML": fit}, lambda rng: table.sample(40, random_state=rng), reps=3, seed=1)
        draws = [fit.bootstrap(5, method, seed=1).params for method in ("pairs", "parametric")]
        return np.concatenate([np.ravel(x) for x in (*draws, study.table()["mean"], lazy.with_cov("HC0").se)])

    def fits():
        return lr.fit("y ~ 1", table, tobit), lr.fit("y ~ 1", dd.from_pandas(table, 2), tobit)

    want, finished = results(*fits()), fits()
    set_global(monkeypatch)
    assert_allclose(results(*finished), want)
    assert_allclose(results(*elsewhere(finished)), want)


def test_a_pickle_carries_the_globals_into_another_process(monkeypatch, tmp_path):
    fit = lr.fit("y ~ 1", {"y": Y}, family_with(lambda x: jitted(x) + settings.shift))
    set_global(monkeypatch)
    (tmp_path / "fit").write_bytes(pickle.dumps(fit))
    code = "import pickle; f = pickle.load(open('fit', 'rb'))\n"
    code += "print(f.predict()[0], f.confint(method='profile').mean(axis=None))"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert_allclose([float(word) for word in done.stdout.split()], [Y.mean()] * 2, err_msg=done.stderr.decode())


def test_what_no_copy_can_hold_is_frozen_or_refused(monkeypatch):
    def loglik(p, y):
        import os

        return -((y - p["mu"] - float(os.environ["LIKREG_TEST_SHIFT"])) ** 2)

    monkeypatch.setenv("LIKREG_TEST_SHIFT", "2")
    fit = lr.mle(loglik, {"mu": 0}, Y)
    monkeypatch.setenv("LIKREG_TEST_SHIFT", "5")
    assert_allclose(fit.confint(method="profile").mean(axis=None), Y.mean() - 2)
    with pytest.raises(lr.LikregError, match="no longer computes"):
        elsewhere(fit)


@pytest.mark.parametrize("kind", ["jvp", "vjp", "callback"])
def test_a_changed_derivative_rule_is_seen(kind, monkeypatch):
    def half_square(x):
        return x * x / 2

    if kind == "vjp":
        half_square = jax.custom_vjp(half_square)
        half_square.defvjp(lambda x: (x * x / 2, x), lambda x, g: (g * x * (1 + SHIFT),))
    else:
        half_square = jax.custom_jvp(half_square)

        def factor():
            shape = jax.ShapeDtypeStruct((), jnp.int32)
            return 1 + SHIFT if kind == "jvp" else jax.pure_callback(lambda: np.int32(1 + SHIFT), shape)

        half_square.defjvp(lambda x, dx: (x[0] * x[0] / 2, dx[0] * x[0] * factor()))

    def fit():
        return lr.mle(lambda p, y: -half_square(y - p["mu"]), {"mu": Y.mean()}, Y)

    before = fit()
    set_global(monkeypatch)
    assert_allclose([fit().se.iloc[0], before.with_cov("opg").se.iloc[0]], [0.1, (50 * Y.var()) ** -0.5])


def test_a_refit_traces_once_and_compiles_nothing(compilations):
    calls = []

    def density(y, mu):
        calls.append(jnp.shape(y))
        return lr.dist.student_t.logpdf(y, jitted(mu), 2.0, 5.0)

    family = lr.family(mu="real", mean=lambda mu: 1 / 0)(density)
    for refit in (
        lambda: lr.fit("y ~ 1", {"y": Y}, family),
        lambda: lr.fit("y ~ 1", {"y": Y}, lr.family(mu="real")(density)),
        lambda: lr.mle(lambda p, y: density(y, p["mu"]), {"mu": 0}, Y),
    ):
        refit()
        calls.clear(), compilations.clear()
        refit()
        assert (len(calls), compilations) == (1, [])


def test_a_density_that_cannot_have_changed_is_not_traced_again(monkeypatch):
    family = lr.family(mu="real")(lambda y, mu: lr.dist.normal.logpdf(y, mu + SHIFT + TABLE[0], np.pi))
    for _ in range(2):
        lr.fit("y ~ 1", {"y": Y}, family)
    with monkeypatch.context() as patch:
        patch.setattr(jax, "make_jaxpr", None)
        assert_allclose(lr.fit("y ~ 1", {"y": Y}, family).coef, Y.mean())
    for shift, change in enumerate((fill_table, set_global), 1):
        change(monkeypatch)
        assert_allclose(lr.fit("y ~ 1", {"y": Y}, family).coef, Y.mean() - shift)


@pytest.mark.parametrize("way", ["open", "path", "numpy", "import", "getattr", "globals", "cache"])
def test_a_refit_sees_what_no_snapshot_holds(way, monkeypatch, tmp_path):
    path, name = tmp_path / "shift", str(tmp_path / "shift")

    def by_open():
        with open(name) as file:
            return file.read()

    def by_import():
        from os import environ

        return environ["LIKREG_TEST_SHIFT"]

    read = {
        "open": by_open,
        "path": lambda: path.read_text(),
        "numpy": lambda: np.loadtxt(name),
        "import": by_import,
        "getattr": lambda: getattr(settings, "shift", None),
        "globals": lambda: globals()["SHIFT"],
        "cache": functools.lru_cache(0)(lambda: SHIFT),
    }[way]
    family = lr.family(mu="real")(lambda y, mu: -((y - mu - float(read())) ** 2))
    for shift in (0.0, 0.0, 1.0):
        path.write_text(str(shift))
        monkeypatch.setenv("LIKREG_TEST_SHIFT", str(shift))
        monkeypatch.setattr(settings, "shift", shift)
        monkeypatch.setitem(globals(), "SHIFT", shift)
        assert_allclose(lr.fit("y ~ 1", {"y": Y}, family).coef, Y.mean() - shift)


def test_replicates_and_built_in_families_are_neither_copied_nor_traced(monkeypatch):
    table = {"y": Y}
    fit = lr.fit("y ~ 1", table, family_with(jitted))
    mle = lr.mle(lambda p, d: -((d["y"] - p["mu"]) ** 2), {"mu": 0}, table)
    lr.fit("y ~ 1", table, lr.censored("normal", left=0))
    monkeypatch.setattr(jax, "make_jaxpr", None)
    monkeypatch.setattr("likreg.tracing.snapshot._Copier", None)
    lr.fit("y ~ 1", table, lr.censored("normal", left=0))
    for each in (fit, mle):
        assert abs(each._estimate.likelihood.with_data({"y": Y + 1}).score(each._estimate.theta)) > 1


def test_a_frozen_family_is_still_the_same_family():
    family, table = family_with(jitted), {"y": Y, "x": np.arange(50.0)}
    small, large = lr.fit("y ~ 1", table, family), elsewhere(lr.fit("y ~ x", table, family))
    assert small._estimate.likelihood.family == large._estimate.likelihood.family == family
    assert lr.lr_test(small, large).statistic == pytest.approx(2 * (large.loglik - small.loglik))


def test_fits_on_either_side_of_a_change_are_not_taken_for_nested(monkeypatch):
    family = lr.family(mu="real")(lambda y, mu: lr.dist.student_t.logpdf(y, mu, 2.0, 30 - 27 * SHIFT))
    table = {"y": Y, "x": np.arange(50.0)}
    small = lr.fit("y ~ 1", table, family)
    set_global(monkeypatch)
    with pytest.raises(lr.LikregError, match="nested"):
        lr.lr_test(small, lr.fit("y ~ x", table, family))


def test_a_deviance_follows_its_own_variance():
    def fit(power):
        options = {"glm": True, "dispersion": "s", "mean": lambda mu: mu, "variance": lambda s: s**power}
        family = lr.family(mu="real", s="positive", **options)(lambda y, mu, s: lr.dist.normal.logpdf(y, mu, s))
        return lr.fit("y ~ 1", {"y": Y}, family)

    assert_allclose([fit(1).deviance, fit(2).deviance], [50 * Y.std(), 50 * Y.var()])


def test_a_snapshot_keeps_cycles_and_shares_what_cannot_be_copied():
    lock, state = threading.Lock(), {"depth": 3}

    def recurse(k=0):
        return (k, lock) if k == state["depth"] else recurse(k + 1)

    copy = snapshot(recurse)
    state["depth"] = 5
    assert copy() == (3, lock)
