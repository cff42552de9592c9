"""Fisher's expected information: in closed form for a GLM's mean, and otherwise by averaging over the response.

With score s_i in its K predictors, row i has the information E[s_i s_i'], which the predictors carry to theta.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from likreg.design.block import Rows
from likreg.errors import LikregError, NoExpectation
from likreg.families.expectations import over_counts, standardised
from likreg.families.family import Family
from likreg.families.support import at_rows
from likreg.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel
    from likreg.likelihood.regression.model import Regression

RowWeights = Callable[[Rows, list[Array]], Floats]

_PURPOSE = "the expected information"
_NOT_SUMMED = "its probabilities do not sum to one, or its score is not finite"
_NODES = np.linspace(-7.5, 7.5, 51)  # normal scores, on which the trapezoid rule converges geometrically
_TAIL = 1e-15  # the probability that is left out at either end, which is below rounding
_LOST_MASS = 1e-6  # with more probability than this unaccounted for, the result is refused
_AFFINE_TOLERANCE = 1e-8  # two interpolations that agree this well, in units of correlation, are exact


def expected_information(likelihood: Regression, theta: Floats) -> Floats:
    """The expected information about theta, in all its working coordinates."""
    weights, predictors = row_information(likelihood), likelihood.predictors
    return likelihood.sum(theta, lambda rows, etas: predictors.curvature(rows, weights(rows, etas)))


def mean_information(likelihood: Regression, theta: Floats) -> Floats:
    """X'WX, the information about a GLM's coefficients, which are orthogonal to its other parameters."""
    family, main = likelihood.family, likelihood.predictors.main
    return likelihood.sum(theta, lambda rows, etas: main.curvature(rows, glm_weights(family, rows, etas)[None, None]))


def has_glm_weights(family: Family) -> bool:
    """Whether the information about the mean has a closed form."""
    return family.glm and family.variance is not None


def glm_weights(family: Family, rows: Rows, etas: list[Array]) -> Floats:
    """The information of each row about its mean's predictor: R's working weights over the dispersion."""
    etas = [np.asarray(eta) for eta in etas]
    slope = family.parameters[0].link.slope(etas[0])
    weights = standardised(family, slope, family.values(etas, rows.columns), _PURPOSE) ** 2
    return np.broadcast_to(np.where(weights < np.inf, weights, 0.0), len(rows))  # a mean on its edge has no variance


def row_information(likelihood: Regression) -> RowWeights:
    """Each row's information about its K predictors, (K, K, n), as a function for `Regression.block_function`."""
    family = likelihood.family
    if family.response == "incomplete":
        raise NoExpectation(f"{family.name} has missing responses, so it has no expected information. Use 'observed'.")
    family.require_censoring_times(_PURPOSE, "Use 'observed', which does without them.")
    if has_glm_weights(family) and len(family.parameters) == 1:
        return lambda rows, etas: glm_weights(family, rows, etas)[None, None]
    if not (family.discrete and np.isfinite(family.span.low)):
        try:
            family.require("quantile", _PURPOSE)
        except LikregError as error:
            raise NoExpectation(str(error)) from None
    kernel = likelihood.kernel

    def weights(rows: Rows, etas: list[Array]) -> Floats:
        conditionals = _Conditionals(family, kernel, [np.asarray(eta) for eta in etas], rows.numpy_columns, len(rows))
        information = (_by_level if family.levels else _summed if family.discrete else _integrated)(conditionals)
        if has_glm_weights(family):
            information[0], information[:, 0] = 0, 0
            information[0, 0] = glm_weights(family, rows, etas)
        return information

    return weights


@dataclass(frozen=True, eq=False)
class _Conditionals:
    """The distributions of a block's responses."""

    family: Family
    kernel: Kernel
    etas: list[Array]
    columns: Mapping[str, Array]
    n: int

    def at_quantiles(self, q: Iterable[Array]) -> Iterator[list[Floats]]:
        """For each probability, of all rows or of each: `at` its quantile, and whether that is a point mass.

        A quantile takes many calls of a cdf, and a kernel costs as much on few rows as on many, so they share calls.
        """
        remaining, quantile = iter(q), self.family.require("quantile", _PURPOSE)
        values = self.family.values(self.etas, self.columns)
        while some := list(itertools.islice(remaining, max(self.kernel.size // self.n, 1))):
            rows = np.tile(np.arange(self.n), len(some))
            y = quantile(np.concatenate([np.broadcast_to(each, self.n) for each in some]), **at_rows(values, rows))
            found = [*self.at(y, rows), np.broadcast_to(self.family.is_atom(y, at_rows(self.columns, rows)), len(y))]
            yield from ([part[..., k : k + self.n] for part in found] for k in range(0, len(y), self.n))

    def at(self, y: Floats, rows: Array, orders: tuple[int, ...] = (0, 1, 2)) -> list[Floats]:
        """The log-density, score and Hessian of these rows, had their responses been y."""
        etas = [eta[rows] if eta.ndim else eta for eta in self.etas]
        return self.kernel(np.array(y, float), etas, at_rows(self.columns, rows), orders)

    def require(self, lost_mass: Floats, reason: str) -> None:
        """Refuse an expectation that has missed some of a row's probability."""
        if lost_mass.max() > _LOST_MASS:
            name = self.family.name
            raise NoExpectation(f"The expected information of {name} is out of reach: {reason}. Use 'observed'.")


def _rooted(gradient: Floats, probability: Array) -> Floats:
    """Each row's score, times the root of the probability of its response."""
    return np.where(probability > 0, gradient * np.sqrt(probability), 0)


def _weighted_squares(gradient: Floats, probability: Array) -> Floats:
    """Each row's outer product of the score, times the probability of its response."""
    rooted = _rooted(gradient, probability)
    return rooted * rooted[:, None]


def _by_level(conditionals: _Conditionals) -> Floats:
    """The score's variance, summed over each row's levels by one matrix product, since there may be hundreds."""
    n, count, size = conditionals.n, len(conditionals.family.levels or ()), conditionals.kernel.size
    rows, y = np.divmod(np.arange(n * count), count)
    probabilities, rooted = np.empty(len(y)), np.empty((len(conditionals.etas), len(y)))
    for some in (slice(start, start + size) for start in range(0, len(y), size)):
        value, gradient = conditionals.at(y[some], rows[some])[:2]
        probabilities[some] = np.nan_to_num(np.exp(value))
        rooted[:, some] = _rooted(gradient, probabilities[some])
    by_row = rooted.reshape(-1, n, count).swapaxes(0, 1)
    total, mass = np.moveaxis(by_row @ by_row.swapaxes(1, 2), 0, -1), probabilities.reshape(n, count).sum(axis=1)
    conditionals.require(np.where(np.isfinite(total.trace()), np.abs(mass - 1), 1), _NOT_SUMMED)
    return total


def _summed(conditionals: _Conditionals) -> Floats:
    """The score's variance, summed over each row's counts."""
    family, k, n = conditionals.family, len(conditionals.etas), conditionals.n
    values = family.values(conditionals.etas, conditionals.columns)

    def terms(y: Floats, rows: Array) -> tuple[Floats, Floats]:
        # Small counts take so few terms that the Hessian costs less than compiling a kernel without it.
        value, gradient = conditionals.at(y, rows, (0, 1) if y.max() > 1e4 else (0, 1, 2))[:2]
        return value, (gradient * gradient[:, None]).reshape(k * k, -1)

    total = over_counts(family, values, n, terms, conditionals.kernel.size)
    conditionals.require(np.isnan(total), _NOT_SUMMED)
    return total.reshape(k, k, n)


def _integrated(conditionals: _Conditionals) -> Floats:
    """The score's variance, by quadrature through the quantile function between any point masses at the ends."""
    family, k = conditionals.family, len(conditionals.etas)
    if family.atom is None and (exact := _interpolated(conditionals)) is not None:
        return exact
    total, ends = np.zeros((k, k, conditionals.n)), [np.zeros(conditionals.n), np.zeros(conditionals.n)]
    tails = conditionals.at_quantiles([] if family.atom is None else [_TAIL, 1 - _TAIL])
    for side, (value, gradient, _, is_atom) in enumerate(tails):
        ends[side] = np.where(is_atom & (ends[0] < 1 - 1e-14), np.exp(value), 0)
        total += _weighted_squares(gradient, ends[side])
    between, lost = np.maximum(1 - ends[0] - ends[1], 0), np.zeros(conditionals.n)
    density = np.exp(-(_NODES**2) / 2)
    nodes = conditionals.at_quantiles(ends[0] + between * special.ndtr(node) for node in _NODES)
    for (_, gradient, _, is_atom), share in zip(nodes, density / density.sum(), strict=True):
        unusable = ~np.isfinite(gradient).all(axis=0) | is_atom
        total += _weighted_squares(gradient, np.where(unusable, 0, share * between))
        lost += unusable * share * between
    conditionals.require(lost, "it has a point mass inside its range, or quantiles at which its score is not finite")
    return total


def _interpolated(conditionals: _Conditionals) -> Floats | None:
    """The information of an exponential family from K + 2 responses, or None for any other family.

    There the Hessian is affine in the score, so its mean is its value at a score of zero. That value is interpolated
    from two sets of K + 1 responses, and accepted if they agree.
    """
    k = len(conditionals.etas)
    points = list(conditionals.at_quantiles(np.linspace(0.07, 0.9, k + 2)))
    gradients, hessians = (np.stack([point[order] for point in points]) for order in (1, 2))
    answers = []
    for some in (slice(1, None), slice(-1)):
        system = np.concatenate([np.ones((k + 1, 1, conditionals.n)), gradients[some]], axis=1).T
        try:
            shares = np.linalg.solve(system, np.eye(k + 1)[0])
        except np.linalg.LinAlgError:
            return None
        answers.append(-np.einsum("nm,mjkn->jkn", shares, hessians[some]))
    scale = np.sqrt(np.einsum("kkn->kn", answers[0]))
    return answers[0] if (np.abs(answers[0] - answers[1]) <= _AFFINE_TOLERANCE * scale * scale[:, None]).all() else None
