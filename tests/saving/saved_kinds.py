"""A fit of each kind. Run from this folder, it saves those that format-N/ lacks, with the original fit's answers.

A file that a release has written is never written again: it is the proof that later releases still read it.
"""

import datetime
import decimal
import json
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import likreg as lr
from likreg.saving.file import FORMAT


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z, k = rng.normal(size=n), rng.uniform(1, 4, n), np.arange(n)
    g, h, f = k % 8, rng.integers(5, size=n), np.array(list("abc"))[k % 3]
    shift = np.sin(3 * g) + np.cos(2 * h) * 0.7
    eta = 0.4 + 0.5 * x + 0.3 * (f == "b")
    time = rng.weibull(1.5, n) * np.exp(eta)
    columns = {
        "x": x,
        "z": z,
        "f": f,
        "g": g,
        "h": [f"h{each}" for each in h],
        "flag": z > 2.5,
        "year": 1990.0 + k % 30,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(k, "D"),
        "w": 1.0 + k % 4,
        "y": eta + shift + 0.6 * np.cos(g) * x + np.sin(2 * z) + rng.normal(size=n) * 0.5,
        "count": rng.poisson(np.exp(eta + 0.5 * shift)) * (rng.random(n) < 0.85),
        "even": 1 + k % 2,
        "yes": np.where(rng.logistic(size=n) < eta, "yes", "no"),
        "wins": rng.binomial(5, 1 / (1 + np.exp(-eta))),
        "grade": pd.cut(eta + rng.logistic(size=n), [-np.inf, 0, 1, np.inf], labels=["low", "mid", "high"]),
        "rate": 3 * z / (1.5 + z) * (1 + 0.2 * (f == "b")) + rng.normal(size=n) * 0.1,
        "time": time.clip(max=3),
        "died": time < 3,
    }
    return pd.DataFrame(columns).assign(sure=lambda d: (d.yes == "yes") | (d.f == "c"))


DATA = table()
MATRIX = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.year])


@lr.family(mu="real", scale="positive", mean=lambda mu, scale: mu + np.euler_gamma * scale)
def gumbel(y, mu, scale):
    z = (y - mu) / scale
    return -jnp.log(scale) - z - jnp.exp(-z)


@lr.family(mu="real", s="positive", mean=lambda mu: mu, cdf=lambda y, mu, s, z: 1 / (1 + jnp.exp((mu - y) / (s * z))))
def logistic(y, mu, s, *, z):
    return -(u := (y - mu) / (s * z)) - 2 * jnp.logaddexp(0, -u) - jnp.log(s * z)


def bivariate(p, xy):
    gaps = xy - p["centre"]
    return -(jnp.linalg.slogdet(p["cov"])[1] + (gaps @ jnp.linalg.inv(p["cov"]) * gaps).sum(axis=1)) / 2


def near(p, target):
    values = jnp.concatenate(
        [p["shares"][1:], p["steps"], p["cor"][(1, 2, 2), (0, 0, 1)], p["rate"][None], p["share"][None]]
    )
    return -50 * (values - target) ** 2


def levels_of_each_kind():
    kinds = [
        [0.5, np.inf],
        pd.date_range("2020-01-01", periods=2, tz="UTC"),
        pd.to_timedelta([1, 2], "h"),
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        [decimal.Decimal("0.1"), decimal.Decimal("0.25")],
        pd.period_range("2020", periods=2, freq="Q"),
        pd.IntervalIndex.from_breaks([-np.inf, 0, 1.5]),
    ]
    columns = {f"v{k}": pd.Categorical.from_codes(DATA.index.to_numpy() >> k & 1, each) for k, each in enumerate(kinds)}
    return lr.ols("y ~ .", {"y": DATA.y, **columns})


OWN = {"own_family": gumbel, "own_censored": lr.censored(logistic, left=0)}
TRANSFORMS = "ns(z, 3) + bs(year, df=4) + poly(x, 2) + cut(w, 2) + scale(day) + I(x > median(x)) + C(f, sum)"
CURVE = {"formula": ["rate ~ Vm * z / (K + z)", "Vm ~ f"], "data": DATA, "start": {"Vm": 3, "K": 1}}
KINDS = {
    "ols": lambda: lr.ols("y ~ x * f + flag", DATA, weights="w"),
    "transforms": lambda: lr.ols(f"log(rate) ~ {TRANSFORMS}", DATA).with_cov("HC3"),
    "collinear": lambda: lr.ols("y ~ poly(year, 3, raw=TRUE) + f * x + I(2 * x)", DATA, freq_weights="even"),
    "clustered": lambda: lr.ols("y ~ . + factor(g) - g", DATA[["x", "y", "g", "z"]]).with_cov("cluster", by="g"),
    "levels": levels_of_each_kind,
    "matrix": lambda: lr.ols(MATRIX, DATA.y),
    "glm": lambda: lr.fit("count ~ x + f + offset(log(z))", DATA, "poisson", fixed={"x": 0.5}),
    "quasi": lambda: lr.fit("cbind(wins, 5 - wins) ~ x + f", DATA, "quasibinomial", link="probit"),
    "inverse_link": lambda: lr.fit("rate ~ z + f", DATA, link="inverse"),
    "distributional": lambda: lr.fit(["rate ~ z + f", "shape ~ x"], DATA, "gamma", link="log"),
    "multinomial": lambda: lr.fit("grade ~ x + f", DATA, "multinomial"),
    "ordinal": lambda: lr.fit("grade ~ year + x + f", DATA, "ordinal"),
    "censored": lambda: lr.fit("pmax(y, 0) ~ x + f", DATA, lr.censored("normal", left=0)),
    "truncated": lambda: lr.fit("count ~ x + f", DATA.query("count > 0"), lr.truncated("poisson", left=0)),
    "zero_inflated": lambda: lr.fit(["count ~ x + f", "zero ~ z"], DATA, lr.zero_inflated("poisson")),
    "hurdle": lambda: lr.fit("count ~ x + f", DATA, "hurdle_poisson"),
    "nonlinear_ols": lambda: lr.ols(**CURVE),
    "nonlinear": lambda: lr.fit(**CURVE),
    "quantile": lambda: lr.fit("y ~ x + f", DATA, lr.quantile(0.8)),
    "firth": lambda: lr.fit("sure ~ x + f", DATA, "binomial", firth=True),
    "separated": lambda: lr.fit("sure ~ x + f", DATA, "binomial"),
    "boundary": lambda: lr.fit("even ~ x + f", DATA, "negative_binomial"),
    "linear_mixed": lambda: lr.fit("y ~ x + f + (x | g) + (1 | h) + (1 | g:flag)", DATA),
    "singular_mixed": lambda: lr.fit("x ~ f + (1 | even)", DATA),
    "reml": lambda: lr.fit("y ~ x + f", DATA, reml=True),
    "poisson_mixed": lambda: lr.fit("count ~ x + f + (1 | g)", DATA, "poisson"),
    "absorbed": lambda: lr.ols("y ~ x + f + I(g > 3) | h + g", DATA, weights="w"),
    "absorbed_glm": lambda: lr.fit("count * (g > 0) ~ x + f | g", DATA, "poisson").with_cov("HC1"),
    "smooth": lambda: lr.fit(
        "y ~ f + s(z, k=6, by=f) + s(x, k=5, bs='ps') + s(g, k=4, bs='cc') + ridge(w, year)", DATA
    ),
    "smooth_mixed": lambda: lr.fit("count ~ f + s(x, k=5) + (1 | g)", DATA, "poisson"),
    "survival": lambda: lr.fit("Surv(time, died) ~ x + f", DATA, "weibull"),
    "survey": lambda: lr.fit("yes ~ x + f", DATA, "binomial", sampling_weights=DATA.z),
    "own_family": lambda: lr.fit(["y ~ x + f", "scale ~ z"], DATA, gumbel),
    "own_censored": lambda: lr.fit("pmax(y, 0) ~ x + f", DATA, OWN["own_censored"]),
    "mle": lambda: lr.mle(
        bivariate,
        {"centre": pd.Series([0.0, 0.0], ["x", "y"]), "cov": np.eye(2)},
        DATA[["x", "y"]].to_numpy(),
        constraints={"cov": "covariance"},
    ),
    "mle_domains": lambda: lr.mle(
        near,
        {"shares": [0.3, 0.3, 0.4], "steps": [0.0, 1.0], "cor": np.eye(3), "rate": 1.0, "share": 3.0},
        np.array([0.2, 0.5, -1, 2, 0.3, -0.2, 0.4, 1.5, 2.5]),
        constraints={
            "shares": "simplex",
            "steps": "ordered",
            "cor": "correlation",
            "rate": "positive",
            "share": (2, 5),
        },
    ),
}


def fitted(kind):
    with warnings.catch_warnings(action="ignore", category=lr.LikregWarning):
        return KINDS[kind]()


def new_rows():
    """Kept in a file, since NumPy may change its draws."""
    return pd.read_csv(Path(__file__).parent / "new_rows.csv", parse_dates=["day"])


def answers(fit, kind):
    """What a loaded fit must give, where the original does."""
    new = np.column_stack([np.ones(6), new_rows()[["x", "year"]]]) if kind == "matrix" else new_rows()
    first = fit.params.index[1]
    questions = {
        "table": fit.table,
        "ratios": lambda: fit.table(exp=True),
        "vcov": lambda: fit.vcov,
        "criteria": lambda: [fit.loglik, fit.aic, fit.bic],
        "counts": lambda: [fit.nobs, fit.n_params, fit.df_resid, fit.convergence.iterations],
        "deviances": lambda: [fit.deviance, fit.null_deviance],
        "r2": lambda: [fit.r2, fit.r2_adj, fit.s2, fit.f_test.p_value],
        "test": lambda: fit.test(f"`{first}` = 0.1").p_value,
        "anova": lambda: fit.anova("wald", 3),
        "derive": lambda: fit.derive(lambda p: jnp.exp(p[first])),
        "means": lambda: fit.means("f"),
        "contrasts": lambda: fit.contrasts("f", adjust="holm"),
        "predict": lambda: fit.predict(new),
        "link": lambda: fit.predict(new, scale="link"),
        "median": lambda: fit.predict(new, quantile=0.5),
        "confidence": lambda: fit.predict_interval(new),
        "prediction": lambda: fit.predict_interval(new, "prediction"),
        "average": lambda: fit.predict_interval(new, random="average"),
        "typical": lambda: fit.predict_interval(new, random="zero"),
        "absorbed": fit.absorbed,
        "smooths": fit.smooths,
        "random_effects": fit.random_effects,
    }
    found = {}
    for name, question in questions.items():
        try:
            found[name] = np.asarray(question(), dtype=float).tolist()
        except lr.LikregError:
            continue
    return found


if __name__ == "__main__":
    folder = Path(f"format-{FORMAT}")
    (folder / "answers").mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        if not (path := folder / f"{kind}.json").exists():
            (fit := fitted(kind)).save(path)
            (folder / "answers" / path.name).write_text(json.dumps(answers(fit, kind)) + "\n")
