"""Whether one model lies inside another, judged by numbers rather than by labels.

It does if the large model can reproduce each observation's log-likelihood at an arbitrary point of the small one.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from likreg.arrays import Array, Floats
from likreg.data.memory import MemorySource, thinned
from likreg.data.rows import Rows
from likreg.errors import LikregError
from likreg.inference.estimate import Estimate
from likreg.likelihood.parameters import Coefficients
from likreg.likelihood.predictors import Predictor
from likreg.likelihood.regression import Regression

_GATHERED = 50_000  # rows of a Dask table on which the designs are compared
_FAR = (35.0, 20.0, 17.0, 14.0)  # on a link's scale; a user's density may lose its digits before the limit


def not_nested(reason: str) -> LikregError:
    return LikregError(f"The first fit is not nested in the second: {reason}. Compare such fits by aic or bic.")


@dataclass(frozen=True, eq=False)
class _Terms:
    """A likelihood, observation by observation, on some rows."""

    estimate: Estimate
    rows: Rows | None

    def values(self, theta: Floats) -> Floats:
        return self._each(theta, 0)

    def scores(self, theta: Floats) -> Floats:
        return self._each(theta, 1)

    def _each(self, theta: Floats, order: int) -> Floats:
        likelihood = self.estimate.likelihood
        if not isinstance(likelihood, Regression):
            return likelihood.row_scores(theta) if order else likelihood.pointwise(theta)
        assert self.rows is not None

        def visit(rows: Rows, etas: list[Array]) -> Floats:
            found = np.asarray(likelihood.kernel(rows.y, etas, rows.columns)[order])
            return likelihood.predictors.row_scores(rows, found) if order else found

        return MemorySource(self.rows, likelihood.source.block_size).per_row(likelihood.visitor(theta, visit))


class Nesting:
    """Two fits to the same observations."""

    def __init__(self, small: Estimate, large: Estimate) -> None:
        self.small, self.large = small, large
        sources = [fit.regression.source for fit in (small, large) if fit.regression is not None]
        whole = len(sources) < 2 or all(hasattr(source, "rows") for source in sources)

        def rows(fit: Estimate) -> Rows | None:
            if fit.regression is None:
                return None
            source = fit.regression.source
            return (source if whole else source.sample(_GATHERED)).gathered(lambda some: some)

        self.rows = rows(small), rows(large)
        counts = {fit.nobs if some is None else len(some) for fit, some in zip((small, large), self.rows, strict=True)}
        if len(counts) > 1:
            raise LikregError(
                "The fits hold their rows differently. Fit both to the same table, with the same weights."
            )

    def translated(self, theta: Floats) -> tuple[Floats, Array]:
        """A point of the small model in the large one's coordinates, and which of those have no counterpart."""
        small, large = self.small.regression, self.large.regression
        point, extra = self.large.theta.copy(), np.ones(len(self.large.theta), dtype=bool)
        if small is None or large is None:
            ours, theirs = self.large.likelihood.parameters, self.small.likelihood.parameters
            known = dict(zip(theirs.labels, theirs.natural(theta), strict=True))
            for segment, span in zip(ours.segments, ours.spans, strict=True):
                given = np.array([known.get(label, np.nan) for label in segment.labels])
                if not (segment.has_edge and np.isnan(given).any()):
                    with np.errstate(all="ignore"):
                        found = segment.working(np.nan_to_num(given))
                    point[span] = np.where(np.isfinite(found), found, point[span])
                    extra[span] = np.isnan(given).any()
            return point, extra
        mains = [p for p in small.predictors.each if p.parameter.main]
        by_name = {p.parameter.name: p for p in small.predictors.each if not p.parameter.main}
        for predictor in large.predictors.each:
            own = predictor.parameter
            if (twin := mains.pop(0) if own.main and mains else by_name.get(own.name)) is None:
                continue
            assert self.rows[0] is not None
            eta = np.asarray(twin.at(self.rows[0], theta))
            with np.errstate(all="ignore"):
                relinked = (
                    [] if twin.parameter.link == own.link else [own.link.forward(twin.parameter.link.inverse(eta))]
                )
            tries = (self._spanned(predictor, target) for target in (*relinked, eta))
            matched = next((each for each in tries if each is not None), None)
            if matched is None:
                raise not_nested(f"the second's terms and offset for {own.label} cannot reproduce the first's")
            point[predictor.span], extra[predictor.span] = matched, False
        return point, extra

    def _spanned(self, predictor: Predictor, target: Floats) -> Floats | None:
        """The coordinates that give a predictor of the large model these values, if any do."""
        rows, basis = self.rows[1], predictor.basis
        assert rows is not None
        if not np.isfinite(target).all():
            return None
        gram = np.array([[len(rows)]])
        if basis is not None and predictor.formula is not None:
            gram = MemorySource(rows).sum(lambda some: basis.mixed(some.matrices[predictor.formula or 0]).gram())
            gram = basis.finished(gram, basis)
        theta, inverse = np.zeros(len(self.large.theta)), np.linalg.pinv(gram, hermitian=True)
        target = np.broadcast_to(target, len(rows))
        for _ in range(3):
            left = np.asarray(target - predictor.at(rows, theta))
            theta[predictor.span] += inverse @ predictor.weighted_sum(rows, left)
        return (
            theta[predictor.span]
            if np.abs(left).max() <= 1e-7 * np.ptp(target) + 1e-10 * np.abs(target).max()
            else None
        )

    def edges(self) -> int:
        """How many of the large model's parameters are on an edge in the small one. Raises if it is not nested."""
        small, large, space = self.small, self.large, self.large.space
        theta = self._arbitrary_point()
        start, extra = self.translated(theta)
        extra &= space.basis.any(axis=1)
        both = small.regression is not None and large.regression is not None
        if both and small.regression.family == large.regression.family:  # type: ignore[union-attr]
            if not np.allclose(space.embed(start[space.kept]), start, rtol=1e-7, atol=1e-9):
                raise not_nested("the second holds a parameter fixed that the first does not")
            return 0
        few = [thinned(rows, 400 + 20 * len(start)) if both and rows is not None else rows for rows in self.rows]
        wanted, terms = _Terms(small, few[0]).values(theta), _Terms(large, few[1])
        for point in self._candidates(start, extra, terms, wanted):
            point = space.embed(point[space.kept])
            if (np.abs(terms.values(point) - wanted) <= 1e-5 * (1 + np.abs(wanted))).all():
                parameters = large.likelihood.parameters
                idle = extra & parameters.has_edge & (np.abs(terms.scores(point)).max(axis=0) < 1e-3)
                return sum(
                    int(idle[span].all() if isinstance(segment, Coefficients) else idle[span].sum())
                    for segment, span in zip(parameters.segments, parameters.spans, strict=True)
                    if segment.size
                )
        raise not_nested(
            "no parameters of the second were found that give the first's log-likelihood, constants included"
        )

    def _arbitrary_point(self) -> Floats:
        """Near the small estimate, so that it is possible, but not on it, where nesting could be a coincidence."""
        small = self.small
        errors = np.sqrt(small.inverse_information.diagonal()[small.space.kept])
        step = small.space.basis @ (np.minimum(errors, 1 + np.abs(small.theta[small.space.kept])) * _signs(len(errors)))
        step = np.where(small.likelihood.parameters.has_edge, np.clip(step, -0.5, 0.5), step)
        for _ in range(0 if small.is_linear else 40):
            if small.likelihood.evaluate(small.theta + step).finite:
                break
            step /= 4
        return small.space.embed((small.theta + step)[small.space.kept])

    def _candidates(self, start: Floats, extra: Array, terms: _Terms, wanted: Floats) -> Iterator[Floats]:
        """The extra parameters at their limits, and then wherever least squares takes them."""
        from scipy.optimize import least_squares

        parameters, space = self.large.likelihood.parameters, self.large.space
        levels = list(np.eye(len(start))[extra & parameters.has_edge])
        if self.large.regression is not None and self.rows[1] is not None:
            levels = []
            for predictor in self.large.regression.predictors.each:
                if (extra & parameters.has_edge)[predictor.span].any():
                    found = self._spanned(predictor, np.ones(1))
                    levels.append(np.zeros(len(start)))
                    levels[-1][predictor.span] = 0 if found is None else found
        plain = np.where(extra & parameters.has_edge, 0, start)
        if len(levels) <= 3:
            for far, signs in itertools.product(_FAR, itertools.product((1, -1), repeat=len(levels))):
                yield plain + far * np.array(signs) @ np.reshape(levels, (-1, len(start)))

        def fitted(theta: Floats, basis: Floats) -> Iterator[Floats]:
            if basis.size and np.isfinite(terms.values(theta) - wanted).all():
                found = least_squares(
                    lambda step: terms.values(theta + basis @ step) - wanted,
                    np.zeros(basis.shape[1]),
                    lambda step: terms.scores(theta + basis @ step) @ basis,
                    x_scale="jac",
                    gtol=None,
                    max_nfev=150,
                )
                yield theta + basis @ found.x

        for theta in (plain, start, self.large.theta):
            theta = space.embed(theta[space.kept])
            yield from fitted(theta, space.basis[:, extra[space.kept]])
            yield from fitted(theta, space.basis)


def _signs(count: int) -> Floats:
    rng = np.random.default_rng(0)
    return rng.choice([-1, 1], count) * rng.uniform(0.5, 1, count)
