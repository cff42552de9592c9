"""Each family, combined or not, is one distribution: all its functions agree with its density."""

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import likreg as lr
from likreg.families import resolve


@lr.family(
    scale="positive",
    shape="positive",
    cdf=lambda y, scale, shape: -jnp.expm1(-((y / scale) ** shape)),
    support="positive",
)
def weibull(y, scale, shape):
    return jnp.log(shape / y) + shape * jnp.log(y / scale) - (y / scale) ** shape


@lr.family(p="unit", response="numeric", cdf=lambda y, p: 1 - p ** (y + 1), mean=lambda p: p / (1 - p))
def geometric(y, p):
    return y * lr.dist.log(p) + lr.dist.log1m(p)


COUNTS, INF = np.arange(400.0), np.inf
NB, GAMMA, NORMAL = {"mu": 3.0, "theta": 1.7}, {"mu": 2.0, "shape": 1.6}, {"mu": 1.0, "sigma": 2.0}
# family, values, point masses, the ends of the intervals on which it has a density
CASES = [
    ("normal", NORMAL | {"weights": 3.0}, [], [-INF, 1, INF]),
    ("student_t", NORMAL | {"df": 7.0, "weights": 3.0}, [], [-INF, 1, INF]),
    ("laplace", {"mu": 1.0, "scale": 2.0, "weights": 3.0}, [], [-INF, 1, INF]),
    (lr.censored(lr.quantile(0.8), right=3), {"mu": 1.0, "scale": 0.5}, [3], [-INF, 1, 3]),
    ("poisson", {"mu": 2.5}, COUNTS, []),
    ("binomial", {"mu": 0.3}, [0, 1], []),
    ("binomial", {"mu": 0.3, "weights": 49.0}, np.arange(50) / 49, []),
    ("gamma", GAMMA | {"weights": 0.5}, [], [0, INF]),
    ("inverse_gaussian", {"mu": 2.0, "phi": 0.6, "weights": 3.0}, [], [0, INF]),
    ("negative_binomial", NB, COUNTS, []),
    ("beta", {"mu": 0.3, "phi": 5.0}, [], [0, 1]),
    ("beta_binomial", {"mu": 0.3, "phi": 2.5, "weights": 49.0}, np.arange(50) / 49, []),
    ("tweedie", {"mu": 2.0, "phi": 3.0, "power": 1.4, "weights": 2.0}, [0], [0, INF]),
    ("tweedie", {"mu": 1.0, "phi": 0.01, "power": 1.7}, [0], [0, 1, INF]),
    ("hurdle_negative_binomial", NB | {"zero": 0.2}, COUNTS, []),
    ("weibull", {"scale": 2.0, "shape": 0.9}, [], [0, INF]),
    ("exponential", {"mu": 2.0}, [], [0, INF]),
    ("lognormal", {"median": 2.0, "sigma": 0.6}, [], [0, INF]),
    ("loglogistic", {"median": 2.0, "shape": 5.0}, [], [0, INF]),
    (resolve("multinomial").for_levels("abc"), {"eta1": 0.4, "eta2": -1.0}, [0, 1, 2], []),
    (resolve("ordinal").with_link("probit").for_levels("abc"), {"eta": 0.4, "cut1": -1.0, "cut2": 0.7}, [0, 1, 2], []),
    ("zero_inflated_poisson", {"mu": 2.5, "zero": 0.2}, COUNTS, []),
    ("zero_inflated_negative_binomial", NB | {"zero": 0.2}, COUNTS, []),
    ("hurdle_poisson", {"mu": 0.05, "zero": 0.2}, COUNTS, []),
    (weibull, {"scale": 2.0, "shape": 1.5}, [], [0, INF]),
    (geometric, {"p": 0.6}, COUNTS, []),
    (lr.censored("normal", left=0, right=3), NORMAL, [0, 3], [0, 3]),
    (lr.censored("gamma", right="limit"), GAMMA | {"bound limit": 2.5}, [2.5], [0, 2.5]),
    (lr.censored("poisson", left=1, right=4), {"mu": 2.5}, [1, 2, 3, 4], []),
    (lr.censored("binomial", right=0.6), {"mu": 0.3, "weights": 5.0}, np.arange(4) / 5, []),
    (lr.censored(weibull, left=0.5), {"scale": 2.0, "shape": 1.5}, [0.5], [0.5, INF]),
    (lr.censored(geometric, right=3), {"p": 0.6}, [0, 1, 2, 3], []),
    (lr.truncated("normal", left=0, right="limit"), NORMAL | {"bound limit": INF}, [], [0, INF]),
    (lr.truncated("normal", left=30), NORMAL, [], [30, INF]),
    (lr.truncated("gamma", right=1.5), {"mu": 2.0, "shape": 0.7}, [], [0, 1.5]),
    (lr.truncated("poisson", left=0), {"mu": 0.7}, COUNTS[1:], []),
    (lr.truncated("poisson", left=3), {"mu": 0.01}, COUNTS[4:], []),
    (lr.truncated("negative_binomial", left=1, right=6), NB, [2, 3, 4, 5], []),
    (lr.zero_inflated("normal"), NORMAL | {"zero": 0.2}, [0], [-INF, 0, INF]),
    (lr.zero_inflated(geometric), {"p": 0.6, "zero": 0.2}, COUNTS, []),
    (lr.zero_inflated(lr.censored("normal", left=0)), NORMAL | {"zero": 0.2}, [0], [0, INF]),
    (lr.hurdle("gamma"), GAMMA | {"zero": 0.2}, [0], [0, INF]),
    (lr.hurdle("binomial"), {"mu": 0.3, "weights": 5.0, "zero": 0.2}, np.arange(6) / 5, []),
    (lr.censored("hurdle_poisson", right=3), {"mu": 2.5, "zero": 0.2}, [0, 1, 2, 3], []),
]


def nodes(ends):
    """A double-exponential rule between each pair of ends."""
    u = np.arange(-3.6, 3.6, 1 / 64)
    s = np.exp(np.pi / 2 * np.sinh(u))
    ds = s * np.pi / 2 * np.cosh(u) / 64
    for low, high in zip(ends, ends[1:], strict=False):
        if np.isfinite([low, high]).all():
            y, width = low + (high - low) * s**2 / (1 + s**2), (high - low) * 2 * s * ds / (1 + s**2) ** 2
        else:
            y, width = low + s if high == INF else high - s, ds
        inside = (y > low) & (y < high)
        yield y[inside], width[inside]


def rule(atoms, ends):
    parts = [(np.array(atoms, dtype=float), np.ones(len(atoms))), *nodes(ends)]
    return (np.concatenate(column) for column in zip(*parts, strict=True))


@pytest.mark.parametrize(("family", "values", "atoms", "ends"), CASES, ids=[resolve(case[0]).name for case in CASES])
def test_the_functions_agree_with_the_density(family, values, atoms, ends):
    is_built_in, family = isinstance(family, str), cloudpickle.loads(cloudpickle.dumps(resolve(family)))
    names = [parameter.name for parameter in family.parameters]
    columns = {key: value for key, value in values.items() if key not in names}
    y, width = rule(atoms, ends)

    def logpdf(theta):
        return family.logpdf(y, **dict(zip(names, theta, strict=True)), **columns)

    with jax.enable_x64(True):
        found = jax.jit(lambda theta: (logpdf(theta), jax.jacfwd(logpdf)(theta)))(np.array([values[n] for n in names]))
    density, score = map(np.asarray, found)
    mass = np.exp(density) * width
    assert mass.sum() == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(mass[mass > 0] @ score[mass > 0], 0, atol=1e-7)

    mean, variance = mass @ y, mass @ (y - mass @ y) ** 2
    if family.levels:
        np.testing.assert_allclose(family.mean(**values), mass, rtol=1e-12)
    elif family.censored_value is None:  # under censoring they are the latent ones
        assert (family.mean and family.variance) or not is_built_in
        for moment, want in [(family.mean, mean), (family.variance, variance)]:
            assert moment is None or moment(**values) == pytest.approx(want, rel=1e-8)

    n = 4000
    draws = family.sample(np.random.default_rng(1), **{key: np.full(n, value) for key, value in values.items()})
    assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / n)
    assert family.support(draws, **columns).all()
    start = family.start(draws, **columns) if family.start else {}
    assert all(p.domain.low < start[p.name] < p.domain.high for p in family.parameters if p.name in start)
    if family.cdf is None:
        assert family.response == "nominal"
        return

    q = np.array([0.03, 0.31, 0.62, 0.97])
    points = family.quantile(q, **values)
    cdf = family.cdf(points, **values)
    assert (cdf > q - 1e-9).all()
    assert (family.cdf(family.below(points, values.get("weights", 1.0)), **values) < q + 1e-9).all()
    for point, probability in zip(points, cdf, strict=True):
        assert abs(np.mean(draws <= point + 1e-12) - probability) < 0.03
        cut = [*(end for end in ends if end < point), point] if ends and point < ends[-1] else ends
        below, width = rule([atom for atom in atoms if atom <= point + 1e-12], cut)
        padded = np.pad(below, (0, 1500 - len(below)), mode="edge")  # one shape, so one compilation
        assert np.exp(family.logpdf(padded, **values))[: len(below)] @ width == pytest.approx(probability, abs=1e-8)
    np.testing.assert_allclose(np.exp(family.logcdf(points, **values)), cdf, rtol=1e-10)
    np.testing.assert_allclose(np.exp(family.logsf(points, **values)), 1 - cdf, atol=1e-10)
