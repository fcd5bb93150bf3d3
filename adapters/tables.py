"""Parquet files that we write."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from softassay.adapters.files import replacing
from softassay.adapters.history import TIME
from softassay.core.predictions import Predictions
from softassay.core.status import STATUSES


@contextmanager
def writing_parquet(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that appends a table. The file appears only once it is whole."""
    with replacing(path) as draft, parquet_writer(draft) as write:
        yield write


@contextmanager
def parquet_writer(sink: Any) -> Iterator[Callable[[pa.Table], None]]:
    writer = None

    def write(table: pa.Table) -> None:
        nonlocal writer
        writer = writer or stack.enter_context(pq.ParquetWriter(sink, table.schema))
        writer.write_table(table)

    with ExitStack() as stack:
        yield write


def prediction_table(predictions: Predictions) -> pa.Table:
    instants, outputs = predictions.value.shape
    numbers = {
        name: pa.array(getattr(predictions, name).ravel(), from_pandas=True) for name in ("value", "low", "high")
    }
    return pa.table(
        {
            "time": pa.array(predictions.time.repeat(outputs), TIME),
            "sensor": pa.repeat(predictions.sensor.name, instants * outputs),
            "output": pa.array(predictions.sensor.output_names).take(np.tile(np.arange(outputs), instants)),
            **numbers,
            "status": pa.array(STATUSES).take(predictions.status.ravel()),
            "reason": pa.array(predictions.reason.ravel(), pa.string()),
            "valid_until": pa.array(predictions.valid_until.repeat(outputs), TIME),
        }
    )
