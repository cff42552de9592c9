"""The fitted model with its random effects: at their modes, at zero, or averaged over their distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from likreg.design.block import UNSEEN, Rows
from likreg.errors import DataError, LikregError, Unavailable, listing
from likreg.estimation.estimate import Estimate
from likreg.inference.prediction.fitted_model import FittedModel, Quantity
from likreg.inference.prediction.settings import joined_levels
from likreg.likelihood.latent.columns import EffectColumns, codes_at, effects_at
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.quadrature import hermite_rule
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.observations import numbered_rows
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import row_labels

_NODES = {1: 81, 2: 25, 3: 11, 4: 7, 5: 5}  # in each dimension, by how many predictors have random effects; else 3
_NEGLIGIBLE = -90.0  # the log of a node's weight, below which even the mean of exp(6 z) gains nothing
_AT_ONCE = 100_000  # rows times nodes, in one call of a family's function
_AtNodes = Callable[[Rows, list[Array], dict[int, Floats]], Floats]
_ELSEWISE = "Use random='average' for the mean over all groups, or random='zero' for a typical group."


def with_effects(estimate: Estimate, model: FittedModel, random: str, posterior: Callable[[], Any]) -> FittedModel:
    """`model`, which has no random effects, as `random` asks. `posterior` gives the `Posterior` when called."""
    if (latent := estimate.likelihood.latent) is None or not latent.structure.terms or random == "zero":
        return model
    if random == "average":
        return AnyGroup.of(model, latent.structure, latent.in_cholesky(estimate.theta))
    return KnownGroups.of(model, posterior(), posterior().effects)


def conditional_modes(estimate: Estimate, posterior: Callable[[], Posterior]) -> pd.DataFrame:
    """Each effect's mode and standard deviation given the data, with the parameters held at their estimates."""
    if (latent := estimate.likelihood.latent) is None or not latent.structure.terms:
        raise Unavailable("This model has no random effects. A formula gets one with a term such as (1 | group).")
    tables = []
    for terms in sorted(latent.structure.by_factor, key=lambda terms: terms[0].span.start):
        levels = joined_levels(latent.regression.data.encoder.grouped[terms[0].source].levels)
        names = [term.prefix + name for term in terms for name in term.names]
        index = pd.MultiIndex.from_product([[terms[0].group], levels, names], names=["group", "level", "term"])
        estimates, errors = map(np.hstack, zip(*map(posterior().of_term, terms), strict=True))
        tables.append(pd.DataFrame({"estimate": estimates.ravel(), "std_error": errors.ravel()}, index))
    return pd.concat(tables)


class _WithEffects(FittedModel):
    @classmethod
    def of(cls, model: FittedModel, *more: Any) -> Self:
        return cls(*(getattr(model, field.name) for field in fields(FittedModel) if not field.kw_only), *more)


@dataclass(frozen=True, eq=False)
class KnownGroups(_WithEffects):
    """The model for rows of the groups that were fitted, whose predictors include their own `effects`."""

    posterior: Posterior
    effects: Floats

    def _columns(self, rows: Rows) -> tuple[EffectColumns, Array]:
        """Z, and the rows in which a level is missing."""
        structure, missing = self.posterior.structure, np.zeros(len(rows), dtype=bool)
        codes = codes_at(structure, rows)
        for [term, *_], own in zip(structure.by_factor, codes, strict=True):
            if own is None:
                names = listing(map(repr, self.encoder.grouped[term.source].reads))
                raise DataError(f"The estimated effects need {names} in the new rows. {_ELSEWISE}")
            if (unseen := own == UNSEEN).any():
                raise DataError(
                    f"{term.group} has a level that was not fitted, in rows {row_labels(rows, unseen)}. {_ELSEWISE}"
                )
            missing |= own < 0
        levels = [count for _, count in structure.shapes]
        return EffectColumns(effects_at(structure, rows), [np.maximum(own, 0) for own in codes], levels), missing

    def etas(self, rows: Rows, step: Array = 0.0) -> list[Floats]:
        columns, missing = self._columns(rows)
        etas = columns.added(super().etas(rows, step), self.effects)
        return [np.where(missing, np.nan, eta) if k in columns.predictors else eta for k, eta in enumerate(etas)]

    def slopes(self, rows: Rows) -> Floats:
        """The derivative of each predictor in theta, as the modes follow it, (K, size, n)."""
        slopes = np.zeros((len(self.predictors.each), len(self.theta), len(rows)))
        for own, predictor in zip(slopes, self.predictors.each, strict=True):
            own[predictor.span] = predictor.columns(rows).T
        return np.array(self._columns(rows)[0].added(list(slopes), self.posterior.slopes.T))

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int], origins: Array = 0.0) -> Floats:
        """The error of prediction: from the estimates, and from the effects given them (Henderson, 1975)."""
        slopes = self.slopes(rows)[list(which)] + origins
        return _plus(
            np.einsum("jpn,kpn->jkn", matrix @ slopes, slopes), self.posterior.variances(self._columns(rows)[0]), which
        )

    def natural_predictor(self, rows: Rows, matrix: Floats, k: int) -> tuple[Floats, Floats]:
        origin = self.predictors.origin(k)
        return self.etas(rows)[k] + origin @ self.theta, self.covariances(rows, matrix, [k], origin[:, None])[0, 0]


@dataclass(frozen=True, eq=False)
class AnyGroup(_WithEffects):
    """The model for rows of groups that are drawn anew. `roots` is theta in Cholesky's coordinates."""

    structure: Structure
    roots: Floats

    def variances(self, columns: Sequence[Floats]) -> dict[int, Floats]:
        """That of Zu in each row, by predictor, from the columns of each of `Rows.grouped`."""
        found: dict[int, Floats] = {}
        for term in self.structure.terms:
            loadings = columns[term.source][:, term.columns] @ (term.basis @ term.root(self.roots))
            found[term.predictor] = found.get(term.predictor, 0) + np.einsum("ij,ij->i", loadings, loadings)
        return found

    def covariances(self, rows: Rows, matrix: Floats, which: Sequence[int]) -> Floats:
        """With the new group's own variance, for a prediction interval."""
        own = {(k, k): variance for k, variance in self.variances([term.columns for term in rows.grouped]).items()}
        return _plus(super().covariances(rows, matrix, which), own, which)

    def quantity(self, parameter: str | None, purpose: str, observed: bool = False) -> Averaged:
        return Averaged(**vars(super().quantity(parameter, purpose, observed)))

    def require_conditional(self, what: str) -> None:
        raise LikregError(
            f"{what} is given for random='estimated' and 'zero'. For the range of a response in a new group, use "
            "predict_interval(kind='prediction', random='average')."
        )


@dataclass(frozen=True, eq=False)
class Averaged(Quantity):
    """The mean of a quantity over the random effects, by Gauss-Hermite quadrature in each predictor."""

    model: AnyGroup

    def at(self, rows: Rows, etas: Sequence[Array], columns: Sequence[Floats] | None = None) -> Floats:
        """`columns` are those of the random-effects terms, if they are not the rows' own."""
        variances = self.model.variances(columns or [term.columns for term in rows.grouped])
        return self.mean(lambda copies, moved, _: Quantity.at(self, copies, moved), rows, etas, variances)

    def mean(self, function: _AtNodes, rows: Rows, etas: Sequence[Array], variances: dict[int, Floats]) -> Floats:
        """The mean over the effects of a function of rows, their predictors, and the standard normals behind those.

        The rows are repeated for several nodes at once, since a call of a family's function may be costly.
        """
        moving, n, total = self._moving(variances), len(rows), 0
        if not moving:
            return function(rows, list(etas), {})
        points, log_weights = hermite_rule(_NODES.get(len(moving), 3), len(moving))
        kept = np.flatnonzero(log_weights > _NEGLIGIBLE)
        for some in np.array_split(kept, min(len(kept), -(-len(kept) * max(n, 1) // _AT_ONCE))):
            count, z = len(some), {k: np.repeat(own[some], n) for k, own in zip(moving, points, strict=True)}
            moved = [np.tile(eta, count) for eta in etas]
            for k in moving:
                moved[k] = moved[k] + z[k] * np.tile(np.sqrt(variances[k]), count)
            columns = {name: np.tile(column, count) for name, column in rows.columns.items()}
            values = function(replace(numbered_rows(count * n), columns=columns), moved, z)
            total = total + np.tensordot(np.exp(log_weights[some]), values.reshape(count, n, *values.shape[1:]), 1)
        return np.asarray(total)

    def _moving(self, variances: dict[int, Floats]) -> list[int]:
        """The predictors whose effects do not simply average out."""
        parameters = {k: self.model.family.parameters[k] for k in variances if self.predictor in (None, k)}
        for parameter in parameters.values():
            if parameter.link.name == "inverse" or np.isfinite(parameter.link.limits(parameter.domain)).any():
                raise LikregError(
                    f"Under the {parameter.link.name} link, a normal effect can take {parameter.label} out of its "
                    "domain, so there is no average. Use random='zero', or fit with link='log'."
                )
        return [k for k, parameter in parameters.items() if self.predictor is None or parameter.link.name != "identity"]


def _plus(covariances: Floats, more: dict[tuple[int, int], Floats], which: Sequence[int]) -> Floats:
    for (j, k), values in more.items():
        if j in which and k in which:
            covariances[list(which).index(j), list(which).index(k)] += values
    return covariances
