"""CSV that we write. Text stays text when a spreadsheet opens it."""

from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from softassay.adapters.files import replacing
from softassay.adapters.tables import writing_parquet


def write_table(path: Path, table: pa.Table) -> None:
    """As Parquet if the name says so, and otherwise as CSV."""
    if path.suffix.lower() == ".parquet":
        with writing_parquet(path) as write:
            write(table)
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            write_csv(file, table)


def write_csv(file: BinaryIO, table: pa.Table) -> None:
    names = _inert(pa.array(table.column_names)).to_pylist()
    pyarrow.csv.write_csv(pa.table([_inert(column) for column in table.columns], names), file)


def _inert(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    return pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1") if pa.types.is_string(column.type) else column
