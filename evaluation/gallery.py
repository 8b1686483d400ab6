"""Frames beside their cues, predictions and errors."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Rgb
from ..core.geometry import with_median
from ..cues.base import Cue
from ..cues.storage import CueReader
from ..datasets import Frame
from .alignment import ALIGNMENTS
from .pictures import colour_cue, colour_depth, colour_error, sheet, with_depth_scale
from .predictors import Predictor
from .protocols import Protocol

_TILE_WIDTH = 256


def gallery(
    frames: Sequence[Frame],
    predictor: Predictor,
    protocol: Protocol,
    alignment: str = "none",
    cues: Sequence[Cue] = (),
    stored: CueReader | None = None,
) -> Rgb:
    rows = []
    for frame in frames:
        size = frame.sequence.info.size
        window, depth = protocol.window(size), predictor.estimate(frame).depth
        depth, truth = window.of(depth) if depth.shape == size else depth, window.of(frame.depth)
        truth = truth if protocol.is_metric else with_median(truth, 10)
        known = (truth > 0) & np.isfinite(truth)
        if alignment != "none":  # it is fitted where there is truth, and shown there
            depth, fitted = np.zeros_like(truth), ALIGNMENTS[alignment](depth[known], truth[known])
            depth[known] = fitted
        forms = zip(cues, stored(frame) if stored else [], strict=True)
        rows.append(
            [
                window.of(frame.rgb),
                *(colour_cue(window.of(cue.spread(form, size))) for cue, form in forms),
                *(colour_depth(each, _TILE_WIDTH) for each in (depth, truth)),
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
    return with_depth_scale(sheet(titles, rows, _TILE_WIDTH), protocol.is_metric)
