"""Heckman's selection model by maximum likelihood, against his two-step estimator.

A wage is seen only for those who work, and the errors of the wage and of that choice are correlated.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import stats

import likreg as lr

TRUTH = {
    "Intercept": 1.0,
    "schooling": 0.5,
    "works.Intercept": 0.4,
    "works.schooling": 0.8,
    "works.children": -0.7,
    "sigma": 1.0,
    "rho": 0.8,
}
normal = lr.dist.normal


def mills_ratio(z):
    return np.exp(stats.norm.logpdf(z) - stats.norm.logcdf(z))


def sample(rng, mu, works, sigma, rho):
    choice, other = rng.normal(), rng.normal()
    return np.where(works + choice > 0, mu + sigma * (rho * choice + np.sqrt(1 - rho**2) * other), np.nan)


@lr.family(
    mu="real",
    works="real",
    sigma="positive",
    rho=(-1, 1),
    missing=lambda works: normal.logcdf(-works, 0, 1),
    mean=lambda mu, works, sigma, rho: mu + rho * sigma * mills_ratio(works),
    sample=sample,
)
def heckman(y, mu, works, sigma, rho):
    given_wage = (works + rho * (y - mu) / sigma) / jnp.sqrt(1 - rho**2)
    return normal.logpdf(y, mu, sigma) + normal.logcdf(given_wage, 0, 1)


def simulate(seed=1, n=1000):
    rng = np.random.default_rng(seed)
    schooling, children = rng.normal(size=n), rng.poisson(1.0, n)
    choice, error = rng.multivariate_normal([0, 0], [[1, TRUTH["rho"]], [TRUTH["rho"], 1]], n).T
    index = TRUTH["works.Intercept"] + TRUTH["works.schooling"] * schooling + TRUTH["works.children"] * children
    wage = TRUTH["Intercept"] + TRUTH["schooling"] * schooling + TRUTH["sigma"] * error
    return pd.DataFrame(
        {"wage": np.where(index + choice > 0, wage, np.nan), "schooling": schooling, "children": children}
    )


def fit(people):
    return lr.fit(["wage ~ schooling", "works ~ schooling + children"], people, family=heckman)


def two_step(people):
    """A probit for working, and then least squares with its inverse Mills ratio as a regressor (Heckman, 1979)."""
    probit = lr.fit("works ~ schooling + children", people.assign(works=people.wage.notna()), "binomial", link="probit")
    mills = mills_ratio(probit.model_matrix() @ probit.coef)
    return lr.ols("wage ~ schooling + mills", people.assign(mills=mills)).coef


def least_squares(people):
    return lr.ols("wage ~ schooling", people).coef


def compare(reps=100):
    """The bias and error of each estimator of the return to schooling."""
    estimators = {"ML": lambda people: fit(people).coef, "two-step": two_step, "OLS": least_squares}
    tables = [simulate(seed) for seed in range(reps)]
    slopes = pd.DataFrame({name: [each(people)["schooling"] for people in tables] for name, each in estimators.items()})
    errors = slopes - TRUTH["schooling"]
    return pd.DataFrame({"bias": errors.mean(), "rmse": np.sqrt((errors**2).mean())})


if __name__ == "__main__":
    print(fit(simulate()).summary())
    print(f"\nThe coefficient of schooling, over 100 samples:\n{compare().round(3)}")
