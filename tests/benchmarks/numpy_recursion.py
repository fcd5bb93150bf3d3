"""The learner's recursion in plain NumPy and SciPy, as a peer to time it against."""

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from softassay.core.settings import Member


class NumpyRecursion:
    """One output, on standardised data, with one lab gap between samples."""

    def __init__(self, features, member: Member):
        self.member, self.fixed = member, 2 + features
        self.centres, self.factor, self.inverse_diagonal = np.empty((0, features)), np.empty((0, 0)), np.empty(0)
        self.weights, self.covariance = np.zeros(self.fixed), np.eye(self.fixed)

    def step(self, inputs, lab):
        """Returns the estimate from before the lab was learned."""
        m, point = self.member, inputs / np.sqrt(len(inputs))
        decay = np.full(len(self.weights), np.exp(-1 / m.memory))
        decay[:2] = 1, np.exp(-1 / m.offset_life)
        self.weights *= decay
        self.covariance *= np.outer(decay, decay)
        self.covariance.flat[:: len(decay) + 1] += 1 - decay**2
        self.covariance[0, 0] += m.drift_sd**2
        z = self._solve(np.exp(-0.5 * ((self.centres - point) ** 2).sum(axis=1) / m.width**2), "T")
        residual = max(1 - z @ z, 0)
        basis = np.concatenate([[1, m.offset_sd], m.linear_sd * point, m.kernel_sd * z])
        estimate = basis @ self.weights
        if residual > m.threshold:
            self._grow(point, z, residual)
            basis, residual = np.append(basis, m.kernel_sd * np.sqrt(residual)), 0
        gain = self.covariance @ basis
        spread = m.noise_sd**2 + m.kernel_sd**2 * residual + basis @ gain
        self.weights += gain * ((lab - estimate) / spread)
        self.covariance -= np.outer(gain, gain / spread)
        if len(self.centres) > m.budget:
            self._prune(np.argmin(self._solve(self.weights[self.fixed :], "N") ** 2 / self.inverse_diagonal))
        return estimate

    def _solve(self, vector, side):
        return solve_triangular(self.factor, vector, trans=side, check_finite=False) if len(vector) else vector

    def _grow(self, point, z, residual):
        self.inverse_diagonal = np.append(self.inverse_diagonal + self._solve(z, "N") ** 2 / residual, 1 / residual)
        self.centres, self.weights = np.vstack([self.centres, point]), np.append(self.weights, 0)
        self.factor = _bordered(self.factor, np.append(z, np.sqrt(residual)))
        self.covariance = _bordered(self.covariance, np.arange(len(self.weights)) == len(self.weights) - 1)

    def _prune(self, victim):
        count = len(self.centres)
        column = self._solve(self._solve(np.arange(count) == victim, "T"), "N")
        self.inverse_diagonal = np.delete(self.inverse_diagonal - column**2 / column[victim], victim)
        self.centres = np.delete(self.centres, victim, axis=0)
        # SciPy's compiled Givens rotations, gathered into one matrix: far faster than a Python loop over them.
        rotation, factor = qr_delete(np.eye(count), self.factor, victim, which="col", check_finite=False)
        rotation, begin, covariance = rotation[victim:, victim:], self.fixed + victim, self.covariance
        self.weights[begin:] = self.weights[begin:] @ rotation
        covariance[:, begin:] = covariance[:, begin:] @ rotation
        covariance[begin:] = rotation.T @ covariance[begin:]
        self.factor, self.weights, self.covariance = factor[:-1], self.weights[:-1], covariance[:-1, :-1]


def _bordered(matrix, column):
    larger = np.zeros((len(column), len(column)))
    larger[:-1, :-1], larger[:, -1] = matrix, column
    return larger
