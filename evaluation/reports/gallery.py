"""A picture of frames beside their cues, predictions and errors."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Rgb
from ...cues.base import Cue
from ...cues.storage import CueReader
from ...datasets import Frame
from ..alignment import ALIGNMENTS
from ..predictors import Predictor
from ..protocols import Protocol
from .pictures import (
    colour_cue,
    colour_depth,
    colour_error,
    colour_scale_for,
    display_depth,
    image_grid,
)

_TILE_WIDTH = 256


def gallery(
    frames: Sequence[Frame],
    predictor: Predictor,
    protocol: Protocol,
    alignment: str = "none",
    cues: Sequence[Cue] = (),
    stored: CueReader | None = None,
) -> Rgb:
    """Draw one row for each frame, and return the picture as H x W x 3 uint8.

    A row shows the image, each of `cues` as read by `stored`, the prediction after `alignment`, the
    ground truth and the error.
    """
    rows, scale, predictor = [], colour_scale_for(frames), predictor.for_alignment(alignment)
    for frame in frames:
        size = frame.sequence.info.size
        window, depth = protocol.window(size), predictor.estimate(frame).depth
        depth = window.extract(depth) if depth.shape == size else depth
        truth = window.extract(display_depth(frame))
        known = (truth > 0) & np.isfinite(truth)
        if alignment != "none":  # aligned depth is shown only where there is ground truth
            depth, fitted = np.zeros_like(truth), ALIGNMENTS[alignment](depth[known], truth[known])
            depth[known] = fitted
        forms = zip(cues, stored(frame) if stored else [], strict=True)
        rows.append(
            [
                window.extract(frame.rgb),
                *(colour_cue(window.extract(cue.to_map(form, size))) for cue, form in forms),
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
    return scale.with_legend(image_grid(titles, rows, _TILE_WIDTH))
