"""A few bytes by which a picture is known again after it was resized or compressed.

A fingerprint holds the signs of 16 x 16 low frequencies of the picture's cosine transform, as
perceptual hashes do. Frequencies are counted across the picture, so its size does not matter.
Data sets and runs store fingerprints: a change to the method needs a new name for them.
"""

from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np

from ...core.arrays import Array, Rgb

_FREQUENCIES = 16
FINGERPRINT_BYTES = _FREQUENCIES**2 // 8
# Between copies of one picture. It is the most that `_candidates` is sure to find, and
# docs/conventions.md has the margins.
MAX_HAMMING_DISTANCE = 31

_MARGIN = 0.03  # of each side is left out: NYU's white border would make its dark rooms alike
_FAINTEST = 0.004  # grey levels, of the median frequency; fainter ones are only rounding
_BAND_FLIPS = np.array([0, *(1 << bit for bit in range(16))], np.uint16)
_PAIRS_AT_ONCE = 250_000


def image_fingerprint(rgb: Rgb) -> Array:
    """`FINGERPRINT_BYTES` of uint8. They are zero for a picture too plain or small to be known."""
    height, width, _ = rgb.shape
    if min(height, width) > _FREQUENCIES:
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        # Not `@`: after a product this large, BLAS's threads spin, and slow a capture's renderer.
        amplitudes = np.einsum("fh,hw->fw", _cosines(height), grey) @ _cosines(width).T
        if np.median(np.abs(amplitudes)) > _FAINTEST:
            return np.packbits(amplitudes > 0)
    return np.zeros(FINGERPRINT_BYTES, np.uint8)


def hamming_distance(first: Array, second: Array) -> Array:
    """Between fingerprints, which lie along the last axis."""
    counts = np.bitwise_count(first.view(np.uint64) ^ second.view(np.uint64))
    return counts.sum(-1, dtype=np.int32)


def find_duplicate(known: Array, asked: Array) -> tuple[int, int] | None:
    """A row of each, both N x `FINGERPRINT_BYTES`, that stand for one picture, if any do."""
    known_rows, asked_rows = (np.flatnonzero(each.any(axis=1)) for each in (known, asked))
    known, asked = known[known_rows], asked[asked_rows]
    for ours, theirs in _candidates(known.view(np.uint16), asked.view(np.uint16)):
        bits = hamming_distance(known.take(ours, axis=0), asked.take(theirs, axis=0))
        if bits.size and bits.min() <= MAX_HAMMING_DISTANCE:
            return int(known_rows[ours[bits.argmin()]]), int(asked_rows[theirs[bits.argmin()]])
    return None


def _candidates(known: Array, asked: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs of rows that differ by at most one bit in some band of 16 (Norouzi et al. 2012).

    Copies are among them: two bits in every band would be too many.
    """
    for band in range(known.shape[1]):
        order = np.argsort(known[:, band], kind="stable")
        sizes = np.bincount(known[:, band], minlength=2**16)
        probes = (asked[:, band, None] ^ _BAND_FLIPS).ravel()
        counts, stops = sizes[probes], sizes.cumsum()[probes]
        cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
        for some in np.split(np.arange(len(probes)), cuts):
            places = np.repeat(stops[some] - counts[some].cumsum(), counts[some])
            places += np.arange(len(places))
            yield order[places], np.repeat(some // len(_BAND_FLIPS), counts[some])


@lru_cache(maxsize=16)
def _cosines(length: int) -> Array:
    """Each one's integral over every pixel of a side, which is nothing within the margins.

    The constant one is left out, since it would let a horizon make all pictures alike.
    """
    edges = np.clip((np.arange(length + 1) / length - _MARGIN) / (1 - 2 * _MARGIN), 0, 1)
    frequencies = np.pi * np.arange(1, _FREQUENCIES + 1)[:, None]
    return (2 * np.diff(np.sin(frequencies * edges)) / frequencies).astype(np.float32)
