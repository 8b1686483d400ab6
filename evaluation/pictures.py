"""Depth and cues in colours, and sheets of such pictures."""

import cv2
import numpy as np

from ..core.arrays import Array, Depth, Rgb
from ..core.geometry import with_median
from ..core.images import resize
from ..datasets import Frame

_NEAREST, _FARTHEST = 0.5, 256  # one scale for all pictures, so that they can be compared
_INK, _PAPER = (30, 30, 30), 255
_TOO_NEAR, _TOO_FAR = (178, 24, 43), (33, 102, 172)
_GAP, _LINE = 4, 24


def colour_depth(depth: Depth, shown_width: int | None = None) -> Rgb:
    """Red is near and blue is far, on a log scale. Black is no measurement."""
    depth = _grown(depth, shown_width)
    near = np.log(_FARTHEST / depth.clip(_NEAREST, _FARTHEST)) / np.log(_FARTHEST / _NEAREST)
    colours = cv2.applyColorMap(np.rint(near * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
    return np.where(depth[..., None] > 0, colours[..., ::-1], 0).astype(np.uint8)


def colour_truth(frame: Frame, shown_width: int | None = None) -> Rgb:
    is_metric = frame.sequence.info.is_metric
    return colour_depth(frame.depth if is_metric else with_median(frame.depth, 10), shown_width)


def colour_error(prediction: Depth, truth: Depth, shown_width: int | None = None) -> Rgb:
    """Red is too near and blue too far, fully so at a factor of two. Grey has no truth."""
    truth = _grown(truth, shown_width)
    known = (truth > 0) & np.isfinite(truth)
    errors = np.log2(prediction.clip(1e-3) / np.where(known, truth, 1)).clip(-1, 1)[..., None]
    tint = np.where(errors < 0, _TOO_NEAR, _TOO_FAR)
    return np.where(known[..., None], _PAPER + np.abs(errors) * (tint - _PAPER), 170).astype(
        np.uint8
    )


def _grown(depth: Depth, shown_width: int | None) -> Depth:
    """In a picture that will be shrunk, sparse points would fade away."""
    if not shown_width or depth.shape[1] < shown_width:
        return depth
    side = depth.shape[1] // shown_width + 2
    return np.where(depth > 0, depth, cv2.dilate(depth, np.ones((side, side), np.uint8)))


def colour_cue(cue: Array) -> Rgb:
    """Up to six channels in three colours, or a single one as grey, each stretched to fit."""
    shown = np.dstack([cue[..., k % cue.shape[2] : 6 : 3].sum(axis=2) for k in range(3)])
    low, high = np.percentile(shown, [0.1, 99.9], axis=(0, 1))
    stretched: Array = (shown - low) / np.maximum(high - low, 1e-3 * np.abs(high) + 1e-9)
    return np.asarray(np.rint(stretched.clip(0, 1) * 255), np.uint8)


def with_depth_scale(picture: Rgb, is_metric: bool = True) -> Rgb:
    if not is_metric:
        return picture
    """The picture above the scale of `colour_depth`."""
    width = picture.shape[1]
    metres = np.geomspace(_NEAREST, _FARTHEST, width, dtype=np.float32)
    ticks = np.geomspace(_NEAREST, _FARTHEST, 10 if width > 500 else 4)
    labels = [(f"{m:.3g} m", i / (len(ticks) - 1)) for i, m in enumerate(ticks)]
    gap = np.full((_GAP, width, 3), _PAPER, np.uint8)
    return np.vstack([picture, gap, colour_depth(np.tile(metres, (10, 1))), _text(labels, width)])


def sheet(titles: list[str], rows: list[list[Rgb]], tile_width: int = 256) -> Rgb:
    """Rows of pictures under their columns' titles."""
    lines = [[_text([(title, 0.5)], tile_width) for title in titles]]
    for row in rows:
        height = max(1, round(tile_width * row[0].shape[0] / row[0].shape[1]))
        lines.append([resize(picture, (height, tile_width)) for picture in row])
    border = ((0, _GAP), (_GAP // 2, _GAP // 2), (0, 0))
    tiles = [[np.pad(tile, border, constant_values=_PAPER) for tile in line] for line in lines]
    return np.vstack([np.hstack(line) for line in tiles])


def _text(labels: list[tuple[str, float]], width: int) -> Rgb:
    """A strip of labels, each placed from 0 (flush left) to 1 (flush right)."""
    strip = np.full((_LINE, width, 3), _PAPER, np.uint8)
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.5
    for label, place in labels:
        (length, _), _ = cv2.getTextSize(label, *font, 1)
        left = np.clip(place * width - length / 2, 0, max(0, width - length))
        cv2.putText(strip, label, (int(left), _LINE - 7), *font, _INK, 1, cv2.LINE_AA)
    return strip
