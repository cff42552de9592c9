"""Every covariance of the estimates. Each is what its label says, or is refused."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, LikregError, NotSmooth, UnequalSampling, counted, plural, require_choice, warn
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance import sandwich
from likreg.inference.covariance.clusters import cluster_meats, groupings, unseen_excess
from likreg.inference.wald import critical_value
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.linalg import ScaledSymmetric, threads_for_square

_SINGULAR = 1e-13  # an eigenvalue of the scaled information below this is rounding


@dataclass(frozen=True, eq=False)
class Covariance:
    """An estimate of Var(theta), with the reference distribution of the tests and intervals that use it.

    Attributes:
        kind: Its name in `with_cov`.
        label: How a summary describes it.
        matrix: V, in the working coordinates, (size, size). It is zero in directions that are held. The reported
            values have the covariance J V J', where J is `Estimate.jacobian`.
        df: Wald statistics are referred to t(df), or to z if it is infinite.
        robust: Whether it is a sandwich, which holds even if the likelihood is misspecified.
        options: The arguments that repeat it on another estimate.
        at_kink: Whether the likelihood has a kink, and so no covariance of its own.
        unseen: The `unseen_excess` of clusters in which factors are nested.
        is_sampled: Whether the rows have sampling weights, so that the likelihood has no covariance of its own.
    """

    kind: str
    label: str
    matrix: Floats
    df: float = np.inf
    robust: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    at_kink: bool = False
    unseen: Floats | None = None
    is_sampled: bool = field(default=False, kw_only=True)

    @property
    def reference(self) -> str:
        return "z" if np.isinf(self.df) else f"t({self.df:g})"

    def df_of(self, jacobian: Floats) -> Array:
        """The degrees of freedom for functions of theta whose gradients are the rows of `jacobian`."""
        return self.df

    def joint_df(self, jacobian: Floats, count: int) -> float:
        """The denominator's, for a test of those functions together, which have the rank `count`."""
        return self.df

    def critical_values(self, level: float, predictor: Predictor) -> Callable[[Rows], Array]:
        """For some rows, the multiple of a predictor's standard error that its interval takes."""
        critical = critical_value(level, self.df)
        return lambda rows: critical

    def require_model_based(self, what: str) -> None:
        """Refuse a method that would seem robust under this covariance, and is not."""
        if self.is_sampled:
            raise UnequalSampling.of(what, "Use method='wald', or the pairs bootstrap.")
        if self.at_kink:
            raise NotSmooth.of(what)
        if self.robust:
            raise LikregError(
                f"{what} rests on the likelihood itself, so it cannot use the robust covariance {self.kind!r}. "
                "Use method='wald' or a bootstrap, or go back to the model's own with with_cov('default')."
            )

    def misses(self, jacobian: Floats) -> Array:
        """For which of the functions with these gradients V is far too small."""
        return np.False_ if self.unseen is None else np.einsum("ij,ij->i", jacobian @ self.unseen, jacobian) > 0

    def std_errors(self, jacobian: Floats) -> Floats:
        """By the delta method, for functions of theta whose gradients are the rows of `jacobian`."""
        errors = np.sqrt(np.maximum(np.einsum("ij,ij->i", jacobian @ self.matrix, jacobian), 0))
        return np.where(self.misses(jacobian), np.nan, errors)

    def of_values(self, estimate: Estimate) -> Floats:
        """The covariance of `estimate.values`."""
        known = np.where(estimate.undetermined | self.misses(estimate.jacobian), np.nan, 1.0)
        with threads_for_square(len(self.matrix)):
            return estimate.jacobian @ self.matrix @ estimate.jacobian.T * known * known[:, None]


def covariance_of(estimate: Estimate, kind: str, **options: Any) -> Covariance:
    """Any covariance by name. A result's `kind` and `options` repeat it on another estimate."""
    require_choice("covariance", kind, KINDS)
    for option in options:
        require_choice(f"option of the {kind!r} covariance", option, _OPTIONS.get(kind, ()))
    if kind in ("observed", "expected", "opg"):
        estimate.likelihood.require_unweighted(f"The {kind!r} covariance", "Use a sandwich, such as the default.")
    covariance = KINDS[kind](estimate, **options)
    if estimate.likelihood.has_sampling_weights:
        covariance = replace(covariance, is_sampled=True)
    return replace(covariance, at_kink=True) if covariance.robust and estimate.likelihood.kinks else covariance


def observed(estimate: Estimate) -> Covariance:
    """The inverse observed information, uncorrected."""
    estimate.likelihood.require_smooth("The 'observed' covariance")
    if estimate.likelihood.latent is not None:  # whose own inverse may be that of generalised least squares
        return Covariance("observed", "observed information", estimate.optimum.space.inverse(estimate.information))
    return Covariance("observed", estimate.estimator.information, estimate.inverse_information)


def default(estimate: Estimate) -> Covariance:
    """The inverse observed information, with Pearson's dispersion where a GLM has one; at a kink, a sandwich."""
    if estimate.likelihood.has_sampling_weights:
        return _by_design(estimate)
    if (kinks := estimate.likelihood.kinks) is not None:
        matrix = _between_bread(estimate, kinks.score_variance(estimate.theta))
        return Covariance("default", "Powell's kernel sandwich", matrix, max(estimate.df_resid, 1), True, at_kink=True)
    if (latent := estimate.likelihood.latent) is not None and latent.is_linear:
        from likreg.inference.covariance.satterthwaite import satterthwaite

        return satterthwaite(estimate, min((count for _, count in latent.structure.shapes), default=estimate.nobs + 1))
    if (smoothed := estimate.likelihood.smoothed) is not None:
        label, matrix = estimate.estimator.information, estimate.inverse_information
        if smoothed.has_dispersion(estimate.fixed) and not (smoothed.latent or smoothed.is_linear):
            ratio = smoothed.regression.pearson_statistic(estimate.theta) / estimate.df_resid
            label, matrix = f"{label}, with Pearson's dispersion", _with_pearson(estimate, matrix, ratio)
        return Covariance("default", label, matrix, _df(estimate))
    if not estimate.has_dispersion:
        return Covariance("default", "observed information", estimate.inverse_information)
    dispersion = "S^2 = RSS/(n-p)" if estimate.is_normal else "Pearson's dispersion"
    matrix = _with_pearson(estimate, estimate.inverse_information, estimate.dispersion_ratio)
    return Covariance("default", f"{estimate.estimator.information}, with {dispersion}", matrix, _df(estimate))


def _by_design(estimate: Estimate) -> Covariance:
    """Binder's (1983) sandwich, for rows that are drawn with replacement, and with unequal probabilities."""
    factor, df = estimate.nobs / (estimate.nobs - 1) if estimate.df_resid > 0 else np.nan, max(estimate.df_resid, 1)
    matrix = _between_bread(estimate, sandwich.outer_product(estimate)) * factor
    return Covariance("default", "sandwich for sampling weights", matrix, df, True, is_sampled=True)


def pearson_factors(estimate: Estimate, ratio: Array) -> Floats:
    """The factors on theta's standard errors that put Pearson's dispersion in place of the likelihood's.

    `ratio` is the first over the second: a number, or a column with one for each replicate.
    """
    return np.where(np.arange(len(estimate.theta)) < estimate.main_size, np.sqrt(ratio), 1.0)


def _with_pearson(estimate: Estimate, matrix: Floats, ratio: float) -> Floats:
    factors = pearson_factors(estimate, ratio)
    return matrix * factors * factors[:, None]


def expected(estimate: Estimate) -> Covariance:
    """The inverse Fisher information, with Pearson's dispersion where a GLM has one."""
    if estimate.is_linear:
        matrix = estimate.inverse_information
    else:
        information = estimate.likelihood.expected_information(estimate.theta)
        matrix = _inverse(estimate, information, "The expected information")
    label = "expected information" + ", with Pearson's dispersion" * estimate.has_dispersion
    return Covariance("expected", label, _with_pearson(estimate, matrix, estimate.dispersion_ratio), _df(estimate))


def opg(estimate: Estimate) -> Covariance:
    """The inverse outer product of the observations' scores (Berndt, Hall, Hall and Hausman, 1974)."""
    estimate.likelihood.require_smooth("The 'opg' covariance")
    if estimate.likelihood.smoothed is not None:
        raise LikregError("The 'opg' covariance knows nothing of a smooth's penalty. Use 'default' or a sandwich.")
    if estimate.is_quasi:
        raise LikregError(
            "The 'opg' covariance needs a true likelihood, and a quasi family has none. "
            "Use 'default', 'expected' or a sandwich such as 'HC1'."
        )
    matrix = _inverse(estimate, sandwich.outer_product(estimate), "The outer product of the scores")
    return Covariance("opg", "outer product of the scores", matrix, _df(estimate))


def heteroskedastic(estimate: Estimate, kind: str) -> Covariance:
    """HC0 is White's (1980) sandwich, and HC1 to HC3 are MacKinnon and White's (1985) corrections of it."""
    _require_residuals(estimate)
    if (unit := estimate.likelihood.unit()) is not None and not sandwich.LEVERAGE_POWERS[kind]:
        if kind == "HC1":
            return clustered(estimate)
        matrix = _between_bread(estimate, sandwich.outer_product(estimate))
        return Covariance(kind, f"HC0 sandwich by {unit}", matrix, robust=True)
    matrix = _between_bread(estimate, sandwich.heteroskedastic(estimate, kind))
    return Covariance(kind, f"{kind} sandwich", matrix, _df(estimate), robust=True)


def clustered(estimate: Estimate, by: Any = None) -> Covariance:
    """Liang and Zeger's (1986) sandwich for G clusters, times G / (G - 1) x (n - 1) / (n - p), with t(G - 1).

    Under sampling weights the second factor is left out, as it is for a survey's primary sampling units.
    p leaves out the levels of factors that are nested in the clusters, whose scores sum to zero in each.
    Two-way, it is the sum of both ways less their intersection (Cameron, Gelbach and Miller, 2011).
    """
    _require_residuals(estimate)
    ways = groupings(estimate.likelihood.unit() if by is None else by)
    meats, p = cluster_meats(estimate, ways)
    named = [
        f"{way if isinstance(way, str) else 'the labels given'} ({counted(count, 'cluster')})"
        for way, (_, count) in zip(ways, meats, strict=False)
    ]
    label, fewest = f"clustered by {' and '.join(named)}", min(count for _, count in meats)
    if fewest < 2:
        raise DataError(f"There are too few clusters: errors {label} need at least two, and are trusted from about 30.")
    if fewest <= (shown := min(p, estimate.rank - estimate.likelihood.n_absorbed)):
        warn(f"There are too few clusters for {shown} coefficients: the covariance {label} is singular.")
    meat = sum(sign * each * count / (count - 1) for sign, (each, count) in zip((1, 1, -1), meats, strict=False))
    factor = 1 if estimate.likelihood.has_sampling_weights else (estimate.nobs - 1) / (estimate.nobs - p)
    meat = np.asarray(meat) * factor
    unseen = unseen_excess(estimate, meats[: len(ways)]) if p < estimate.rank else None
    label += ", with no errors for what rests on the factors nested in them" * (unseen is not None)
    if len(ways) == 1:
        matrix = _between_bread(estimate, meat)
        return Covariance("cluster", label, matrix, fewest - 1, True, {"by": ways[0]}, unseen=unseen)
    matrix, clipped = sandwich.made_semidefinite(estimate, meat)
    if clipped:
        warn(f"The covariance {label} was not positive semi-definite, so its negative eigenvalues are set to zero.")
        label += ", negative eigenvalues at zero"
    return Covariance("cluster", label, matrix, fewest - 1, True, {"by": ways}, unseen=unseen)


def hac(estimate: Estimate, lags: Any = None) -> Covariance:
    """Newey and West's (1987) sandwich, by default with floor(4 (n / 100)^(2/9)) lags."""
    _require_residuals(estimate)
    if estimate.likelihood.latent is not None and estimate.likelihood.latent.structure.terms:
        raise LikregError("With random effects only groups have scores, and they have no order in time. Use 'cluster'.")
    n = estimate.nobs
    lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1) if lags is None else lags
    if isinstance(lags, bool) or not isinstance(lags, Integral) or not 0 <= int(lags) < n:
        raise DataError(f"lags must be a whole number from 0 to {n - 1:,}, as in lags=4, but is {lags!r}.")
    matrix = _between_bread(estimate, sandwich.newey_west(estimate, int(lags)))
    label = f"Newey-West with {lags} {plural('lag', int(lags))}"
    return Covariance("HAC", label, matrix, _df(estimate), True, {"lags": lags})


KINDS: dict[str, Callable[..., Covariance]] = {
    "default": default,
    "observed": observed,
    "expected": expected,
    "opg": opg,
    **{kind: partial(heteroskedastic, kind=kind) for kind in sandwich.LEVERAGE_POWERS},
    "cluster": clustered,
    "HAC": hac,
}
_OPTIONS = {"cluster": ("by",), "HAC": ("lags",)}


def _df(estimate: Estimate) -> float:
    if (smoothed := estimate.likelihood.smoothed) is not None and smoothed.has_dispersion(estimate.fixed):
        return estimate.df_resid
    return estimate.df_dispersion if estimate.has_dispersion else np.inf


def _between_bread(estimate: Estimate, meat: Floats) -> Floats:
    if estimate.likelihood.smoothed is not None:  # the penalties stand for the bias of smoothing
        meat = meat + estimate.prior(len(meat)) * estimate.quasi_dispersion
    return estimate.inverse_information @ meat @ estimate.inverse_information


def _inverse(estimate: Estimate, information: Floats, name: str) -> Floats:
    basis = estimate.optimum.space.basis
    free = basis.T @ information @ basis
    if not ScaledSymmetric(free).is_definite(_SINGULAR):
        raise LikregError(f"{name} is singular here, as when a parameter rests on one row. Use another covariance.")
    return estimate.optimum.space.inverse(free)


def _require_residuals(estimate: Estimate) -> None:
    if estimate.df_resid <= 0:
        raise DataError("A sandwich covariance needs more observations than coefficients.")
