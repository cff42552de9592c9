"""scikit-learn estimators for any family. They need the extra `likreg[sklearn]`."""

from __future__ import annotations

import pickle
from dataclasses import replace
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from likreg.api import fit, ols
from likreg.errors import DataError, SeparationError, warn
from likreg.estimation.estimators import MaximumLikelihood
from likreg.families import Family, resolve
from likreg.inference.prediction.predict import predict
from likreg.likelihood.regression.build import model_of
from likreg.numerics.arrays import Floats
from likreg.results.fit import Fit
from likreg.tables.columns import CodedText
from likreg.tables.table import Table, as_column, is_table

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    family: Any
    link: str | None
    fit_intercept: bool

    def _design(self, X: Floats, family: Family) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        design = pd.DataFrame(X, columns=names)
        if self.fit_intercept and family.intercept:
            design.insert(0, "(Intercept)" if "Intercept" in design else "Intercept", 1.0)
        return design

    def _keep(self, result: Fit) -> None:
        """The coefficients are those that predict: zero if aliased, and large but finite under separation."""
        self.result_ = result
        estimate = result._estimate
        width = len(estimate.likelihood.as_regression("An estimator").data.designs[0].labels)
        rows = estimate.likelihood.parameters.natural(estimate.theta)[: estimate.n_main].reshape(-1, width)
        self.coef_ = rows[:, width - self.n_features_in_ :]
        self.intercept_ = rows[:, 0] * (width > self.n_features_in_)

    def _means(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        # A fit gives NaN for a row that an aliased or undetermined coefficient could change. Here `coef_` decides.
        model = replace(self.result_._model, aliasings={}, steps=np.empty(0))
        return predict(model, self._design(X, model.family)).to_numpy()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"family": cloudpickle.dumps(self.family)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"family": pickle.loads(state["family"])})


class Regressor(RegressorMixin, _Estimator):
    """Predicts a family's mean.

    Args:
        family: A name or a `Family`, for a numeric response.
        link: The main parameter's link; by default, the family's.
        fit_intercept: Whether to add a constant column to X.

    Attributes:
        result_: The `Fit`, with all its inference.
        coef_: One for each column of X. An aliased column's is zero.
        intercept_: Zero without one.

    >>> credit = lr.datasets.credit()
    >>> Regressor("poisson").fit(credit[["Rating"]], credit.Cards).predict(pd.DataFrame({"Rating": [300]})).round(2)
    array([2.93])
    """

    def __init__(self, family: str | Family = "normal", link: str | None = None, fit_intercept: bool = True) -> None:
        self.family, self.link, self.fit_intercept = family, link, fit_intercept

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to the numbers `X`, (n, p), and the responses `y`, (n,)."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        family = resolve(self.family).with_link(self.link)
        if family.response in ("nominal", "ordered"):
            raise DataError(f"{family.name} models classes, so it belongs in a Classifier.")
        design = self._design(X, family)
        # Least squares has the same coefficients, and still has them when the fit is exact.
        self._keep(ols(design, y) if family == resolve("normal") else fit(design, y, family))
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of each row of `X`."""
        return self._means(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = _is_positive(self.family)
        return tags


def _is_positive(family: str | Family) -> bool:
    try:
        support = resolve(family).support
    except DataError:  # `fit` reports it
        return False
    return support is not None and not support(np.array([-1.0]), weights=1.0).any()


class Classifier(ClassifierMixin, _Estimator):
    """Predicts the likeliest class. If the classes are completely separated, it warns and shrinks the fit.

    Args:
        family: A name or a `Family`; by default, binomial for two classes and multinomial for more.
        link: The main parameter's link; by default, the family's.
        fit_intercept: Whether to add a constant column to X.

    Attributes:
        result_: The `Fit`, with all its inference.
        coef_: A row for each linear predictor, and a column for each of X. An aliased column's is zero.
        intercept_: Zero without one.
        classes_: The classes, sorted.

    >>> default = lr.datasets.default()
    >>> Classifier().fit(default[["balance"]], default.default).predict(pd.DataFrame({"balance": [500, 2500]}))
    array(['No', 'Yes'], dtype=object)
    """

    def __init__(self, family: str | Family | None = None, link: str | None = None, fit_intercept: bool = True) -> None:
        self.family, self.link, self.fit_intercept = family, link, fit_intercept

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to the numbers `X`, (n, p), and the classes `y`, (n,). An ordinal family uses their declared order."""
        kind = _dtype_of(y)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("A classifier needs at least two classes, but y has one class.")
        family = resolve(self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")).with_link(self.link)
        if isinstance(self.family, str) and family.response == "numeric":
            raise DataError(f"{family.name} does not model classes, so it belongs in a Regressor.")
        if _is_binary(family) and len(self.classes_) > 2:
            raise DataError(f"Only binary classification is supported. {family.name} takes two classes.")
        levels = self.classes_.tolist()
        if family.response == "ordered":
            levels = _ascending(levels, kind)
        self._columns = [levels.index(level) for level in self.classes_]  # scikit-learn wants the classes sorted
        response = codes
        if not _is_binary(family):
            response = pd.Categorical.from_codes(np.take(self._columns, codes), levels, ordered=True)
        design = self._design(X, family)
        try:
            result = fit(design, response, family)
        except SeparationError:
            warn(
                "The classes are separated, so the MLE is infinite. The fit is shrunk by giving every row a little "
                "of every other class. Its predictions can be used, but not its standard errors."
            )
            result = _smoothed(design, response, codes, family)
        self._keep(result)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`, for each row of `X`."""
        means = self._means(X)
        if means.ndim == 2:
            return means[:, self._columns]
        if self.result_._model.family.response != "binary" and ((means < 0) | (means > 1)).any():
            raise DataError("The family's mean lies outside 0 to 1 in some rows, so it is not a class's probability.")
        return np.column_stack([1 - means, means]).clip(0, 1)  # a log link's mean can exceed one outside the data

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        named = self.family in ("binomial", "quasibinomial")
        tags.classifier_tags.multi_class = not (_is_binary(self.family) if isinstance(self.family, Family) else named)
        is_ordered = self.family.response == "ordered" if isinstance(self.family, Family) else self.family == "ordinal"
        tags.classifier_tags.poor_score = is_ordered  # on classes that have no order
        return tags


def _dtype_of(y: Any) -> Any:
    """The type of a column, or of a table of one column. Validation would lose its categories."""
    if is_table(y):
        table = Table(y)
        y = table.column(table.names[0])
    column = as_column(y) if hasattr(y, "dtype") else None
    return None if isinstance(column, CodedText) else getattr(column, "dtype", None)


def _ascending(classes: list[Any], kind: Any) -> list[Any]:
    """The sorted classes in their own order. Text has none, but scikit-learn requires a classifier to take it."""
    is_categorical = isinstance(kind, pd.CategoricalDtype)
    if is_categorical and kind.ordered:
        return [level for level in kind.categories.tolist() if level in classes]
    if is_categorical or isinstance(classes[0], str):
        remedy = "Give y as integer codes, a polars Enum or pd.Categorical(y, categories=[...], ordered=True)."
        if is_categorical:
            raise DataError(f"The classes need an order, but y is an unordered categorical. {remedy}")
        warn(f"The classes are text, so they are taken in the order of the alphabet: {' < '.join(classes)}. {remedy}")
    return classes


def _is_binary(family: Family) -> bool:
    return family.response not in ("nominal", "ordered")


def _smoothed(design: pd.DataFrame, response: Any, codes: Any, family: Family) -> Fit:
    """Each row keeps its weight of one, of which every other class gets 1 / n as much as its own."""
    n, n_classes = len(codes), codes.max() + 1
    classes = np.repeat(np.arange(n_classes), n)
    examples = np.unique(codes, return_index=True)[1]
    shares = np.where(classes == np.tile(codes, n_classes), n, 1) / (n + n_classes - 1)
    repeated = model_of(pd.concat([design] * n_classes, ignore_index=True), response[examples[classes]], family)
    return Fit(MaximumLikelihood().fit(repeated.with_counts(shares)))
