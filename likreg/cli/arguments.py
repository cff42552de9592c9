"""The commands, their options and their help."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Sequence

from likreg import __version__

_EXAMPLES = """examples:
  likreg fit sales.csv "log(sales) ~ price + region"
  likreg fit sales.xlsx "sales ~ price" "sigma ~ region" --cluster shop
  likreg fit claims.dta "claims ~ age + offset(log(years))" --family poisson --json
  likreg fit sales.csv "sales ~ price" --predict next-year.csv > forecast.csv
  likreg fit sales.csv "sales ~ price" --save model.json
"""
_FILE = "CSV, TSV, Parquet, Excel or Stata; - is standard input"
_FAMILIES = (
    "normal (the default), student_t, poisson, quasipoisson, binomial, quasibinomial, gamma, inverse_gaussian, "
    "negative_binomial, beta, beta_binomial, tweedie, laplace, 'quantile(0.9)', multinomial, ordinal, weibull, "
    "lognormal, loglogistic, exponential, zero_inflated_poisson, zero_inflated_negative_binomial, hurdle_poisson or "
    "hurdle_negative_binomial"
)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="likreg", description="Regression by maximum likelihood.")
    parser.add_argument("--version", action="version", version=f"likreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    commands.add_parser("demo", help="fit the Credit data by ML and by OLS, then a Poisson sample")
    fit = commands.add_parser(
        "fit",
        help="fit a model to a file",
        usage="%(prog)s FILE FORMULA [FORMULA ...] [options]",
        description="Fit a model to a file, and print its summary.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.add_argument("file", metavar="FILE", help=_FILE)
    fit.add_argument("formulas", metavar="FORMULA", nargs="+", help='"y ~ x", then any others, such as "sigma ~ z"')
    for add_options in (_model, _inference, _output, _predictions, _file):
        add_options(fit)
    predict = commands.add_parser(
        "predict",
        help="apply a saved model to a file",
        usage="%(prog)s MODEL FILE [options]",
        description="Print a file's rows with a saved model's predictions, as CSV.",
        epilog="example:\n  likreg predict model.json next-year.csv > forecast.csv",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    predict.add_argument("model", metavar="MODEL", help="a file from likreg fit --save, or from Fit.save in Python")
    predict.add_argument("file", metavar="FILE", help=_FILE)
    predict.add_argument("--json", action="store_true", help="print one JSON object")
    for add_options in (_predictions, _file):
        add_options(predict)
    options = parser.parse_args(arguments)
    if options.command == "fit" and (conflict := _conflict(options)):
        fit.error(conflict)
    return options


def _model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--family", default="normal", metavar="NAME", help=_FAMILIES)
    add("--link", metavar="NAME", help="such as log, identity or probit (default: the family's)")
    add("--weights", metavar="COLUMN", help="precision weights, or the trials of a binomial proportion")
    add("--freq-weights", metavar="COLUMN", help="how many times each row counts")
    add("--sampling-weights", metavar="COLUMN", help="a survey's weights; the standard errors are then a sandwich's")
    add("--firth", action="store_true", help="Firth's penalty, which keeps estimates finite under separation")
    add("--reml", action=argparse.BooleanOptionalAction, help="REML, which is the default for a linear mixed model")
    add("--nodes", type=int, help="of the quadrature over random effects; 1 is Laplace's approximation")
    add("--ols", action="store_true", help="least squares in place of maximum likelihood")
    add(
        "--start",
        action="extend",
        nargs="+",
        type=_start_values,
        metavar="NAME=VALUE",
        help="the parameters of a nonlinear formula, as in Vm=200 K=0.1",
    )


def _start_values(text: str) -> list[tuple[str, float]]:
    pairs = [part.rpartition("=") for part in text.split(",") if part.strip()]
    with contextlib.suppress(ValueError):
        if all(name.strip() for name, _, _ in pairs):
            return [(name.strip(), float(value)) for name, _, value in pairs]
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, as in Vm=200 K=0.1, after the formulas")


def _inference(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("standard errors").add_argument
    add("--cov", metavar="KIND", help="observed, expected, opg, HC0, HC1, HC2, HC3, HAC or cluster")
    add("--lags", type=int, metavar="N", help="the lags of HAC (Newey-West) errors")
    add("--cluster", action="append", metavar="COLUMN", help="cluster by this column; give it twice for two ways")


def _output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--compare-ols", action="store_true", help="set maximum likelihood beside least squares")
    add("--predict", metavar="FILE", help="print this file's rows with their predictions, as CSV")
    add("--save", metavar="MODEL", help="write the model to a JSON file, for likreg predict")
    add("--plot", metavar="IMAGE", help="save diagnostic plots, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print one JSON object")


def _predictions(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("predictions").add_argument
    add(
        "--interval", choices=["confidence", "prediction"], default="confidence", help="for the mean, or a new response"
    )
    add("--level", type=_level, default=0.95, help="of that interval (default: 0.95)")
    add("--quantile", type=float, metavar="P", help="predict this quantile in place of the mean, such as 0.5")
    add("--survival", type=float, metavar="TIME", help="predict the probability of lasting beyond this time")
    add("--random", choices=["estimated", "zero", "average"], default="estimated", help="the random effects")


def _level(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1, as 0.95 is")


def _file(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file (a message says when one of these is needed)")
    add = group.add_argument
    add("--format", choices=["csv", "excel", "parquet", "stata"], help="(default: by the extension, else csv)")
    add("--encoding", metavar="NAME", help="of a text file (default: utf-8), or of one from before Stata 14 (latin-1)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the one with the model's columns)")
    add("--quotes", action=argparse.BooleanOptionalAction, help="whether quotation marks enclose cells")
    add("--row-names", action=argparse.BooleanOptionalAction, help="whether rows start with a name that has no header")
    add("--uneven-rows", choices=["skip", "keep"], help="what to do with rows that have too few or too many cells")
    add("--totals", choices=["skip", "keep"], help="what to do with rows that look like totals")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    order = group.add_mutually_exclusive_group().add_argument
    order("--day-first", action="store_const", const=True, help="01/02/2024 is 1 February")
    order("--month-first", action="store_const", const=False, dest="day_first", help="01/02/2024 is 2 January")
    add("--first-year", type=int, metavar="YEAR", help="the earliest year that two digits may mean")
    add(
        "--missing", action="append", metavar="TEXT", help="a mark for a missing value; '' makes NA and its like levels"
    )
    add("--codes", action="store_true", help="read Stata's labelled values, and text such as 01, as numbers")
    add("--case", choices=["merge", "keep"], help="what to do with levels that differ only in letter case")


def _conflict(options: argparse.Namespace) -> str | None:
    if options.cluster and options.cov not in (None, "cluster"):
        return f"--cluster cannot go with --cov {options.cov}"
    if len(options.cluster or ()) > 2:
        return "--cluster can be given twice at most"
    if options.cov == "cluster" and not options.cluster:
        return "--cov cluster needs --cluster COLUMN"
    if options.lags is not None and (options.cluster or options.cov not in (None, "HAC")):
        return "--lags is for --cov HAC"
    if options.cov == "HAC" and options.lags is None:
        return "--cov HAC needs --lags N"
    is_normal = (
        options.family in ("normal", "gaussian")
        and options.link in (None, "identity")
        and not (options.firth or options.reml)
    )
    if (options.ols or options.compare_ols) and not (is_normal and (options.start or len(options.formulas) == 1)):
        return "--ols and --compare-ols are for the normal family, with the identity link and one formula"
    if options.sampling_weights and options.compare_ols:
        return "--compare-ols cannot go with --sampling-weights"
    if options.predict and options.compare_ols and not options.json:
        return "--predict prints CSV, so it goes with --compare-ols only under --json"
    if options.first_year is not None and not 1000 <= options.first_year <= 9900:
        return "--first-year takes a year of four digits, such as 1950"
    asked = options.interval, options.level, options.quantile, options.survival
    if not options.predict and asked != ("confidence", 0.95, None, None):
        return "--interval, --level, --quantile and --survival are for --predict"
    if options.save == "-":
        return "--save takes the name of a file"
    if options.file == options.predict == "-":
        return "standard input can be only one of the two files"
    return None
