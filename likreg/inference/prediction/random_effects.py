"""The fitted model with its random effects: at their modes, at zero, or averaged over their distribution."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from likreg.design.block import UNSEEN, Rows
from likreg.errors import DataError, LikregError, Unavailable, listing, require_choice
from likreg.estimation.estimate import Estimate
from likreg.inference.prediction.fitted_model import FittedModel, Quantity
from likreg.likelihood.latent.columns import EffectColumns, codes_at, effects_at
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.quadrature import hermite_rule
from likreg.likelihood.latent.structure import Structure
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import row_labels

_NODES = {1: 81, 2: 25, 3: 11, 4: 7, 5: 5}  # in each dimension, by how many predictors have random effects; else 3
_ELSEWISE = "Use random='average' for the mean over all groups, or random='zero' for a typical group."


def with_effects(estimate: Estimate, model: FittedModel, random: str, posterior: Callable[[], Any]) -> FittedModel:
    """`model`, which has no random effects, as `random` asks. `posterior` gives the `Posterior` when called."""
    require_choice("value of random", random, ["estimated", "zero", "average"])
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
        levels = latent.regression.data.encoder.grouped[terms[0].source].levels
        if isinstance(levels, pd.MultiIndex):
            levels = pd.Index([":".join(map(str, level)) for level in levels])
        names = [term.prefix + name for term in terms for name in term.names]
        index = pd.MultiIndex.from_product([[terms[0].group], levels, names], names=["group", "level", "term"])
        estimates, errors = map(np.hstack, zip(*map(posterior().of_term, terms), strict=True))
        tables.append(pd.DataFrame({"estimate": estimates.ravel(), "std_error": errors.ravel()}, index))
    return pd.concat(tables)


class _WithEffects(FittedModel):
    @classmethod
    def of(cls, model: FittedModel, *more: Any) -> Self:
        return cls(*(getattr(model, field.name) for field in fields(FittedModel)), *more)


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

    def nodes(
        self, etas: Sequence[Array], variances: dict[int, Floats]
    ) -> Iterator[tuple[float, list[Array], dict[int, float]]]:
        """Each node's weight, its predictors, and its standard normal value for each predictor that moves."""
        parameters = self.model.family.parameters
        moving = [
            k
            for k in variances
            if self.predictor is None or (k == self.predictor and parameters[k].link.name != "identity")
        ]
        for parameter in (parameters[k] for k in variances if self.predictor in (None, k)):
            if parameter.link.name == "inverse" or np.isfinite(parameter.link.limits(parameter.domain)).any():
                raise LikregError(
                    f"Under the {parameter.link.name} link, a normal effect can take {parameter.label} out of its domain, "
                    "so there is no average. Use random='zero', or fit with link='log'."
                )
        if not moving:
            yield 1.0, list(etas), {}
            return
        points, log_weights = hermite_rule(_NODES.get(len(moving), 3), len(moving))
        deviations = {k: np.sqrt(variances[k]) for k in moving}
        for point, weight in zip(points.T, np.exp(log_weights), strict=True):
            if weight > 1e-40:  # beyond this, even the mean of exp(6 z) gains nothing
                z = dict(zip(moving, point, strict=True))
                yield weight, [eta + z[k] * deviations[k] if k in z else eta for k, eta in enumerate(etas)], z

    def at(self, rows: Rows, etas: Sequence[Array], columns: Sequence[Floats] | None = None) -> Floats:
        variances = self.model.variances(columns or [term.columns for term in rows.grouped])
        return sum(weight * self.given(rows, moved) for weight, moved, _ in self.nodes(etas, variances))  # type: ignore[return-value]

    def given(self, rows: Rows, etas: Sequence[Array]) -> Floats:
        """The quantity at these predictors."""
        return Quantity.at(self, rows, etas)


def _plus(covariances: Floats, more: dict[tuple[int, int], Floats], which: Sequence[int]) -> Floats:
    for (j, k), values in more.items():
        if j in which and k in which:
            covariances[list(which).index(j), list(which).index(k)] += values
    return covariances
