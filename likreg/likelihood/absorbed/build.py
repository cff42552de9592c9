"""From a model whose main formula has a bar to its profile likelihood, or to a refusal."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields, replace

import numpy as np

from likreg.errors import DataError, warn
from likreg.families.family import Family
from likreg.likelihood.absorbed.factors import Factors
from likreg.likelihood.absorbed.limits import LeftOut, counts_of, without, without_certain_groups
from likreg.likelihood.absorbed.model import Absorbed
from likreg.likelihood.absorbed.predictors import Unsolved
from likreg.likelihood.absorbed.projection import Projection
from likreg.likelihood.regression.build import regression
from likreg.likelihood.regression.fisher import glm_weights, has_glm_weights
from likreg.likelihood.regression.model import Regression
from likreg.likelihood.regression.normal import is_linear
from likreg.likelihood.regression.preconditioner import Preconditioner
from likreg.likelihood.regression.predictors import Linear
from likreg.limits import MAX_ABSORBED_CELLS
from likreg.numerics.threads import quiet_blas_for
from likreg.sources.model_data import ModelData

_FEW = 20  # observations an effect, below which the bias of order one over that number passes 5%
_INSTEAD = "Write the factors after the bar as + factor(g), or as random effects: + (1 | g)."


def _require_absorbable(data: ModelData, is_on_device: bool) -> None:
    """Refuse what absorbed effects cannot stand beside."""
    if data.source.rows is None:
        raise DataError("Absorbed effects need the rows in memory: use table.compute(), or + factor(g) on Dask.")
    obstacles = {"device=": is_on_device, "a nonlinear formula": data.curve, "random effects": data.encoder.grouped}
    if obstacle := next((name for name, is_there in obstacles.items() if is_there), None):
        raise DataError(f"Absorbed effects do not work with {obstacle}. {_INSTEAD}")
    for factor in data.encoder.absorbed:
        for k, node in enumerate(factor.grouping):
            if node.kind == "name" and factor.levels.get_level_values(k).dtype.kind == "f":
                raise DataError(
                    f"{node.label} holds fractions, and only factors can be absorbed, not slopes. Put it before the "
                    f"bar or, if its values name groups, write factor({node.label})."
                )
    width, levels = len(data.designs[0].labels), sum(counts_of(data))
    if width * levels > MAX_ABSORBED_CELLS:
        raise DataError(
            f"{width:,} columns times {levels:,} absorbed levels are past the limit of {MAX_ABSORBED_CELLS:,}. If a "
            "factor before the bar makes the columns, absorb it too."
        )


class Remaining:
    """The rows that are still in the estimation, as `data`, and what has left it."""

    def __init__(self, data: ModelData, family: Family, is_on_device: bool) -> None:
        _require_absorbable(data, is_on_device)
        self.data, self.family, self.left_out = data, family, LeftOut.nothing(data)

    def likelihood(self, held: Collection[str]) -> Absorbed:
        """That of the rows which are in no group that is fitted perfectly, and which no coefficients separate."""
        with quiet_blas_for(self.data.source.n_rows):
            while True:
                self._drop_certain_groups()
                model = _absorbing(self.data, self.family, self.left_out, held)
                if is_linear(model) or model.joint is None or (separated := model.joint.separated) is None:
                    return model
                del model
                before, self.data = self.data.nobs, without(self.data, separated)
                self.left_out = replace(self.left_out, separated=self.left_out.separated + before - self.data.nobs)

    def _drop_certain_groups(self) -> None:
        if self.family.gaussian:
            return
        width = len(self.data.designs[0].labels)
        unscaled = regression(self.data, self.family, main=Preconditioner(np.eye(width), None, np.ones(width), width))
        if unscaled.kinks is not None:
            raise DataError(
                f"Absorbed effects need a smooth density, and {self.family.name} has a kink. Use factor(g)."
            )
        self.data, self.left_out = without_certain_groups(unscaled, self.left_out)


def _absorbing(data: ModelData, family: Family, left_out: LeftOut, held: Collection[str]) -> Absorbed:
    if words := left_out.in_words(data):
        data = replace(data, dropped=f"{data.dropped} Left out of the estimation: {'; '.join(words)}.".strip())
    factors, width = Factors(data.rows.absorbed, counts_of(data), family.intercept), len(data.designs[0].labels)
    projection = Projection.of(data.source, factors, with_response=family.is_normal_linear)
    main = projection.preconditioner(width, data.source.n_rows)
    plain, null_space = regression(data, family, bool(held), main=main), projection.aliasing(main.transform)
    each = tuple(
        replace(p, null_space=null_space) if isinstance(p, Linear) and p.formula == 0 else p
        for p in plain.predictors.each
    )
    given = {field.name: getattr(plain, field.name) for field in fields(Regression)}
    given |= {"predictors": Unsolved(plain.family, each), "sample": plain.source}
    model = Absorbed(**given, counts=factors.counts, left_out=left_out, held=tuple(held))
    vars(model).update(factors=factors, projection=projection)
    return model


def warn_of_bias(model: Absorbed, fixed: Collection[str]) -> None:
    """Neyman and Scott's (1948) incidental parameters: small groups bias ML, however many there are."""
    rows, parameters = model.rows(), model.parameters
    has_trials = model.family.response == "binary" and "weights" in rows.columns
    each = (rows.total(rows.columns["weights"]) if has_trials else model.nobs) / max(model.n_absorbed, 1)
    if each >= _FEW:
        return
    others = [label for label in parameters.labels[parameters.n_main :] if label not in fixed]
    small = f"There are only {each:.3g} observations for each absorbed effect, so maximum likelihood"
    if not _has_unbiased_coefficients(model):
        warn(
            f"{small} is biased by a share of the order of 1/{each:.3g}, however many groups there are (incidental "
            "parameters). Random effects, as in (1 | g), have no such bias, if they are independent of the regressors."
        )
    elif others:
        remedy = "Its standard errors allow for the effects" if model.is_glm else "So are the standard errors"
        warn(
            f"{small} is biased for {others[0]}, however many groups there are (incidental parameters). {remedy}."
            + " lr.ols gives the unbiased S^2." * is_linear(model)
        )


def _has_unbiased_coefficients(model: Absorbed) -> bool:
    """Whether the effects shift a normal mean, or scale one whose variance is the Poisson's or the gamma's.

    Under the log link a row's information is then proportional to its mean, or constant, whatever the family's name.
    """
    family, rows = model.family, model.rows()[:1]
    if family.gaussian or family.link_name != "log":
        return family.is_normal_linear
    points = [[np.full(1, eta), *[np.float64(0)] * (len(family.parameters) - 1)] for eta in (-2.0, -1.0)]
    if has_glm_weights(family):
        low, high = (glm_weights(family, rows, etas)[0] for etas in points)
        return bool(np.isclose(high, [low, np.e * low], rtol=1e-8, atol=0).any())
    if len(family.parameters) == 1:
        low, high = (model.kernel(rows.y, etas, rows.columns)[2][0, 0, 0] for etas in points)
        return bool(low and np.isclose(high, np.e * low, rtol=1e-8, atol=0))
    return False
