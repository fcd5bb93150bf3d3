"""Keeps the predictions that labs will be compared with, and prints the scores."""

from collections import Counter

import numpy as np

from softassay.core.arrays import Floats, Ints
from softassay.core.clock import format_time
from softassay.core.engine import Engine
from softassay.core.events import Events
from softassay.core.lab_book import LabBook
from softassay.core.predictions import Predictions
from softassay.core.scores import Comparison, compare, score
from softassay.core.spec import Sensor
from softassay.core.status import STATUSES
from softassay.service.terminal import console, table

REFUSALS_SHOWN = 10


class Scoreboard:
    def __init__(self, sensor: Sensor, labs: Events) -> None:
        self.sensor = sensor
        self.statuses = np.zeros((len(sensor.outputs), len(STATUSES)), np.int64)
        self.refusals: list[tuple[str, int, float, str]] = []
        """Output, sample time, value and reason."""
        self.book = LabBook(sensor)
        for lab in labs.rows():
            result, reason = self.book.enter(lab)
            if result == "refused":
                self.refusals.append((lab[0], lab[1], lab[3], reason))
        self._wanted = np.unique(labs.time - labs.time % sensor.period)
        self._instants: list[Ints] = [np.empty(0, np.int64)]
        self._bands: list[Floats] = [np.empty((3, 0, len(sensor.outputs)))]

    def note(self, predictions: Predictions) -> None:
        wanted = np.isin(predictions.time, self._wanted)
        self._instants.append(predictions.time[wanted])
        self._bands.append(np.array([predictions.value[wanted], predictions.low[wanted], predictions.high[wanted]]))
        self.statuses += (predictions.status[:, :, None] == np.arange(len(STATUSES))).sum(axis=0)

    def comparisons(self) -> dict[str, Comparison]:
        instants, bands = np.concatenate(self._instants), np.concatenate(self._bands, axis=1)
        return {
            output: compare(self.book.entries[output], self.sensor.period, instants, bands[:, :, column])
            for column, output in enumerate(self.sensor.output_names)
        }

    def show(self, engine: Engine) -> None:
        rows: list[tuple[object, ...]] = []
        for column, (output, comparison) in enumerate(self.comparisons().items()):
            scores, counts = score(comparison), self.statuses[column]
            shares = _percent(scores.coverage), _percent(counts[0] / max(counts.sum(), 1))
            rows.append((output, *scores.model, *shares, scores.scored, engine.learner.support_vectors))
            rows.append(("  last lab", *scores.last_lab, None, None, None, None))
        headings = "output", "RMSE", "MAE", "R2", "coverage", "good", "labs", "support vectors"
        console.print(table(f"{self.sensor.name}: estimates against labs they had not seen", headings, rows))
        if self.refusals:
            counts_by_output = Counter(output for output, *_ in self.refusals)
            title = "Refused labs: " + ", ".join(f"{count} of {name}" for name, count in counts_by_output.items())
            shown = [(name, format_time(time), *rest) for name, time, *rest in self.refusals[:REFUSALS_SHOWN]]
            console.print(table(title, ("output", "sample time", "value", "reason"), shown))


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.0%}"
