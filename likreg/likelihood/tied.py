"""Parameters that a constraint ties to each other: simplices, increasing vectors, covariances and correlations."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from likreg.errors import DataError, listing
from likreg.families.links import Domain
from likreg.numerics.arrays import Array, Floats, namespace

MOVES = 1e-2  # a value goes to its limit along a direction if it moves this share of the most that it could
_TYPED = 1e-6  # the error in a sum, a unit diagonal or a symmetry that a user typed to about seven digits
_COMPLEX_STEP = 1e-100  # it involves no difference, so the derivative is exact however short it is


@dataclass(frozen=True, eq=False)
class Tied(ABC):
    """A `Segment` whose values cannot each be chosen alone."""

    labels: Sequence[str]
    has_boundary = True
    are_coefficients = False
    intercept = None

    @property
    @abstractmethod
    def bounds(self) -> Any: ...

    @abstractmethod
    def natural(self, theta: Array) -> Array: ...

    def jacobian(self, theta: Floats) -> Floats:
        return self.natural(theta + 1j * _COMPLEX_STEP * np.eye(len(theta))).imag.T / _COMPLEX_STEP

    def linked(self, place: int, theta: Floats) -> tuple[float, Floats]:
        """One value on the scale of its domain's link, and its gradient."""
        link = Domain(*np.full((len(self.labels), 2), self.bounds)[place]).link
        t = link.forward(self.natural(theta)[place])
        return t, self.jacobian(theta)[place] / link.slope(t)

    def equalities(self) -> tuple[Floats, Floats]:
        """The rows and targets of `rows @ values = targets`, which all its values meet."""
        return np.empty((0, len(self.labels))), np.empty(0)

    def pin(self, place: int, value: float) -> tuple[Floats, float] | None:
        return None

    def edge(self, step: Floats) -> str:
        """In words, the boundary to which `step` leads, where that takes no single value to its limit."""
        return f"{listing(self.labels)} are at the edge of their domain"

    def _refuse(self, requirement: str) -> DataError:
        return DataError(f"The values of {listing(self.labels)} must {requirement}.")


class Simplex(Tied):
    """k positive values that sum to one, from k - 1 log-ratios: theta_j = log(value_j / value_0)."""

    bounds = (0.0, 1.0)

    @property
    def size(self) -> int:
        return len(self.labels) - 1

    def natural(self, theta: Array) -> Array:
        xp = namespace(theta)
        logits = xp.concatenate([xp.zeros((*theta.shape[:-1], 1)), theta], axis=-1)
        shares = xp.exp(logits - logits.max(axis=-1, keepdims=True))
        return shares / shares.sum(axis=-1, keepdims=True)

    def jacobian(self, theta: Floats) -> Floats:
        shares = self.natural(theta)
        return (np.diag(shares) - np.outer(shares, shares))[:, 1:]

    def linked(self, place: int, theta: Floats) -> tuple[float, Floats]:
        """From the other values, since one less a value near one has no digits."""
        logits, own = np.append(0.0, theta), np.arange(len(self.labels)) == place
        others = np.where(own, -np.inf, logits)
        total = np.logaddexp.reduce(others)
        return logits[place] - total, (own - np.exp(others - total))[1:]

    def working(self, natural: Floats) -> Floats:
        if abs(natural.sum() - 1) > _TYPED:
            raise self._refuse("sum to 1, as they are a simplex")
        return np.log(natural[1:] / natural[0])

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        change = np.concatenate([[0.0], direction])
        return np.where(change < change.max() - MOVES * np.abs(change).max(), 0.0, np.nan)

    def equalities(self) -> tuple[Floats, Floats]:
        return np.ones((1, len(self.labels))), np.ones(1)


class Ordered(Tied):
    """Increasing values: value_0 = theta_0, and value_j = value_(j-1) + exp(theta_j)."""

    bounds = (-np.inf, np.inf)

    @property
    def size(self) -> int:
        return len(self.labels)

    def natural(self, theta: Array) -> Array:
        xp = namespace(theta)
        return xp.cumsum(xp.concatenate([theta[..., :1], xp.exp(theta[..., 1:])], axis=-1), axis=-1)

    def working(self, natural: Floats) -> Floats:
        if not (np.diff(natural) > 0).all():
            raise self._refuse("be strictly increasing")
        return np.concatenate([natural[:1], np.log(np.diff(natural))])

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        escapes = np.cumsum(np.concatenate([[0.0], direction[1:] > 0])) > 0
        return np.where(escapes, np.inf, np.nan)

    def edge(self, step: Floats) -> str:
        return f"{self.labels[1 + int(step[1:].argmin())]} ties with the value before it"


class Partials:
    """Coordinates for a correlation matrix of this `order`: one for each pair i > j, in the order of `pairs`.

    Each is 2 atanh(z_ij), where z_ij is the partial correlation of i and j given the variables before j. These are
    free in (-1, 1), and give exactly the positive definite matrices (Joe, 2006).

    Attributes:
        places: For each element below the diagonal, one more than the place of its coordinate; 0 for the others.
    """

    def __init__(self, order: int, pairs: tuple[Array, Array]) -> None:
        self.pairs, self.places = pairs, np.zeros((order, order), dtype=int)
        self.places[pairs] = 1 + np.arange(len(pairs[0]))

    def root(self, theta: Array) -> Array:
        """The matrix's lower Cholesky factor."""
        xp = namespace(theta)
        halves = xp.concatenate([xp.zeros((*theta.shape[:-1], 1)), theta / 2], axis=-1)[..., self.places]
        left = xp.concatenate([xp.ones_like(halves[..., :1]), 1 / xp.cosh(halves[..., :-1])], axis=-1)
        return (xp.tanh(halves) + np.eye(len(self.places))) * xp.cumprod(left, axis=-1)  # of each sqrt(1 - z^2)

    def of_root(self, root: Floats) -> Floats:
        """The inverse of `root`. The lengths of the rows do not matter."""
        rows, columns = self.pairs
        rest = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        return 2 * np.arcsinh(root[..., rows, columns] / rest[..., rows, columns + 1])


class Correlation(Tied):
    """All k x k elements of a correlation matrix, row by row, from its `Partials`."""

    @cached_property
    def order(self) -> int:
        return math.isqrt(len(self.labels))

    @property
    def size(self) -> int:
        return self.order * (self.order - 1) // 2

    @property
    def bounds(self) -> Floats:
        return np.where(np.eye(self.order).reshape(-1, 1), [-np.inf, np.inf], [-1.0, 1.0])

    @cached_property
    def _partials(self) -> Partials:
        return Partials(self.order, np.tril_indices(self.order, -1))

    def natural(self, theta: Array) -> Array:
        xp, identity, cholesky = namespace(theta), np.eye(self.order), self._partials.root(theta)
        below = cholesky @ xp.swapaxes(cholesky, -1, -2) * np.tril(1 - identity)
        return (below + xp.swapaxes(below, -1, -2) + identity).reshape(*theta.shape[:-1], len(self.labels))

    def working(self, natural: Floats) -> Floats:
        matrix = natural.reshape(self.order, self.order)
        if np.abs(matrix.diagonal() - 1).max() > _TYPED:
            raise self._refuse("have ones on the diagonal, as they are a correlation matrix")
        if np.abs(matrix - matrix.T).max() > _TYPED:
            raise self._refuse("form a symmetric matrix")
        try:
            return self._partials.of_root(np.linalg.cholesky(matrix))
        except np.linalg.LinAlgError:
            raise self._refuse("form a positive definite matrix, such as np.eye gives") from None

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        further = self.natural(theta + 30 * direction / (np.abs(direction).max(initial=0) or 1))
        is_perfect = (np.abs(further) > 1 - 1e-12) & (np.eye(self.order).ravel() == 0)
        return np.where(is_perfect & direction.any(), np.sign(further), np.nan)

    def equalities(self) -> tuple[Floats, Floats]:
        symmetry, ones = _symmetry(self.order), np.eye(len(self.labels))[:: self.order + 1]
        return np.vstack([symmetry, ones]), np.append(np.zeros(len(symmetry)), np.ones(self.order))

    def pin(self, place: int, value: float) -> tuple[Floats, float] | None:
        j, i = sorted(divmod(place, self.order))
        row = np.arange(self.size) == self._partials.places[i, 0] - 1
        return (row, float(Domain(-1, 1).link.forward(value))) if i > j == 0 else None

    def edge(self, step: Floats) -> str:
        return f"{self.labels[0].partition('[')[0]} is singular"


class Covariance(Tied):
    """All k x k elements of a covariance matrix, row by row, from k log-variances and then a `Correlation`."""

    @cached_property
    def _correlation(self) -> Correlation:
        return Correlation(self.labels)

    @property
    def order(self) -> int:
        return self._correlation.order

    @property
    def size(self) -> int:
        return self.order + self._correlation.size

    @property
    def bounds(self) -> Floats:
        return np.where(np.eye(self.order).reshape(-1, 1), [0.0, np.inf], [-np.inf, np.inf])

    def natural(self, theta: Array) -> Array:
        logs, correlations = theta[..., : self.order], self._correlation.natural(theta[..., self.order :])
        scales = namespace(theta).exp((logs[..., None] + logs[..., None, :]) / 2)
        return correlations * scales.reshape(correlations.shape)

    def working(self, natural: Floats) -> Floats:
        deviations = np.sqrt(natural[:: self.order + 1])
        correlations = natural / np.outer(deviations, deviations).ravel()
        return np.append(2 * np.log(deviations), self._correlation.working(correlations))

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        logs = direction[: self.order]
        variances = np.where(logs == 0, np.nan, np.where(logs > 0, np.inf, 0.0))
        limits = np.where((logs < 0) | (logs < 0)[:, None], 0.0, np.nan)  # a constant has no covariance
        np.fill_diagonal(limits, variances)
        return limits.ravel()

    def equalities(self) -> tuple[Floats, Floats]:
        return _symmetry(self.order), np.zeros(self._correlation.size)

    def pin(self, place: int, value: float) -> tuple[Floats, float] | None:
        i, j = divmod(place, self.order)
        if i == j:
            return np.arange(self.size) == i, float(np.log(value))
        uncorrelated = self._correlation.pin(place, 0.0) if value == 0 else None
        return uncorrelated and (np.pad(uncorrelated[0], (self.order, 0)), 0.0)

    def edge(self, step: Floats) -> str:
        return self._correlation.edge(step)


def _symmetry(order: int) -> Floats:
    """The rows that take a matrix's elements to the differences across its diagonal."""
    elements, (i, j) = np.eye(order**2).reshape(order, order, -1), np.tril_indices(order, -1)
    return elements[i, j] - elements[j, i]
