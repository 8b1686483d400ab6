"""Cue B: how sharp the picture is around each pixel.

Golestaneh and Karam, "Spatially-Varying Blur Detection Based on Multiscale Fused and Sorted
Transform Coefficients of Gradient Magnitudes", CVPR 2017.
"""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Array, Rgb, Size
from .base import Cue, CueArrays

STRIDE = 4  # pixels between patches, so the map has a quarter of the frame's resolution
PATCH_SIZES = (3, 7, 15, 31)
MARGIN = max(PATCH_SIZES) // 2
# The paper keeps the 57 weakest of a point's 650 high frequencies, and the largest of those almost
# determines the result. Sampling every third frequency on each axis leaves 88, of which the 8th
# weakest is the same quantile.
FREQUENCY_STEP = 3
RANK = 8
POINTS_PER_BAND = 2048  # transformed at once: few enough to stay in the CPU's cache
ENTROPY_WINDOW = 7
SMOOTHING_REACH = 15.0  # in cells of the map
SMOOTHING_CONTRAST = 0.25  # the brightness step (0 to 1) that weighs as much as the whole reach
SMOOTHING_PASSES = 3


@dataclass(frozen=True)
class Blur(Cue):
    """Sharpness from 0 to 1, where 1 is the sharpest point of the frame. A flat frame is all 0."""

    letter = "B"
    name = "blur"
    channels = 1
    version = 1

    def encode(self, rgb: Rgb) -> CueArrays:
        grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (3, 3), 0.5)
        detail = _scale_to_one(_fine_detail(_gradient_magnitude(grey)))
        guide = cv2.GaussianBlur(cv2.resize(grey, detail.shape[::-1]), (3, 3), 1)
        sharpness = _smooth_within_edges(detail * _local_entropy(_to_bytes(detail)), guide)
        return {"sharpness": _to_bytes(_scale_to_one(sharpness))}

    def decode(self, stored: CueArrays, size: Size) -> Array:
        sharpness: Array = stored["sharpness"][..., None] / np.float32(255)
        return sharpness


def _gradient_magnitude(grey: Array) -> Array:
    across = cv2.Sobel(grey, cv2.CV_32F, 1, 0, borderType=cv2.BORDER_REFLECT)
    down = cv2.Sobel(grey, cv2.CV_32F, 0, 1, borderType=cv2.BORDER_REFLECT)
    return cv2.magnitude(across, down, across)


def _fine_detail(gradient: Array) -> Array:
    """Return the strength of the weaker high frequencies in the patches at each grid point."""
    padded = np.pad(gradient, MARGIN)
    strips = [_strips(padded, size) for size in PATCH_SIZES]
    detail = np.empty_like(gradient[::STRIDE, ::STRIDE])
    rows_per_band = math.ceil(POINTS_PER_BAND / detail.shape[1])
    for top in range(0, len(detail), rows_per_band):
        band = slice(top, top + rows_per_band)
        spectra = np.concatenate([_high_frequencies(scale[band]) for scale in strips], axis=-1)
        # Positive floats have the same order as their bits, and integers are selected faster.
        np.abs(spectra, out=spectra).view(np.int32).partition(RANK - 1)
        detail[band] = spectra[..., RANK - 1].T
    return detail


def _strips(padded: Array, size: int) -> Array:
    """A view of the pixels that each grid row's patches cover: grid rows x width x size."""
    spare = MARGIN - size // 2
    covered = padded[spare : padded.shape[0] - spare, spare : padded.shape[1] - spare]
    return sliding_window_view(covered, size, axis=0)[::STRIDE]


def _high_frequencies(strips: Array) -> Array:
    """The DCT's high frequencies for each square patch: grid columns x grid rows x frequencies."""
    rows, width, size = strips.shape
    cosines, high = _dct_basis(size)
    # The DCT is separable, so overlapping patches share its vertical half. With the image's columns
    # outermost, both halves are matrix products on views, and no patch is ever copied.
    vertical = np.empty((width, rows, cosines.shape[1]), np.float32)
    np.matmul(strips, cosines, out=vertical.swapaxes(0, 1))
    patches = sliding_window_view(vertical.reshape(width, -1), size, axis=0)[::STRIDE]
    spectra: Array = (patches @ cosines).reshape(len(patches), rows, -1)
    return spectra.take(high, axis=-1)


@cache
def _dct_basis(size: int) -> tuple[Array, Array]:
    """The sampled cosines of the orthonormal DCT-II, as columns, and which pairs count as high."""
    frequencies = np.arange(size - 1, -1, -FREQUENCY_STEP)
    cosines = np.cos(np.outer(np.arange(size) + 0.5, frequencies) * np.pi / size)
    cosines /= np.linalg.norm(cosines, axis=0)
    high = np.flatnonzero(np.add.outer(frequencies, frequencies) >= size - 1)
    return cosines.astype(np.float32), high


def _local_entropy(levels: Array) -> Array:
    """The entropy, in bits, of the 8-bit values in the window around each cell."""
    area = ENTROPY_WINDOW**2
    padded = np.pad(levels, ENTROPY_WINDOW // 2, mode="symmetric")
    neighbours = sliding_window_view(padded, levels.shape).reshape(area, *levels.shape)
    # Entropy is log(area) - sum(n log n) / area, where n counts a level. No histogram is needed:
    # each neighbour adds one step of n log n, from the number of equal neighbours before it.
    n = np.arange(257, dtype=np.float32)
    steps = np.diff(n * np.log2(n.clip(1)))
    total = np.zeros(levels.shape, np.float32)
    for index in range(1, area):
        equal = (neighbours[:index] == neighbours[index]).view(np.uint8)
        total += cv2.LUT(equal.sum(axis=0, dtype=np.uint8), steps)
    return np.clip(math.log2(area) - total / area, 0, None)


def _smooth_within_edges(values: Array, guide: Array) -> Array:
    """Apply Gastal and Oliveira's recursive domain-transform filter, which preserves edges."""
    brightness = guide / np.float32(255)
    stretch = SMOOTHING_REACH / SMOOTHING_CONTRAST
    gaps_across = 1 + stretch * np.abs(np.diff(brightness.T.copy(), axis=0))
    gaps_down = 1 + stretch * np.abs(np.diff(brightness, axis=0))
    for passes_left in reversed(range(SMOOTHING_PASSES)):
        # Each pass reaches half as far as the last, and their variances add up to the reach's.
        sigma = SMOOTHING_REACH * 2**passes_left * math.sqrt(3 / (4**SMOOTHING_PASSES - 1))
        for gaps in (gaps_across, gaps_down):
            values, pull = values.T.copy(), np.exp(-math.sqrt(2) / sigma * gaps)
            _sweep(values, pull)
            _sweep(values[::-1], pull[::-1])
    return values


def _sweep(rows: Array, pull: Array) -> None:
    """Run one top-down pass of the recursive filter, in place."""
    rows[1:] *= 1 - pull
    for above, row, weight in zip(rows[:-1], rows[1:], pull, strict=True):
        row += weight * above


def _scale_to_one(values: Array) -> Array:
    return values / (values.max() or 1)


def _to_bytes(values: Array) -> Array:
    return cv2.convertScaleAbs(values, alpha=255)
