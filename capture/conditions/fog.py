"""Judging fog by the contrast that it takes from far things. Its density has no fixed unit."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.images import resize, resize_nearest
from ..shots import Shot
from .looks import SAME, Look

Fogging = Callable[[float], Sequence[Shot]]  # the shots at a fog density

_DENSITIES = np.geomspace(1e-4, 10, 255).round(6).tolist()
_VISIBILITIES = np.geomspace(1, 20_000, 200)
_LEFT_AT_VISIBILITY = 0.05  # of contrast
_TOLERATED_FACTOR = 2.0
_BANDS = np.geomspace(1, 256, 17)  # of depth, in metres
_FAR_ENOUGH = 30.0
_WIDTH = 320
_LEAST_CONTRAST = 8  # grey levels across a pixel
_LEAST_PIXELS = 5


def find_density(name: str, wanted: float, written: float, shots_at: Fogging) -> float:
    """The density that leaves so many metres of visibility: the plan's own, if that is near."""
    clear = shots_at(0)

    def seen(density: float) -> float:
        return visibility(clear, shots_at(density))

    def is_near(metres: float) -> bool:
        return wanted / _TOLERATED_FACTOR <= metres <= wanted * _TOLERATED_FACTOR

    if is_near(seen(written)):
        return written
    density = _least_density(lambda density: seen(density) <= wanted)
    if not is_near(reached := seen(density)):
        raise DepthcueError(
            f"No fog density gives {name} its visibility of {wanted:g} m: "
            f"one of {density:g} leaves {reached:,.0f} m.",
            "See that the level has an ExponentialHeightFog, and that the plan's command names "
            "its component. Try the command in the editor's console.",
        )
    return density


def level_density(as_found: Sequence[Shot], shots_at: Fogging) -> float:
    """The density that the level had. No command reads it, so find the one that looks the same."""
    clear = Look.of(shots_at(0))
    thickness = clear.difference(Look.of(as_found))
    if thickness < SAME / 3:
        return 0.0
    return _least_density(lambda density: clear.difference(Look.of(shots_at(density))) >= thickness)


def visibility(clear: Sequence[Shot], foggy: Sequence[Shot]) -> float:
    """The metres at which 5% of contrast is left, from the same views without fog and in it."""
    samples = [_contrast_left(*pair) for pair in zip(clear, foggy, strict=True)]
    depths, shares = np.concatenate(samples, axis=1)
    bands = np.digitize(depths, _BANDS)
    filled = [bands == k for k in range(1, len(_BANDS)) if (bands == k).sum() >= _LEAST_PIXELS]
    metres, left = (np.array([np.median(v[band]) for band in filled]) for v in (depths, shares))
    if metres.max(initial=0) < _FAR_ENOUGH:
        raise DepthcueError(
            f"Fog cannot be measured: nothing over {_FAR_ENOUGH:g} m away shows any detail "
            "from the start of the first path.",
            "Put a path with a longer view first, or take `visibility` out of the plan.",
        )
    curves = _LEFT_AT_VISIBILITY ** (metres / _VISIBILITIES[:, None])
    # Fog dims the sun, so even near things may lose contrast.
    gains = (curves @ left / (np.square(curves).sum(axis=1) + 1e-12)).clip(0.2, 1.1)
    return float(_VISIBILITIES[np.square(gains[:, None] * curves - left).sum(axis=1).argmin()])


def _least_density(is_enough: Callable[[float], bool]) -> float:
    return _DENSITIES[min(bisect_left(_DENSITIES, True, key=is_enough), len(_DENSITIES) - 1)]


def _contrast_left(clear: Shot, foggy: Shot) -> Array:
    """2 x n: the depth of each pixel of detail on a surface, and the share left of its contrast."""
    height, width = clear.depth.shape
    size = (max(1, height * _WIDTH // width), _WIDTH) if width > _WIDTH else (height, width)
    greys: list[Array] = [
        cv2.cvtColor(resize(s.rgb, size), cv2.COLOR_RGB2GRAY) for s in (clear, foggy)
    ]
    depth = np.minimum(resize_nearest(clear.depth, size), 1e4)
    left, right = np.s_[:, :-2], np.s_[:, 2:]
    steps = [_RADIANCE[grey[right]] - _RADIANCE[grey[left]] for grey in greys]
    is_detail = cv2.absdiff(greys[0][right], greys[0][left]) >= _LEAST_CONTRAST
    is_detail &= np.abs(depth[right] - depth[left]) < 0.1 * depth[left]  # not an outline
    return np.stack([depth[left][is_detail], steps[1][is_detail] / steps[0][is_detail]])


def _radiance_table() -> Array:
    """Fog mixes light, and not grey levels, so undo the gamma and the shoulder of a film curve."""
    linear = np.linspace(0, 1, 256) ** 2.2
    return linear / (2 - linear)


_RADIANCE = _radiance_table()
