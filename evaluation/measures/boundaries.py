"""How well a depth map's edges match the true ones: the boundary F1 of MoGe (Wang et al. 2024)."""

import numba
import numpy as np

from ...core.arrays import Array

_MARGINS = np.linspace(0.05, 0.25, 10)  # by which a neighbour must be farther to make an edge


def boundary_f1(predicted: Array, true: Array, valid: Array) -> float | None:
    """From 0 to 1, whatever the scale of either map. None where the truth has no edge.

    An edge is a pixel and one of its four neighbours, both valid, of which the second is farther
    by a margin. F1 is taken for ten margins, and averaged with the margins as weights.
    """
    shared, found, wanted = _count_edges(predicted, true, valid, 1 + _MARGINS)
    if not wanted[0]:
        return None
    return float(np.average(2 * shared / np.maximum(found + wanted, 1), weights=_MARGINS))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _count_edges(predicted: Array, true: Array, valid: Array, ratios: Array) -> Array:
    counts = np.zeros((3, len(ratios)))
    for row in range(1, true.shape[0] - 1):
        for column in range(1, true.shape[1] - 1):
            for y, x in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
                if valid[row, column] and valid[y, x]:
                    for k, ratio in enumerate(ratios):
                        is_found = predicted[y, x] > ratio * predicted[row, column]
                        is_wanted = true[y, x] > ratio * true[row, column]
                        if not (is_found or is_wanted):
                            break
                        counts[0, k] += is_found and is_wanted
                        counts[1, k] += is_found
                        counts[2, k] += is_wanted
    return counts
