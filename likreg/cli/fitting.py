"""`likreg fit`: from files and options to a fit, and from the fit to what is printed."""

from __future__ import annotations

import contextlib
import json
import math
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

import likreg as lr
from likreg.cli.files import FileOptions, Use, Uses, read_table
from likreg.errors import require_choice
from likreg.formula.functions import FACTORS
from likreg.formula.nonlinear import curve_parameters
from likreg.formula.parser import Node, parse
from likreg.results.report import as_csv

_IMAGES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")


def run(options: Namespace) -> None:
    if options.plot:
        require_choice("kind of image", Path(options.plot).suffix.lower(), _IMAGES)
    formulas, uses = _formulas_and_uses(options)
    start = {name: value for pairs in options.start or () for name, value in pairs}
    parameters = curve_parameters([parse(formula) for formula in formulas], (), list(start), ())
    uses = {name: use for name, use in uses.items() if name not in parameters}
    table = read_table(options.file, uses, _file_options(options))
    if columns := [name for name in parameters if name in table.columns]:
        raise lr.DataError(f"--start names the parameters of a nonlinear formula, and {columns[0]!r} is a column.")
    shared = {"weights": options.weights, "freq_weights": options.freq_weights, "start": start or None}
    with _offering_codes(table):
        comparison = lr.mle_vs_ols(formulas, table, **shared) if options.compare_ols else None
        shared["sampling_weights"] = options.sampling_weights
        if options.ols:
            fit = lr.ols(formulas, table, **shared)
        else:
            fit = lr.fit(
                formulas,
                table,
                options.family,
                link=options.link,
                firth=options.firth,
                reml=options.reml,
                nodes=options.nodes,
                **shared,
            )
    fit = _with_covariance(fit, options)
    predictions = _predictions(fit, table, uses, options) if options.predict else None
    if options.plot:
        import matplotlib

        matplotlib.use("Agg")
        fit.plot().savefig(options.plot, dpi=150)

    if options.json:
        record = _record(fit)
        if comparison is not None:
            variances = {"sigma2_mle": comparison.sigma2_mle, "s2": comparison.s2}
            record["mle_vs_ols"] = {"params": comparison.table.to_dict("index"), **variances}
        if predictions is not None:
            record["predictions"] = predictions[1].to_dict("records")
        print(json.dumps(_finite(record), indent=2, allow_nan=False))
    elif predictions is not None:
        print(as_csv(_beside(*predictions)), end="")
    else:
        print(fit.summary())
        if dates := [name for name in _variables(fit) if table[name].dtype.kind == "M"]:
            print(f"In days since 1970-01-01: {', '.join(dates)}")
        if comparison is not None:
            print(f"\n{comparison}")


def _formulas_and_uses(options: Namespace) -> tuple[list[str], Uses]:
    """The formulas, with the clusters taken out of any `.`, and how the model uses each column."""
    (response, _), *_ = sides = [parse(formula) for formula in options.formulas]
    rights = [right for _, right in sides]
    dotted = [right for right in rights if "." in _names([right])]
    # After `. - id`, the model does not use id, unless another formula's dot takes it in.
    unused = set.intersection(*map(_left_out_of_dot, dotted)) if dotted else set()
    found = [*_uses(response, Use.VALUE, is_term=False)]
    found += [(name, Use.VALUE) for name in (options.weights, options.freq_weights, options.sampling_weights) if name]
    for part in (part for right in rights for part in (right.args if right.kind == "sum" else [right])):
        is_unused = part.kind == "-" and part.args[0].kind == "name" and part.args[0].value in unused
        found += _uses(part, Use.NONE if is_unused else Use.VALUE, is_term=True)
    without = "".join(f" - `{name}`" for name in options.cluster or () if name not in dict(found))
    uses: dict[str, Use] = {}
    for name, use in [*found, *((name, Use.CATEGORY) for name in options.cluster or ())]:
        uses[name] = uses.get(name, Use.NONE) | use
    return [text + without * (right in dotted) for text, right in zip(options.formulas, rights, strict=True)], uses


def _uses(node: Node, use: Use, is_term: bool) -> Iterator[tuple[str, Use]]:
    """Each name in an expression, and its use. Between terms a bar precedes a grouping; within a call it means or."""
    if node.kind == "name":
        yield node.value, use
    for k, arg in enumerate(node.args):
        if node.kind == "call":
            is_factor = node.value in FACTORS and k == 0 and arg.kind == "name"
            yield from _uses(arg, Use.CATEGORY if is_factor else Use.VALUE, is_term=False)
        else:
            yield from _uses(arg, Use.CATEGORY if is_term and node.kind in ("|", "||") and k else use, is_term)


def _left_out_of_dot(right: Node) -> set[str]:
    """The names that are subtracted from a right side that starts with its only dot."""
    if right.kind != "sum" or right.args[0].value != "." or "." in _names(right.args[1:]):
        return set()
    return {part.args[0].value for part in right.args if part.kind == "-" and part.args[0].kind == "name"}


@contextlib.contextmanager
def _offering_codes(table: pd.DataFrame) -> Iterator[None]:
    try:
        yield
    except lr.DataError as error:
        if not any(re.search(rf"\b{re.escape(name)}\b", str(error)) for name in table.attrs["coded"]):
            raise
        raise lr.DataError(f"{error} To read the file's codes as numbers, pass --codes.") from None


def _names(expressions: Iterable[Node]) -> list[str]:
    return [node.value for expression in expressions for node in expression.walk() if node.kind == "name"]


def _file_options(options: Namespace, **changes: Any) -> FileOptions:
    return FileOptions(**{field.name: getattr(options, field.name) for field in fields(FileOptions)} | changes)


def _with_covariance(fit: lr.Fit, options: Namespace) -> lr.Fit:
    if options.cluster:
        return fit.with_cov("cluster", by=options.cluster[0] if len(options.cluster) == 1 else options.cluster)
    if options.lags is not None:
        return fit.with_cov("HAC", lags=options.lags)
    return fit.with_cov(options.cov) if options.cov else fit


def _variables(fit: lr.Fit, random: str = "zero") -> list[str]:
    encoder = fit._estimate.likelihood.as_regression("A prediction").data.encoder
    designs = [*encoder.designs, *(each.design for each in encoder.grouped)]
    groups = [name for each in encoder.grouped if random == "estimated" for name in each.reads]
    return list(dict.fromkeys([*(name for design in designs for name in design.variables), *groups]))


def _predictions(
    fit: lr.Fit, training: pd.DataFrame, uses: Uses, options: Namespace
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The second file's rows, and what is predicted for them."""
    own = {} if options.predict in ("-", options.file) else {"format": None, "sheet": None}
    try:
        wanted = {name: uses.get(name) or Use.VALUE for name in _variables(fit, options.random)}
        new = read_table(options.predict, wanted, _file_options(options, **own), like=training)
        # The mean needs no weights, whose cells were left as they are.
        inputs = new if options.weights in _variables(fit) else new.drop(columns=options.weights or [], errors="ignore")
        with _offering_codes(new):
            means = fit.predict(inputs, random=options.random)
    except lr.DataError as error:
        raise lr.DataError(f"In the file to predict: {error}") from None
    if isinstance(means, pd.DataFrame):
        return new, means.rename(columns="P({})".format)
    return new, fit.predict_interval(inputs, random=options.random)


def _beside(rows: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers, such as years, print as they were written, and no heading appears twice."""

    def shown(column: pd.Series) -> pd.Series:
        is_whole = (
            column.dtype.kind == "f"
            and ((column % 1 == 0) & (column.astype(float).abs() < 2**53) | column.isna()).all()
        )
        return column.astype("Int64") if is_whole else column

    rows = rows.rename(columns={name: f"{name} (given)" for name in predictions.columns})
    return pd.concat([*(shown(column) for _, column in rows.items()), predictions], axis=1)


def _record(fit: lr.Fit) -> dict[str, Any]:
    record = {"params": fit.table().to_dict("index")}
    record |= {name: getattr(fit, name, None) for name in ("loglik", "nobs", "aic", "bic", "df_resid")}
    record |= {name: getattr(fit, name) for name in ("r2", "r2_adj", "s2") if fit._estimate.is_linear}
    return record | {
        "n_dropped": fit._estimate.likelihood.as_regression("A count of rows").data.n_dropped,
        "covariance": fit._covariance.label,
        "reference": fit._covariance.reference,
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
