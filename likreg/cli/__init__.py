"""The command line. Nothing heavy is imported until the arguments are parsed, so that `--help` answers at once."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from likreg.errors import LikregError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="likreg", description="Regression by maximum likelihood.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo")
    fit = commands.add_parser("fit")
    fit.add_argument("file")
    fit.add_argument("formulas", nargs="+")
    fit.add_argument("--family", default="normal")
    fit.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    try:
        if options.command == "demo":
            from likreg.cli.demo import demo

            demo()
        else:
            import json

            import pandas as pd

            import likreg as lr

            result = lr.fit(options.formulas, pd.read_csv(options.file), options.family)
            record = {"params": json.loads(result.table().to_json(orient="index", double_precision=15))}
            print(json.dumps(record | {"loglik": result.loglik, "nobs": result.nobs}) if options.json else result)
    except (LikregError, OSError) as error:
        print(f"likreg: error: {error}", file=sys.stderr)
        return 1
    return 0
