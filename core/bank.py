"""A few LS-SVRs under one scaling, weighted by their recent error."""

import math

import numpy as np

from softassay.core import recursion
from softassay.core.arrays import Flags, Floats
from softassay.core.envelope import Envelope
from softassay.core.scaling import CONFIRMING_ROWS, LIMIT, limited, scale_inputs, scale_outputs
from softassay.core.settings import Settings
from softassay.core.track_record import TrackRecord

UNJUDGED_LABS = 7


class Bank:
    """Takes and gives engineering units. Built from past samples: it finds their scaling, then learns them in turn."""

    def __init__(self, settings: Settings, joint: int, inputs: Floats, labs: Floats, times: Floats) -> None:
        self.input_scaling, self.output_scaling = scale_inputs(inputs), scale_outputs(labs)
        self._settings, self._joint = settings, joint
        self._lab_gap = np.array([_usual_gap(times[~np.isnan(column)]) for column in labs.T])
        self._limit = LIMIT if settings.robust else math.inf
        if settings.robust:
            labs = self._without_early_blunders(inputs, labs, times)
        self._reset()
        self.learn(inputs, labs, times)

    def _reset(self) -> None:
        features = len(self.input_scaling.centre)
        self.members = [recursion.start(member, features, self._lab_gap) for member in self._settings.members]
        self.records = [TrackRecord(len(self.members)) for _ in self._lab_gap]
        self.envelope = Envelope(features, self._joint)
        self._rows_beyond_limit = np.zeros(features, np.int64)

    def _without_early_blunders(self, inputs: Floats, labs: Floats, times: Floats) -> Floats:
        """The first labs have none before them to be judged by, so judge them by those after, learning backwards."""
        ordinal = (~np.isnan(labs)).cumsum(axis=0)
        early = np.where(ordinal <= 2 * UNJUDGED_LABS, labs, np.nan)
        rows = np.flatnonzero(~np.isnan(early).all(axis=1))[::-1]
        self._reset()
        doubted = np.zeros(labs.shape, bool)
        doubted[rows] = self.learn(inputs[rows], early[rows], -times[rows])
        return np.where(doubted & (ordinal <= UNJUDGED_LABS), np.nan, labs)

    @property
    def outgrown(self) -> bool:
        """The plant has settled where this scaling clips its inputs."""
        return bool(self._rows_beyond_limit.max() >= CONFIRMING_ROWS)

    def learn(self, inputs: Floats, labs: Floats, times: Floats) -> Flags:
        """Learn (samples, features) and (samples, outputs), in order. Returns which labs were doubted."""
        standardised = self.input_scaling.standardise(inputs)
        for beyond in np.abs(standardised[-CONFIRMING_ROWS:]) > LIMIT:
            self._rows_beyond_limit = (self._rows_beyond_limit + 1) * beyond
        points = limited(standardised, self._limit)
        targets = (labs - self.output_scaling.centre) / self.output_scaling.spread
        doubts = np.ones(labs.shape)
        for row, (target, doubt) in enumerate(zip(targets, doubts, strict=True)):
            means, variances = self._ask_members(points[row : row + 1], times[row : row + 1])
            step = np.zeros(len(target))
            for output, lab in enumerate(target.tolist()):
                if not math.isnan(lab):
                    doubt[output], step[output] = self.records[output].judge(
                        lab, means[:, 0, output], variances[:, 0, output], robust=self._settings.robust
                    )
            for member in self.members:
                recursion.learn(member, points[row], times[row], target, doubt, step)
            if (doubt[~np.isnan(target)] == 1).any():  # A lab that was not believed vouches for nothing.
                self.envelope.include(points[row])
        return doubts > 1

    def estimate(self, standardised: Floats, times: Floats) -> tuple[Floats, Floats]:
        """The value and the interval's half width, both (rows, outputs)."""
        means, variances = self._ask_members(limited(standardised, self._limit), times)
        weights = np.array([record.weights for record in self.records]).T[:, None, :]
        half_width = np.sqrt((weights * variances).sum(axis=0)) * [record.half_width() for record in self.records]
        centre, spread = self.output_scaling
        return centre + spread * (weights * means).sum(axis=0), spread * half_width

    def reliance(self, inputs: Floats, features: Flags, time: float) -> tuple[Floats, Flags]:
        """Per output: the variance that `features` give the estimate over `inputs`, and whether they are essential.

        They are if they explain more than the other features do, and more than the usual error.
        """
        points = limited(self.input_scaling.standardise(inputs), self._limit)
        times = np.full(len(points), time)
        whole, _ = self.estimate(points, times)
        without, _ = self.estimate(np.where(features, points.mean(axis=0), points), times)
        lost = ((whole - without) ** 2).mean(axis=0)
        usual_error = self.output_scaling.spread**2 * [record.mean_square_error for record in self.records]
        return lost, lost > np.maximum(0.5 * whole.var(axis=0), usual_error)

    def _ask_members(self, points: Floats, times: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.members), len(points), len(self.records)))
        for index, member in enumerate(self.members):
            recursion.estimate(member, points, times, means[index], variances[index])
        return means, variances


def _usual_gap(times: Floats) -> float:
    gaps = np.diff(np.unique(times))
    return float(np.median(gaps)) if len(gaps) else math.inf
