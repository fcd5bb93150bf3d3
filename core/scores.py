"""How well predictions matched the labs, beside simply holding the last lab."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from softassay.core.arrays import Floats, Ints
from softassay.core.lab_book import Entry
from softassay.core.learner import Estimates


class Errors(NamedTuple):
    rmse: float
    mae: float
    r2: float


class Comparison(NamedTuple):
    """Per lab, in sample order: what was being predicted when its sample was drawn. NaN where nothing was."""

    time: Ints
    lab: Floats
    value: Floats
    low: Floats
    high: Floats
    last_lab: Floats


class Scores(NamedTuple):
    """Both `model` and `last_lab` are over the same labs: the `scored` ones, for which both had a value."""

    labs: int
    scored: int
    model: Errors
    last_lab: Errors
    coverage: float


def errors(actual: Floats, estimate: Floats) -> Errors:
    if not len(actual):
        return Errors(math.nan, math.nan, math.nan)
    residual, variance = actual - estimate, float(actual.var())
    mean_square = float(np.mean(residual**2))
    r2 = 1 - mean_square / variance if np.ptp(actual) else math.nan
    return Errors(math.sqrt(mean_square), float(np.abs(residual).mean()), r2)


def compare(entries: dict[int, Entry], period: int, instants: Ints, bands: Floats) -> Comparison:
    """`bands` holds value, low and high, (3, instants), and `instants` is sorted."""
    time = np.array(sorted(time for time, entry in entries.items() if not entry.rejected), np.int64)
    lab = np.array([entries[each].value for each in time.tolist()])
    arrived = np.array([entries[each].arrived for each in time.tolist()], np.int64)
    instant = time - time % period
    row = np.where(np.isin(instant, instants), instants.searchsorted(instant), -1)
    value, low, high = np.hstack([bands, np.full((3, 1), np.nan)])[:, row]
    return Comparison(time, lab, value, low, high, last_lab_at(instant, time, arrived, lab))


def recent_checks(checks: Mapping[int, tuple[Floats, Estimates]], output: int, since: int, most: int) -> Comparison:
    """From a ledger's checks: the output's last labs sampled after `since`, each beside the lab before it."""
    times = [time for time in sorted(checks) if not math.isnan(checks[time][0][output])][-most - 1 :]
    labs = np.array([checks[time][0][output] for time in times])
    value, half = np.array([[each[0, output] for each in checks[time][1][:2]] for time in times]).reshape(-1, 2).T
    columns = np.array(times, np.int64), labs, value, value - half, value + half, np.append(np.nan, labs)[:-1]
    return Comparison._make(column[columns[0] > since][-most:] for column in columns)


def last_lab_at(instants: Ints, time: Ints, arrived: Ints, lab: Floats) -> Floats:
    """The result of the newest sample known at each instant. The labs are in sample order."""
    known = np.maximum(arrived, time + 1)
    order = np.argsort(known, kind="stable")
    newest = np.concatenate([[-1], np.maximum.accumulate(order)])
    held: Floats = np.append(lab, np.nan)[newest[known[order].searchsorted(instants, "right")]]
    return held


def score(comparison: Comparison) -> Scores:
    scored = ~np.isnan(comparison.value + comparison.last_lab)
    lab, value, low, high, last_lab = (np.asarray(column[scored], np.float64) for column in comparison[1:])
    coverage = float(np.mean((low <= lab) & (lab <= high))) if len(lab) else math.nan
    return Scores(len(scored), len(lab), errors(lab, value), errors(lab, last_lab), coverage)
