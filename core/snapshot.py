"""An engine as plain data, so that a restart need not go through the whole record."""

from typing import Any, get_type_hints

import numpy as np

from softassay.core.arrays import Records
from softassay.core.bank import Bank
from softassay.core.engine import Engine
from softassay.core.features import Memory
from softassay.core.lab_book import Entry
from softassay.core.learner import Samples
from softassay.core.ledger import Ledger, pair_table, pairs_of

Arrays = dict[str, Records]


def capture(engine: Engine) -> tuple[dict[str, Any], Arrays]:
    """All labs and commands so far, and the readings that had arrived by the last instant. Later work leaves it be."""
    timeline, ledger = engine.timeline, engine.ledger
    learner = ledger.checkpoints.states[0]
    header = {
        "next_instant": engine.next_instant,
        "first_reading": timeline.first_reading,
        "positions": list(timeline.checkpoints.positions),
        "learned_until": ledger.checkpoints.positions[0],
        "labs": learner.labs,
        "samples": learner.samples,
        "rescaling": bool(learner.rescaling),
        "entries": {output: list(entries.items()) for output, entries in engine.book.entries.items()},
        "freezes": list(engine.book.freezes),
        "changes": sorted(engine.changes),
        "held_back": engine.easing.held_back.tolist(),
    }
    arrays = {"pairs": pair_table(ledger.pairs, learner.features, learner.outputs)}
    if timeline.checkpoints.states:
        arrays |= _flatten(Memory(*map(np.array, zip(*timeline.checkpoints.states, strict=True))), "memory")
    if learner.bank:
        arrays |= _flatten(learner.bank, "bank")
    if learner.window:
        arrays |= _flatten(learner.recent(), "window")
    return header, arrays


def restore(engine: Engine, header: dict[str, Any], arrays: Arrays) -> None:
    """Into a new engine of the same sensor and model, which has an archive of the readings."""
    engine.next_instant, engine.timeline.first_reading = header["next_instant"], header["first_reading"]
    if header["positions"]:
        engine.timeline.checkpoints.positions = header["positions"]
        engine.timeline.checkpoints.states = list(map(Memory, *_rebuild(Memory, arrays, "memory")))
    engine.timeline.resume(engine.next_instant - engine.sensor.period)
    learner = engine.new_learner()
    learner.labs, learner.samples = header["labs"], header["samples"]
    learner.bank = _rebuild(Bank, arrays, "bank") if any(name.startswith("bank.") for name in arrays) else None
    learner.window = [_rebuild(Samples, arrays, "window")] if "window.times" in arrays else []
    if header["rescaling"]:
        learner.plan_rescaling()
    engine.ledger = Ledger(learner, header["learned_until"])
    for pair in pairs_of(arrays["pairs"]):
        engine.ledger.put(pair)
    for output, entries in header["entries"].items():
        engine.book.entries[output] = {time: Entry(*entry) for time, entry in entries}
    engine.book.freezes = [(start, end) for start, end in header["freezes"]]
    for due, _, time, output, value in header["changes"]:
        engine.queue(due, time, output, value)
    engine.easing.held_back = np.array(header["held_back"])


def _flatten(state: Any, name: str) -> Arrays:
    if not isinstance(state, tuple):
        return {name: np.asarray(state)}
    parts = (_flatten(part, f"{name}.{field}") for field, part in zip(type(state).__annotations__, state, strict=True))
    return {key: array for part in parts for key, array in part.items()}


def _rebuild(kind: Any, arrays: Arrays, name: str) -> Any:
    if name in arrays:
        return arrays[name] if arrays[name].ndim else arrays[name].item()
    return kind(*(_rebuild(part, arrays, f"{name}.{field}") for field, part in get_type_hints(kind).items()))
