"""The standard depth metrics. A frame is reduced to a few sums, which give either average."""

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
    """Adds up frames in constant memory. Tallies of the same kind add up too, by their totals."""

    pooled: bool
    totals: Array = field(default_factory=lambda: np.zeros(1 + len(METRICS)))
    frames: int = 0

    def add(self, sums: Array) -> None:
        """A frame in which no pixel counts is left out."""
        if sums[0]:
            self.totals += sums if self.pooled else np.append(1, _metrics(sums))
            self.frames += 1

    @property
    def metrics(self) -> dict[str, float]:
        return dict(zip(METRICS, from_totals(self.totals, self.pooled).tolist(), strict=True))


def from_totals(totals: Array, pooled: bool) -> Array:
    """The metrics, along the last axis."""
    return _metrics(totals) if pooled else totals[..., 1:] / totals[..., :1]


def score(
    predictions: Iterable[Array],
    truths: Iterable[Array],
    protocol: str = "full",
    pooled: bool | None = None,
) -> dict[str, float]:
    """Metrics of maps in metres, by the protocol's average unless `pooled` says otherwise."""
    options = named_protocol(protocol, pooled)
    tally = MetricAccumulator(options.pooled)
    for number, (prediction, truth) in enumerate(zip(predictions, truths, strict=True)):
        pixels = valid_pixels(np.asarray(prediction), np.asarray(truth), options, f"frame {number}")
        tally.add(error_sums(*pixels, options))
    return require_scored(tally, options).metrics


def require_scored(tally: MetricAccumulator, protocol: Protocol) -> MetricAccumulator:
    if not tally.frames:
        raise DepthcueError(
            f"No frame has true depth that the protocol {protocol.name} counts.",
            f"Check that there is depth, in metres, and partly nearer than {protocol.farthest:g}.",
        )
    return tally


def valid_pixels(
    prediction: Array, truth: Array, protocol: Protocol, frame: str
) -> tuple[Array, Array]:
    """The predicted and the true values that count. A prediction may be of the window alone."""
    prediction, truth = crop_to_protocol(prediction, truth, protocol, frame)
    limits = truth.dtype.type(protocol.nearest), truth.dtype.type(protocol.farthest)
    crop = protocol.crop((truth.shape[0], truth.shape[1]))
    predicted, true = _gather(*map(np.ascontiguousarray, (prediction, truth)), *crop, *limits)
    if np.isnan(predicted).any():
        raise DepthcueError(
            f"The prediction for {frame} holds NaN.", "Mend the model: NaN cannot be scored."
        )
    return predicted, true


def valid_mask(truth: Array, protocol: Protocol) -> Array:
    """Where, in a map from `crop_to_protocol`, the values of `valid_pixels` lie."""
    crop, mask = protocol.crop((truth.shape[0], truth.shape[1])), np.zeros(truth.shape, bool)
    crop.extract(mask)[:] = crop.extract((truth > protocol.nearest) & (truth < protocol.farthest))
    return mask


def crop_to_protocol(
    prediction: Array, truth: Array, protocol: Protocol, frame: str
) -> tuple[Array, Array]:
    """Both, of the protocol's window and at its size."""
    shape, shapes = prediction.shape, [truth.shape]
    if truth.ndim == 2:
        window = protocol.window((truth.shape[0], truth.shape[1]))
        prediction = window.extract(prediction) if shape == truth.shape else prediction
        shapes += [window[2:], protocol.resized or window[2:]]
    if truth.ndim != 2 or shape not in shapes:
        raise DepthcueError(
            f"The prediction for {frame} has shape {shape}; its truth, {truth.shape}.",
            "Give both as height x width, at the truth's resolution.",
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
    """The number of pixels, then the sums of their errors."""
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
        guesses, facts = prediction[row, left : left + width], truth[row, left : left + width]
        for column in range(len(facts)):
            # Without a branch, which sparse depth would make the processor guess wrongly.
            predicted[count], true[count] = guesses[column], facts[column]
            count += np.uint64((facts[column] > near) & (facts[column] < far))
    return predicted[:count], true[:count]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"}, error_model="numpy")  # type: ignore[untyped-decorator]
def _sums(predicted: Array, true: Array, logs: Array) -> Array:
    relative = weighted = squared = log_squared = log_size = log_bias = 0.0
    half = first = second = third = 0.0
    for k in range(len(true)):
        guess, fact, log = np.float64(predicted[k]), np.float64(true[k]), np.float64(logs[k])
        error, larger, smaller = guess - fact, max(guess, fact), min(guess, fact)
        share = error / fact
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
