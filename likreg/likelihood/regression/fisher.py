"""Fisher's expected information: in closed form for a GLM's mean, and otherwise by averaging over the response."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from likreg.design.block import Rows
from likreg.errors import LikregError
from likreg.families.family import Family
from likreg.families.support import count
from likreg.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel
    from likreg.likelihood.regression.model import Regression
from likreg.errors import NoExpectation

RowWeights = Callable[[Rows, list[Array]], Floats]

_PURPOSE = "the expected information"
_MOST_TERMS = 200_000  # of one row's sum over a discrete support
_NODES = np.linspace(-7.5, 7.5, 51)  # normal scores, on which the trapezoid rule converges geometrically


def expected_information(likelihood: Regression, theta: Floats) -> Floats:
    """In all working coordinates."""
    weights, predictors = row_information(likelihood), likelihood.predictors
    return likelihood.source.sum(
        likelihood.block_function(theta, lambda rows, etas: predictors.curvature(rows, weights(rows, etas)))
    )


def mean_information(likelihood: Regression, theta: Floats) -> Floats:
    """The block of a GLM's coefficients, which are orthogonal to its other parameters."""
    family, main = likelihood.family, likelihood.predictors.main
    return likelihood.source.sum(
        likelihood.block_function(
            theta, lambda rows, etas: main.curvature(rows, glm_weights(family, rows, etas)[None, None])
        )
    )


def has_glm_weights(family: Family) -> bool:
    return family.glm and family.variance is not None


def glm_weights(family: Family, rows: Rows, etas: list[Array]) -> Floats:
    """The information of each row about its mean's predictor: R's working weights over the dispersion."""
    etas = [np.asarray(eta) for eta in etas]
    variance = family.require("variance", _PURPOSE)(**family.values(etas, rows.columns))
    weights = np.where(variance > 0, family.parameters[0].link.slope(etas[0]) ** 2 / variance, 0.0)
    return np.broadcast_to(weights, len(rows))


def row_information(likelihood: Regression) -> RowWeights:
    """Each row's information about its K predictors, (K, K, n), as a function for `Regression.block_function`."""
    family = likelihood.family
    if has_glm_weights(family) and len(family.parameters) == 1:
        return lambda rows, etas: glm_weights(family, rows, etas)[None, None]
    if not (family.discrete and np.isfinite(family.span.low)):
        try:
            family.require("quantile", _PURPOSE)
        except LikregError as error:
            raise NoExpectation(str(error)) from None
    kernel = likelihood.kernel

    def weights(rows: Rows, etas: list[Array]) -> Floats:
        columns = {name: np.asarray(column) for name, column in rows.columns.items()}
        conditionals = _Conditionals(family, kernel, [np.asarray(eta) for eta in etas], columns, len(rows))
        information = _summed(conditionals) if family.discrete else _integrated(conditionals)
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

    def piece(self, name: str, first: Array) -> Array:
        values = self.family.values(self.etas, self.columns)
        return np.broadcast_to(getattr(self.family, name)(np.broadcast_to(first, self.n), **values), self.n)

    def at(self, y: Floats, rows: Any = slice(None)) -> list[Floats]:
        etas = [eta[rows] if eta.ndim else eta for eta in self.etas]
        return self.kernel(np.array(y, float), etas, {name: column[rows] for name, column in self.columns.items()})

    def refusal(self, reason: str) -> NoExpectation:
        return NoExpectation(
            f"The expected information of {self.family.name} is out of reach: {reason}. Use 'observed'."
        )


def _weighted_squares(gradient: Floats, chances: Array) -> Floats:
    rooted = np.where(chances > 0, gradient * np.sqrt(chances), 0)
    return rooted * rooted[:, None]


def _summed(conditionals: _Conditionals) -> Floats:
    """The score's variance, summed upward over each row's support until its probability is spent."""
    family, k = conditionals.family, len(conditionals.etas)
    trials = np.broadcast_to(conditionals.columns.get("weights", 1.0), conditionals.n)
    by_quantile = family.levels is None and family.quantile is not None
    if by_quantile and family.cdf is not None and np.isfinite(family.span.low):  # quantiles are slow
        by_quantile = not (conditionals.piece("cdf", family.span.low) > 1e-30).all()
    first = count(conditionals.piece("quantile", 1e-15) if by_quantile else family.span.low, trials)
    total, mass, active, done = np.zeros((k, k, conditionals.n)), np.zeros(conditionals.n), np.arange(conditionals.n), 0
    while len(active) and done < _MOST_TERMS:
        run = conditionals.kernel.size // len(active)  # as rows finish, the others take longer strides
        rows = np.repeat(active, run)
        y = (first[active, None] + done + np.arange(run)).ravel() / trials[rows]
        value, gradient, _ = conditionals.at(y, rows)
        chances = np.where((y <= family.span.high) & ~np.isnan(value), np.exp(value), 0)
        if family.censored_value:  # all the counts beyond a censoring bound are one outcome
            columns = {name: column[rows] for name, column in conditionals.columns.items()}
            repeated = family.censored_value(y, **columns) == family.censored_value(
                family.below(y, trials[rows]), **columns
            )
            chances[repeated & (y > first[rows] / trials[rows])] = 0
        total[..., active] += _weighted_squares(gradient, chances).reshape(k, k, -1, run).sum(axis=-1)
        mass[active] += chances.reshape(-1, run).sum(axis=-1)
        last, left = slice(run - 1, None, run), 1 - mass[active]
        spent = (left < 1e-13) | ((left < 1e-7) & (chances[last] < 1e-16)) | (y[last] >= family.span.high)
        active, done = active[~spent], done + run
    if np.abs(mass - 1).max() > 1e-6:
        raise conditionals.refusal(f"its probabilities do not sum to one within {_MOST_TERMS:,} terms")
    return total


def _integrated(conditionals: _Conditionals) -> Floats:
    """The score's variance, by quadrature through the quantile function between any point masses at the ends."""
    atom, k = conditionals.family.atom, len(conditionals.etas)
    if atom is None and (exact := _interpolated(conditionals)) is not None:
        return exact

    def is_atom(y: Floats) -> Array:
        return atom is not None and atom(y, **conditionals.columns)

    total, ends = np.zeros((k, k, conditionals.n)), [np.zeros(conditionals.n), np.zeros(conditionals.n)]
    for side, q in enumerate([] if atom is None else [1e-15, 1 - 1e-15]):
        y = conditionals.piece("quantile", q)
        value, gradient, _ = conditionals.at(y)
        ends[side] = np.where(is_atom(y) & (ends[0] < 1 - 1e-14), np.exp(value), 0)
        total += _weighted_squares(gradient, ends[side])
    between, lost = np.maximum(1 - ends[0] - ends[1], 0), np.zeros(conditionals.n)
    heights = np.exp(-(_NODES**2) / 2)
    for node, share in zip(_NODES, heights / heights.sum(), strict=True):
        y = conditionals.piece("quantile", ends[0] + between * special.ndtr(node))
        gradient = conditionals.at(y)[1]
        unusable = ~np.isfinite(gradient).all(axis=0) | is_atom(y)
        total += _weighted_squares(gradient, np.where(unusable, 0, share * between))
        lost += unusable * share * between
    if lost.max() > 1e-6:
        raise conditionals.refusal(
            "it has a point mass inside its range, or quantiles at which its score is not finite"
        )
    return total


def _interpolated(conditionals: _Conditionals) -> Floats | None:
    """In an exponential family the Hessian is affine in the score, so its mean is its value at a score of zero."""
    k = len(conditionals.etas)
    points = [conditionals.at(conditionals.piece("quantile", q)) for q in np.linspace(0.07, 0.9, k + 2)]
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
    return answers[0] if (np.abs(answers[0] - answers[1]) <= 1e-8 * scale * scale[:, None]).all() else None
