"""How much a network leans on its cues, by the thesis's appendix C."""

from collections.abc import Iterable

import numpy as np
from torch import nn

from ...cues.inputs import Inputs
from ...cues.storage import CueReader
from ...datasets import Frame
from ...models import Model
from ...models.layers.encoders import first_convolution


def cue_dependency(model: Model, frames: Iterable[Frame], cues: CueReader) -> float | None:
    """The cues' share of the first layer's weights, each scaled by its channel's usual value.

    None where that layer does not take the inputs themselves.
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
    # Our networks divide by each channel's deviation, which is part of its weight.
    usual = totals[0] / totals[1].clip(1) / model.network.deviation.flatten().cpu().numpy()
    by_channel = weights.sum(axis=(2, 3)) * usual
    of_cues = by_channel[:, 3 * model.inputs.image :].sum(axis=1)
    return float(np.mean(of_cues / by_channel.sum(axis=1).clip(1e-12)))


def normalised_dependency(dependency: float | None, inputs: Inputs) -> float | None:
    """Over the cues' share of the channels: 1 where theirs weigh as much as the image's."""
    of_cues = inputs.channels - 3 * inputs.image
    return dependency * inputs.channels / of_cues if dependency is not None and of_cues else None
