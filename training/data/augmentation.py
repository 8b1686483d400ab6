"""One random view of a frame, for its image, depth, cues and intrinsics alike."""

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
_DEGRADED = 0.6


def scaled_window(
    settings: Augmentation, frame: Size, size: Size, valid: Window | None = None
) -> Window:
    """The recipe's window within the frame's valid one, once the frame is resized to `size`."""
    window = WINDOWS[settings.window](frame).intersection(valid or Window.whole(frame))
    top, left, height, width = np.multiply(window, [*np.divide(size, frame)] * 2)
    return Window(int(top), int(left), max(1, round(height)), max(1, round(width)))


def random_view(
    settings: Augmentation, size: Size, window: Window, crop: Size, random: np.random.Generator
) -> Array:
    """As `Sampler` takes it: a crop from the window, perhaps turned and mirrored."""
    spare = np.subtract(window[2:], crop)  # a window that is too small lies in the crop's middle
    top, left = window[:2] + random.integers(spare.clip(0) + 1) + spare.clip(max=0) // 2
    angle = math.radians(random.uniform(-1, 1) * settings.rotation)
    angle *= random.random() < settings.rotation_chance
    flip = -1 if settings.mirror and random.random() < 0.5 else 1
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    in_pixels = np.c_[turn * (flip * crop[1], crop[0]), (2 * left + crop[1], 2 * top + crop[0])]
    view: Array = in_pixels / [[size[1]], [size[0]]] - [0, 0, 1]
    return view


def zoomed(view: Array, most: float, random: np.random.Generator) -> tuple[Array, float]:
    """Through a longer lens, and by how much. It turns aside only, as the horizon should stay."""
    if most <= 1:
        return view, 1
    zoom = most ** random.random()
    aside = random.uniform(-1, 1) * (1 - 1 / zoom)
    return view @ [[1 / zoom, 0, aside], [0, 1 / zoom, 0], [0, 0, 1]], zoom


def random_colours(settings: Augmentation, random: np.random.Generator) -> Array | None:
    """Gamma and a gain for each colour, for every other sample."""
    if settings.brightness is None or random.random() < 0.5:
        return None
    gamma, *gains = 1 + _COLOUR_SPREAD * random.uniform(-1, 1, 4)
    return np.array([gamma, *np.multiply(gains, 1 + settings.brightness * random.uniform(-1, 1))])


def degraded(rgb: Rgb, settings: Augmentation, random: np.random.Generator) -> Rgb:
    """As another camera might have taken it. Each change is made to some of the samples."""
    if settings.saturation and random.random() < _DEGRADED:
        grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        colour, contrast = 1 + settings.saturation * random.uniform(-1, 1, 2) * (1, 0.5)
        level = (1 - contrast) * cv2.mean(grey)[0]
        rgb = cv2.addWeighted(rgb, colour * contrast, grey, (1 - colour) * contrast, level)  # type: ignore[assignment]
    if settings.blur and random.random() < _DEGRADED / 2:
        rgb = cv2.GaussianBlur(rgb, (0, 0), settings.blur * random.uniform(0.3, 1))  # type: ignore[assignment]
    if settings.noise and random.random() < _DEGRADED / 2:
        noise = settings.noise * random.random() * random.standard_normal(rgb.shape, np.float32)
        rgb = cv2.add(rgb, noise, dtype=cv2.CV_8U)  # type: ignore[assignment]
    return rgb


def recoloured(image: Tensor, colours: Array) -> Tensor:
    """Of height x width x 3, from 0 to 255."""
    return ((image / 255) ** colours[0] * image.new_tensor(255 * colours[1:])).clamp_(max=255)
