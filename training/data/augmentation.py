"""Random augmentation.

Geometry is expressed as a view: a 2 x 3 affine matrix that `AffineSampler` applies to the image,
the depth and every cue alike.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
from torch import Tensor

from ...core.arrays import Array, Rgb, Size
from ...core.geometry import Window
from ...datasets.protocols import nyu_window
from ...evaluation.protocols import centre_square, kb_crop
from ..recipe import Augmentation

WINDOWS: dict[str, Callable[[Size], Window]] = {
    "whole": Window.whole,
    "kb": kb_crop,
    "nyu": nyu_window,
    "square": centre_square,
}
_COLOUR_SPREAD = 0.1
_DEGRADATION_CHANCE = 0.6


def scaled_window(
    settings: Augmentation, frame: Size, size: Size, valid: Window | None = None
) -> Window:
    """Return the region to crop from, in pixels of the frame after it is resized to `size`.

    It is the recipe's window, limited to the frame's `valid` region.
    """
    window = WINDOWS[settings.window](frame).intersection(valid or Window.whole(frame))
    top, left, height, width = np.multiply(window, [*np.divide(size, frame)] * 2)
    return Window(int(top), int(left), max(1, round(height)), max(1, round(width)))


def random_view(
    settings: Augmentation, size: Size, window: Window, crop: Size, random: np.random.Generator
) -> Array:
    """Return the view of a random crop from the window, randomly rotated and mirrored."""
    slack = np.subtract(window[2:], crop)  # a window smaller than the crop is centred in it
    top, left = window[:2] + random.integers(slack.clip(0) + 1) + slack.clip(max=0) // 2
    angle = math.radians(random.uniform(-1, 1) * settings.rotation)
    angle *= random.random() < settings.rotation_chance
    flip = -1 if settings.mirror and random.random() < 0.5 else 1
    rotation = rotation_matrix(angle)
    in_pixels = np.c_[rotation * (flip * crop[1], crop[0]), (2 * left + crop[1], 2 * top + crop[0])]
    view: Array = in_pixels / [[size[1]], [size[0]]] - [0, 0, 1]
    return view


def rotation_matrix(radians: float) -> Array:
    """Return the 2 x 2 matrix that rotates by this angle."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin], [sin, cos]])


def random_zoom(view: Array, largest: float, random: np.random.Generator) -> tuple[Array, float]:
    """Zoom a view by a random factor up to `largest`, and return the new view and the factor.

    The view pans only sideways, so that the horizon stays where a longer lens would put it.
    """
    if largest <= 1:
        return view, 1
    zoom = largest ** random.random()
    pan = random.uniform(-1, 1) * (1 - 1 / zoom)
    return view @ [[1 / zoom, 0, pan], [0, 1 / zoom, 0], [0, 0, 1]], zoom


def random_colours(settings: Augmentation, random: np.random.Generator) -> Array | None:
    """Draw a gamma and three colour gains, or None for half of the samples."""
    if settings.brightness is None or random.random() < 0.5:
        return None
    gamma, *gains = 1 + _COLOUR_SPREAD * random.uniform(-1, 1, 4)
    return np.array([gamma, *np.multiply(gains, 1 + settings.brightness * random.uniform(-1, 1))])


def random_degradation(rgb: Rgb, settings: Augmentation, random: np.random.Generator) -> Rgb:
    """Randomly change the saturation, contrast, blur and noise of an H x W x 3 uint8 image."""
    if settings.saturation and random.random() < _DEGRADATION_CHANCE:
        grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        colour, contrast = 1 + settings.saturation * random.uniform(-1, 1, 2) * (1, 0.5)
        level = (1 - contrast) * cv2.mean(grey)[0]
        rgb = cv2.addWeighted(rgb, colour * contrast, grey, (1 - colour) * contrast, level)  # type: ignore[assignment]
    if settings.blur and random.random() < _DEGRADATION_CHANCE / 2:
        rgb = cv2.GaussianBlur(rgb, (0, 0), settings.blur * random.uniform(0.3, 1))  # type: ignore[assignment]
    if settings.noise and random.random() < _DEGRADATION_CHANCE / 2:
        noise = settings.noise * random.random() * random.standard_normal(rgb.shape, np.float32)
        rgb = cv2.add(rgb, noise, dtype=cv2.CV_8U)  # type: ignore[assignment]
    return rgb


def apply_colours(image: Tensor, colours: Array) -> Tensor:
    """Apply the result of `random_colours` to an H x W x 3 image with values from 0 to 255."""
    return ((image / 255) ** colours[0] * image.new_tensor(255 * colours[1:])).clamp_(max=255)
