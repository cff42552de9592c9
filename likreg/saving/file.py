"""A saved model as bytes: JSON with a format number and a checksum, written whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import likreg
from likreg.errors import DataError

FORMAT = 1
_KEY = "likreg_format"
HEADING = (_KEY, "written_by")

Section = dict[str, Any]


def write(sections: Section, path: str | os.PathLike[str]) -> None:
    """Put a new file beside the old one, and then swap them."""
    document = {_KEY: FORMAT, "written_by": f"likreg {likreg.__version__}", **sections}
    text = _laid_out(document | {"sha256": checksum(document)}) + "\n"
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise DataError(f"{path} is not a file that can be written. Give another name, such as model.json.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Section:
    """The sections of a file that is as it was written, apart from its layout and encoding."""
    with Path(path).open("rb") as file:
        content = file.read(4096)
        if not content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):  # so a large table is not read
            raise DataError(f"{path} is not a model saved by likreg: it {'is not JSON' if content else 'is empty'}.")
        content += file.read()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is not valid JSON ({error})") from None
    if type(number := document.get(_KEY)) is not int or number < 1:
        raise DataError(f"{path} is not a model saved by likreg: it has no format number, {_KEY!r}.")
    if number > FORMAT:
        raise DataError(
            f"{path} has format {number}, from {document.get('written_by', 'a later release')!s:.40}, and likreg "
            f"{likreg.__version__} reads formats up to {FORMAT}. Upgrade likreg."
        )
    if document.pop("sha256", None) != checksum(document):
        raise damaged(path, "it does not match its checksum, so it was changed after it was saved")
    return document


def damaged(path: Any, cause: str) -> DataError:
    return DataError(f"{path} is damaged: {cause}. Restore it from a copy, or fit the model and save it again.")


def checksum(document: Section) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _laid_out(value: Any, indent: str = "\n") -> str:
    """A line for each key, and one for each list of plain values."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = [f"{_laid_out(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
        return f"{{{inner}{f',{inner}'.join(lines)}{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return f"[{inner}{f',{inner}'.join(_laid_out(item, inner) for item in value)}{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
