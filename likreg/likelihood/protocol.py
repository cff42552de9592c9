"""What the solvers, the estimators and all inference ask of a likelihood."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from likreg.design.block import Rows
from likreg.errors import DataError, FirstFew, LikregError, NoExpectation, NotSmooth, Unavailable, UnequalSampling
from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.observations import ClusterLabels, Scores, dense_scores, labels_by_position, numbered_rows
from likreg.likelihood.parameters import ParameterMap
from likreg.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    from likreg.families.family import Family
    from likreg.likelihood.absorbed.model import Absorbed
    from likreg.likelihood.constraints import Subspace
    from likreg.likelihood.latent.model import Mixed
    from likreg.likelihood.regression.model import Regression
    from likreg.likelihood.smooths.model import Smoothed
    from likreg.sources.protocol import Remote

Draw = Callable[[np.random.Generator, int], Floats]  # from a generator and a count, a row for each replicate
_NEEDS_A_REGRESSION = "needs a regression: write the density with @lr.family, and use lr.fit."


class Likelihood(ABC):
    """A log-likelihood l(theta) = sum_i w_i l_i(theta), over observations i with frequencies w_i.

    A subclass gives `parameters`, `nobs` and `evaluate`, and so gets estimates, tables, Wald and LR tests and
    profiles. `pointwise` and `row_scores` add sandwiches, score tests and `lr_test`, and `with_counts` adds the pairs
    bootstrap. Every other member has a default, which is None or a refusal where the likelihood has no such thing.

    Attributes:
        parameters: The map from theta, an unconstrained vector of working coordinates, to labelled values.
        nobs: The sum of the frequencies.
        dispersion: What a quasi-likelihood is divided by, so that the solvers' tolerances apply to it; 1 otherwise.
        n_absorbed: How many main coefficients it maximises out, which are estimated and yet no part of theta.
        has_observations: False if only the sum l is known, and not its terms l_i.
        arrays: The data, as far as they can tell whether another likelihood is of the same observations.
    """

    parameters: ParameterMap
    nobs: int
    dispersion: float = 1.0
    n_absorbed: int = 0
    has_observations: bool = True
    arrays: Sequence[Array] = ()

    # The value and its derivatives

    @abstractmethod
    def evaluate(self, theta: Floats) -> Evaluation:
        """The value, score and observed information."""

    def score(self, theta: Floats) -> Floats:
        """The gradient alone, where that is cheaper."""
        return self.evaluate(theta).score

    def derivatives(self, theta: Floats) -> Evaluation:
        """`evaluate` with any finite value, where the true one costs more than both derivatives."""
        return self.evaluate(theta)

    def inverse_information(self, theta: Floats, space: Subspace, information: Floats) -> Floats:
        """The covariance of theta, from the observed information in the free coordinates of `space`."""
        return space.inverse(information)

    def expected_information(self, theta: Floats) -> Floats:
        """Fisher's information, (size, size)."""
        raise NoExpectation(f"The expected information {_NEEDS_A_REGRESSION}")

    def main_information(self, theta: Floats) -> Floats | None:
        """Fisher's information about the main coefficients, if they are orthogonal to all other parameters."""
        return None

    # Observations

    def rows(self) -> Rows:
        """The observations in memory, with their positions and frequencies."""
        return numbered_rows(self.nobs)

    def pointwise(self, theta: Floats) -> Floats:
        """Each l_i, (n,)."""
        raise self._lacks("each observation's log-likelihood")

    def row_scores(self, theta: Floats) -> Floats:
        """The gradient of each l_i, (n, size)."""
        raise self._lacks("each observation's score")

    def scores(self, theta: Floats) -> Scores:
        """`row_scores` in blocks, which need be neither dense nor in memory."""
        return dense_scores(self.row_scores(theta), self.rows())

    def impossible(self, theta: Floats) -> FirstFew:
        """The observations whose log-likelihood is not finite."""
        return FirstFew()

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the w_i are a survey's weights, with a mean of one, so that each row is still one observation.

        l is then a pseudo-likelihood: its maximum is consistent, and its curvature is not the estimate's precision.
        """
        return False

    def require_unweighted(self, what: str, instead: str) -> None:
        """Refuse what takes the rows for a simple random sample from the model, if they have sampling weights."""
        if self.has_sampling_weights:
            raise UnequalSampling.of(what, instead)

    def unit(self) -> str | None:
        """If only whole groups of observations are independent, their name for `cluster_labels`."""
        return None

    def cluster_labels(self, by: Any) -> ClusterLabels:
        """The reader of each block's cluster labels, from a column's name or from one label for each row."""
        return labels_by_position(by, {}, len(self.rows()))

    def n_nested(self, clusterings: Sequence[tuple[ClusterLabels, int]], fixed: Collection[str]) -> int:
        """How many estimated main coefficients, beyond a constant, are levels of factors nested in some clustering.

        Each clustering comes with its number of clusters.
        """
        return 0

    # The same model on other data

    def with_counts(self, counts: Floats) -> Likelihood:
        """With these frequencies, one for each of `rows`, in the same working coordinates."""
        raise self._lacks("rows that can be resampled")

    def with_response(self, y: Floats) -> Likelihood:
        """With these responses, one for each of `rows`, in the same working coordinates."""
        raise self._lacks("a response that can be replaced")

    def with_data(self, data: Any) -> Likelihood:
        """On a whole new data set. Its working coordinates may differ only if it has a `start`."""
        raise self._lacks("data that can be replaced")

    def reader(self, names: Mapping[str, str]) -> Callable[[Any], Any]:
        """What takes a drawn data set to what `with_data` needs of it. `names` are new names for some labels."""
        return lambda drawn: drawn

    def stacked(self, datasets: Sequence[Any]) -> tuple[Batch, Array] | None:
        """Those data sets that give this very model, as a batch in its working coordinates, and which they are.

        None if no data set can be batched. A `DataError` means that one of these cannot, without saying which.
        """
        return None

    def ungrouped(self) -> Likelihood:
        """With each row repeated as often as its frequency, so that each observation has a response of its own."""
        return self

    def support(self) -> tuple[Callable[[Floats], Array], str]:
        """The test of which responses `with_response` can take, and its description."""
        return np.isfinite, "finite numbers"

    def sampler(self, theta: Floats) -> Draw:
        """Draws of the responses from the model at theta."""
        raise LikregError(f"Drawing responses {_NEEDS_A_REGRESSION}")

    def identifies(self, space: Subspace) -> bool:
        """False if the data plainly say nothing of some direction in `space`, as when a resample misses a level."""
        return True

    def batched(self, start: Floats, example: Batch) -> EvaluateBatch | None:
        """A way to evaluate many replicates like `example` at once, if that is faster than one at a time."""
        return None

    # Hooks for the solvers

    def start(self) -> Floats | None:
        """A starting point found from the data; None if the caller must give one."""
        return None

    def prepared(self, start: Floats, fixed: Collection[str]) -> Likelihood:
        """The likelihood to maximise from `start` with these labels held, or a refusal of them."""
        return self

    def squares(self) -> Squares | None:
        """The RSS of a nonlinear mean, whose minimum is a surer start than a rough one; None if there is none."""
        return None

    def subsample(self) -> Subsample | None:
        """A cheap stand-in whose maximum is a warm start; None if the data are small."""
        return None

    @property
    def is_unimodal(self) -> bool:
        """Whether it is known beforehand that any local maximum is the highest."""
        return False

    def random_rows(self, size: int, seed: int) -> Likelihood | None:
        """On `size` random observations, whose fit is another start; None if it has no cheap subsets."""
        return None

    def central_rows(self) -> Likelihood | None:
        """Without the observations of high leverage, whose fit is another start; None if it has no design."""
        return None

    def unfolded(self, space: Subspace) -> Unfolding | None:
        """The same function in coordinates that are better for a search; None if its own will do."""
        return None

    def finer(self) -> Likelihood | None:
        """A closer approximation to try, in the same coordinates; None if none is wanted. Raises if none is left."""
        return None

    def inequalities(self) -> Inequalities | None:
        """The limits on theta outside which the likelihood is undefined; None if there are none."""
        return None

    def doubts_curvature(self, theta: Floats, least_pivot: float) -> bool:
        """Whether this squared pivot of its scaled information may be only the error of that information."""
        return False

    def separation(self, theta: Floats) -> Separation | None:
        """The exact conditions for an infinite estimate; None if they are not known."""
        return None

    @property
    def kinks(self) -> Kinks | None:
        """The observations' kinks; None if the likelihood is smooth."""
        return None

    def require_smooth(self, what: str) -> None:
        """Refuse what rests on the likelihood's own curvature, if that lies in kinks."""
        if self.kinks is not None:
            raise NotSmooth.of(what)

    # The model's structure

    @property
    def family(self) -> Family | None:
        """The distribution of the response, if the likelihood models one."""
        return None

    @property
    def is_glm(self) -> bool:
        """Whether the family is an exponential dispersion family in which only the mean varies, by a linear formula."""
        return False

    def linearised(self, theta: Floats) -> Likelihood:
        """With any nonlinear formula's gradient at theta as its design. Values stay exact at every theta."""
        return self

    @property
    def latent(self) -> Mixed | None:
        """The coefficients that it integrates out, which `as_regression` knows nothing of; None if there are none."""
        return None

    @property
    def smoothed(self) -> Smoothed | None:
        """Itself, if some coefficients have a penalty, which `as_regression` knows nothing of."""
        return None

    def require_unpenalised(self) -> None:
        """Refuse what needs a likelihood in all the coefficients, if it has smooths."""
        if self.smoothed is not None:
            raise Unavailable(
                "The coefficients of a fit with smooths are penalised, so it has no score, profile, F or likelihood "
                "ratio test. Use method='wald' or a bootstrap, smooths() to test a smooth, and aic to compare fits."
            )

    @property
    def absorbed(self) -> Absorbed | None:
        """Itself, if it has absorbed effects: its passes over the rows have them, but its `predictors` do not."""
        return None

    def require_unabsorbed(self, what: str) -> None:
        """Refuse what takes the columns of the design for all that was estimated."""
        if self.absorbed is not None:
            raise LikregError(f"{what} does not allow for absorbed effects. Write their factors as + factor(g) for it.")

    def as_regression(self, purpose: str) -> Regression:
        """The predictors and rows that predictions and residuals need, or a refusal that names `purpose`."""
        raise LikregError(f"{purpose} {_NEEDS_A_REGRESSION}")

    def terms(self) -> dict[str, ModelTerm]:
        """The groups of parameters that a hypothesis can name. By default, the arrays: `b` for `b[0]`, `b[1]`."""
        return {name: ModelTerm() for name in sorted(set(map(_array_of, self.parameters.labels)) - {""})}

    def without_terms(self, labels: Collection[str], averaged: bool = False) -> Floats:
        """The combinations of the natural values, (m, labels), that are zero without these terms of one formula.

        If `averaged`, a term inside an interaction is its mean over the other factors' levels, as under sum contrasts.
        """
        return np.eye(len(self.parameters.labels))[[_array_of(label) in labels for label in self.parameters.labels]]

    def describe(self) -> Description:
        """What a summary says of the model."""
        return Description()

    def _lacks(self, what: str) -> DataError:
        return DataError(f"This needs {what}, which {type(self).__name__} does not give.")


def _array_of(label: str) -> str:
    return label.partition("[")[0] if label.endswith("]") else ""


class Subsample(NamedTuple):
    """A likelihood on some of the rows, weighted to stand for all.

    Attributes:
        likelihood: In the same working coordinates as the full one.
        share: Of the rows.
        is_representative: False if some parameter rests on so few rows that the sample misjudges its information.
        information_is_cheap: Whether the full information costs about as little as a few scores.
        passes_are_costly: Whether reading the rows costs more than anything computed from them.
    """

    likelihood: Likelihood
    share: float
    is_representative: bool = True
    information_is_cheap: bool = True
    passes_are_costly: bool = False


class Squares(Protocol):
    """The weighted sum of squared residuals r from a curve, in the main coordinates of theta."""

    @property
    def linear(self) -> Array:
        """The coordinates in which the curve is linear, given the others."""

    def evaluate(self, theta: Floats) -> Evaluation:
        """-r'Wr / 2, J'Wr and J'WJ, for the curve's gradient J."""

    def on_sample(self) -> Squares | None:
        """A cheap stand-in; None if the data are small."""


class Folded(NamedTuple):
    """A point of an `Unfolding` in its likelihood's own coordinates.

    Attributes:
        theta: The point.
        jacobian: The derivative of the unfolded coordinates in theta.
        held, limits, lost, description: As in a `Boundary`. If the point is on none, `held` has no rows.
    """

    theta: Floats
    jacobian: Floats
    held: Floats
    limits: Floats
    lost: Array
    description: str


class Unfolding(Likelihood):
    """A `Likelihood` in which some boundaries are ordinary points, and whose score is far cheaper than `evaluate`."""

    @abstractmethod
    def rough(self, theta: Floats, with_information: bool = False) -> Evaluation:
        """The value and score, which get exact as steps get short, and if it is wanted a cheap information."""

    @abstractmethod
    def starts(self, theta: Floats) -> Iterator[Floats]:
        """A start in these coordinates from one in the original's, and then any others that are worth trying."""

    @abstractmethod
    def folded(self, theta: Floats, precisions: Floats) -> Folded:
        """A maximum, given the diagonal of its information, which tells a coordinate of zero from a small one."""


class Inequalities(Protocol):
    """Constraints d_j(theta) > 0, each linear in theta."""

    def barrier(self, theta: Floats) -> Evaluation:
        """The sum of log d_j."""

    def shortfall(self, theta: Floats, margin: float) -> Evaluation:
        """Minus half the sum of max(1 - d_j / margin, 0)^2."""

    def typical_slack(self, theta: Floats) -> float:
        """The mean of |d_j|."""

    def active(self, before: Floats, after: Floats) -> tuple[Floats, str]:
        """The gradients (rows) that span the d_j which halved between two points, and a description of them."""


class Separation(Protocol):
    """Conditions a'd >= 0, under all of which a direction d lowers no observation's likelihood.

    If some d meets them all, one of them strictly, the estimate is infinite (Albert and Anderson, 1984).
    """

    @property
    def tie(self) -> float:
        """A value of a'd this small, relative to d, is rounding."""

    @property
    def advice(self) -> str:
        """What separation means in this model, and what to do about it."""

    def violated(self, directions: Floats, most: int) -> Remote[Floats]:
        """Rows a: for each column of `directions`, the `most` conditions that it breaks worst."""


class Pieces(NamedTuple):
    """As its predictor moves by m, each row changes as tilt x m - size x |gap - m| does, to first order. Each is (n,).

    Attributes:
        gaps: From the predictor to the kink.
        tilts, sizes: Each times the row's frequency. The size is zero in a row without a kink.
        rounding: By how much one observation's log-likelihood may change within the rounding of its kink's place.
    """

    gaps: Floats
    tilts: Floats
    sizes: Floats
    rounding: Floats


class Kinks(Protocol):
    """Each observation's log-likelihood has a peak in one predictor, at which its slope falls abruptly."""

    @property
    def span(self) -> slice:
        """The working coordinates that move that predictor."""

    def pieces(self, theta: Floats) -> Pieces:
        """The rows about theta."""

    def design(self, theta: Floats, directions: Floats) -> Floats:
        """How each row's predictor moves along each column of `directions`, (n, m)."""

    def information(self, theta: Floats) -> Floats:
        """An estimate of minus the mean score's derivative that holds under any noise, (size, size)."""

    def score_variance(self, theta: Floats) -> Floats:
        """An estimate of the score's variance that holds under any noise, (size, size)."""

    def caveats(self, theta: Floats, directions: Floats) -> list[str]:
        """What in the data makes `information` unreliable, if only the columns of `directions` are estimated."""


class ModelTerm(NamedTuple):
    """A named group of parameters.

    Attributes:
        formula: Which of the model's formulas it is in.
        containing: The interactions that contain it. Each has the values of its other variables at which it vanishes,
            and so at which this term's own coefficients hold, as in "tension = L".
    """

    formula: int = 0
    containing: Mapping[str, tuple[str, ...]] = {}


class Description(NamedTuple):
    """A model in words. A field is empty where the model has no such thing."""

    response: str = ""
    family: str = ""
    link: str = ""
    formulas: tuple[str, ...] = ()
    n_dropped: int = 0  # rows with a missing value
    event: str = ""  # what a binary model gives the probability of, as in "default = Yes"
    reference_levels: tuple[str, ...] = ()  # as in "student = No"
    censored: tuple[str, ...] = ()  # for each bound, as in "90 at left=0"
    dropped: str = ""  # a sentence on the dropped rows and their columns, to add to a warning
    groups: tuple[str, ...] = ()  # each grouping factor, as in "Subject (18)"
    integration: str = ""  # the approximation to an integral
    is_restricted: bool = False  # whether the likelihood is REML's
    absorbed: tuple[tuple[str, int], ...] = ()  # each absorbed factor, and how many of its levels have rows
    left_out: tuple[str, ...] = ()  # the rows that are predicted perfectly, as in "3 separated observations"
