"""device= runs the same engine on JAX arrays. A CPU device stands in for a GPU."""

import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import likreg as lr
from likreg.design.matrix import Indicator, Matrix
from likreg.likelihood.autodiff.kernel import kernel_for
from likreg.numerics.arrays import float64

CREDIT = lr.datasets.credit()
CPU = jax.devices("cpu")[0]
MODELS = {
    "linear": ("Balance ~ Limit + Rating + Student", {"weights": "Cards"}),
    "poisson": ("Cards ~ Age + offset(log(Education))", {"family": "poisson", "freq_weights": "Cards"}),
    "two formulas": (["Balance ~ Limit", "sigma ~ Limit"], {}),
    "firth": ("Student ~ Income", {"family": "binomial", "firth": True}),
    "multinomial": ("Ethnicity ~ Income", {"family": "multinomial"}),
    "walls": ("Cards ~ Age", {"family": "poisson", "link": "identity"}),
}


def on_both(formula, data, **options):
    return lr.fit(formula, data, **options), lr.fit(formula, data, device=CPU, **options)


def assert_agree(fits, member):
    host, device = map(member, fits)
    assert not isinstance(device, jax.Array) and np.asarray(device).dtype == np.float64
    np.testing.assert_allclose(device, host, rtol=1e-7, atol=1e-10)
    assert np.isfinite(np.asarray(host)).any()


@pytest.mark.parametrize("name", MODELS)
def test_fits(name):
    formula, options = MODELS[name]
    fits = on_both(formula, CREDIT, **options)
    assert repr(fits[0]) == repr(fits[1])
    assert_agree(fits, lambda fit: fit.table())
    assert_agree(fits, lambda fit: fit.predict())


@pytest.mark.parametrize("name", ["linear", "poisson"])
def test_inference(name):
    formula, options = MODELS[name]
    fits = on_both(formula, CREDIT, **options)
    for kind in ("expected", "opg", "HC3"):
        assert_agree(fits, lambda fit, kind=kind: fit.with_cov(kind).se)
    assert_agree(fits, lambda fit: fit.with_cov("cluster", by="Age").se)
    assert_agree(fits, lambda fit: fit.with_cov("HAC", lags=2).se)
    assert_agree(fits, lambda fit: fit.confint(method="profile"))
    assert_agree(fits, lambda fit: fit.anova())
    assert_agree(fits, lambda fit: fit.test("Intercept = 0", method="score").statistic)
    assert_agree(fits, lambda fit: fit.effects())
    assert_agree(fits, lambda fit: fit.residuals("studentized"))
    assert_agree(fits, lambda fit: fit.influence())
    assert_agree(fits, lambda fit: pickle.loads(pickle.dumps(fit)).with_cov("HC0").se)


def test_studies():
    fits = on_both("Cards ~ Age", CREDIT, family="poisson")
    assert_agree(fits, lambda fit: fit.bootstrap(20, seed=1).params)
    assert_agree(
        fits, lambda fit: lr.study({"ml": fit}, fit.simulate(20, seed=1), truth={"Age": 0}).table().astype(float)
    )


def test_many_blocks_and_a_compact_factor():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=60_000), "g": rng.integers(25, size=60_000)})
    fits = on_both("y ~ x + factor(g)", d.assign(y=rng.poisson(np.exp(d.x / 3))), family="poisson")
    assert_agree(fits, lambda fit: fit.with_cov("HC1").table())
    blocks = fits[1]._estimate.likelihood.source.blocks
    assert len(blocks) > 1 and blocks[0].matrices[0].indicators
    for array in (blocks[0].y, blocks[-2].matrices[0].dense):
        assert (array.device, array.dtype) == (CPU, np.float64)


def test_a_new_row_count_compiles_nothing(caplog):
    lr.fit("Cards ~ Age", CREDIT, "poisson", device=CPU)
    with jax.log_compiles():
        lr.fit("Cards ~ Age", CREDIT[:377], "poisson", device=CPU)
    assert "Compiling" not in caplog.text


def test_numbers_by_a_compact_factor_are_summed_where_they_are():
    rng = np.random.default_rng(0)
    codes, values, weights = rng.integers(5, size=50), rng.normal(size=50), rng.random(50)
    host = Matrix(rng.normal(size=(50, 2)), (Indicator(codes, 1, 4), Indicator(codes, 6, 4, values)))
    with float64():
        found = Matrix(jax.device_put(host.dense), host.indicators).gram(jax.device_put(weights))
    np.testing.assert_allclose(found, host.to_array().T * weights @ host.to_array(), atol=1e-12)


def test_a_sample_is_not_padded_to_a_long_block():
    kernel = kernel_for(lr.families.poisson, (True,), (), 1 << 20)
    assert kernel.for_rows(8192).size == 12288 and kernel.for_rows(500_000) is kernel
    np.testing.assert_allclose(kernel(np.array([3.0]), [np.zeros(1)], {})[1], [[2.0]])


def test_separation_is_found():
    with pytest.raises(lr.SeparationError):
        lr.fit("I(Limit > 5000) ~ Limit", CREDIT, "binomial", device="cpu")


def test_an_unknown_device():
    with pytest.raises(lr.DataError, match="'cpu', 'gpu'"):
        lr.fit("Balance ~ Limit", CREDIT, device="cuda")


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is an accelerator")
def test_no_gpu():
    with pytest.raises(lr.DataError, match="finds no GPU"):
        lr.fit("Balance ~ Limit", CREDIT, device="gpu")


def test_work_stays_off_the_default_device_unless_it_is_asked_for():
    code = """if True:
        import inspect, jax, jax.numpy as jnp, numpy as np
        from jax._src import compiler
        import likreg as lr

        other, used, compile_for = jax.devices("cpu")[1], set(), compiler.compile_or_get_cached
        jax.config.update("jax_default_device", other)

        def recorded(*args, **kwargs):
            devices = inspect.signature(compile_for).bind(*args, **kwargs).arguments["executable_devices"]
            used.update(device.id for device in devices)
            return compile_for(*args, **kwargs)

        compiler.compile_or_get_cached = recorded
        table = {"y": np.arange(30) % 4, "x": np.arange(30.0)}
        fit = lr.fit("y ~ x", table, "poisson")
        fit.derive(lambda p: jnp.exp(p["x"])), fit.bootstrap(20, seed=1), lr.dist.normal.logpdf(0.0, 0.0, 1.0)
        lr.mle(lambda p, y: -((y - p["a"]) ** 2), {"a": 0.0}, table["x"]).with_cov("HC0")
        assert used == {0}, used
        assert jax.config.jax_default_device is other and not jax.config.jax_enable_x64
        lr.fit("y ~ x", table, "poisson", device=other)
        assert used == {0, 1}, used"""
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
