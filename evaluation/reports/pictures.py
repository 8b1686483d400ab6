"""Colour maps for depth, errors and cues, and grids of such pictures. All are H x W x 3 uint8."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...core.arrays import Array, Depth, Rgb
from ...core.colours import BACKGROUND, GAP, ColourScale, text_strip
from ...core.geometry import scale_to_median
from ...core.images import resize
from ...datasets import Frame

_TOO_NEAR, _TOO_FAR = (178, 24, 43), (33, 102, 172)


def colour_depth(depth: Depth, scale: ColourScale, display_width: int | None = None) -> Rgb:
    """Colour an H x W depth map. Sparse points are enlarged to stay visible at `display_width`."""
    return scale.colour(_dilate_sparse(depth, display_width))


def display_depth(frame: Frame) -> Depth:
    """Return a frame's depth for display.

    Depth of unknown scale is given a fixed median, so that one colour scale suits all frames.
    """
    return frame.depth if frame.sequence.info.is_metric else scale_to_median(frame.depth, 10)


def colour_scale_for(frames: Sequence[Frame]) -> ColourScale:
    """Return one colour scale that covers the ground truth of all the frames."""
    is_metric = all(frame.sequence.info.is_metric for frame in frames)
    return ColourScale.spanning(map(display_depth, frames), is_metric)


def colour_error(prediction: Depth, truth: Depth, display_width: int | None = None) -> Rgb:
    """Colour errors red (too near) or blue (too far), saturating at a factor of two.

    Pixels without ground truth are grey.
    """
    truth = _dilate_sparse(truth, display_width)
    known = (truth > 0) & np.isfinite(truth)
    errors = np.log2(prediction.clip(1e-3) / np.where(known, truth, 1)).clip(-1, 1)[..., None]
    tint = np.where(errors < 0, _TOO_NEAR, _TOO_FAR)
    return np.where(
        known[..., None], BACKGROUND + np.abs(errors) * (tint - BACKGROUND), 170
    ).astype(np.uint8)


def _dilate_sparse(depth: Depth, display_width: int | None) -> Depth:
    """Enlarge sparse points, which would otherwise fade when the picture is downscaled."""
    if not display_width or depth.shape[1] < display_width:
        return depth
    side = depth.shape[1] // display_width + 2
    return np.where(depth > 0, depth, cv2.dilate(depth, np.ones((side, side), np.uint8)))


def colour_cue(cue: Array) -> Rgb:
    """Show the first six channels of an H x W x C cue as three colours, or one channel as grey."""
    shown = np.dstack([cue[..., k % cue.shape[2] : 6 : 3].sum(axis=2) for k in range(3)])
    low, high = np.percentile(shown, [0.1, 99.9], axis=(0, 1))
    stretched: Array = (shown - low) / np.maximum(high - low, 1e-3 * np.abs(high) + 1e-9)
    return np.asarray(np.rint(stretched.clip(0, 1) * 255), np.uint8)


def image_grid(titles: list[str], rows: list[list[Rgb]], tile_width: int = 256) -> Rgb:
    """Arrange rows of pictures under column titles, each resized to `tile_width` pixels."""
    lines = [[text_strip([(title, 0.5)], tile_width) for title in titles]]
    for row in rows:
        height = max(1, round(tile_width * row[0].shape[0] / row[0].shape[1]))
        lines.append([resize(picture, (height, tile_width)) for picture in row])
    border = ((0, GAP), (GAP // 2, GAP // 2), (0, 0))
    tiles = [[np.pad(tile, border, constant_values=BACKGROUND) for tile in line] for line in lines]
    return np.vstack([np.hstack(line) for line in tiles])
