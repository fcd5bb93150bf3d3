"""Which of a table's columns are a model's inputs, and how they become numbers."""

import difflib
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softassay.core.arrays import Floats
from softassay.core.errors import InputError

MOST_LEVELS, MOST_INPUTS = 30, 1000
ROW_NUMBER = re.compile(r"unnamed.*|__index.*|index|id|row|no\.?|#", re.IGNORECASE)


class Input(NamedTuple):
    """A column of numbers, or of categories: each of its `levels` then becomes a column of zeros and ones."""

    column: str
    levels: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels] or [self.column]

    def encode(self, table: pa.Table) -> Floats:
        """NaN where the cell is empty, or holds a category that is not one of the levels."""
        if not self.levels:
            return numbers(table, self.column)[:, None]
        level = pc.index_in(_labels(table[self.column]), pa.array(self.levels)).fill_null(-1).to_numpy()[:, None]
        return np.where(level < 0, np.nan, level == np.arange(len(self.levels)))


class Wanted(NamedTuple):
    """The user's choice of columns. With no `inputs`, all usable columns but the `ignored` are taken."""

    targets: Sequence[str]
    inputs: Sequence[str] = ()
    ignored: Sequence[str] = ()
    categorical: Sequence[str] = ()


def find_inputs(table: pa.Table, wanted: Wanted, tell: Callable[[str], None]) -> list[Input]:
    require_columns(table, [name for names in wanted for name in names])
    if both := set(wanted.targets) & {*wanted.inputs, *wanted.ignored, *wanted.categorical}:
        raise InputError(f"{min(both)!r} is a target, so it cannot also be an input or be ignored")
    inputs = []
    for name in dict.fromkeys(wanted.inputs or table.column_names):
        column = table[name]
        if name in (*wanted.targets, *wanted.ignored) or (is_time(column) and not wanted.inputs):
            continue
        categories = pa.types.is_string(column.type) or name in wanted.categorical
        levels = sorted(_labels(column).drop_null().unique().to_pylist()) if categories else []
        asked_for = name in (*wanted.inputs, *wanted.categorical)
        if len(levels) > min(MOST_LEVELS, len(table) / 2):
            fault = f"it has {len(levels):,} different texts, such as {levels[0]!r}: too many for categories"
        elif not levels and (categories or np.isnan(numbers(table, name)).all()):
            fault = "it is empty"
        elif not (levels or asked_for) and ROW_NUMBER.fullmatch(name) and (np.diff(numbers(table, name)) > 0).all():
            fault = "it numbers the rows"
        else:
            inputs.append(Input(name, levels))
            continue
        if asked_for:
            raise InputError(f"{name!r} cannot be an input: {fault}")
        tell(f"{name!r} is left out: {fault}")
    count = sum(len(each.names) for each in inputs)
    if not 0 < count <= MOST_INPUTS:
        raise InputError(f"the table gives {count:,} inputs, and a model takes from 1 to {MOST_INPUTS:,}")
    return inputs


def require_columns(table: pa.Table, names: Sequence[str]) -> None:
    for name in names:
        if name not in table.column_names:
            close = difflib.get_close_matches(name, table.column_names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(table.column_names[:30])}"
            raise InputError(f"the table has no column {name!r}: {hint}")


def is_time(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_timestamp(column.type))


def numbers(table: pa.Table, name: str) -> Floats:
    column = table[name]
    if not pa.types.is_floating(column.type) and column.null_count < len(column):
        raise InputError(f"{name!r} must hold numbers, not values such as {str(column.drop_null()[0])!r}")
    return np.array(column.cast(pa.float64()).to_numpy(), float)


def _labels(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spellings that differ only in letter case, spacing, Unicode form or a final stop are one category."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    cells = column.cast(pa.string()).to_pylist()
    plain = {cell: " ".join(normalize("NFKC", cell).casefold().split()).rstrip(".") for cell in set(cells) if cell}
    return pa.chunked_array([[plain.get(cell) or None for cell in cells]], pa.string())
