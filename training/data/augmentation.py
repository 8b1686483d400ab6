"""One random view of a frame, for its image, depth, cues and intrinsics alike."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from ...core.arrays import Array, Size
from ...core.geometry import Intrinsics, Window
from ...evaluation.protocols import centre_square, kb_crop, nyu_window
from ..recipe import Augmentation

WINDOWS: dict[str, Callable[[Size], Window]] = {
    "whole": Window.whole,
    "kb": kb_crop,
    "nyu": partial(nyu_window, rows=(45, 472), columns=(43, 608)),  # inside its white border
    "square": centre_square,
}
_COLOUR_SPREAD = 0.1


def scaled_window(settings: Augmentation, frame: Size, size: Size) -> Window:
    """The recipe's window, in a frame that has been resized to `size`."""
    top, left, height, width = np.multiply(
        WINDOWS[settings.window](frame), [*np.divide(size, frame)] * 2
    )
    return Window(int(top), int(left), max(1, round(height)), max(1, round(width)))


def random_view(
    settings: Augmentation, size: Size, window: Window, crop: Size, random: np.random.Generator
) -> Array:
    """As `Sampler` takes it: a crop from the window, perhaps turned and mirrored."""
    top, left = window[:2] + random.integers(np.subtract(window[2:], crop) + 1)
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


def camera_in_view(camera: Intrinsics, frame: Size, view: Array, crop: Size) -> Intrinsics:
    """A turn about the crop's centre counts as a roll of the camera, which moves its centre."""
    sides, crop_sides = np.array(frame[::-1]), np.array(crop[::-1])
    centre = (2 * np.array([camera.cx, camera.cy]) + 1) / sides - 1
    cx, cy = ((np.linalg.solve(view[:, :2], centre - view[:, 2]) + 1) * crop_sides - 1) / 2
    across, down = np.linalg.norm(view[:, :2] * sides[:, None], axis=0) / crop_sides
    return Intrinsics(camera.fx / across, camera.fy / down, cx, cy)


def random_colours(settings: Augmentation, random: np.random.Generator) -> Array | None:
    """Gamma and a gain for each colour, for every other sample."""
    if settings.brightness is None or random.random() < 0.5:
        return None
    gamma, *gains = 1 + _COLOUR_SPREAD * random.uniform(-1, 1, 4)
    return np.array([gamma, *np.multiply(gains, 1 + settings.brightness * random.uniform(-1, 1))])


def recoloured(image: Tensor, colours: Array) -> Tensor:
    """Of height x width x 3, from 0 to 255."""
    return ((image / 255) ** colours[0] * image.new_tensor(255 * colours[1:])).clamp_(max=255)
