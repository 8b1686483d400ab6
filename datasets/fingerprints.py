"""Perceptual hashes, which recognise an image after it has been resized, compressed or mirrored.

An image's fingerprint is the signs of the 16 x 16 lowest frequencies of its cosine transform.
Frequencies are counted in cycles per image, so its size does not matter. Data sets and runs store
fingerprints, so a changed method must store them under a new name.
"""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np

from ..core.arrays import Array, Rgb

_FREQUENCIES = 16
FINGERPRINT_BYTES = _FREQUENCIES**2 // 8
# The most bits by which two copies of an image may differ. It is the largest distance that
# `_candidates` is sure to find. docs/conventions.md has the measured margins.
MAX_HAMMING_DISTANCE = 31

_MARGIN = 0.03  # cropped from each side, as NYU's white border makes its dark rooms alike
_MIN_AMPLITUDE = 0.004  # median, in grey levels; below it the signs are rounding noise
# Mirroring an image from left to right negates its odd horizontal frequencies: 1, 3, 5 and so on.
_MIRROR_FLIPS = np.uint8(0b10101010)
_BAND_FLIPS = np.array([0, *(1 << bit for bit in range(16))], np.uint16)
_PAIRS_AT_ONCE = 250_000


def image_fingerprint(rgb: Rgb) -> Array:
    """Hash a height x width x 3 uint8 image to `FINGERPRINT_BYTES` bytes.

    The hash is all zeros for an image that is too plain or too small to be recognised.
    """
    height, width, _ = rgb.shape
    if min(height, width) > _FREQUENCIES:
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        # Not `@`: after a product this large, BLAS's threads spin and slow a capture's renderer.
        amplitudes = np.einsum("fh,hw->fw", _cosines(height), grey) @ _cosines(width).T
        if np.median(np.abs(amplitudes)) > _MIN_AMPLITUDE:
            return np.packbits(amplitudes > 0)
    return np.zeros(FINGERPRINT_BYTES, np.uint8)


def mirror_fingerprints(fingerprints: Array) -> Array:
    """Return the fingerprints that these images would have if mirrored from left to right."""
    return fingerprints ^ _MIRROR_FLIPS


def hamming_distance(first: Array, second: Array) -> Array:
    """Count the bits that differ between two arrays of ... x `FINGERPRINT_BYTES` uint8."""
    counts = np.bitwise_count(first.view(np.uint64) ^ second.view(np.uint64))
    return counts.sum(-1, dtype=np.int32)


def find_duplicate(known: Array, asked: Array) -> tuple[int, int] | None:
    """Find an image that is in both arrays of N x `FINGERPRINT_BYTES` fingerprints.

    Returns its row in `known` and its row in `asked`, or None if there is no such image. A mirror
    image counts as the same image, because training mirrors its frames at random.
    """
    known_rows, asked_rows = (np.flatnonzero(each.any(axis=1)) for each in (known, asked))
    known, asked = known[known_rows], asked[asked_rows]
    asked, asked_rows = np.concatenate([asked, mirror_fingerprints(asked)]), np.tile(asked_rows, 2)
    for ours, theirs in _candidates(known.view(np.uint16), asked.view(np.uint16)):
        bits = hamming_distance(known.take(ours, axis=0), asked.take(theirs, axis=0))
        if bits.size and bits.min() <= MAX_HAMMING_DISTANCE:
            return int(known_rows[ours[bits.argmin()]]), int(asked_rows[theirs[bits.argmin()]])
    return None


def _candidates(known: Array, asked: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the pairs of rows that differ by at most one bit in some band of 16 bits.

    This is multi-index hashing (Norouzi et al. 2012). It misses no copy, because two differing bits
    in every band would exceed `MAX_HAMMING_DISTANCE`.
    """
    for band in range(known.shape[1]):
        order = np.argsort(known[:, band], kind="stable")
        sizes = np.bincount(known[:, band], minlength=2**16)
        probes = (asked[:, band, None] ^ _BAND_FLIPS).ravel()
        counts, stops = sizes[probes], sizes.cumsum()[probes]
        cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
        for chunk in np.split(np.arange(len(probes)), cuts):
            places = np.repeat(stops[chunk] - counts[chunk].cumsum(), counts[chunk])
            places += np.arange(len(places))
            yield order[places], np.repeat(chunk // len(_BAND_FLIPS), counts[chunk])


@lru_cache(maxsize=16)
def _cosines(length: int) -> Array:
    """Integrate each cosine over each pixel of a side. Pixels in the margins get zero.

    The constant term is left out, because with it a horizon would make all images alike.
    """
    edges = np.clip((np.arange(length + 1) / length - _MARGIN) / (1 - 2 * _MARGIN), 0, 1)
    frequencies = np.pi * np.arange(1, _FREQUENCIES + 1)[:, None]
    return (2 * np.diff(np.sin(frequencies * edges)) / frequencies).astype(np.float32)
