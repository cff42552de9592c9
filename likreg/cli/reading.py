"""What the commands tell the file reader: how a model uses each column, and the user's options."""

from __future__ import annotations

import contextlib
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import pandas as pd

from likreg.cli.files import FileOptions, Use
from likreg.errors import DataError
from likreg.formula.functions import FACTORS
from likreg.formula.parser import Node


def uses_in(node: Node, use: Use, is_term: bool) -> Iterator[tuple[str, Use]]:
    """Each name in an expression, and its use. Between terms a bar precedes a grouping; within a call it means or."""
    if node.kind == "name":
        yield node.value, use
    for k, arg in enumerate(node.args):
        if node.kind == "call":
            is_factor = node.value in FACTORS and k == 0 and arg.kind == "name"
            yield from uses_in(arg, Use.CATEGORY if is_factor else Use.VALUE, is_term=False)
        else:
            yield from uses_in(arg, Use.CATEGORY if is_term and node.kind in ("|", "||") and k else use, is_term)


def merged(found: Iterable[tuple[str, Use]]) -> dict[str, Use]:
    uses: dict[str, Use] = {}
    for name, use in found:
        uses[name] = uses.get(name, Use.NONE) | use
    return uses


def file_options(options: Namespace, **changes: Any) -> FileOptions:
    return FileOptions(**{field.name: getattr(options, field.name) for field in fields(FileOptions)} | changes)


@contextlib.contextmanager
def offering_codes(table: pd.DataFrame) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if not any(re.search(rf"\b{re.escape(name)}\b", str(error)) for name in table.attrs["coded"]):
            raise
        raise DataError(f"{error} To read the file's codes as numbers, pass --codes.") from None
