"""The likelihood around its maximum, beside the Wald approximation to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from likreg.errors import DataError, require_choice, warn
from likreg.families.links import Domain, Link
from likreg.inference.testing.comparable import for_positions
from likreg.inference.testing.profile import profile_curve
from likreg.inference.testing.regions import JointRegion
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Floats
from likreg.plots.style import GREY, colour, footnote, literal, panels
from likreg.results.fit import Fit

MAX_PROFILES = 6
_MANY_ROWS = 20_000  # past this a profile is nearly quadratic and each point is costly, so five are enough
_COLLINEAR = 1 - 1e-12  # a correlation that is one but for rounding


def chosen(fit: Fit, given: str | Sequence[str]) -> list[str]:
    """The labels that an option names, each checked."""
    labels = list(given) if np.ndim(given) else [given]
    for label in labels or [given]:
        require_choice("parameter", label, fit.params.index)
    return list(map(str, labels))


def _link(fit: Fit, label: str) -> Link:
    """The scale on which a parameter's Wald interval is built."""
    return Domain(*fit._estimate.bounds[fit.params.index.get_loc(label)]).link


def _regular(fit: Fit) -> list[str]:
    """The labels that have a standard error."""
    return list(fit.params.index[fit.se > 0])


def _profiled(fit: Fit, labels: list[str]) -> Fit:
    """The fit whose likelihood is drawn, which is not REML's if these include a coefficient."""
    estimate, note = for_positions(fit._estimate, map(fit._estimate.likelihood.parameters.position, labels))
    if not note:
        return fit
    fit._covariance.require_model_based("A plot of the likelihood")
    warn(note)
    return Fit(estimate)


def profile(fit: Fit, ax: Any, *, param: str | Sequence[str] | None = None, level: float = 0.95) -> Figure:
    """The profile log-likelihood of one parameter or several; by default, of the first six."""
    labels = _regular(fit)[: MAX_PROFILES if ax is None else np.size(ax)] if param is None else chosen(fit, param)
    if not labels or fit.params[labels].isna().any():
        raise DataError("A profile needs a parameter that is estimated. Name one with param=.")
    fit = _profiled(fit, labels)
    intervals = fit.confint("profile", level, params=labels)
    figure, axes = panels(ax, len(labels))
    for label, each in zip(labels, axes, strict=True):
        _profile(fit, each, label, intervals.loc[label].to_numpy(), level)
    if ax is None:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    else:
        axes[0].legend(fontsize="x-small", edgecolor="none")
    if param is None and len(labels) < len(_regular(fit)):
        footnote(axes[-1], f"The first {len(labels)} of {len(_regular(fit))} parameters. Choose with param=.")
    return figure


@np.errstate(all="ignore")
def _profile(fit: Fit, ax: Axes, label: str, ends: Floats, level: float) -> None:
    estimate, link, row = fit._estimate, _link(fit, label), fit.table(level).loc[label]
    cutoff, wald = -(critical_value(level) ** 2) / 2, row[["conf_low", "conf_high"]].to_numpy(dtype=float)
    centre = link.forward(row.estimate)
    error, known = abs(row.std_error / link.slope(centre)), link.forward(np.array([*ends, row.estimate]))
    known = known[np.isfinite(known)]
    if np.isfinite(error):  # a bounded parameter's Wald interval can be absurdly long
        half_width = min(2.2 * error, np.inf if link.name == "identity" else max(2.0, np.ptp(known)))
        known = np.append(known, [centre - half_width, centre + half_width])
    if not len(known):
        raise DataError(f"The data say nothing about {label}: its profile is flat.")
    margin = 0.15 * np.ptp(known) or 2.0
    places = np.linspace(known.min() - margin, known.max() + margin, 5 if fit.nobs > _MANY_ROWS else 41)
    if fit.nobs <= _MANY_ROWS:  # one side may be far steeper than the other
        places = np.union1d(places, np.quantile(known, np.linspace(0, 1, 4 * len(known) - 3)))
        places = places[np.diff(places, prepend=-np.inf) > 1e-3 * np.ptp(places)]
    logliks = profile_curve(estimate, label, link.inverse(places)) - estimate.optimum.value
    found = np.isfinite(logliks)
    fine = np.linspace(places[0], places[-1], 300)
    if found.sum() > 1:
        roots = np.sign(places - centre) * np.sqrt(np.maximum(-logliks, 0))  # nearly a line, so it interpolates well
        curve = -(PchipInterpolator(places[found], roots[found], extrapolate=False)(fine) ** 2)
        name = "Log-likelihood" if fit.n_params == 1 else "Profile log-likelihood"
        ax.plot(link.inverse(fine), curve, color=colour(0), linewidth=2, label=name)
    if np.isfinite(error):
        scale = "" if link.name == "identity" else f" on the {link.name.split()[0]} scale"
        quadratic = -0.5 * ((fine - centre) / error) ** 2
        ax.plot(link.inverse(fine), quadratic, "--", color=colour(1), label=f"Quadratic approximation{scale}")
        ax.axvline(row.estimate, color=GREY, linewidth=0.8)
    ax.axhline(cutoff, color=GREY, linewidth=0.8, linestyle=":")
    left, right = sorted(link.inverse(places[[0, -1]]))
    for k, (name, interval) in enumerate((("profile", ends), ("Wald", wald))):
        if not np.isnan(interval).any():
            height, drawn = cutoff * (1.55 + 0.17 * k), np.clip(interval, left, right)
            text = f"{level * 100:g}% {name} interval"
            ax.plot(drawn, [height] * 2, ("-", "--")[k], color=colour(k), marker="|", markersize=9, label=text)
            for end, marker in zip(drawn[drawn != interval], np.array(["<", ">"])[drawn != interval], strict=True):
                ax.plot(end, height, marker, color=colour(k), clip_on=False)  # it goes on past the edge
    if link.name == "log" and right > 30 * left:
        ax.set_xscale("log")
    else:
        ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel=literal(label), ylabel="Log-likelihood less its maximum", ylim=(1.95 * cutoff, -0.1 * cutoff))
    ax.set_xlim(left, right)


def contour(fit: Fit, ax: Any, *, params: Sequence[str] | None = None, level: float = 0.95) -> Figure:
    """Joint likelihood regions of two parameters, with the rest profiled out, and the Wald ellipse."""
    labels = _regular(fit)[:2] if params is None else chosen(fit, params)
    if len(labels) != 2 or len(set(labels) & set(_regular(fit))) != 2:
        raise DataError("Contours need two different parameters with standard errors, as in params=['a', 'b'].")
    critical_value(level)
    fit._covariance.require_model_based("A plot of likelihood contours")
    fit = _profiled(fit, labels)
    centre, covariance = fit.params[labels].to_numpy(), fit.vcov.loc[labels, labels].to_numpy()
    errors = np.sqrt(covariance.diagonal())
    if abs(rho := covariance[0, 1] / errors.prod()) > _COLLINEAR:
        raise DataError(f"{labels[0]} and {labels[1]} determine each other, so they have no region. Try 'profile'.")
    shares = sorted({0.5, 0.8, level} if level > 0.8 else {level})
    radii = np.sqrt(-2 * np.log1p(-np.array(shares)))
    region = JointRegion(fit._estimate, {label: _link(fit, label) for label in labels}, centre, errors, rho)
    found = region.radii(radii)
    figure, (ax,) = panels(ax)
    angles, fine = np.linspace(0, 2 * np.pi, len(found) + 1), np.linspace(0, 2 * np.pi, 321)
    for share, edge in zip(shares[::-1], np.vstack([found, found[:1]]).T[::-1], strict=True):
        closed = bool(np.isfinite(edge).all())
        smooth = PchipInterpolator(angles, edge)(fine) if closed else np.interp(fine, angles, edge)
        x, y = region.point(fine, smooth)
        if closed:
            ax.fill(x, y, color=colour(0), alpha=0.13, linewidth=0)
        name = f"Likelihood regions: {', '.join(f'{s * 100:g}%' for s in shares)}" if share == level else None
        ax.plot(x, y, color=colour(0), linewidth=2 if share == level else 0.9, label=name)
    ellipse = centre[:, None] + region.step(fine, radii[-1])
    ax.plot(*ellipse, "--", color=colour(1), label=f"{level * 100:g}% Wald ellipse")
    ax.plot(*centre, "+", color="black", markersize=10, label="Estimate")
    ax.set(xlabel=literal(labels[0]), ylabel=literal(labels[1]))
    ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    if np.isnan(found).any():
        footnote(ax, "Where a contour has a gap, the likelihood does not fall that far.")
    return figure
