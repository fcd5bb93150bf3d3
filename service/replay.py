"""`softassay replay`: history through the engine."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from softassay.adapters.exports.options import DEFAULTS, ReadOptions
from softassay.adapters.files import refuse_to_overwrite
from softassay.adapters.history import read_history
from softassay.adapters.tables import prediction_table, writing_parquet
from softassay.core.engine import Engine
from softassay.core.predictions import Predictions
from softassay.service.config import load_config
from softassay.service.scoreboard import Scoreboard
from softassay.service.terminal import progress
from softassay.service.timetable import Timetable, timetable

INSTANTS_PER_STEP = 10_000
READINGS_PER_STEP = 1_000_000


def replay(config_path: Path, history_paths: list[Path], out: Path | None, reading: ReadOptions = DEFAULTS) -> None:
    refuse_to_overwrite([out], [config_path, *history_paths])
    config = load_config(config_path)
    history = read_history(history_paths, reading.expecting([*config.tag_names, *config.output_names], config.timezone))
    with writing_parquet(out) if out else nullcontext() as write:
        for sensor in config.sensor:
            plan = timetable(sensor, history)
            engine, scoreboard = Engine(sensor, start=plan.first), Scoreboard(sensor, plan.labs)
            engine.add_labs(plan.labs)
            with progress() as bar:
                task = bar.add_task(f"Replaying {sensor.name}", total=plan.last + sensor.period - plan.first)
                for predictions in run(engine, plan):
                    scoreboard.note(predictions)
                    if write:
                        write(prediction_table(predictions))
                    bar.update(task, completed=engine.next_instant - plan.first)
            scoreboard.show(engine)


def run(engine: Engine, plan: Timetable) -> Iterator[Predictions]:
    """Feed the readings, and predict up to the last instant, in steps of bounded size."""
    arrived, taken = plan.readings.arrived, 0
    while engine.next_instant <= plan.last:
        until = min(engine.next_instant + INSTANTS_PER_STEP * engine.sensor.period, plan.last)
        if taken + READINGS_PER_STEP < len(arrived):
            until = min(until, max(int(arrived[taken + READINGS_PER_STEP]), engine.next_instant))
        stop = int(arrived.searchsorted(until, "right"))
        engine.add_readings(plan.readings[taken:stop])
        taken = stop
        yield engine.advance(until)
