"""Kernels, evaluated between one point and many centres."""

import math

from softassay.core.arrays import Floats, compiled


@compiled
def rbf(centres: Floats, point: Floats, width: float, out: Floats) -> None:
    """Write exp(-|point - centre|^2 / 2 width^2) for the first `len(out)` columns of `centres`."""
    count = len(out)
    for j in range(count):
        out[j] = 0.0
    for feature in range(len(point)):
        row, value = centres[feature], point[feature]
        for j in range(count):
            out[j] += (row[j] - value) ** 2
    for j in range(count):
        out[j] = math.exp(-0.5 * out[j] / width**2)
