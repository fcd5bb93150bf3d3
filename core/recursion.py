"""The recursive, sparse, multi-output LS-SVR, on standardised data.

After Li, Su and Chu 2009, in the form of Csato and Opper 2002 and Van Vaerenbergh et al. 2012. With L the Cholesky
factor of the support vectors' kernel matrix, the LS-SVR is a linear model in z = L^-1 k(x) with a unit prior on its
weights, so its recursion is a Kalman filter. The basis is

    [intercept, decaying offset, linear terms..., z...]

Outputs share the support vectors and L. Each has its own weights and covariance, because a lab may report any subset.
Departures from the paper, each of which a setting turns off: samples below the threshold still update the weights, the
dictionary has a budget, weights relax to the prior with time, and the offset and linear terms exist.
"""

import math
from typing import NamedTuple

import numpy as np

from softassay.core.arrays import Floats, Ints, compiled
from softassay.core.kernels import rbf
from softassay.core.settings import Member

INTERCEPT, OFFSET, LINEAR = 0, 1, 2
# A smaller projection residual is rounding error, and dividing by its root would wreck L.
SMALLEST_RESIDUAL = 1e-11
# A spell with no labs is no evidence that the plant changed, so it costs at most this share of the memory.
LONGEST_FORGETTING = 0.1


class Prior(NamedTuple):
    """The numbers of a `Member`, which explains them."""

    kernel_sd: float
    linear_sd: float
    offset_sd: float
    drift_sd: float
    noise_sd: float
    width: float
    offset_life: float
    memory: float
    threshold: float
    learn_every_lab: bool


class Recursion(NamedTuple):
    """Everything one LS-SVR knows. Arrays have room for one support vector over the budget."""

    prior: Prior
    columns: Ints  # (features,) the columns of the input that it uses
    relevance: Floats  # (features,) their weights, of unit length
    vectors: Ints  # (1,) how many support vectors are in use
    centres: Floats  # (features, room) the support vectors
    factor: Floats  # (room, room) L transposed, so that the loops run along rows
    inverse_diagonal: Floats  # (room,) the diagonal of K^-1
    weights: Floats  # (outputs, basis)
    covariance: Floats  # (outputs, basis, basis)
    last_lab: Floats  # (outputs,) when each was last learned; NaN before the first time
    lab_gap: Floats  # (outputs,) the usual time between labs


def start(member: Member, features: int, lab_gap: Floats) -> Recursion:
    """A recursion that has seen nothing."""
    relevance = np.ones(features) if member.relevance is None else np.array(member.relevance, dtype=float)
    columns = np.flatnonzero(relevance)
    outputs, room = len(lab_gap), member.budget + 1
    fixed = LINEAR + len(columns)
    covariance = np.zeros((outputs, fixed + room, fixed + room))
    covariance[:, :fixed, :fixed] = np.eye(fixed)
    covariance[:, INTERCEPT, INTERCEPT] = member.intercept_sd**2
    return Recursion(
        prior=Prior(*(kind(getattr(member, name)) for name, kind in Prior.__annotations__.items())),
        columns=columns,
        relevance=relevance[columns] / np.linalg.norm(relevance),
        vectors=np.zeros(1, np.int64),
        centres=np.zeros((len(columns), room)),
        factor=np.zeros((room, room)),
        inverse_diagonal=np.zeros(room),
        weights=np.zeros((outputs, fixed + room)),
        covariance=covariance,
        last_lab=np.full(outputs, np.nan),
        lab_gap=lab_gap,
    )


@compiled
def estimate(state: Recursion, inputs: Floats, times: Floats, mean: Floats, variance: Floats) -> None:
    """Write the mean and variance of a lab result, both (rows, outputs), for `inputs` (rows, features)."""
    prior = state.prior
    first = LINEAR + len(state.columns)
    size = first + state.vectors[0]
    point, basis, aged = np.empty(len(state.columns)), np.empty(size), np.empty(size)
    for row in range(len(inputs)):
        residual = _project(state, inputs[row], point, basis)
        for output in range(len(state.weights)):
            kept, offset_kept, drift = _ageing(state, output, times[row])
            spread = prior.noise_sd**2 + prior.kernel_sd**2 * residual + drift
            spread += (1.0 - offset_kept**2) * basis[OFFSET] ** 2
            spread += (1.0 - kept**2) * _dot(basis[LINEAR:], basis[LINEAR:])
            for i in range(size):
                aged[i] = kept * basis[i]
            aged[INTERCEPT], aged[OFFSET] = 1.0, offset_kept * basis[OFFSET]
            for i in range(size):
                line = state.covariance[output, i]
                spread += aged[i] * (2.0 * _dot(aged[:i], line) + aged[i] * line[i])
            mean[row, output] = _dot(aged, state.weights[output])
            variance[row, output] = spread


@compiled
def learn(state: Recursion, inputs: Floats, time: float, labs: Floats, doubt: Floats, jump: Floats) -> None:
    """Learn one sample. Per output: its lab or NaN, a factor on its error variance, and a step in its level."""
    prior = state.prior
    size = LINEAR + len(state.columns) + state.vectors[0]
    point, basis = np.empty(len(state.columns)), np.empty(size + 1)
    residual = _project(state, inputs, point, basis[:size])
    novel = residual > max(prior.threshold, SMALLEST_RESIDUAL)
    if not (novel or prior.learn_every_lab):
        return
    for output in range(len(labs)):
        if not math.isnan(labs[output]):
            _forget(state, output, time, size)
    if novel:
        _grow(state, point, basis[:size], residual)
        basis[size] = prior.kernel_sd * math.sqrt(residual)
        size, residual = size + 1, 0.0
    noise = prior.noise_sd**2 + prior.kernel_sd**2 * residual
    for output in range(len(labs)):
        if not math.isnan(labs[output]):
            if jump[output] != 0.0:
                _shift_level(state, output, jump[output])
            _correct(state.weights[output], state.covariance[output], basis[:size], labs[output], noise, doubt[output])
    if state.vectors[0] == len(state.factor):
        _prune(state, _least_useful(state))


@compiled
def _dot(short: Floats, other: Floats) -> float:
    total = 0.0
    for i in range(len(short)):
        total += short[i] * other[i]
    return total


@compiled
def _add_scaled(target: Floats, scale: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += scale * source[i]


@compiled
def _solve_forward(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with L^-1 vector."""
    for i in range(len(vector)):
        vector[i] /= factor[i, i]
        _add_scaled(vector[i + 1 :], -vector[i], factor[i][i + 1 :])


@compiled
def _solve_backward(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with L'^-1 vector."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] = (vector[i] - _dot(vector[i + 1 :], factor[i][i + 1 :])) / factor[i, i]


@compiled
def _project(state: Recursion, inputs: Floats, point: Floats, basis: Floats) -> float:
    """Fill the weighted `point` and its `basis`; return the projection residual k(x,x) - k' K^-1 k."""
    prior = state.prior
    basis[INTERCEPT], basis[OFFSET] = 1.0, prior.offset_sd
    for i in range(len(point)):
        point[i] = inputs[state.columns[i]] * state.relevance[i]
        basis[LINEAR + i] = prior.linear_sd * point[i]
    z = basis[LINEAR + len(point) :]
    rbf(state.centres, point, prior.width, z)
    _solve_forward(state.factor, z)
    residual = max(1.0 - _dot(z, z), 0.0)
    for i in range(len(z)):
        z[i] *= prior.kernel_sd
    return residual


@compiled
def _ageing(state: Recursion, output: int, time: float) -> tuple[float, float, float]:
    """Since the output's last lab: the share of the weights and of the offset left, and the level's drift variance."""
    prior = state.prior
    gaps = (time - state.last_lab[output]) / state.lab_gap[output]
    if not gaps > 0.0:
        return 1.0, 1.0, 0.0
    kept = math.exp(-min(gaps / prior.memory, LONGEST_FORGETTING))
    return kept, math.exp(-gaps / prior.offset_life), min(prior.drift_sd**2 * gaps, 1.0)


@compiled
def _forget(state: Recursion, output: int, time: float, size: int) -> None:
    """Relax to the prior, which unlike a forgetting factor cannot wind the covariance up on a steady plant."""
    kept, offset_kept, drift = _ageing(state, output, time)
    decay = np.empty(size)
    for i in range(size):
        decay[i] = kept
    decay[INTERCEPT], decay[OFFSET] = 1.0, offset_kept
    for i in range(size):
        line, own = state.covariance[output, i], decay[i]
        for j in range(size):
            line[j] *= own * decay[j]
        line[i] += 1.0 - own**2
        state.weights[output, i] *= own
    state.covariance[output, INTERCEPT, INTERCEPT] += drift
    state.last_lab[output] = time


@compiled
def _shift_level(state: Recursion, output: int, jump: float) -> None:
    """Take a lasting step into the intercept, with what the decaying offset had already made of it."""
    weights = state.weights[output]
    weights[INTERCEPT] += jump + state.prior.offset_sd * weights[OFFSET]
    weights[OFFSET] = 0.0
    state.covariance[output, INTERCEPT, INTERCEPT] += (2.0 * state.prior.noise_sd) ** 2


@compiled
def _grow(state: Recursion, point: Floats, basis: Floats, residual: float) -> None:
    """Make `point` a support vector. Its new coordinate starts at the prior, independent of the others."""
    count, size = state.vectors[0], len(basis)
    z = np.empty(count)
    for i in range(count):
        z[i] = state.factor[i, count] = basis[size - count + i] / state.prior.kernel_sd
        state.factor[count, i] = 0.0
    state.factor[count, count] = math.sqrt(residual)
    _solve_backward(state.factor, z)
    for i in range(count):
        state.inverse_diagonal[i] += z[i] ** 2 / residual
    state.inverse_diagonal[count] = 1.0 / residual
    for i in range(len(point)):
        state.centres[i, count] = point[i]
    for output in range(len(state.weights)):
        for i in range(size):
            state.covariance[output, i, size] = state.covariance[output, size, i] = 0.0
        state.covariance[output, size, size] = 1.0
        state.weights[output, size] = 0.0
    state.vectors[0] += 1


@compiled
def _correct(weights: Floats, covariance: Floats, basis: Floats, lab: float, noise: float, doubt: float) -> None:
    """The Kalman update of one output."""
    size = len(basis)
    diffuse = math.isinf(covariance[INTERCEPT, INTERCEPT])
    if diffuse:
        covariance[INTERCEPT, INTERCEPT] = 0.0
    gain = np.empty(size)
    for i in range(size):
        gain[i] = _dot(basis, covariance[i])
    error, spread = lab - _dot(basis, weights), noise + _dot(basis, gain)
    if diffuse:  # The paper's unpenalised intercept takes the whole of the first lab.
        for i in range(size):
            covariance[i, INTERCEPT] = covariance[INTERCEPT, i] = -gain[i]
        weights[INTERCEPT], covariance[INTERCEPT, INTERCEPT] = error, spread
        return
    root = math.sqrt(spread * doubt)
    for i in range(size):
        gain[i] /= root
    _add_scaled(weights[:size], error / root, gain)
    for i in range(size):
        _add_scaled(covariance[i][:size], -gain[i], gain)


@compiled
def _least_useful(state: Recursion) -> int:
    """The support vector whose removal changes the fitted functions least, by their norm in the kernel's space."""
    count, first = state.vectors[0], LINEAR + len(state.columns)
    loss, alpha = np.zeros(count), np.empty(count)
    for output in range(len(state.weights)):
        for i in range(count):
            alpha[i] = state.weights[output, first + i]
        _solve_backward(state.factor, alpha)
        for i in range(count):
            loss[i] += alpha[i] ** 2 / state.inverse_diagonal[i]
    least = 0
    for i in range(count):
        if loss[i] < loss[least]:
            least = i
    return least


@compiled
def _prune(state: Recursion, victim: int) -> None:
    """Drop a support vector: Givens rotations make L triangular again, and the last coordinate falls away."""
    count, first = state.vectors[0], LINEAR + len(state.columns)
    factor, last = state.factor, count - 1
    column = np.zeros(count)
    column[victim] = 1.0
    _solve_forward(factor, column)
    _solve_backward(factor, column)
    for i in range(count):
        state.inverse_diagonal[i] = max(state.inverse_diagonal[i] - column[i] ** 2 / column[victim], 1.0)
    _close_gap(state.inverse_diagonal[victim:])
    for i in range(len(state.centres)):
        _close_gap(state.centres[i][victim:])
    for i in range(count):
        _close_gap(factor[i][max(victim, i - 1) :])
    cosines, sines = np.empty(last - victim), np.empty(last - victim)
    for i in range(victim, last):
        length = math.hypot(factor[i, i], factor[i + 1, i])
        cosine = cosines[i - victim] = factor[i, i] / length
        sine = sines[i - victim] = factor[i + 1, i] / length
        _rotate_rows(factor[i][i:last], factor[i + 1][i:last], cosine, sine)
    size, begin = first + count, first + victim
    for output in range(len(state.weights)):
        covariance = state.covariance[output]
        _rotate_along(state.weights[output][begin:], cosines, sines)
        for i in range(begin, size - 1):
            _rotate_rows(covariance[i][:size], covariance[i + 1][:size], cosines[i - begin], sines[i - begin])
        for i in range(begin, size - 1):
            _rotate_along(covariance[i][begin:], cosines[: i - begin + 1], sines)
            for j in range(i):
                covariance[j, i] = covariance[i, j]
    state.vectors[0] = last


@compiled
def _close_gap(values: Floats) -> None:
    for i in range(len(values) - 1):
        values[i] = values[i + 1]


@compiled
def _rotate_rows(upper: Floats, lower: Floats, cosine: float, sine: float) -> None:
    for i in range(len(upper)):
        upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]


@compiled
def _rotate_along(values: Floats, cosines: Floats, sines: Floats) -> None:
    """Apply the rotations to neighbouring entries in turn."""
    carried = values[0]
    for i in range(len(cosines)):
        following = values[i + 1]
        values[i] = cosines[i] * carried + sines[i] * following
        carried = cosines[i] * following - sines[i] * carried
    values[len(cosines)] = carried
