"""The kinds of plot that a fit has, and the one that suits it when none is named."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from likreg.errors import require_choice
from likreg.plots import box, coefficients, diagnostics, fitted, likelihood, means, random, rootogram, smooths, survival
from likreg.results.fit import Fit

KINDS: dict[str, Callable[..., Figure]] = {
    "fit": fitted.fitted,
    "means": means.means,
    "contrasts": means.contrasts,
    "box": box.box,
    "rootogram": rootogram.rootogram,
    "diagnostics": partial(diagnostics.diagnostics, diagnostics.PANELS),
    **{name: partial(diagnostics.diagnostics, [name]) for name in diagnostics.PANELS},
    "profile": likelihood.profile,
    "contour": likelihood.contour,
    "coefficients": coefficients.coefficients,
    "random": random.random_effects,
    "smooths": smooths.smooths,
    "survival": survival.survival,
}


def plot(fit: Fit, kind: str | None, ax: Any, options: dict[str, Any]) -> Figure:
    kind = _default(fit, ax, options) if kind is None else kind
    require_choice("kind of plot", kind, KINDS)
    for option in options:
        require_choice(f"option of plot({kind!r})", option, list(inspect.signature(KINDS[kind]).parameters)[2:])
    return KINDS[kind](fit, ax, **options)


def _default(fit: Fit, ax: Any, options: dict[str, Any]) -> str:
    likelihood = fit._estimate.likelihood
    if likelihood.smoothed and not options and ax is None and len(likelihood.smoothed.each) <= smooths.MAX_PANELS:
        return "smooths"
    if "param" in options or (likelihood.family is None and not fit._covariance.robust):
        return "profile"
    if (family := likelihood.family) is None or (regression := likelihood.as_regression("A plot")).source.rows is None:
        return "coefficients"
    if family.ends and set(options) <= {"by", "level"}:
        return "survival"
    if {"x", "by", "at"} & set(options):
        return "fit"
    if (family.cdf or (family.mean and family.variance)) and not family.levels:
        return "residuals" if ax is not None and np.size(ax) == 1 else "diagnostics"
    return "fit" if any(design.variables for design in regression.data.designs) else "coefficients"
