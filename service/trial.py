"""One sensor's run through history, scored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from softassay.core.engine import Engine
from softassay.core.ledger import Pair
from softassay.core.model import Model
from softassay.core.predictions import Predictions
from softassay.core.spec import Sensor
from softassay.service.catching_up import Playback
from softassay.service.past import Past
from softassay.service.scoreboard import Scoreboard

TREND_POINTS = 6000
WORTH_SKIPPING = 10
"""Fewer instants in a row are quicker to predict than to skip."""


@dataclass
class Trial:
    scoreboard: Scoreboard
    engine: Engine
    """As it stood at the end."""
    retired: list[Pair] = field(default_factory=list)

    @property
    def pairs(self) -> list[Pair]:
        return self.retired + self.engine.ledger.pairs


def run_trial(
    sensor: Sensor,
    past: Past,
    models: Sequence[tuple[int, Model | None]],
    on_predictions: Callable[[Predictions, float], None],
    *,
    every_instant: bool = True,
) -> Trial:
    """Each model predicts from its time on. `on_predictions` is also told the share of the run that is done.

    Without `every_instant`, a long run may predict only the instants that the scoreboard keeps.
    """
    first, last = past.span(sensor)
    first = max(first, models[0][0])
    excluded = models[0][1].excluded if models[0][1] else ()
    every = max((last - first) // sensor.period // TREND_POINTS, 1)
    scoreboard, trial = Scoreboard(sensor, past.entries(sensor), every=every, excluded=excluded), None
    for (start, model), end in zip(models, [start - 1 for start, _ in models[1:]] + [last], strict=True):
        if trial and start > last:
            break
        playback, earlier = past.playback(sensor, model), trial
        trial = Trial(scoreboard, playback.engine)
        playback.engine.ledger.retire = trial.retired.extend
        playback.skip(start - 1)
        if earlier:
            playback.engine.take_over(earlier.engine)
        until = min(end, last)
        sampled = _sampled(playback, scoreboard.instants(max(start, first), until))
        for predictions in playback.predict(until) if every_instant or every < WORTH_SKIPPING else sampled:
            scoreboard.note(predictions)
            on_predictions(predictions, (playback.engine.next_instant - first) / (last + sensor.period - first))
    assert trial
    scoreboard.support_vectors = trial.engine.learner.support_vectors
    return trial


def _sampled(playback: Playback, instants: list[int]) -> Iterator[Predictions]:
    for instant in instants:
        playback.skip(instant - 1)
        yield from playback.predict(instant)
