"""Frames beside their cues, predictions and errors."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Rgb
from ...cues.base import Cue
from ...cues.storage import CueReader
from ...datasets import Frame
from ..alignment import ALIGNMENTS
from ..predictors import Predictor
from ..protocols import Protocol
from .pictures import colour_cue, colour_depth, colour_error, scale_for, sheet, shown_truth

_TILE_WIDTH = 256


def gallery(
    frames: Sequence[Frame],
    predictor: Predictor,
    protocol: Protocol,
    alignment: str = "none",
    cues: Sequence[Cue] = (),
    stored: CueReader | None = None,
) -> Rgb:
    rows, scale, predictor = [], scale_for(frames), predictor.in_form_for(alignment)
    for frame in frames:
        size = frame.sequence.info.size
        window, depth = protocol.window(size), predictor.estimate(frame).depth
        depth = window.extract(depth) if depth.shape == size else depth
        truth = window.extract(shown_truth(frame))
        known = (truth > 0) & np.isfinite(truth)
        if alignment != "none":  # it is fitted where there is truth, and shown there
            depth, fitted = np.zeros_like(truth), ALIGNMENTS[alignment](depth[known], truth[known])
            depth[known] = fitted
        forms = zip(cues, stored(frame) if stored else [], strict=True)
        rows.append(
            [
                window.extract(frame.rgb),
                *(colour_cue(window.extract(cue.spread(form, size))) for cue, form in forms),
                *(colour_depth(each, scale, _TILE_WIDTH) for each in (depth, truth)),
                colour_error(depth, truth, _TILE_WIDTH),
            ]
        )
    titles = [
        "image",
        *(cue.title for cue in cues),
        "prediction",
        "truth",
        "too near (red), too far (blue)",
    ]
    return scale.with_legend(sheet(titles, rows, _TILE_WIDTH))
