"""Geometry of polylines, which are N x 3 arrays of waypoints."""

import numpy as np

from ...core.arrays import Array


def length(line: Array) -> float:
    return float(np.linalg.norm(np.diff(line, axis=0), axis=1).sum())


def walk(line: Array, distances: Array) -> tuple[Array, Array]:
    """Return the positions (M x 3) and headings (M, in degrees) at M distances along a line."""
    legs = np.diff(line, axis=0)
    moving = legs.any(axis=1)
    starts, legs = line[:-1][moving], legs[moving]
    lengths = np.linalg.norm(legs, axis=1)
    walked = np.cumsum(lengths) - lengths
    leg = np.searchsorted(walked, distances, side="right") - 1
    positions = starts[leg] + legs[leg] * ((distances - walked[leg]) / lengths[leg])[:, None]
    return positions, np.degrees(np.arctan2(legs[leg, 1], legs[leg, 0]))


def simplify(line: Array, tolerance: float) -> Array:
    """Drop points while staying within `tolerance` of the line, by Douglas-Peucker."""
    keep, spans = {0, len(line) - 1}, [(0, len(line) - 1)]
    while spans:
        first, last = spans.pop()
        offsets, chord = line[first : last + 1] - line[first], line[last] - line[first]
        along = (offsets @ chord / (chord @ chord or 1)).clip(0, 1)
        distances = np.linalg.norm(offsets - along[:, None] * chord, axis=1)
        if distances.max() > tolerance:
            farthest = first + int(distances.argmax())
            keep.add(farthest)
            spans += [(first, farthest), (farthest, last)]
    return line[sorted(keep)]


def gap(one: Array, other: Array) -> float:
    """The minimum distance between two lines, seen from above. It is 0 if they cross."""
    (from_one, one_straddles), (from_other, other_straddles) = (
        _distance_and_crossings(one, other),
        _distance_and_crossings(other, one),
    )
    return 0.0 if (one_straddles & other_straddles.T).any() else min(from_one, from_other)


def _distance_and_crossings(points: Array, line: Array) -> tuple[float, Array]:
    """The points' distance from the line, and which of their segments straddle which of its."""
    corners = line[:, 0] + 1j * line[:, 1]
    legs = np.diff(corners)
    offsets = (points[:, 0] + 1j * points[:, 1])[:, None] - corners[:-1]
    relative = offsets / np.where(legs == 0, 1, legs)  # real: along the leg; imaginary: beside it
    nearest = np.abs(offsets - relative.real.clip(0, 1) * legs).min()
    return float(nearest), (relative.imag[:-1] * relative.imag[1:] < 0) & (legs != 0)
