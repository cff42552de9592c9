"""Parquet and Stata, which store each column's type."""

from __future__ import annotations

import io
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow

from likreg.cli.files.codes import Labels
from likreg.errors import DataError, listing

_EXACT = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}  # a null would make them floats


def read_parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    stored = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    table = stored.to_pandas(types_mapper=_EXACT.get, date_as_object=False)
    decimals = {
        field.name: float for field in stored.schema if pyarrow.types.is_decimal(field.type) and field.type.scale
    }
    return _numbered(_with_its_index(table).astype(decimals))


def read_parquet_folder(folder: Path) -> pd.DataFrame:
    """The files in counting order, part.2 before part.10. A folder like year=2024 gives a column of text."""
    import pyarrow.dataset

    def counting(path: str) -> list[object]:
        return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d+)", path))]

    folder = folder.resolve()
    parts: list[pd.DataFrame] = []
    for file in map(Path, sorted(pyarrow.dataset.dataset(folder, schema=pyarrow.schema([])).files, key=counting)):
        part = read_parquet(file.read_bytes())
        for name, is_key, text in (piece.partition("=") for piece in file.relative_to(folder).parent.parts):
            if is_key:
                part[unquote(name)] = unquote(text).replace("__HIVE_DEFAULT_PARTITION__", "")
        if parts and (odd := part.columns.symmetric_difference(parts[0].columns)).size:
            raise DataError(f"{file.name} and the files before it differ in the columns {listing(map(repr, odd))}.")
        parts.append(part)
    if not parts:
        raise DataError(f"{folder.name} holds no files.")
    return _numbered(pd.concat(parts))


def read_stata(content: bytes) -> tuple[pd.DataFrame, list[Labels]]:
    """The codes and each column's labels. pandas would make a factor of any column with one labelled value."""
    file = pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True)
    with np.errstate(over="ignore"), file:
        try:
            table, sets = file.read(), file.value_labels()
        except KeyError:
            raise ValueError("it is damaged, or in another format.") from None
    for name, shown_as in zip(table, file._fmtlist, strict=True):
        if shown_as.startswith("%ty") and table[name].dtype.kind == "M":  # which Stata holds and shows as 2024
            table[name] = table[name].dt.year
    return _numbered(table), [sets.get(name, {}) for name in file._lbllist]


def _with_its_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.names in ([None], ["__null_dask_index__"]))


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    return table.infer_objects().rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1))
