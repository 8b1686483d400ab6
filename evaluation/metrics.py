"""The standard depth metrics. A frame is reduced to a few sums, which give either average."""

from collections.abc import Iterable

import numpy as np

from ..core.arrays import Array
from ..core.errors import DepthcueError
from .protocols import Protocol, named_protocol

METRICS = (
    *("abs_rel", "sq_rel", "rmse", "rmse_log", "log10", "silog"),
    *("delta_half", "delta1", "delta2", "delta3"),
)
_THRESHOLDS = 1.25 ** np.array([0.5, 1, 2, 3])


def score(
    predictions: Iterable[Array],
    truths: Iterable[Array],
    protocol: str = "full",
    pooled: bool | None = None,
) -> dict[str, float]:
    """Metrics of maps in metres, by the protocol's average unless `pooled` says otherwise."""
    rules = named_protocol(protocol, pooled)
    pairs = enumerate(zip(predictions, truths, strict=True))
    return summarise([error_sums(*pair, rules, f"frame {i}") for i, pair in pairs], rules)


def error_sums(prediction: Array, truth: Array, protocol: Protocol, frame: str) -> Array:
    """The number of pixels that count, then the sums of their errors as `summarise` reads them."""
    if prediction.shape != truth.shape or truth.ndim != 2:
        raise DepthcueError(
            f"The prediction for {frame} has shape {prediction.shape}; its truth, {truth.shape}.",
            "Give both as height x width, at the truth's resolution.",
        )
    window = protocol.crop((truth.shape[0], truth.shape[1]))
    prediction, truth = prediction[window], truth[window]
    counted = (truth > protocol.nearest) & (truth < protocol.farthest)
    true = truth[counted].astype(np.float64)
    predicted = prediction[counted].astype(np.float64).clip(protocol.nearest, protocol.farthest)
    if np.isnan(predicted).any():
        raise DepthcueError(
            f"The prediction for {frame} holds NaN.", "Mend the model: NaN cannot be scored."
        )
    error, log_error = predicted - true, np.log(predicted / true)
    relative, ratio = error / true, np.maximum(predicted / true, true / predicted)
    sums = [np.abs(relative).sum(), (relative * error).sum(), np.square(error).sum()]
    sums += [np.square(log_error).sum(), np.abs(log_error).sum(), log_error.sum()]
    within = [np.count_nonzero(ratio < threshold) for threshold in _THRESHOLDS]
    return np.array([len(true), *sums, *within], np.float64)


def summarise(frame_sums: list[Array], protocol: Protocol) -> dict[str, float]:
    """Frames in which no pixel counts are left out."""
    sums = np.array([each for each in frame_sums if each[0]])
    if not len(sums):
        raise DepthcueError(
            f"No frame has true depth that the protocol {protocol.name} counts.",
            f"Check that depth is in metres, and partly nearer than {protocol.farthest:g}.",
        )
    if protocol.pooled:
        sums = sums.sum(axis=0, keepdims=True)
    abs_rel, sq_rel, squared, log_squared, log_size, log_bias, *deltas = (sums / sums[:, :1]).T[1:]
    silog = 100 * np.sqrt(np.maximum(log_squared - log_bias**2, 0))  # rounding can dip below 0
    errors = abs_rel, sq_rel, np.sqrt(squared), np.sqrt(log_squared), log_size / np.log(10), silog
    return {name: float(np.mean(x)) for name, x in zip(METRICS, (*errors, *deltas), strict=True)}
