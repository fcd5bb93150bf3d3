"""`softassay simulate`: the simulated unit's history and sensor file, to try the other commands on."""

from pathlib import Path

from softassay.adapters.history import long_table
from softassay.adapters.tables import writing_parquet
from softassay.core.clock import SECOND, parse_duration
from softassay.core.errors import InputError
from softassay.replay_data.unit import SENSOR_FILE, SimulatedUnit
from softassay.service.terminal import console


def simulate(folder: Path, samples: int, tag_interval: str, seed: int) -> None:
    interval = parse_duration(tag_interval)
    if interval < SECOND:
        raise InputError("--tag-interval must be 1s at least")
    sensor, tags, labs = (folder / name for name in ("sensor.toml", "simulated_tags.parquet", "simulated_labs.parquet"))
    if sensor.exists() and sensor.read_bytes() != SENSOR_FILE.read_bytes():
        raise InputError(f"{sensor} exists and would be overwritten: choose another folder")
    unit = SimulatedUnit(samples=samples, seed=seed)
    with writing_parquet(tags) as write:
        for batch in unit.readings(interval):
            write(long_table(batch).drop_columns("arrived"))
    with writing_parquet(labs) as write:
        write(long_table(unit.labs()))
    sensor.write_bytes(SENSOR_FILE.read_bytes())
    console.print(f"Wrote simulated data. Try:\nsoftassay replay {sensor} {tags} {labs}")
