"""What a learner makes of each input, and the industry's usual model to compare it with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from softassay.core.arrays import Floats, Ints
from softassay.core.features import STAGES, Cascade
from softassay.core.learner import Learner
from softassay.core.ledger import Pair
from softassay.core.scaling import scale_inputs, standardised_rows
from softassay.core.scores import Comparison, last_lab_at
from softassay.core.spec import Sensor

REFERENCE_SAMPLES = 48
NOTICEABLE = 0.02
"""The importance below which a gain's sign is noise."""
FEWEST_PLS_LABS = 16


class Influence(NamedTuple):
    """Each is (inputs, outputs)."""

    importance: Floats
    """The input's share of the variation that the inputs explain."""
    gain: Floats
    """At steady state, in output units per input unit, averaged over recent samples."""
    response: Floats
    """Microseconds until a step in the input has had 63% of its effect, dead time included."""


def influence(sensor: Sensor, learner: Learner) -> Influence:
    recent, inputs = learner.recent(), len(sensor.inputs)
    rows = recent.inputs[np.unique(np.linspace(0, len(recent.inputs) - 1, REFERENCE_SAMPLES).astype(int))]
    assert learner.bank
    centre, spread = learner.bank.inputs
    rows = np.where(np.isnan(rows), np.nan_to_num(centre[: rows.shape[1]]), rows)

    def estimates(changed: Floats) -> Floats:
        return learner.predict(changed, np.full(len(changed), recent.times[-1])).value

    usual, slopes = estimates(rows), np.zeros((STAGES * inputs, learner.outputs))
    for column in np.flatnonzero(spread[: len(slopes)]):
        nudge = 1e-5 * spread[column]
        slopes[column] = (estimates(rows + nudge * (np.arange(len(slopes)) == column)) - usual).mean(axis=0) / nudge
    own_columns = np.arange(len(slopes)) % inputs == np.arange(inputs)[:, None]
    effect = np.array(
        [((estimates(np.where(own, rows.mean(axis=0), rows)) - usual) ** 2).mean(0) for own in own_columns]
    )
    by_stage = slopes.reshape(STAGES, inputs, -1)
    gain, step = by_stage.sum(axis=0), max(sensor.period, sensor.response // 200)
    cascade = Cascade(step, sensor.response, [each.filter for each in sensor.inputs])
    stages = cascade.run(np.zeros((STAGES, inputs)), np.ones((1000, inputs)), np.zeros(1000, np.int8))
    reached = np.einsum("tsi,sio->tio", stages.reshape(-1, STAGES, inputs), by_stage) * np.sign(gain)
    response = (reached >= 0.63 * np.abs(gain)).argmax(axis=0) * step + [[each.dead_time] for each in sensor.inputs]
    return Influence(effect / np.maximum(effect.sum(axis=0), 1e-300), gain, response)


def contradictions(sensor: Sensor, found: Influence) -> list[tuple[str, str]]:
    """Each input and output whose gain has the opposite sign to the one declared."""
    wrong = []
    for row, entry in enumerate(sensor.inputs):
        for column, output in enumerate(sensor.output_names):
            declared = entry.gain.get(output) if isinstance(entry.gain, dict) else entry.gain
            sign = {"+": 1, "-": -1, None: 0}[declared]
            if sign * found.gain[row, column] < 0 and found.importance[row, column] > NOTICEABLE:
                wrong.append((entry.name, output))
    return wrong


def pls_with_bias(sensor: Sensor, pairs: Sequence[Pair], output: int, comparison: Comparison, arrived: Ints) -> Floats:
    """Per lab of the comparison: a frozen PLS model plus a filtered lab bias. NaN for the labs it was fitted to.

    It is fitted to the labs before the first that the sensor predicted, or to the first third if that is more. Its
    components, lags and bias gain are those that do best on the last third of these.
    """
    features = {pair.time: pair.features for pair in pairs if pair.usable and not np.isnan(pair.labs[output])}
    kept = np.flatnonzero([time in features for time in comparison.time.tolist()])
    estimates, predicted = np.full(len(comparison.time), np.nan), np.flatnonzero(~np.isnan(comparison.value[kept]))
    fitted = max(len(kept) // 3, FEWEST_PLS_LABS, *predicted[:1])
    if fitted >= len(kept):
        return estimates
    times, labs, inputs = comparison.time[kept], comparison.lab[kept], len(sensor.inputs)
    rows = np.array([features[time] for time in times.tolist()])
    known = last_lab_at(times - times % sensor.period, times, arrived[kept], np.arange(len(kept), dtype=float))

    def with_bias(model: Floats, gain: float) -> Floats:
        bias = np.append(lfilter([gain], [1, gain - 1], labs - model), 0.0)
        return np.asarray(model + bias[np.nan_to_num(known, nan=-1).astype(int)], np.float64)

    def cost(choice: tuple[int, int, float]) -> float:
        model = trials[choice[0]][choice[1]]
        return float(np.abs(with_bias(model, choice[2]) - labs)[2 * fitted // 3 : fitted].mean())

    trials = {width: _pls(rows[:, :width], labs, 2 * fitted // 3) for width in (inputs, STAGES * inputs)}
    choices = [(width, n, gain) for width in trials for n in range(len(trials[width])) for gain in (0, 0.1, 0.3, 0.6)]
    width, components, gain = min(choices, key=cost)
    estimates[kept[fitted:]] = with_bias(_pls(rows[:, :width], labs, fitted)[components], gain)[fitted:]
    return estimates


def _pls(rows: Floats, labs: Floats, fitted: int, most: int = 8) -> list[Floats]:
    """Estimates of all rows by PLS1 on the first `fitted`, with 0, 1, 2... components."""
    scaled = standardised_rows(scale_inputs(rows[:fitted], rows.shape[1]), rows)
    scaled -= scaled[:fitted].mean(axis=0)
    estimates = [np.full(len(rows), labs[:fitted].mean())]
    for _ in range(most):
        left = (labs - estimates[-1])[:fitted]
        scores = scaled @ (left @ scaled[:fitted])
        length = scores[:fitted] @ scores[:fitted] + 1e-300
        estimates.append(estimates[-1] + scores * (scores[:fitted] @ left / length))
        scaled -= np.outer(scores, scores[:fitted] @ scaled[:fitted] / length)
    return estimates
