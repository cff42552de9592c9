"""Whether one model lies inside another, judged by numbers rather than by labels.

It does if the large model can reproduce each observation's log-likelihood at an arbitrary point of the small one.
"""

from __future__ import annotations

import numpy as np

from likreg.design.block import Rows
from likreg.errors import LikregError
from likreg.estimation.estimate import Estimate
from likreg.inference.testing.matching import Match, terms_of
from likreg.likelihood.regression.column_space import ColumnSpace
from likreg.likelihood.regression.predictors import Predictor
from likreg.numerics.arrays import Array, Floats
from likreg.sources.protocol import Source


def not_nested(reason: str) -> LikregError:
    return LikregError(f"The first fit is not nested in the second: {reason}. Compare such fits by aic or bic.")


class Nesting:
    """Two fits to the same observations."""

    def __init__(self, small: Estimate, large: Estimate, pairs: Source | None) -> None:
        """`pairs` is their `paired_rows`."""
        self.small, self.large = small, large
        if len({fit.nobs if fit.regression is None else fit.regression.source.n_rows for fit in (small, large)}) > 1:
            raise LikregError(
                "The fits hold their rows differently. Fit both to the same table, with the same weights."
            )
        sources = [fit.regression.source for fit in (large, small) if fit.regression is not None]
        self._source = pairs or next(iter(sources), None)
        each = () if large.regression is None else large.regression.predictors.each
        self._spans = [ColumnSpace(predictor, self._source) for predictor in each if self._source is not None]

    def translated(self, theta: Floats) -> tuple[Floats, Array]:
        """A point of the small model in the large one's coordinates, and which of those have no counterpart."""
        small, large = self.small.regression, self.large.regression
        point, extra = self.large.theta.copy(), np.ones(len(self.large.theta), dtype=bool)
        if small is None or large is None:
            ours, theirs = self.large.likelihood.parameters, self.small.likelihood.parameters
            known = dict(zip(theirs.labels, theirs.natural(theta), strict=True))
            for segment, span in zip(ours.segments, ours.spans, strict=True):
                given = np.array([known.get(label, np.nan) for label in segment.labels])
                if not (segment.has_boundary and np.isnan(given).any()):
                    with np.errstate(all="ignore"):
                        found = segment.working(np.nan_to_num(given))
                    point[span] = np.where(np.isfinite(found), found, point[span])
                    extra[span] = np.isnan(given).any()
            return point, extra
        mains = [p for p in small.predictors.each if p.parameter.main]
        by_name = {p.parameter.name: p for p in small.predictors.each if not p.parameter.main}
        for space_of in self._spans:
            predictor, own = space_of.predictor, space_of.predictor.parameter
            if (counterpart := mains.pop(0) if own.main and mains else by_name.get(own.name)) is None:
                continue
            relinking = [False] if counterpart.parameter.link == own.link else [True, False]
            tries = (_matched(space_of, counterpart, theta, relink) for relink in relinking)
            matched = next((each for each in tries if each is not None), None)
            if matched is None:
                raise not_nested(f"the second's terms and offset for {own.label} cannot reproduce the first's")
            point[predictor.span], extra[predictor.span] = matched, False
        return point, extra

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
        terms, levels = [terms_of(fit.likelihood) for fit in (small, large)], self._levels(extra)
        match = Match(terms[0], theta, terms[1], large.likelihood.parameters, space, start, extra, levels, large.theta)
        if self._source is None:
            n_edges = match.edges(None)
        else:  # a free-form likelihood cannot be thinned to follow
            n_edges = (self._source.sample(400 + 20 * len(start)) if both else self._source).gathered(match.edges)
        if n_edges is None:
            raise not_nested(
                "no parameters of the second were found that give the first's log-likelihood, constants included"
            )
        return n_edges

    def _levels(self, extra: Array) -> list[Floats]:
        """For each extra parameter that has an edge, the direction that raises it by one on its link's scale."""
        on_edge = extra & self.large.likelihood.parameters.has_boundary
        if self.large.regression is None:
            return list(np.eye(len(extra))[on_edge])
        levels = []
        for space_of in self._spans:
            if on_edge[span := space_of.predictor.span].any():
                found = np.ones(1) if space_of.predictor.formula is None else space_of.reaching(lambda _: 1.0)
                levels.append(np.zeros(len(extra)))
                levels[-1][span] = 0 if found is None else found
        return levels

    def _arbitrary_point(self) -> Floats:
        """Near the small estimate, so that it is possible, but not on it, where nesting could be a coincidence."""
        small = self.small
        errors = np.sqrt(small.inverse_information.diagonal()[small.space.kept])
        step = small.space.basis @ (np.minimum(errors, 1 + np.abs(small.theta[small.space.kept])) * _signs(len(errors)))
        step = np.where(small.likelihood.parameters.has_boundary, np.clip(step, -0.5, 0.5), step)
        for _ in range(0 if small.is_linear else 40):
            if small.likelihood.evaluate(small.theta + step).finite:
                break
            step /= 4
        return small.space.embed((small.theta + step)[small.space.kept])


def _matched(space_of: ColumnSpace, counterpart: Predictor, theta: Floats, relink: bool) -> Floats | None:
    """The coordinates at which a predictor equals the small model's: as a natural value, or else as it stands."""
    link = space_of.predictor.parameter.link

    def converted(eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return link.forward(counterpart.parameter.link.inverse(eta)) if relink else eta

    def target(rows: Rows) -> Array:
        assert rows.paired is not None
        return converted(np.asarray(counterpart.at(rows.paired, theta)))

    if counterpart.formula is None and space_of.predictor.formula is None:
        constant = converted(theta[counterpart.span])
        return constant if np.isfinite(constant).all() else None
    return space_of.reaching(target)


def _signs(count: int) -> Floats:
    rng = np.random.default_rng(0)
    return rng.choice([-1, 1], count) * rng.uniform(0.5, 1, count)
