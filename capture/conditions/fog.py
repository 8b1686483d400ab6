"""Measuring fog by the contrast that distant surfaces lose. Its density has no fixed unit."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.images import resize, resize_nearest
from ..shots import Shot
from .appearance import NO_CHANGE, Appearance

ShotsAtDensity = Callable[[float], Sequence[Shot]]  # takes shots at a fog density

_DENSITIES = np.geomspace(1e-4, 10, 255).round(6).tolist()
_VISIBILITIES = np.geomspace(1, 20_000, 200)
_LEFT_AT_VISIBILITY = 0.05  # of contrast
_TOLERATED_FACTOR = 2.0
_BANDS = np.geomspace(1, 256, 17)  # of depth, in metres
_FAR_ENOUGH = 30.0
_WIDTH = 320
_MIN_CONTRAST = 8  # grey levels across a pixel
_MIN_PIXELS = 5


def find_density(name: str, wanted: float, written: float, shots_at: ShotsAtDensity) -> float:
    """Find the fog density that gives the condition `name` a visibility of `wanted` metres.

    The density `written` in the plan is kept if it is within a factor of two of that.
    """
    clear = shots_at(0)

    def visibility_at(density: float) -> float:
        return visibility(clear, shots_at(density))

    def is_near(metres: float) -> bool:
        return wanted / _TOLERATED_FACTOR <= metres <= wanted * _TOLERATED_FACTOR

    if is_near(visibility_at(written)):
        return written
    density = _lowest_density(lambda density: visibility_at(density) <= wanted)
    if not is_near(reached := visibility_at(density)):
        raise DepthcueError(
            f"No fog density gives {name} its visibility of {wanted:g} m: a density of "
            f"{density:g} gives {reached:,.0f} m.",
            "Check that the level has an ExponentialHeightFog, and that the plan's command names "
            "its component. Try the command in the editor's console.",
        )
    return density


def original_density(as_found: Sequence[Shot], shots_at: ShotsAtDensity) -> float:
    """Find the level's own fog density by matching its appearance, as no command can read it."""
    clear = Appearance.from_shots(shots_at(0))
    thickness = clear.difference(Appearance.from_shots(as_found))
    if thickness < NO_CHANGE / 3:
        return 0.0
    return _lowest_density(
        lambda density: clear.difference(Appearance.from_shots(shots_at(density))) >= thickness
    )


def visibility(clear: Sequence[Shot], foggy: Sequence[Shot]) -> float:
    """Estimate the metres at which 5% of contrast is left, from views without and with fog."""
    samples = [_contrast_left(*pair) for pair in zip(clear, foggy, strict=True)]
    depths, shares = np.concatenate(samples, axis=1)
    bands = np.digitize(depths, _BANDS)
    masks = [bands == k for k in range(1, len(_BANDS)) if (bands == k).sum() >= _MIN_PIXELS]
    metres, left = (np.array([np.median(v[band]) for band in masks]) for v in (depths, shares))
    if metres.max(initial=0) < _FAR_ENOUGH:
        raise DepthcueError(
            f"Fog cannot be measured, because nothing over {_FAR_ENOUGH:g} m from the start of "
            "the first path shows any detail.",
            "Put a path with a longer view first, or remove `visibility` from the plan.",
        )
    curves = _LEFT_AT_VISIBILITY ** (metres / _VISIBILITIES[:, None])
    # Fog dims the sun, so even near things may lose contrast.
    gains = (curves @ left / (np.square(curves).sum(axis=1) + 1e-12)).clip(0.2, 1.1)
    return float(_VISIBILITIES[np.square(gains[:, None] * curves - left).sum(axis=1).argmin()])


def _lowest_density(is_enough: Callable[[float], bool]) -> float:
    return _DENSITIES[min(bisect_left(_DENSITIES, True, key=is_enough), len(_DENSITIES) - 1)]


def _contrast_left(clear: Shot, foggy: Shot) -> Array:
    """Return 2 x N: each textured pixel's depth, and the fraction of its contrast that is left."""
    height, width = clear.depth.shape
    size = (max(1, height * _WIDTH // width), _WIDTH) if width > _WIDTH else (height, width)
    greys: list[Array] = [
        cv2.cvtColor(resize(s.rgb, size), cv2.COLOR_RGB2GRAY) for s in (clear, foggy)
    ]
    depth = np.minimum(resize_nearest(clear.depth, size), 1e4)
    left, right = np.s_[:, :-2], np.s_[:, 2:]
    steps = [_RADIANCE[grey[right]] - _RADIANCE[grey[left]] for grey in greys]
    is_detail = cv2.absdiff(greys[0][right], greys[0][left]) >= _MIN_CONTRAST
    is_detail &= np.abs(depth[right] - depth[left]) < 0.1 * depth[left]  # not an outline
    return np.stack([depth[left][is_detail], steps[1][is_detail] / steps[0][is_detail]])


def _radiance_table() -> Array:
    """Map grey levels to linear light, which is what fog mixes, by undoing a typical tone curve."""
    linear = np.linspace(0, 1, 256) ** 2.2
    return linear / (2 - linear)


_RADIANCE = _radiance_table()
