"""Two sets of working coordinates for a term's covariance matrix, which have the same labels.

Fits are reported, restricted and profiled in `Spread`'s, where each boundary lies at infinity. They are sought in
`Cholesky`'s, where the boundaries are ordinary points and the units and origins of the columns do not matter.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likreg.errors import DataError, listing
from likreg.likelihood.latent.structure import Term
from likreg.likelihood.parameters import at_limits
from likreg.likelihood.tied import Partials
from likreg.numerics.arrays import Array, Floats, namespace

_PERFECT = 40.0  # the working coordinate of a correlation that is one in float64
_VANISHED = 25.0  # how far below its typical size a standard deviation of zero lies, on the log scale
_DEPENDENT = 1e-9  # the share of an effect's standard deviation that earlier effects leave, if only rounding is left
_IMAGINARY = 1e-30  # a complex step, whose derivative has no rounding error


class Edge(NamedTuple):
    """A term's coordinates, and which are `held` on a boundary. Labels have `limits`, or are `lost` altogether."""

    theta: Floats
    held: Array
    limits: Floats
    lost: Array
    description: str


@dataclass(frozen=True, eq=False)
class Spread:
    """The `Segment` of a term's q standard deviations, and then its correlations, from log(sd) and `Partials`."""

    term: Term
    has_boundary = True
    are_coefficients = False
    intercept = None

    @cached_property
    def labels(self) -> list[str]:
        return self.term.labels

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def q(self) -> int:
        return len(self.term.names)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [(j, k) for j in range(self.q) for k in range(j + 1, self.q)]

    @cached_property
    def bounds(self) -> Floats:
        return np.repeat([[0.0, np.inf], [-1.0, 1.0]], [self.q, self.size - self.q], axis=0)

    def _is_coordinate(self, place: Array) -> Array:
        """Whether a value is the inverse link of one coordinate: an sd, or a correlation with the first effect."""
        return place < 2 * self.q - 1

    @np.errstate(all="ignore")
    def pin(self, place: int, value: float) -> tuple[Floats, float] | None:
        target = float(np.log(value) if place < self.q else 2 * np.arctanh(value))
        return (np.arange(self.size) == place, target) if self._is_coordinate(place) else None

    @cached_property
    def _partials(self) -> Partials:
        return Partials(self.q, np.triu_indices(self.q, 1)[::-1])

    def natural(self, theta: Array) -> Array:
        xp = namespace(theta)
        if self.q == 1:
            return xp.exp(theta)
        root = self._partials.root(theta[..., self.q :])
        correlations = [(root[..., j, :] * root[..., k, :]).sum(axis=-1) for j, k in self.pairs]
        return xp.concatenate([xp.exp(theta[..., : self.q]), xp.stack(correlations, axis=-1)], axis=-1)

    def jacobian(self, theta: Floats) -> Floats:
        moved = theta[..., None, :] + 1j * _IMAGINARY * np.eye(self.size)
        return self.natural(moved).imag.swapaxes(-1, -2) / _IMAGINARY

    def working(self, natural: Floats) -> Floats:
        correlation = np.eye(self.q)
        correlation[self._partials.pairs] = natural[self.q :]
        try:
            return self.of_root(natural[: self.q, None] * np.linalg.cholesky(correlation))
        except np.linalg.LinAlgError:
            raise DataError(f"No covariance matrix has these values of {listing(self.labels[self.q :])}.") from None

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        ends = np.where(direction > 0, self.bounds[:, 1], self.bounds[:, 0])
        return np.where((direction != 0) & self._is_coordinate(np.arange(self.size)), ends, np.nan)

    @np.errstate(all="ignore")
    def of_root(self, root: Floats) -> Floats:
        """The coordinates of the covariance FF', (..., q, q): infinite on a boundary, and NaN where that hides them."""
        lower = np.linalg.qr(root.swapaxes(-1, -2)).R.swapaxes(-1, -2) if self.q > 1 else root
        deviations = np.linalg.norm(lower, axis=-1)
        lower = lower * np.where(lower.diagonal(0, -2, -1) < 0, -1, 1)[..., None, :]
        lower = np.where(np.abs(lower) > _DEPENDENT * deviations[..., None], lower, 0)
        return np.concatenate([np.log(deviations), self._partials.of_root(lower)], axis=-1)

    def any_root(self, theta: Floats) -> tuple[Floats, Floats]:
        """Lambda up to a rotation, (..., q, q), and its derivative in each coordinate, (..., size, q, q)."""
        moved = theta[..., None, :] + 1j * _IMAGINARY * np.eye(self.size)
        roots = np.exp(moved[..., : self.q, None]) * self._partials.root(moved[..., self.q :])
        roots = np.linalg.inv(self.term.basis) @ roots
        return roots[..., 0, :, :].real, roots.imag / _IMAGINARY

    def cholesky(self, theta: Floats) -> tuple[Floats, Floats]:
        """The lower triangle of Lambda, and its derivative in these coordinates."""
        if self.q == 1:
            return (entry := np.exp(theta) / self.term.basis[0]), entry[:, None]
        root, changes = self.any_root(theta)
        rotation, upper = np.linalg.qr(root.T)
        signs = np.where(upper.diagonal() < 0, -1, 1)
        root, changes = upper.T * signs, changes @ (rotation * signs)
        turns = np.zeros_like(changes)  # the change of the rotation that keeps Lambda triangular
        for j in range(1, self.q):
            turns[:, :j, j] = -np.linalg.lstsq(root[:j, :j], changes[:, :j, j].T)[0].T
        changes += root @ (turns - turns.transpose(0, 2, 1))
        return root[self.term.lower], changes[:, *self.term.lower].T

    def edge(self, root: Floats, typical: float) -> Edge:
        """The coordinates of Lambda, whose zeros are exact, with the boundary that it lies on."""
        theta = self.of_root(self.term.basis @ root)
        held, vanished = ~np.isfinite(theta), np.isinf(theta[: self.q])
        if not held.any():
            return Edge(theta, held, np.full(self.size, np.nan), held, "")
        lost = np.array([False] * self.q + [vanished[j] | vanished[k] for j, k in self.pairs])
        theta[: self.q][vanished] = np.log(typical * np.linalg.norm(self.term.basis, axis=1))[vanished] - _VANISHED
        theta = np.nan_to_num(theta, posinf=_PERFECT, neginf=-_PERFECT)
        values = self.natural(theta)
        limits = np.where(~lost & (np.abs(values) > 1 - _DEPENDENT**1.5), np.sign(values), np.nan)
        limits[: self.q] = np.where(vanished, 0.0, np.nan)
        dependent = f"the effects ({', '.join(self.term.names)} | {self.term.group}) are perfectly correlated together"
        return Edge(theta, held | lost, limits, lost, listing(at_limits(self.labels, limits)) or dependent)


@dataclass(frozen=True, eq=False)
class Cholesky(Spread):
    """The same values from the lower triangle of Lambda, whose signs are free."""

    has_boundary = False

    @np.errstate(all="ignore")
    def natural(self, theta: Array) -> Array:
        root = np.zeros((self.q, self.q))
        root[self.term.lower] = theta
        return Spread(self.term).natural(self.of_root(self.term.basis @ root))

    def jacobian(self, theta: Floats) -> Floats:
        """Only which values a coordinate moves, which is all that a solver's messages ask."""
        return np.random.default_rng(0).uniform(1, 2, (self.size, self.size))

    def limit(self, theta: Floats, direction: Floats) -> Floats:
        return np.full(self.size, np.nan)

    def cholesky(self, theta: Floats) -> tuple[Floats, Floats]:
        return theta, np.eye(self.size)
