"""What the functions of a formula learnt from the rows: centres, scales, knots and breaks."""

from __future__ import annotations

from likreg.formula.bases import OrthogonalPolynomial, RawPolynomial, Spline
from likreg.formula.intervals import Intervals
from likreg.formula.penalised_splines import PenalisedSpline
from likreg.formula.transforms import Standardised, Statistic, Transform
from likreg.limits import MAX_DEGREE
from likreg.saving.file import Section
from likreg.saving.values import array, numbers, require, unsaved


def stored_transform(transform: Transform, label: str) -> Section:
    match transform:
        case Statistic(value):
            return {"kind": "constant", "value": numbers(value)}
        case Standardised(centre, scale):
            return {"kind": "standardised", "centre": numbers(centre), "scale": numbers(scale)}
        case Intervals(breaks, labels, right, include_lowest):
            ends = {"closed": "right" if right else "left", "outer_ends_closed": include_lowest}
            return {"kind": "intervals", "breaks": numbers(breaks), "labels": list(labels), **ends}
        case RawPolynomial(degree):
            return {"kind": "powers", "degree": degree}
        case OrthogonalPolynomial(centre, steps, n):
            shifts, norms = map(numbers, zip(*steps, strict=True))
            return {"kind": "orthogonal polynomials", "centre": centre, "shifts": shifts, "norms": norms, "n": n}
        case Spline(knots, coefficients, degree, linear_tails):
            basis = {"degree": degree, "knots": numbers(knots), "coefficients": numbers(coefficients)}
            return {"kind": "splines", **basis, "linear_tails": linear_tails}
        case PenalisedSpline(knots, pieces, is_cyclic):
            return {"kind": "piecewise cubics", "knots": numbers(knots), "cyclic": is_cyclic, "pieces": numbers(pieces)}
    raise unsaved(f"A model with the term {label}")


def read_transform(stored: Section) -> Transform:
    require(0 < stored.get("degree", 1) <= MAX_DEGREE, "a degree is out of range")
    match stored["kind"]:
        case "constant":
            return Statistic(float(stored["value"]))
        case "standardised":
            return Standardised(float(stored["centre"]), float(stored["scale"]))
        case "intervals":
            breaks = tuple(array(stored["breaks"], len(stored["labels"]) + 1).tolist())
            return Intervals(breaks, tuple(stored["labels"]), stored["closed"] == "right", stored["outer_ends_closed"])
        case "powers":
            return RawPolynomial(int(stored["degree"]))
        case "orthogonal polynomials":
            steps = array([stored["shifts"], stored["norms"]], 2, -1).T.tolist()
            return OrthogonalPolynomial(float(stored["centre"]), tuple(map(tuple, steps)), float(stored["n"]))
        case "splines":
            knots, degree = array(stored["knots"], -1), int(stored["degree"])
            coefficients = array(stored["coefficients"], len(knots) - degree - 1, -1)
            return Spline(knots, coefficients, degree, stored["linear_tails"])
        case "piecewise cubics":
            knots = array(stored["knots"], -1)
            return PenalisedSpline(knots, array(stored["pieces"], len(knots) + 1, 4, -1), stored["cyclic"])
    raise ValueError(f"{stored['kind']!r:.60} is not a kind of transform")
