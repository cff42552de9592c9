"""The command line. Nothing heavy is imported until the arguments are parsed, so that `--help` answers at once."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from likreg.cli.arguments import parse
from likreg.errors import LikregError, LikregWarning


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = parse(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", LikregWarning)
            warnings.showwarning = _show_warning
            if options.command == "demo":
                from likreg.cli.demo import demo

                demo()
            else:
                from likreg.cli.fitting import run

                run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error)
    except MemoryError:
        return _fail("There is not enough memory. In Python, lr.fit takes a Dask DataFrame of any size.")
    except LikregError as error:
        return _fail(str(error).replace("firth=True", "--firth"))
    return 0


def _fail(message: object) -> int:
    print(f"likreg: error: {message}", file=sys.stderr)
    return 1


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"likreg: warning: {message}", file=sys.stderr)
