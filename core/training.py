"""From a sensor's pairs to a model."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from softassay.core.arrays import Floats, Ints
from softassay.core.bank import median_gap
from softassay.core.clock import SECOND
from softassay.core.engine import untuned
from softassay.core.errors import InputError
from softassay.core.features import DYNAMIC_BLOCKS, STAGES, Cascade, Frame
from softassay.core.learner import WINDOW
from softassay.core.ledger import Pair
from softassay.core.scaling import Scaling, scale_inputs, standardised_rows
from softassay.core.settings import Settings
from softassay.core.spec import Sensor
from softassay.core.tuning import TUNED_LIMIT, Problem, choose_response, tune_member

FEWEST_LABS = 30
TUNING_LABS, RESPONSE_LABS = 600, 250
KEPT_LABS = 4096
RESPONSE_DOUBLINGS = range(-2, 9)
DOUBLING_PENALTY = 3.0
"""In log likelihood: with little evidence, the default response time stands."""


class Effort(NamedTuple):
    evaluations: int = 40
    """Of the likelihood, per output. The search for the response time gets twice as many of its own."""
    seed: int = 0
    tick: Callable[[], None] = lambda: None


class Labs(NamedTuple):
    """The pairs that can teach something, as columns."""

    times: Ints
    features: Floats
    values: Floats

    @classmethod
    def of(cls, sensor: Sensor, pairs: Sequence[Pair], fewest: int = FEWEST_LABS) -> "Labs":
        usable = [pair for pair in pairs if pair.usable]
        values = np.array([pair.labs for pair in usable]).reshape(-1, len(sensor.outputs))
        for name, count in zip(sensor.output_names, (~np.isnan(values)).sum(axis=0), strict=True):
            if count < fewest:
                raise InputError(
                    f"{name} has {count} usable labs, and training needs {fewest}. Labs in shutdowns, in excluded "
                    "periods or with most inputs at fault do not count. `serve` and `replay` need no training"
                )
        return cls(np.array([pair.time for pair in usable]), np.array([pair.features for pair in usable]), values)


def find_response(sensor: Sensor, labs: Labs, frames: Iterable[Frame], effort: Effort) -> int:
    """`frames` cover the history from its start. Their unfiltered inputs are filtered again at each time scale."""
    span, inputs = int(labs.times[-1] - labs.times[0]), len(sensor.inputs)
    doublings = [k for k in RESPONSE_DOUBLINGS if k == 0 or 6 * sensor.period <= sensor.response * 2.0**k <= span / 8]
    responses = [round(sensor.response * 2.0**k) for k in doublings]
    cascades = [Cascade(sensor.period, response, [0] * inputs) for response in responses]
    stages = [cascade.blank() for cascade in cascades]
    instants, found = labs.times - labs.times % sensor.period, np.empty((len(cascades), *labs.features.shape))
    for frame in frames:
        wanted = np.flatnonzero((frame.time[0] <= instants) & (instants <= frame.time[-1]))
        unfiltered = np.ascontiguousarray(frame.features[:, :inputs])
        for index, cascade in enumerate(cascades):
            filtered = cascade.run(stages[index], unfiltered, frame.unit)
            found[index, wanted] = filtered[frame.time.searchsorted(instants[wanted])]
    candidates = [problems(sensor, labs._replace(features=features), RESPONSE_LABS)[1] for features in found]
    penalties = DOUBLING_PENALTY * np.abs(np.array(doublings, float))
    return responses[choose_response(candidates, penalties, 2 * effort.evaluations, effort.seed, effort.tick)]


def problems(sensor: Sensor, labs: Labs, most: int) -> tuple[Scaling, list[Problem]]:
    """One per output, on its last labs, and the scaling that they share."""
    inputs = len(sensor.inputs)
    reported = ~np.isnan(labs.values)
    recent = (reported & (reported[::-1].cumsum(axis=0)[::-1] <= WINDOW)).any(axis=1)
    scaling = scale_inputs(labs.features[recent], inputs)
    found = []
    for values in labs.values.T:
        rows = np.flatnonzero(~np.isnan(values))[-most:]
        times, results = labs.times[rows], without_blunders(values[rows])
        known = np.minimum((times + sensor.lab_delay).searchsorted(times, "right"), np.arange(len(rows)))
        gaps = (times - times[0]) / median_gap(times.astype(float))
        standard = (results - results.mean()) / (results.std() if np.ptp(results) else 1.0)
        found.append(Problem(dynamic_features(scaling, labs.features[rows]), standard, gaps, known))
    return scaling, found


def dynamic_features(scaling: Scaling, features: Floats) -> Floats:
    """What a tuned model sees."""
    blocks = standardised_rows(scaling, features, TUNED_LIMIT).reshape(len(features), 2 * STAGES - 1, -1)
    return blocks[:, DYNAMIC_BLOCKS].reshape(len(features), -1)


def tuned_settings(sensor: Sensor, labs: Labs, effort: Effort) -> Settings:
    """The untuned bank, which protects a plant with few labs from over-tuning, and a tuned member for each output."""
    scaling, per_output = problems(sensor, labs, TUNING_LABS)
    jobs = (
        delayed(tune_member)(each, output, effort.evaluations, effort.tick) for output, each in enumerate(per_output)
    )
    tuned = Parallel(n_jobs=-1, require="sharedmem")(jobs)
    return with_scaling(
        untuned(sensor).model_copy(update={"members": (*untuned(sensor).members, *tuned)}), scaling, labs
    )


def with_scaling(settings: Settings, scaling: Scaling, labs: Labs) -> Settings:
    fixed = tuple(np.nan_to_num(scaling.centre).tolist()), tuple(scaling.spread.tolist())
    return settings.model_copy(update={"scaling": fixed, "tuned_until": int(labs.times[-1]) / SECOND})


def without_blunders(values: Floats) -> Floats:
    """A lab far outside the range of all others is set to its neighbours' level, lest it set the scale."""
    cut = math.ceil(0.02 * len(values))
    low, high = np.sort(values)[[cut, -1 - cut]]
    gross = (values < low - 4 * (high - low)) | (values > high + 4 * (high - low))
    return np.where(gross, np.interp(np.arange(len(values)), np.flatnonzero(~gross), values[~gross]), values)
