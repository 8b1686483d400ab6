"""The standard depth metrics.

Each frame is reduced to a few sums, from which both per-image and pooled averages follow.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numba
import numpy as np

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.images import resize, resize_nearest
from .protocols import Protocol, named_protocol

METRICS = (
    *("abs_rel", "sq_rel", "rmse", "rmse_log", "log10", "silog"),
    *("delta_half", "delta1", "delta2", "delta3"),
)


@dataclass
class MetricAccumulator:
    """Accumulates the metrics over frames in constant memory.

    With `pooled`, every pixel has the same weight, and otherwise every image has. Two accumulators
    can be merged by adding their `totals` and `frames`.
    """

    pooled: bool
    totals: Array = field(default_factory=lambda: np.zeros(1 + len(METRICS)))
    frames: int = 0

    def add(self, sums: Array) -> None:
        """Add one frame's `error_sums`. A frame without valid pixels is skipped."""
        if sums[0]:
            self.totals += sums if self.pooled else np.append(1, _metrics(sums))
            self.frames += 1

    @property
    def metrics(self) -> dict[str, float]:
        return dict(zip(METRICS, from_totals(self.totals, self.pooled).tolist(), strict=True))


def from_totals(totals: Array, pooled: bool) -> Array:
    """Turn accumulated totals (... x 11) into the values of `METRICS` (... x 10)."""
    return _metrics(totals) if pooled else totals[..., 1:] / totals[..., :1]


def score(
    predictions: Iterable[Array],
    truths: Iterable[Array],
    protocol: str = "full",
    pooled: bool | None = None,
) -> dict[str, float]:
    """Score predicted depth maps against the ground truth.

    Args:
        predictions: H x W maps in metres.
        truths: H x W maps in metres, with 0 where nothing was measured.
        protocol: The name of the benchmark protocol, which sets the crop and the depth range.
        pooled: Average over all pixels (True) or over images (False). The default is the protocol's
            choice.

    Returns:
        The value of each of `METRICS`, by name.
    """
    chosen = named_protocol(protocol, pooled)
    accumulator = MetricAccumulator(chosen.pooled)
    for number, (prediction, truth) in enumerate(zip(predictions, truths, strict=True)):
        pixels = valid_pixels(np.asarray(prediction), np.asarray(truth), chosen, f"frame {number}")
        accumulator.add(error_sums(*pixels, chosen))
    return require_scored(accumulator, chosen).metrics


def require_scored(accumulator: MetricAccumulator, protocol: Protocol) -> MetricAccumulator:
    """Return the accumulator, or raise an error if no frame had a valid pixel."""
    if not accumulator.frames:
        raise DepthcueError(
            "No frame has true depth inside the crop and depth range of the protocol "
            f"{protocol.name}.",
            "Check that the frames have depth in metres, and that some of it is nearer than "
            f"{protocol.farthest:g} m.",
        )
    return accumulator


def valid_pixels(
    prediction: Array, truth: Array, protocol: Protocol, frame: str
) -> tuple[Array, Array]:
    """Return the predicted and true values that the protocol scores, as two flat arrays.

    The arguments are those of `crop_to_protocol`.
    """
    prediction, truth = crop_to_protocol(prediction, truth, protocol, frame)
    limits = truth.dtype.type(protocol.nearest), truth.dtype.type(protocol.farthest)
    crop = protocol.crop((truth.shape[0], truth.shape[1]))
    predicted, true = _gather(*map(np.ascontiguousarray, (prediction, truth)), *crop, *limits)
    if np.isnan(predicted).any():
        raise DepthcueError(
            f"The prediction for {frame} contains NaN, which cannot be scored.",
            "Check the model or the saved file that this prediction comes from.",
        )
    return predicted, true


def valid_mask(truth: Array, protocol: Protocol) -> Array:
    """Return the boolean mask of the pixels that `valid_pixels` selects from a cropped map."""
    crop, mask = protocol.crop((truth.shape[0], truth.shape[1])), np.zeros(truth.shape, bool)
    crop.extract(mask)[:] = crop.extract((truth > protocol.nearest) & (truth < protocol.farthest))
    return mask


def crop_to_protocol(
    prediction: Array, truth: Array, protocol: Protocol, frame: str
) -> tuple[Array, Array]:
    """Crop both maps to the protocol's window, and resize them if the protocol does.

    `truth` is H x W. `prediction` is either H x W or already cropped. `frame` names the frame in
    error messages.
    """
    shape, shapes = prediction.shape, [truth.shape]
    if truth.ndim == 2:
        window = protocol.window((truth.shape[0], truth.shape[1]))
        prediction = window.extract(prediction) if shape == truth.shape else prediction
        shapes += [window[2:], protocol.resized or window[2:]]
    if truth.ndim != 2 or shape not in shapes:
        raise DepthcueError(
            f"The prediction for {frame} has shape {shape}, but its ground truth has shape "
            f"{truth.shape}.",
            "Pass both as height x width arrays, at the resolution of the ground truth.",
        )
    kind = np.result_type(prediction, truth, np.float32)
    prediction, truth = np.asarray(prediction, kind), np.asarray(window.extract(truth), kind)
    if protocol.resized:
        prediction, truth = (
            resize(prediction, protocol.resized),
            resize_nearest(truth, protocol.resized),
        )
    if protocol.counts_sky:
        truth = np.minimum(truth, np.nextafter(kind.type(protocol.farthest), 0))
    return prediction, truth


def error_sums(predicted: Array, true: Array, protocol: Protocol) -> Array:
    """Return the number of pixels followed by ten sums of errors, for flat arrays in metres."""
    clamped = predicted.clip(protocol.nearest, protocol.farthest)
    sums: Array = _sums(clamped, true, np.log(clamped / true))  # numpy's log is vectorised
    return sums


def _metrics(sums: Array) -> Array:
    _, abs_rel, sq_rel, squared, log_squared, log_size, log_bias, *deltas = (sums / sums[..., :1]).T
    silog = 100 * np.sqrt(np.maximum(log_squared - log_bias**2, 0))  # rounding can dip below 0
    errors = abs_rel, sq_rel, np.sqrt(squared), np.sqrt(log_squared), log_size / np.log(10), silog
    return np.stack([*errors, *deltas], axis=-1)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _gather(
    prediction: Array,
    truth: Array,
    top: int,
    left: int,
    height: int,
    width: int,
    near: float,
    far: float,
) -> tuple[Array, Array]:
    predicted = np.empty(height * width + 1, truth.dtype)
    true, count = np.empty_like(predicted), np.uint64(0)
    for row in range(top, top + height):
        predicted_row, true_row = (
            prediction[row, left : left + width],
            truth[row, left : left + width],
        )
        for column in range(len(true_row)):
            # Branch-free, because sparse depth would cause many branch mispredictions.
            predicted[count], true[count] = predicted_row[column], true_row[column]
            count += np.uint64((true_row[column] > near) & (true_row[column] < far))
    return predicted[:count], true[:count]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"}, error_model="numpy")  # type: ignore[untyped-decorator]
def _sums(predicted: Array, true: Array, logs: Array) -> Array:
    relative = weighted = squared = log_squared = log_size = log_bias = 0.0
    half = first = second = third = 0.0
    for k in range(len(true)):
        estimate, actual, log = np.float64(predicted[k]), np.float64(true[k]), np.float64(logs[k])
        error, larger, smaller = estimate - actual, max(estimate, actual), min(estimate, actual)
        share = error / actual
        relative += abs(share)
        weighted += share * error
        squared += error * error
        log_squared += log * log
        log_size += abs(log)
        log_bias += log
        half += larger < 1.25**0.5 * smaller
        first += larger < 1.25 * smaller
        second += larger < 1.25**2 * smaller
        third += larger < 1.25**3 * smaller
    errors = relative, weighted, squared, log_squared, log_size, log_bias
    return np.array((float(len(true)), *errors, half, first, second, third))
