"""`likreg fit`: from files and options to a fit, and from the fit to what is printed."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

import likreg as lr
from likreg.cli.files import Use, Uses, read_file
from likreg.cli.predicting import as_json, joined_csv, predictions
from likreg.cli.reading import file_options, merged, offering_codes, uses_in
from likreg.errors import require_choice
from likreg.formula.nonlinear import curve_parameters
from likreg.formula.parser import Node, parse
from likreg.inference.prediction.settings import variables_of

_IMAGES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")


def run(options: Namespace) -> None:
    if options.plot:
        require_choice("kind of image", Path(options.plot).suffix.lower(), _IMAGES)
    read = [Path(name).resolve() for name in (options.file, options.predict) if name]
    if options.save and Path(options.save).resolve() in read:
        raise lr.DataError(f"--save would overwrite the data in {options.save}. Give another name, such as model.json.")
    formulas, uses = _formulas_and_uses(options)
    start = {name: value for pairs in options.start or () for name, value in pairs}
    parameters = curve_parameters([parse(formula) for formula in formulas], (), list(start), ())
    uses = {name: use for name, use in uses.items() if name not in parameters}
    table = read_file(options.file, uses, file_options(options))
    if columns := [name for name in parameters if name in table.columns]:
        raise lr.DataError(f"--start names the parameters of a nonlinear formula, and {columns[0]!r} is a column.")
    shared = {"weights": options.weights, "freq_weights": options.freq_weights, "start": start or None}
    with offering_codes(table):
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
    if options.save:
        fit.save(options.save)
    own = {} if options.predict in ("-", options.file) else {"format": None, "sheet": None}
    predicted = predictions(fit, options.predict, file_options(options, **own), options) if options.predict else None
    if options.plot:
        import matplotlib

        matplotlib.use("Agg")
        fit.plot().savefig(options.plot, dpi=150)

    if options.json:
        record = _record(fit)
        if comparison is not None:
            variances = {"sigma2_mle": comparison.sigma2_mle, "s2": comparison.s2}
            record["mle_vs_ols"] = {"params": comparison.table.to_dict("index"), **variances}
        if predicted is not None:
            record["predictions"] = predicted[1].to_dict("records")
        print(as_json(record), end="")
    elif predicted is not None:
        print(joined_csv(*predicted), end="")
    else:
        print(fit.summary())
        if dates := [name for name in variables_of(fit._model) if table[name].dtype.kind == "M"]:
            print(f"In days since 1970-01-01: {', '.join(dates)}")
        if comparison is not None:
            print(f"\n{comparison}")


def _formulas_and_uses(options: Namespace) -> tuple[list[str], Uses]:
    """The formulas, with the clusters taken out of any `.`, and how the model uses each column."""
    (response, _), *_ = sides = [parse(formula) for formula in options.formulas]
    rights = [right for _, right in sides]
    dotted = [right for right in rights if "." in right.names]
    # After `. - id`, the model does not use id, unless another formula's dot takes it in.
    unused = set.intersection(*map(_left_out_of_dot, dotted)) if dotted else set()
    found = [*uses_in(response, Use.VALUE, is_term=False)]
    found += [(name, Use.VALUE) for name in (options.weights, options.freq_weights, options.sampling_weights) if name]
    for part in (part for right in rights for part in (right.args if right.kind == "sum" else [right])):
        is_unused = part.kind == "-" and part.args[0].kind == "name" and part.args[0].value in unused
        found += uses_in(part, Use.NONE if is_unused else Use.VALUE, is_term=True)
    without = "".join(f" - `{name}`" for name in options.cluster or () if name not in dict(found))
    uses = merged([*found, *((name, Use.CATEGORY) for name in options.cluster or ())])
    pairs = zip(options.formulas, rights, strict=True)
    return [_extended(text, right, without) if right in dotted else text for text, right in pairs], uses


def _extended(formula: str, right: Node, more: str) -> str:
    """With more terms, which go before any absorbed factors."""
    bar = formula.rindex("|", 0, formula.rindex(right.args[1].label)) if right.kind == "|" else len(formula)
    return f"{formula[:bar].rstrip()}{more} {formula[bar:]}".rstrip() if more else formula


def _left_out_of_dot(right: Node) -> set[str]:
    """The names that are subtracted from a right side that starts with its only dot."""
    if right.kind != "sum" or right.args[0].value != "." or right.names.count(".") > 1:
        return set()
    return {part.args[0].value for part in right.args if part.kind == "-" and part.args[0].kind == "name"}


def _with_covariance(fit: lr.Fit, options: Namespace) -> lr.Fit:
    if options.cluster:
        return fit.with_cov("cluster", by=options.cluster[0] if len(options.cluster) == 1 else options.cluster)
    if options.lags is not None:
        return fit.with_cov("HAC", lags=options.lags)
    return fit.with_cov(options.cov) if options.cov else fit


def _record(fit: lr.Fit) -> dict[str, Any]:
    record = {"params": fit.table().to_dict("index")}
    record |= {name: getattr(fit, name, None) for name in ("loglik", "nobs", "aic", "bic", "df_resid")}
    record |= {name: getattr(fit, name) for name in ("r2", "r2_adj", "s2") if fit._estimate.is_linear}
    if fit._estimate.likelihood.smoothed is not None:
        record["smooths"] = fit.smooths().to_dict("index")
    return record | {
        "n_dropped": fit._estimate.likelihood.as_regression("A count of rows").data.n_dropped,
        "covariance": fit._covariance.label,
        "reference": fit._covariance.reference,
    }
