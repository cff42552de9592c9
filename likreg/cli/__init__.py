"""The command line. Nothing heavy is imported until the arguments are parsed, so that `--help` answers at once."""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from likreg.cli.arguments import parse
from likreg.errors import LikregError, LikregWarning
from likreg.numerics.loading import without_collection

_MODULES = {"demo": "demo", "fit": "fitting", "predict": "predicting"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:  # the process is ours, and collecting at its exit would take a fifth of a small fit's time
        atexit.register(gc.freeze)
    if sys.stdout is None:
        return _fail("Standard output is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            _run(parse(arguments))
        finally:
            _flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error)
    except MemoryError:
        return _fail("There is not enough memory. In Python, lr.fit takes a Dask DataFrame of any size.")
    except LikregError as error:
        return _fail(error)
    return 0


def _run(options: Namespace) -> None:
    with without_collection():
        command = importlib.import_module(f"likreg.cli.{_MODULES[options.command]}")
    with warnings.catch_warnings():
        warnings.simplefilter("default", LikregWarning)
        warnings.showwarning = _show_warning
        command.run(options)


def _flush() -> None:
    """Write what is buffered. If that fails, discard it, or Python would try again at exit and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(message: object) -> int:
    _report(f"error: {message}")
    return 1


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _report(f"warning: {message}")


def _report(message: str) -> None:
    if sys.stderr is not None:  # or `print` would put it among the results
        print(f"likreg: {message}".replace("firth=True", "--firth"), file=sys.stderr)
