"""How much a network relies on its cues, as defined in appendix C of the thesis."""

from collections.abc import Iterable

import numpy as np
from torch import nn

from ...cues.inputs import Inputs
from ...cues.storage import CueReader
from ...datasets import Frame
from ...models import Model
from ...models.layers.encoders import first_convolution


def cue_dependency(model: Model, frames: Iterable[Frame], cues: CueReader) -> float | None:
    """Return the cues' share of the first convolution's absolute weights, from 0 to 1.

    Each weight is scaled by the mean non-zero magnitude of its input channel in `frames`. The
    result is None if the first convolution does not take the stored inputs directly.
    """
    part = model.architecture.get_encoder(model.network.body) or model.network.body
    if not any(isinstance(each, nn.Conv2d) for each in part.modules()):
        return None
    weights = first_convolution(part)[1].weight.detach().abs().cpu().numpy()
    if weights.shape[1] != model.inputs.channels or model.inputs.live:
        return None
    totals = np.zeros((2, model.inputs.channels))
    for frame in frames:
        size = frame.sequence.info.size
        maps = [
            cue.to_map(form, size) for cue, form in zip(model.inputs.cues, cues(frame), strict=True)
        ]
        values = np.abs(np.dstack([frame.rgb] * model.inputs.image + maps)[::4, ::4])
        totals += values.sum(axis=(0, 1), dtype=float), np.count_nonzero(values, axis=(0, 1))
    # The network divides each channel by its standard deviation, which acts as part of the weight.
    typical = totals[0] / totals[1].clip(1) / model.network.deviation.flatten().cpu().numpy()
    by_channel = weights.sum(axis=(2, 3)) * typical
    cue_part = by_channel[:, 3 * model.inputs.image :].sum(axis=1)
    return float(np.mean(cue_part / by_channel.sum(axis=1).clip(1e-12)))


def normalised_dependency(dependency: float | None, inputs: Inputs) -> float | None:
    """Divide `dependency` by the cues' share of the input channels.

    A result of 1 means that a cue channel carries as much weight as an image channel.
    """
    cue_part = inputs.channels - 3 * inputs.image
    return dependency * inputs.channels / cue_part if dependency is not None and cue_part else None
