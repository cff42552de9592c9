"""The regression likelihood: a family's log-density, summed over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from likreg.design.block import Rows
from likreg.errors import FirstFew
from likreg.families.family import Family
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Evaluation
from likreg.likelihood.regression.predictors import Predictors
from likreg.numerics.arrays import Array, Floats
from likreg.sources.model_data import ModelData
from likreg.sources.protocol import Source
from likreg.tables.table import row_labels

if TYPE_CHECKING:
    from likreg.likelihood.autodiff.kernel import Kernel
from likreg.errors import LikregError

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Regression:
    """The `Likelihood` of a family whose parameters follow formulas."""

    data: ModelData
    requested: Family  # as the user gave it; `family` is matched to this response
    predictors: Predictors
    parameters: ParameterMap
    source: Source
    subsample: Source  # a sample of `source`, or all of it
    dispersion: float = 1.0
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
            from likreg.likelihood.autodiff.kernel import kernel_for

            varying = tuple(predictor.formula is not None for predictor in self.predictors.each)
            columns = (*self.family.columns, *(["weights"] if self.data.weighted else []))
            self._compiled.append(kernel_for(self.family, varying, columns, self.source.block_size))
        return self._compiled[0]

    def block_function(self, theta: Floats, per_block: Callable[[Rows, list[Array]], T]) -> Callable[[Rows], T]:
        """`per_block(rows, etas)` as a function of a block, for `source.sum`, `remote_sum` or `per_row`.

        `per_block` may travel to a cluster, so it should hold `predictors` and `kernel`, never this object.
        """
        return self.predictors.block_function(theta, per_block)

    def assemble(self, theta: Floats, derivatives: Callable[[Rows, list[Array]], Sequence[Array]]) -> Evaluation:
        """Sum any function of the predictors, given each row's value, gradient and Hessian."""
        predictors = self.predictors

        def record(rows: Rows, etas: list[Array]) -> tuple[Any, ...]:
            value, gradient, hessian = derivatives(rows, etas)
            return rows.total(value), predictors.score(rows, gradient), predictors.curvature(rows, -hessian)

        return Evaluation(*self.source.sum(self.block_function(theta, record)))

    def evaluate(self, theta: Floats) -> Evaluation:
        kernel = self.kernel
        return self.assemble(theta, lambda rows, etas: kernel(rows.y, etas, rows.columns))

    def score(self, theta: Floats) -> Floats:
        kernel, predictors = self.kernel, self.predictors

        def record(rows: Rows, etas: list[Array]) -> Floats:
            return predictors.score(rows, kernel(rows.y, etas, rows.columns, orders=(1,))[0])

        return self.source.sum(self.block_function(theta, record))

    def derivatives(self, theta: Floats) -> Evaluation:
        """`evaluate` with a value of zero, since the value can cost more than both derivatives."""
        kernel = self.kernel
        return self.assemble(
            theta, lambda rows, etas: [np.zeros(len(rows)), *kernel(rows.y, etas, rows.columns, (1, 2))]
        )

    @property
    def is_large(self) -> bool:
        return self.subsample is not self.source

    def impossible(self, theta: Floats) -> FirstFew:
        kernel = self.kernel

        def per_block(rows: Rows, etas: list[Array]) -> FirstFew:
            return row_labels(rows, ~np.isfinite(kernel(rows.y, etas, rows.columns)[0]))

        return self.source.sum(self.block_function(theta, per_block))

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
        return replace(self, source=source, subsample=source)


def rows_of(likelihood: Regression) -> Rows:
    if likelihood.source.rows is None:
        raise LikregError(
            "Simulation and the bootstrap need the rows in memory, but those of a Dask DataFrame stay on their "
            "workers. Use with_cov('HC1') or with_cov('cluster', by=...), or fit table.sample(frac=0.01).compute()."
        )
    return likelihood.source.rows
