"""How well a depth map's edges match the true ones: the boundary F1 of MoGe (Wang et al. 2024)."""

import numba
import numpy as np

from ...core.arrays import Array

_MARGINS = np.linspace(0.05, 0.25, 10)  # relative depth differences that count as an edge


def boundary_f1(predicted: Array, true: Array, valid: Array) -> float | None:
    """Return the boundary F1 score from 0 to 1, or None if the ground truth has no edge.

    An edge is a pair of adjacent valid pixels whose depths differ by more than a relative margin,
    so the score does not depend on the scale of either map. F1 is computed for ten margins and
    averaged with the margins as weights.

    Args:
        predicted: Depth, H x W.
        true: Depth, H x W.
        valid: Boolean mask of the pixels to use, H x W.
    """
    shared, in_prediction, in_truth = _count_edges(predicted, true, valid, 1 + _MARGINS)
    if not in_truth[0]:
        return None
    return float(np.average(2 * shared / np.maximum(in_prediction + in_truth, 1), weights=_MARGINS))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _count_edges(predicted: Array, true: Array, valid: Array, ratios: Array) -> Array:
    counts = np.zeros((3, len(ratios)))
    for row in range(1, true.shape[0] - 1):
        for column in range(1, true.shape[1] - 1):
            for y, x in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
                if valid[row, column] and valid[y, x]:
                    for k, ratio in enumerate(ratios):
                        is_predicted = predicted[y, x] > ratio * predicted[row, column]
                        is_true = true[y, x] > ratio * true[row, column]
                        if not (is_predicted or is_true):
                            break
                        counts[0, k] += is_predicted and is_true
                        counts[1, k] += is_predicted
                        counts[2, k] += is_true
    return counts
