"""The thesis's test of overlap: paint one object out, and see whether the other grows."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from ...core.arrays import Array, Rgb
from ...core.errors import DepthcueError
from ...core.images import resize, resize_nearest
from ...core.pretrained import file_digest, load_once
from ..base import CueInput
from ..model_paths import candidate_paths, load_matching
from ..segmenters import Objects, Segmenter

_SAME_OBJECT = 0.85  # the share of the old mask that the new one must cover
_LEAST_GROWTH = 0.05
_MARGIN = np.ones((5, 5), np.uint8)  # or the object's rim would be smeared into the hole

Inpaint = Callable[[Rgb, Array], Array]  # an image, and a mask that is 1 in the hole


def growth_order(
    rgb: Rgb, objects: Objects, pairs: Array, segment: Segmenter, inpaint: Inpaint
) -> Array:
    """Return a number for each pair that is positive if its first object is in front.

    It is the share by which the second object's mask grows when the first is painted out, minus
    the same the other way round.

    Args:
        rgb: The image, uint8 of height x width x 3.
        objects: Its masks.
        pairs: Pairs x 2 indices into `objects`.
        segment: The segmenter that found them.
        inpaint: A function from `load_inpainter`.
    """
    count, areas = len(objects.names), objects.areas
    growth = np.zeros((count, count))
    # Each object is painted out once, however many pairs it is in.
    for removed in np.unique(pairs):
        hole = cv2.dilate((objects.labels == removed + 1).astype(np.uint8), _MARGIN)
        (after,) = segment([CueInput(inpaint(rgb, hole))])
        shared = shared_pixels(objects, after)
        if shared.size:
            is_found = shared.max(axis=1) >= _SAME_OBJECT * areas
            growth[removed] = is_found * (after.areas[shared.argmax(axis=1)] / areas - 1)
    growth[growth < _LEAST_GROWTH] = 0
    return np.asarray((growth - growth.T)[pairs[:, 0], pairs[:, 1]])


def shared_pixels(one: Objects, other: Objects) -> Array:
    """Count the pixels that the objects have in common: those of `one` x those of `other`."""
    shape = len(one.names) + 1, len(other.names) + 1
    joint = one.labels.ravel().astype(np.intp) * shape[1] + other.labels.ravel()
    return np.bincount(joint, minlength=shape[0] * shape[1]).reshape(shape)[1:, 1:]


@load_once
def load_inpainter(path: str | None, digest: str | None) -> Inpaint:
    """Load the ONNX inpainter at `path`, or OpenCV's if that is None.

    If `digest` is given, the file must have it, and is also searched for where it may have moved.
    """
    if path is None:
        return lambda rgb, hole: cv2.inpaint(np.ascontiguousarray(rgb), hole, 3, cv2.INPAINT_TELEA)
    import onnxruntime

    fix = "Pass an ONNX network with two inputs: 1x3xHxW for the image and 1x1xHxW for the mask."
    if digest:
        path = load_matching(
            path, candidate_paths(path), str, lambda at: file_digest(Path(at)) == digest
        )
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        mask, image = sorted(session.get_inputs(), key=lambda each: each.shape[1] == 3)
    except Exception as error:  # onnxruntime's errors share no base
        raise DepthcueError(f"{path} cannot be used as an inpainter: {error}", fix) from None

    def inpaint(rgb: Rgb, hole: Array) -> Array:
        height, width = (
            fixed if isinstance(fixed, int) else -(-side // 8) * 8
            for fixed, side in zip(image.shape[2:], hole.shape, strict=True)
        )
        gap = resize_nearest(hole, (height, width)).astype(np.float32)[None, None]
        pixels = resize(rgb, (height, width)).transpose(2, 0, 1)[None] / np.float32(255)
        filled = session.run(None, {image.name: pixels * (1 - gap), mask.name: gap})[0][0]
        filled = filled.transpose(1, 2, 0) * (255 if filled.max() < 2 else 1)  # exports differ
        whole = resize(np.ascontiguousarray(filled), (hole.shape[0], hole.shape[1]))
        return np.where(hole[..., None], np.rint(whole.clip(0, 255)).astype(np.uint8), rgb)

    return inpaint
