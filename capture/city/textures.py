"""Procedural textures, stored at every size so that distant surfaces do not shimmer.

A texel holds four weights instead of a colour: for the material's colour, the actor's accent
colour, white and glass. One texture can therefore be used for walls of any colour.
"""

from functools import cache, lru_cache

import cv2
import numpy as np

from ...core.arrays import Array

SIDE = 256
FULL = 200.0  # the stored value of a weight of one, which leaves room for highlights
COLOUR, ACCENT, WHITE, GLASS = np.eye(4, dtype=np.float32)
BLACK = WHITE * 0.015


class Texture:
    """A ripmap: the tile halved again and again along each axis separately.

    Streets are mostly seen at grazing angles, where halving both axes together would blur them.
    The copy that is n texels wide starts at column 2 * (SIDE - n); rows likewise.
    """

    def __init__(self, canvas: Array) -> None:
        self.ripmap: Array = np.clip(canvas[::-1] * FULL, 0, 255).astype(np.uint8)
        for _ in range(2):
            copies = [self.ripmap]
            while len(last := copies[-1]) > 1:
                size = (last.shape[1], len(last) // 2)
                copies.append(cv2.resize(last, size, interpolation=cv2.INTER_AREA))
            self.ripmap = cv2.transpose(np.concatenate(copies))


@lru_cache(maxsize=16)
def noise(seed: int, coarsest: int, finest: int, side: int = SIDE, falloff: float = 0.7) -> Array:
    """Fractal noise that tiles, with unit variance, from `coarsest` to `finest` cells a side."""
    random = np.random.default_rng(seed)
    total = np.zeros((side, side), np.float32)
    for octave in range((finest // coarsest).bit_length()):
        cells = coarsest << octave
        grid = np.pad(random.standard_normal((cells, cells), np.float32), 2, mode="wrap")
        zoom = side // cells
        smooth = cv2.resize(grid, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        total += smooth[2 * zoom : -2 * zoom, 2 * zoom : -2 * zoom] * falloff**octave
    standard: Array = (total - total.mean()) / total.std()
    return standard


def mottled(strength: float, coarsest: int = 8, finest: int = SIDE, falloff: float = 0.9) -> Array:
    """Make a canvas of the material's colour, with random variations in brightness."""
    canvas: Array = (1 + strength * noise(1, coarsest, finest, SIDE, falloff))[..., None] * COLOUR
    return canvas


def paint(canvas: Array, left: float, right: float, low: float, high: float, texel: Array) -> None:
    """Fill a rectangle, given in fractions of the tile from its lower left corner."""
    rows = slice(max(round((1 - high) * SIDE), 0), round((1 - low) * SIDE))
    canvas[rows, max(round(left * SIDE), 0) : round(right * SIDE)] = texel


def masonry(courses: int, stones: int, joint: Array, variety: float, bond: float = 0.5) -> Array:
    """A canvas of bricks or slabs, each of its own shade."""
    rows, columns = np.indices((SIDE, SIDE)) / SIDE
    course, up = np.divmod(rows * courses, 1)
    stone, along = np.divmod(columns * stones + course * bond, 1)
    shades = np.random.default_rng(courses).normal(1, variety, (courses, stones))
    canvas: Array = mottled(0.05) * shades[course.astype(int), stone.astype(int) % stones, None]
    canvas[(up < courses / SIDE) | (along < stones / SIDE)] = joint
    return canvas


def draw_text(canvas: Array, text: str, centre: tuple[float, float], height: float) -> None:
    """Draw white text. Its centre and height are fractions of the tile."""
    font = cv2.FONT_HERSHEY_DUPLEX
    size = cv2.getFontScaleFromHeight(font, round(height * SIDE), 2)
    (width, rise), _ = cv2.getTextSize(text, font, size, 2)
    start = round(centre[0] * SIDE - width / 2), round((1 - centre[1]) * SIDE + rise / 2)
    ink = np.zeros((SIDE, SIDE), np.uint8)
    cv2.putText(ink, text, start, font, size, (255,), 2, cv2.LINE_AA)
    canvas += (ink / 255)[..., None] * (WHITE * 0.85 - canvas)


def polar() -> tuple[Array, Array]:
    """Each texel's distance from the tile's middle, 1 at its edge, and its angle."""
    up, across = (np.indices((SIDE, SIDE)) + 0.5) * 2 / SIDE - 1
    return np.hypot(up, across), np.arctan2(up, across)


@cache
def rough(strength: float, coarsest: int = 8, finest: int = SIDE) -> Texture:
    return Texture(mottled(strength, coarsest, finest))


@cache
def grass() -> Texture:
    """Tufts, with patches that have dried."""
    dry = (noise(2, 4, 64) - 0.4).clip(0, 1.5)[..., None]
    return Texture(mottled(0.28, 16, falloff=1.1) * 0.85 + dry * WHITE * 0.035)


@cache
def stains() -> Texture:
    return Texture(mottled(0.12, 4, 128, falloff=0.75))
