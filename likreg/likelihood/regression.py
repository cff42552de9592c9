"""The regression likelihood: a family's log-density, summed over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from likreg.arrays import Array, Floats
from likreg.data.limits import MAX_PARAMETERS
from likreg.data.model import ModelData
from likreg.data.rows import Rows, Source
from likreg.data.tables import row_labels
from likreg.data.threads import quiet_blas_for
from likreg.errors import DataError, FirstFew, listing, require_choice, warn
from likreg.families.family import Family
from likreg.likelihood.basis import find_basis, matrix_of, sample_of
from likreg.likelihood.intercepts import beside_own_intercepts
from likreg.likelihood.parameters import Coefficients, Linked, ParameterMap, Segment
from likreg.likelihood.predictors import Predictor, Predictors
from likreg.likelihood.protocol import Evaluation
from likreg.likelihood.support import for_response, require_support

if TYPE_CHECKING:
    from likreg.likelihood.kernel import Kernel

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Regression:
    """The `Likelihood` of a family whose parameters follow formulas."""

    data: ModelData
    chosen: Family  # as the user gave it; `family` is matched to this response
    predictors: Predictors
    parameters: ParameterMap
    source: Source
    few_rows: Source  # a sample of `source`, or all of it
    unit: float = 1.0
    _compiled: list[Kernel] = field(default_factory=list, repr=False)

    @property
    def family(self) -> Family:
        return self.predictors.family

    @property
    def nobs(self) -> int:
        return self.data.nobs

    @property
    def kernel(self) -> Kernel:
        """Made on first use, so that least squares needs no JAX."""
        if not self._compiled:
            from likreg.likelihood.kernel import kernel_for

            varying = tuple(predictor.formula is not None for predictor in self.predictors.each)
            columns = (*self.family.columns, *(["weights"] if self.data.weighted else []))
            self._compiled.append(kernel_for(self.family, varying, columns, self.source.block_size))
        return self._compiled[0]

    def visitor(self, theta: Floats, visit: Callable[[Rows, list[Array]], T]) -> Callable[[Rows], T]:
        """`visit(rows, etas)` as a function of a block, for `source.sum`, `hold` or `per_row`.

        `visit` may travel to a cluster, so it should hold `predictors` and `kernel`, never this object.
        """
        return self.predictors.visitor(theta, visit)

    def assemble(self, theta: Floats, derivatives: Callable[[Rows, list[Array]], Sequence[Array]]) -> Evaluation:
        """Sum any function of the predictors, given each row's value, gradient and Hessian."""
        predictors = self.predictors

        def record(rows: Rows, etas: list[Array]) -> tuple[Any, ...]:
            value, gradient, hessian = derivatives(rows, etas)
            return rows.total(value), predictors.score(rows, gradient), predictors.curvature(rows, -hessian)

        return Evaluation(*self.source.sum(self.visitor(theta, record)))

    def evaluate(self, theta: Floats) -> Evaluation:
        kernel = self.kernel
        return self.assemble(theta, lambda rows, etas: kernel(rows.y, etas, rows.columns))

    def score(self, theta: Floats) -> Floats:
        kernel, predictors = self.kernel, self.predictors

        def record(rows: Rows, etas: list[Array]) -> Floats:
            return predictors.score(rows, kernel(rows.y, etas, rows.columns, orders=(1,))[0])

        return self.source.sum(self.visitor(theta, record))

    def derivatives(self, theta: Floats) -> Evaluation:
        """`evaluate` with a value of zero, since the value can cost more than both derivatives."""
        kernel = self.kernel
        return self.assemble(
            theta, lambda rows, etas: [np.zeros(len(rows)), *kernel(rows.y, etas, rows.columns, (1, 2))]
        )

    @property
    def is_large(self) -> bool:
        return self.few_rows is not self.source

    def impossible(self, theta: Floats) -> FirstFew:
        kernel = self.kernel

        def visit(rows: Rows, etas: list[Array]) -> FirstFew:
            return row_labels(rows, ~np.isfinite(kernel(rows.y, etas, rows.columns)[0]))

        return self.source.sum(self.visitor(theta, visit))

    def is_level(self, position: int) -> bool:
        """Whether a label only sets the level of a parameter other than the main one."""
        predictor = self.predictors.each[self.parameters.segments.index(self.parameters.locate(position)[0])]
        if predictor.formula is None:
            return not predictor.parameter.main
        return (
            predictor.formula > 0
            and self.data.designs[predictor.formula].intercept == self.parameters.locate(position)[2]
        )

    def on(self, source: Source) -> Regression:
        """The same model on other rows, in blocks of the same size."""
        return replace(self, source=source, few_rows=source)


def regression(data: ModelData, chosen: Family, any_fixed: bool = False) -> Regression:
    """Give each of the family's parameters its formula, or a constant, and warn of aliased columns."""
    # First, so that on Dask the pass that checks the response also draws it.
    few_rows = sample_of(data.source, max(len(design.labels) for design in data.designs))
    family = for_response(data, chosen)
    require_support(data, family)
    others = [parameter.name for parameter in family.parameters if not parameter.main]
    for target in data.targets:
        require_choice(f"parameter of {family.name} to model", target, others)
        if data.targets.count(target) > 1:
            raise DataError(f"There are two formulas for {target}.")
    formulas = [
        0 if p.main else 1 + data.targets.index(p.name) if p.name in data.targets else None for p in family.parameters
    ]
    if (size := sum(1 if k is None else len(data.designs[k].labels) for k in formulas)) > MAX_PARAMETERS:
        raise DataError(
            f"The model would have {size:,} parameters, past the limit of {MAX_PARAMETERS:,}. Use fewer columns, or "
            "fewer levels of the response."
        )
    with quiet_blas_for(data.source.n_rows):
        bases = [find_basis(data.source, few_rows, matrix_of(k)) for k in range(len(data.designs))]
        # Holding a cut point, or a coefficient, is another way to identify columns that sum to a constant.
        if not (family.intercept or any_fixed):
            bases[0] = beside_own_intercepts(data, family, [k is not None for k in formulas], few_rows, bases[0])
    shared = sum(parameter.main for parameter in family.parameters) > 1 or family.response == "nominal"

    segments: list[Segment] = []
    for parameter, formula in zip(family.parameters, formulas, strict=True):
        if formula is None:
            segments.append(Linked([parameter.label], parameter.domain, parameter.link))
        else:
            prefix = f"{parameter.label}." if formula or shared else ""
            labels = [prefix + label for label in data.designs[formula].labels]
            has_edge = formula > 0 and parameter.link.name != "identity"
            segments.append(Coefficients(labels, bases[formula].transform, has_edge))
    parameters = ParameterMap(segments, formulas.count(0) * len(data.designs[0].labels))
    if parameters.aliased.any():
        names = listing(np.array(parameters.labels)[parameters.aliased], most=20)
        warn(f"No coefficient is estimated for {names}: each is a linear combination of the columns before it.")

    each = tuple(
        Predictor(parameter, span, formula, None if formula is None else bases[formula])
        for parameter, span, formula in zip(family.parameters, parameters.spans, formulas, strict=True)
    )
    return Regression(data, chosen, Predictors(family, each), parameters, data.source, few_rows)
