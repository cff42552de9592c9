"""Each package's way to get estimates and standard errors. All return the two as the rows of one array."""

from __future__ import annotations

from typing import Any

import glum
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyfixest
import rustystats
from scipy import optimize


def likreg(fit: Any) -> np.ndarray:
    coef = fit.coef.to_numpy()
    return np.array([coef, fit.se.to_numpy()[: len(coef)]])


def statsmodels(result: Any) -> np.ndarray:
    return np.array([np.ravel(values, order="F") for values in (result.params, result.bse)])


def fixest(result: Any) -> np.ndarray:
    return np.array([result.coef(), result.se()])


def fixest_poisson(formula: str, table: pd.DataFrame) -> np.ndarray:
    """Four factors are absorbed, which is pyfixest's fast way, and leaves errors for the last alone."""
    *absorbed, last = formula.split("~")[1].split("+")
    return fixest(pyfixest.fepois(f"y ~ {last} | {'+'.join(absorbed)}", table, vcov="iid", lean=True, store_data=False))


def rusty(table: Any, family: str) -> np.ndarray:
    """It takes a polars table, and adds the intercept."""
    result = rustystats.glm_dict(
        "y", {name: {"type": "linear"} for name in table.columns[:-1]}, table, family=family
    ).fit()
    return np.array([result.params, result.bse()])


def glum_fit(x: Any, y: Any, family: str, **options: Any) -> np.ndarray:
    model = glum.GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-6, **options).fit(x, y)
    errors = model.std_errors(x, y, dispersion=1.0, robust=False)
    return np.array([np.r_[model.intercept_, model.coef_] if model.fit_intercept else model.coef_, errors])


def student_t(y: Any, mu: Any, sigma: Any, df: Any) -> Any:
    return jax.scipy.stats.t.logpdf(y, df, mu, sigma)


def _student_t_loss(theta: Any, x: Any, y: Any) -> Any:
    return -student_t(y, x @ theta[:-2], jnp.exp(theta[-2]), jnp.exp(theta[-1])).sum()


_LOSS, _HESSIAN = jax.jit(jax.value_and_grad(_student_t_loss)), jax.jit(jax.hessian(_student_t_loss))


def student_t_by_hand(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    with jax.enable_x64(True):
        data = jnp.asarray(x), jnp.asarray(y)
        found = optimize.minimize(
            lambda theta: tuple(map(np.asarray, _LOSS(theta, *data))),
            np.r_[np.zeros(x.shape[1]), np.log(y.std()), np.log(5)],
            jac=True,
            hess=lambda theta: np.asarray(_HESSIAN(theta, *data)),
            method="trust-exact",
        )
    return np.array([found.x, np.sqrt(np.linalg.inv(found.hess).diagonal())])[:, :-2]
