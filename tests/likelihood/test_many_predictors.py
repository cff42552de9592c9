"""Families with many predictors take another route to the same derivatives."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special

import likreg as lr
from likreg.likelihood.autodiff.kernel import Kernel, kernel_for
from likreg.likelihood.regression.build import model_of


def table(levels, n=700):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "w": rng.integers(1, 4, n)})
    return rows.assign(y=pd.qcut(rows.x + rng.logistic(size=n), levels, labels=False), g=rng.integers(5, size=n))


def test_a_multinomial_has_the_textbook_score_and_information():
    rows = table(34)
    fit = lr.fit("y ~ x", rows, "multinomial", freq_weights="w")
    X = np.column_stack([np.ones(len(rows)), rows.x])
    p = special.softmax(np.pad(X @ fit.coef.to_numpy().reshape(-1, 2).T, [(0, 0), (1, 0)]), axis=1)[:, 1:]
    residuals = (rows.y.to_numpy()[:, None] == np.arange(1, 34)) - p
    np.testing.assert_allclose((residuals.T * rows.w.to_numpy()) @ X, 0, atol=1e-7)
    weights = p[:, :, None] * (np.eye(33) - p[:, None, :])
    information = np.einsum("i,ijk,ia,ib->jakb", rows.w, weights, X, X, optimize=True).reshape(66, 66)
    np.testing.assert_allclose(fit.se, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-7)


@pytest.mark.parametrize("formulas", [["y ~ x + z"], ["y ~ x", "cut4 ~ z"]])
def test_summed_derivatives_are_those_of_forward_mode(formulas):
    model = model_of(formulas, table(11, 300), lr.families.ordinal, freq_weights="w")
    theta, forward = model.start() + 0.01, Kernel(*model.kernel.signature)
    assert model.kernel.sums_constants
    found, wanted = model.evaluate(theta), model.assemble(theta, lambda rows, etas: forward(rows.y, etas, {}))
    for own, other in zip(found[:3], wanted[:3], strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(model.score(theta), wanted.score, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(model.rows().counts @ model.row_scores(theta), wanted.score, atol=1e-9)


def test_a_nearly_certain_level_keeps_its_derivatives():
    kernel = kernel_for(lr.families.multinomial.for_levels(range(34)), (True,) * 33, (), 512)
    etas = np.zeros((33, 2))
    etas[4] = 60, 600
    _, gradient, hessian = kernel(np.full(2, 5.0), list(etas), {})
    against = np.array([float(33 / (33 + mpmath.exp(eta))) for eta in etas[4]])
    np.testing.assert_allclose([gradient[4], -hessian[4, 4], 33 * hessian[4, 0]], [against] * 3, rtol=1e-12)


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_the_tails_of_an_ordinal_keep_their_digits(link):
    family = lr.families.ordinal.with_link(link).for_levels(range(11))
    kernel = kernel_for(family, (True,) + (False,) * 10, (), 512)
    y, eta = (grid.ravel() for grid in np.meshgrid([0.0, 4, 10], [-600.0, -40, -5, 0.3, 5, 40, 600]))
    etas = [eta, *np.linspace(-2, 2, 10)]
    (value, gradient, hessian), sums = Kernel(*kernel.signature)(y, etas, {}), kernel.summed(y, etas, {}, 1.0, 2)
    np.testing.assert_allclose([sums.value, sums.slopes[0]], [value, gradient[0]], rtol=1e-10)
    # Far out, a row's terms nearly cancel, so each is judged beside the largest.
    assert (np.abs(sums.bends[:, 0] - hessian[:, 0]) <= 1e-9 * np.abs(hessian).max(axis=(0, 1))).all()


def masked_nan(y, mean):
    return jnp.where(y > 0, jnp.sqrt(y * jnp.exp(2 * mean)) / jnp.sqrt(y), jnp.exp(mean))


def looped(y, mean):
    return jax.lax.while_loop(lambda state: state[0] < 2, lambda s: (s[0] + 1, s[1] * s[1]), (0, jnp.exp(mean / 4)))[1]


@pytest.mark.parametrize("exp", [masked_nan, looped])
def test_a_density_that_reverse_mode_cannot_take_is_still_fitted(exp):
    names = [f"shift{k}" for k in range(9)]

    @lr.family(eta="real", **dict.fromkeys(names, "real"))
    def shifted_poisson(y, eta, *, group, **shifts):
        mean = eta + lr.dist.categorical.choose(group - 1, *(shifts[name] for name in names))
        return y * mean - exp(y, mean)

    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"y": rng.poisson(2, 200), "x": rng.normal(size=200), "group": np.arange(200) % 10})
    model = model_of("y ~ x", rows, shifted_poisson)
    theta = np.linspace(0, 0.1, 11)
    design = np.column_stack([model.predictors.each[0].columns(model.rows()), np.eye(10)[rows.group][:, 1:]])
    found, rate = model.evaluate(theta), np.exp(design @ theta)
    np.testing.assert_allclose(found.score, design.T @ (rows.y - rate), atol=1e-9)
    np.testing.assert_allclose(found.information, design.T * rate @ design, atol=1e-9)


def test_effects_with_many_levels_have_the_delta_method_s_errors():
    rows = table(10, 300)
    fit = lr.fit("y ~ x", rows, "ordinal")

    def effects(theta):
        z = theta[1:] - theta[0] * rows.x.to_numpy()[:, None]
        return -theta[0] * np.diff(np.pad(special.expit(z) * special.expit(-z), [(0, 0), (1, 1)])).mean(axis=0)

    theta = fit.params.to_numpy()
    slopes = np.array([effects(theta + h) - effects(theta - h) for h in 1e-5 * np.eye(10)]).T / 2e-5
    found = fit.effects()
    np.testing.assert_allclose(found.estimate, effects(theta), atol=1e-8)
    np.testing.assert_allclose(found.iloc[:, 1], np.sqrt(np.diag(slopes @ np.asarray(fit.vcov) @ slopes.T)), rtol=1e-5)


@pytest.mark.parametrize("levels", [3, 12, 40])
def test_an_ordinal_has_the_textbook_expected_information(levels):
    rows = table(levels)
    fit = lr.fit("y ~ x", rows, "ordinal", freq_weights="w")
    x, (slope, *cuts) = rows.x.to_numpy(), fit.params
    below = special.expit(cuts - slope * x[:, None])
    moves = np.dstack([-np.tile(x[:, None], levels - 1), np.tile(np.eye(levels - 1), (len(x), 1, 1))])
    slopes = np.diff((below * (1 - below))[..., None] * moves, axis=1, prepend=0, append=0)
    weights = rows.w.to_numpy()[:, None] / np.diff(below, prepend=0, append=1)
    information = np.einsum("il,ila,ilb->ab", weights, slopes, slopes, optimize=True)
    np.testing.assert_allclose(fit.with_cov("expected").vcov, np.linalg.inv(information), rtol=1e-7, atol=1e-12)
