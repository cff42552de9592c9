"""`save` and `load`: from a fit to the sections of a file, and back."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from likreg.errors import DataError, LikregError
from likreg.families import Family
from likreg.results.fit import Fit
from likreg.results.spellings import advising
from likreg.saving import estimate, file
from likreg.saving.family import WrongFamily
from likreg.saving.likelihood import read_likelihood, stored_likelihood
from likreg.saving.rowless import LoadedFit
from likreg.saving.values import array, require, unsaved

_SAME = 1e-6  # of a standard error, or relative where there is none
_MALFORMED = (LikregError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError, StopIteration)


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """See `Fit.save`. What could not be loaded again is not written."""
    _require_path(path)
    if isinstance(fit, LoadedFit):
        sections = {key: each for key, each in fit._sections.items() if key not in file.HEADING}
        sections["covariance"] = estimate.stored_covariance(fit)
    else:
        sections = stored_likelihood(fit._estimate)
        sections |= {"estimate": estimate.stored_estimate(fit), "covariance": estimate.stored_covariance(fit)}
        sections["statistics"] = estimate.stored_statistics(fit)
    likelihood = fit._estimate.likelihood
    try:
        _read(sections, likelihood.family and likelihood.as_regression("Saving").requested)
    except _MALFORMED as error:
        raise unsaved(f"This fit would not load again ({error}), so it") from error
    file.write(sections, path)


@advising
def load(path: str | os.PathLike[str], family: Family | None = None) -> Fit:
    """Read a model that `Fit.save` wrote, in this release or any earlier one. It runs no code from the file.

    The fit has its summary, tables, Wald tests, `derive` and `means`, and predictions with intervals for new rows.

    Args:
        path: The file.
        family: A family of your own, as `fit` was given it. It is checked against values that were saved.

    >>> lr.ols("Balance ~ Limit", lr.datasets.credit()).save("balance.json")
    >>> lr.load("balance.json").predict({"Limit": [5000]}).round(1).tolist()
    [565.4]
    """
    _require_path(path)
    sections = file.read(path)
    if family is not None and "arguments" in sections:
        raise WrongFamily("The model was fitted by lr.mle, and has no family. Leave out family=.")
    try:
        return _read(sections, family)
    except WrongFamily:
        raise
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise file.damaged(path, cause) from error


def _require_path(path: Any) -> None:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"A saved model is a file, so give its name, as in 'model.json', not a {type(path).__name__}.")


def _read(sections: file.Section, family: Any) -> LoadedFit:
    stored, likelihood = sections["estimate"], read_likelihood(sections, family)
    found = estimate.read_estimate(stored, sections["statistics"], likelihood)
    covariance = estimate.read_covariance(sections["covariance"], found)
    fit = LoadedFit(found, covariance, _sections=sections, _convergence=estimate.read_search(stored))
    values, errors = (
        array(each, len(found.labels)) for each in (stored["values"], sections["covariance"]["std_errors"])
    )
    agree = np.isclose([found.values, fit._errors], [values, errors], _SAME, _SAME * np.nan_to_num(errors), True)
    require(agree.all(), "its coordinates and covariance do not give the estimates and errors that it lists")
    return fit
