"""One random view of a frame, for its image, depth, cues and intrinsics alike."""

import math
from collections.abc import Callable

import numpy as np
from torch import Tensor

from ...core.arrays import Array, Size
from ...core.geometry import Intrinsics, Window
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


def scaled_window(
    settings: Augmentation, frame: Size, size: Size, valid: Window | None = None
) -> Window:
    """The recipe's window within the frame's valid one, once the frame is resized to `size`."""
    window = WINDOWS[settings.window](frame).within(valid or Window.whole(frame))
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
