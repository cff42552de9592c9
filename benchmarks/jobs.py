"""The jobs: for each, likreg's way, its peers' ways, and the ratio to beat."""

from __future__ import annotations

import functools
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import designs
import numpy as np
import peers
import polars
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from absorbed import absorbed_jobs
from mixed import mixed_jobs
from protocol import Job, Timed, Way
from scipy.optimize import curve_fit
from smooths import smooth_jobs
from survival import survival_jobs

import likreg as lr
from likreg.resampling import draws

CREDIT = "Balance ~ Limit + Student"


def glm(family: str, n: int, width: int, raw: bool) -> Job:
    x, eta = designs.design(n, width, raw)
    y, model = designs.response(family, eta), {"poisson": sm.Poisson, "binomial": sm.Logit}[family]
    table = polars.from_pandas(designs.as_table(x, y)[0])
    ways: dict[str, Way] = {
        "glum": lambda: peers.glum_fit(x, y, family, fit_intercept=False),
        "rustystats": lambda: peers.rusty(table, family),
        "statsmodels": lambda: peers.statsmodels(model(y, x, check_rank=False).fit(disp=0)),
    }
    return Job(6, lambda: peers.likreg(lr.fit(x, y, family)), ways)


def linear(method: str, goal: float, raw: bool, kind: str = "") -> Job:
    x, eta = designs.design(1_000_000, 20, raw)
    table, formula = designs.as_table(x, designs.response("normal", eta))
    table["firm"] = np.random.default_rng(3).integers(5000, size=len(table))
    own, fixest, stats = {
        "": ({"kind": "default"}, "iid", {}),
        "HC3": ({"kind": "HC3"}, "HC3", {"cov_type": "HC3"}),
        "cluster": (
            {"kind": "cluster", "by": "firm"},
            {"CRV1": "firm"},
            {"cov_type": "cluster", "cov_kwds": {"groups": table.firm}},
        ),
    }[kind]
    ways: dict[str, Way] = {
        "pyfixest": lambda: peers.fixest(pyfixest.feols(formula, table, vcov=fixest, lean=True, copy_data=False)),
        "statsmodels": lambda: peers.statsmodels(smf.ols(formula, table).fit(**stats)),
    }
    return Job(goal, lambda: peers.likreg(getattr(lr, method)(formula, table).with_cov(**own)), ways)


def factors(raw: bool) -> Job:
    table, formula = designs.factors(1_000_000, raw)
    ways: dict[str, Way] = {
        "glum": lambda: peers.glum_fit(table, table.y, "poisson", formula=formula[3:], drop_first=True)[:, -3:],
        "pyfixest": lambda: peers.fixest_poisson(formula, table),
    }
    return Job(4, lambda: peers.likreg(lr.fit(formula, table, "poisson"))[:, -3:], ways)


def other_family(family: str, n: int, goal: float, raw: bool) -> Job:
    """statsmodels gets standardised columns, without which it fails on raw ones. So the slopes alone are compared."""
    x, eta = designs.design(n, 20, raw)
    y, spreads = designs.response(family, eta), x[:, 1:].std(axis=0)
    standard = np.column_stack([x[:, 0], (x[:, 1:] - x[:, 1:].mean(axis=0)) / spreads])
    model = {"negative_binomial": sm.NegativeBinomial, "multinomial": sm.MNLogit}[family]

    def slopes(answer: np.ndarray) -> np.ndarray:
        return answer[:, : answer.shape[1] // 20 * 20].reshape(2, -1, 20)[:, :, 1:]

    def way(method: str) -> Way:
        options = {"method": method, "maxiter": 100, "disp": 0}
        return lambda: slopes(peers.statsmodels(model(y, standard, check_rank=False).fit(**options))) / spreads

    ways = {f"statsmodels {method}": way(method) for method in ("newton", "bfgs")}
    return Job(goal, lambda: slopes(peers.likreg(lr.fit(x, y, family))), ways)


def user_family() -> Job:
    x, eta = designs.design(100_000, 10)
    y, family = (
        designs.response("student_t", eta),
        lr.family(mu="real", sigma="positive", df="positive")(peers.student_t),
    )
    return Job(6, lambda: peers.likreg(lr.fit(x, y, family)), {"JAX and SciPy": lambda: peers.student_t_by_hand(x, y)})


def twin(n: int, width: int) -> Job:
    @lr.family(mu="positive")
    def counts(y: Any, mu: Any) -> Any:
        return lr.dist.poisson.logpdf(y, mu)

    x, eta = designs.design(n, width)
    y = designs.response("poisson", eta)
    return Job(
        1 / 1.3, lambda: peers.likreg(lr.fit(x, y, counts)), {"built-in": lambda: peers.likreg(lr.fit(x, y, "poisson"))}
    )


def credit(varied: bool) -> Job:
    table, names = lr.datasets.credit(), ["Income", "Limit", "Rating", "Cards", "Age", "Education"]

    def way(fit: Callable[[str, Any], Any]) -> Way:
        # No formula comes twice, and the first call, which is checked, is the same for all.
        count, terms = itertools.count(), itertools.cycle(itertools.permutations(names, 2))

        def run() -> Any:
            k, (first, second) = next(count), next(terms)
            return fit(f"Balance ~ {first} + I({second} + {k}) + Student", table.iloc[: 400 - k % 200])

        return run if varied else lambda: fit(CREDIT, table)

    ways = {
        "statsmodels": way(lambda *given: peers.statsmodels(smf.ols(*given).fit())[:, [0, *range(2, 3 + varied), 1]])
    }
    return Job(1 if varied else 3, way(lambda *given: peers.likreg(lr.fit(*given))), ways)


def small_poisson() -> Job:
    x, eta = designs.design(400, 4)
    y = designs.response("poisson", eta)
    ways: dict[str, Way] = {
        "statsmodels GLM": lambda: peers.statsmodels(sm.GLM(y, x, sm.families.Poisson()).fit()),
        "statsmodels Poisson": lambda: peers.statsmodels(sm.Poisson(y, x).fit(disp=0)),
    }
    return Job(1, lambda: peers.likreg(lr.fit(x, y, "poisson")), ways)


def new_process(method: str, goal: float) -> Job:
    def way(code: str) -> Way:
        code += "; print(fit.summary()); print([[fit.params.iloc[0].item()], [se.iloc[0].item()]])"
        return lambda: json.loads(subprocess.check_output([sys.executable, "-c", code]).splitlines()[-1])

    path = Path(lr.datasets.__file__).with_name("credit.csv")
    own = f"import likreg as lr; fit = lr.{method}({CREDIT!r}, lr.datasets.credit()); se = fit.se"
    other = "import pandas as pd, statsmodels.formula.api as smf; "
    other += f"fit = smf.ols({CREDIT!r}, pd.read_csv({str(path)!r})).fit(); se = fit.bse"
    return Job(goal, way(own), {"statsmodels": way(other)})


def profiles() -> Job:
    x, eta = designs.design(10_000, 10)
    table, formula = designs.as_table(x, designs.response("binomial", eta))
    fit = lr.fit(formula, table, "binomial")
    script = """fit <- glm(y ~ ., binomial, read.csv(commandArgs(TRUE))); ends <- suppressMessages(confint(fit))
    cat(system.time(suppressMessages(confint(fit)))[[3]], ends[, 1], ends[, 2] - ends[, 1])"""

    def in_r() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(f"{folder}/data.csv", index=False)
            seconds, *ends = map(
                float, subprocess.check_output(["Rscript", "-e", script, f"{folder}/data.csv"]).split()
            )
        return Timed(np.reshape(ends, (2, -1)), seconds)

    def own() -> Any:
        ends = fit.confint(method="profile")
        return np.array([ends.conf_low, ends.conf_high - ends.conf_low])

    return Job(5, own, {"R": in_r} if shutil.which("Rscript") else {})


def median(in_r: bool) -> Job:
    x, eta = designs.design(200_000, 10)
    y = designs.response("normal", eta)
    script = """d <- as.matrix(read.csv(commandArgs(TRUE))); x <- d[, -1]; y <- d[, 1]; set.seed(1)
    run <- function() suppressWarnings(quantreg::rq(y ~ x - 1, method = "pfn")); fit <- run()
    r <- y - x %*% coef(fit); k <- dnorm(r / 0.05) / 0.05; bread <- solve(crossprod(x * c(k), x))
    cat(min(replicate(3, system.time(run())[[3]])), sprintf("%.12g", coef(fit)),
        sqrt(diag(bread %*% crossprod(x) %*% bread) / 4))"""

    def by_rq() -> Timed:
        """Only the estimate is timed, and not its standard errors."""
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(f"{folder}/data.csv", np.column_stack([y, x]), delimiter=",", header="," * 10, comments="")
            seconds, *answer = map(
                float, subprocess.check_output(["Rscript", "-e", script, f"{folder}/data.csv"]).split()
            )
        return Timed(np.reshape(answer, (2, -1)), seconds)

    ways: dict[str, Way] = {"statsmodels": lambda: peers.statsmodels(sm.QuantReg(y, x).fit())}
    if in_r:
        ways = {"R": by_rq} if shutil.which("Rscript") else {}
    # Each package estimates the noise's density with a kernel of its own.
    return Job(1 if in_r else 2, lambda: peers.likreg(lr.fit(x, y, "laplace")), ways, tolerance=0.1)


def study() -> Job:
    x, eta = designs.design(400, 4)
    fit = lr.fit(x, designs.response("poisson", eta), "poisson")
    responses = np.asarray(fit.simulate(5000, seed=1))

    def own() -> Any:
        table = lr.study({"ML": fit}, responses, truth=fit.params.to_dict()).table()
        return np.array([table.bias + fit.params.to_numpy(), table.mean_std_error])

    def loop(model: Callable[[Any], Any]) -> Way:
        return lambda: np.mean([peers.statsmodels(model(y)) for y in responses], axis=0)

    ways = {
        "statsmodels GLM": loop(lambda y: sm.GLM(y, x, sm.families.Poisson()).fit()),
        "statsmodels Poisson": loop(lambda y: sm.Poisson(y, x).fit(disp=0)),
    }
    return Job(50, own, ways)


def _enzyme(dose: Any, top: float, half: float) -> Any:
    return top * dose / (half + dose)


def _decay(time: Any, floor: float, size: float, rate: float) -> Any:
    return floor + size * np.exp(-rate * time)


def _logistic(dose: Any, low: float, high: float, half: float, slope: float) -> Any:
    return low + (high - low) / (1 + (half / dose) ** slope)


CURVES: dict[str, Any] = {  # the formula, SciPy's function, the true values and the start
    "Michaelis-Menten": ("top * x / (half + x)", _enzyme, [200, 0.7], {"top": 150, "half": 1}),
    "decay": ("floor + size * exp(-rate * x)", _decay, [20, 150, 0.8], {"floor": 0, "size": 100, "rate": 0.5}),
    "logistic": (
        "low + (high - low) / (1 + (half / x)^slope)",
        _logistic,
        [20, 200, 1.5, 2],
        {"low": 0, "high": 150, "half": 1, "slope": 1},
    ),
}


def _curve_fit(function: Any, x: Any, y: Any, start: Any) -> Any:
    values, covariance = curve_fit(function, x, y, start)
    return np.array([values, np.sqrt(covariance.diagonal())])


def nonlinear(curve: str) -> Job:
    (formula, function, truth, start), rng = CURVES[curve], np.random.default_rng(0)
    x = rng.uniform(0.05, 6, 100_000)
    table = {"x": x, "y": rng.normal(function(x, *truth), 8)}
    ways = {"SciPy curve_fit": lambda: _curve_fit(function, x, table["y"], list(start.values()))}
    return Job(2, lambda: peers.likreg(lr.ols(f"y ~ {formula}", table, start=start)), ways)


def nonlinear_study(curve: str) -> Job:
    """The loop starts each fit where likreg does, at the pilot's estimate."""
    (formula, function, truth, start), x = CURVES[curve], np.geomspace(0.05, 6, 24)
    responses = np.random.default_rng(0).normal(function(x, *truth), 4, (5000, len(x)))
    fit = lr.ols(f"y ~ {formula}", {"x": x, "y": responses[0]}, start=start)
    pilot = fit.coef.to_numpy()

    def own() -> Any:
        table = lr.study({"NLS": fit}, responses, truth=dict(zip(start, truth, strict=True))).table()
        return np.array([table.bias + truth, table.mean_std_error])

    ways = {"SciPy curve_fit": lambda: np.mean([_curve_fit(function, x, y, pilot) for y in responses], axis=0)}
    return Job(20, own, ways)


def spread(estimates: Any) -> Any:
    return np.array([np.mean(estimates, axis=0), np.std(estimates, axis=0)])


def bootstrap() -> Job:
    x, eta = designs.design(1000, 8)
    y = designs.response("binomial", eta)
    fit = lr.fit(x, y, "binomial")

    def loop(model: Callable[[Any, Any], Any]) -> Way:
        picks = np.random.default_rng(0).integers(1000, size=(2000, 1000))
        return lambda: spread([model(y[rows], x[rows]).params for rows in picks])

    ways = {
        "statsmodels GLM": loop(lambda y, x: sm.GLM(y, x, sm.families.Binomial()).fit()),
        "statsmodels Logit": loop(lambda y, x: sm.Logit(y, x).fit(disp=0)),
    }
    return Job(15, lambda: spread(fit.bootstrap(2000, seed=0).params.to_numpy()), ways, tolerance=0.15)


def random_designs(family: str, by_formula: bool, n: int = 100) -> Job:
    """Both sides call the same `draw`, whose time is part of both."""
    reps, formula = 5000, "y ~ a + b + c"

    def draw(rng: np.random.Generator) -> dict[str, Any]:
        a, b, c = rng.normal(size=(3, n))
        eta = 1 + 0.3 * a - 0.2 * b
        return {"a": a, "b": b, "c": c, "y": rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta)}

    def pair(rng: np.random.Generator) -> tuple[Any, Any]:
        table = draw(rng)
        return np.column_stack([np.ones(n), table["a"], table["b"], table["c"]]), table["y"]

    rng, poisson = np.random.default_rng(0), sm.families.Poisson()
    first = (formula, draw(rng)) if by_formula else pair(rng)
    fit = lr.fit(*first, family) if family == "poisson" else lr.ols(*first)

    def own() -> Any:
        table = lr.study({"fit": fit}, draw if by_formula else pair, fit.coef.to_dict(), reps=reps, seed=1).table()
        return np.array([table["mean"], table.mean_std_error])

    def loop(model: Any, **options: Any) -> Way:
        def refit() -> Any:
            given = (formula, draw(rng)) if by_formula else pair(rng)[::-1]
            return (model.from_formula if by_formula else model)(*given, **options).fit(disp=0)

        return lambda: np.mean([peers.statsmodels(refit()) for _ in range(reps)], axis=0)

    counts = {"statsmodels GLM": loop(sm.GLM, family=poisson), "statsmodels Poisson": loop(sm.Poisson)}
    return Job(20, own, counts if family == "poisson" else {"statsmodels": loop(sm.OLS)}, tolerance=0.1)


def refits(kind: str, reps: int) -> Job:
    """The peer is likreg itself, called in a loop on the very rows that the bootstrap draws."""
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import gammaln, logsumexp

    n, rng = 300, np.random.default_rng(0)
    x = rng.normal(size=n)
    data = {"x": x, "y": rng.binomial(12, 1 / (1 + np.exp(1 - 0.4 * x)))}

    def com_poisson(y: Any, rate: Any, nu: Any) -> Any:
        counts = jnp.arange(200.0)
        return y * jnp.log(rate) - nu * gammaln(y + 1) - logsumexp(counts * jnp.log(rate) - nu * gammaln(counts + 1))

    def loglik(p: Any, table: Any) -> Any:
        rates = jnp.exp(p["b"][0] + p["b"][1] * table["x"])
        return jax.vmap(com_poisson, (0, 0, None))(table["y"], rates, p["nu"])

    family = lr.family(rate="positive", nu="positive", discrete=True)(com_poisson)
    fitter: Callable[[Any], Any] = {
        "family": lambda table: lr.fit("y ~ x", table, family),
        "mle": lambda table: lr.mle(loglik, {"b": [0.0, 0.0], "nu": 1.0}, table, constraints={"nu": "positive"}),
    }[kind]
    fit = fitter(data)
    counts = draws.seeded(draws.from_rows(fit._estimate, None), n, 0)(0, reps).astype(int)

    def loop() -> Any:
        return spread([fitter({name: np.repeat(data[name], times) for name in data}).params for times in counts])

    return Job(2, lambda: spread(fit.bootstrap(reps, seed=0).params.to_numpy()), {"a loop of refits": loop})


def all_jobs() -> Iterator[tuple[str, Callable[[], Job]]]:
    large: dict[str, Callable[..., Job]] = {
        "Poisson 1,000,000 x 20": functools.partial(glm, "poisson", 1_000_000, 20),
        "Logit 1,000,000 x 50": functools.partial(glm, "binomial", 1_000_000, 50),
        "Logit 200,000 x 200": functools.partial(glm, "binomial", 200_000, 200),
        "Linear 1,000,000 x 20, formula, fit": functools.partial(linear, "fit", 4),
        "Linear 1,000,000 x 20, formula, ols": functools.partial(linear, "ols", 6),
        "Poisson 1,000,000, five factors, formula": factors,
        "Negative binomial 1,000,000 x 20": functools.partial(other_family, "negative_binomial", 1_000_000, 20),
        "Multinomial 200,000 x 20, five classes": functools.partial(other_family, "multinomial", 200_000, 4),
    }
    for name, make in large.items():
        yield name, functools.partial(make, False)
        yield f"{name}, raw", functools.partial(make, True)
    yield from {
        "Student-t user family 100,000 x 10": user_family,
        "Median regression 200,000 x 10": lambda: median(False),
        "Median regression 200,000 x 10, against R": lambda: median(True),
        "User's Poisson 1,000,000 x 20": lambda: twin(1_000_000, 20),
        "User's Poisson 400 x 4": lambda: twin(400, 4),
        "Credit, formula": lambda: credit(False),
        "Credit, new formula and row count": lambda: credit(True),
        "Poisson 400 x 4": small_poisson,
        "New process, fit": lambda: new_process("fit", 1),
        "New process, ols": lambda: new_process("ols", 1.3),
        "Linear 1,000,000 x 20 with HC3": lambda: linear("ols", 2, False, "HC3"),
        "Linear 1,000,000 x 20 with clusters": lambda: linear("ols", 2, False, "cluster"),
        "Profile intervals, logit 10,000 x 10": profiles,
        "Study, 5,000 Poisson fits 400 x 4": study,
        "Bootstrap, 2,000 logit refits 1,000 x 8": bootstrap,
        **{f"Nonlinear least squares 100,000, {name}": functools.partial(nonlinear, name) for name in CURVES},
        **{f"Study, 5,000 nonlinear fits of 24, {name}": functools.partial(nonlinear_study, name) for name in CURVES},
        "Study, 5,000 random designs 100 x 4, Poisson, formula": lambda: random_designs("poisson", True),
        "Study, 5,000 random designs 100 x 4, ols, formula": lambda: random_designs("normal", True),
        "Study, 5,000 random designs 100 x 4, Poisson, arrays": lambda: random_designs("poisson", False),
        "Bootstrap, 10 refits of a costly family": lambda: refits("family", 10),
        "Bootstrap, 1,000 refits of a costly family": lambda: refits("family", 1000),
        "Bootstrap, 10 refits of a costly mle": lambda: refits("mle", 10),
        "Bootstrap, 1,000 refits of a costly mle": lambda: refits("mle", 1000),
    }.items()
    yield from mixed_jobs().items()
    yield from smooth_jobs()
    yield from absorbed_jobs().items()
    yield from survival_jobs().items()
