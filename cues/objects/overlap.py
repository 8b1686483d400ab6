"""Cue O: which objects stand in front of which."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import cv2
import numpy as np

from ...core.arrays import Array, Size
from ...core.pretrained import absolute_if_path, file_digest
from ..base import CueArrays, CueInput
from ..segmentation import ObjectCue, read_objects
from ..segmenters import Objects
from ..segmenters.base import MOST_OBJECTS
from .inpainting import growth_order, load_inpainter

# Of ground contact, bite, size and place. Chosen on training and validation frames (docs/cues.md).
_WEIGHTS = 1.0, 0.1, 0.05, 0.5


@dataclass(frozen=True)
class Overlap(ObjectCue):
    """1 for an object that nothing hides, one more for each layer behind, 0 for the background."""

    letter = "O"
    name = "overlap"
    channels = 1
    version = 1
    is_stored = True

    method: Literal["contours", "inpainting", "lower-box"] = "contours"
    inpainter: str | None = None  # an ONNX file; without one, OpenCV inpaints

    @property
    def runs_network(self) -> bool:
        return self.method == "inpainting"

    def prepared(self) -> Self:
        cue = replace(self, inpainter=self.inpainter and absolute_if_path(self.inpainter))
        return ObjectCue.prepared(cue)

    def stand_ins(self) -> dict[str, Any]:
        return super().stand_ins() | {"inpainter": None}

    def look_up(self, classes: list[str]) -> dict[str, Array]:
        digest = file_digest(Path(self.inpainter)) if self.inpainter else None
        return {"inpainter": np.frombuffer(digest.encode(), np.uint8)} if digest else {}

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        return [{"ranks": self._ranks(subject)} for subject in subjects]

    def empty(self, size: Size) -> CueArrays:
        return {"ranks": np.zeros(MOST_OBJECTS, np.uint8)}

    def values(self, objects: Objects, stored: CueArrays) -> Array:
        return np.append(0, stored["ranks"][: len(objects.names)])

    def _ranks(self, subject: CueInput) -> Array:
        objects = read_objects(subject.source)
        pairs = overlapping_pairs(objects)
        first, second = pairs.T
        if self.method == "inpainting":
            saved = self.fit.arrays.get("inpainter") if self.fit else None
            inpaint = load_inpainter(
                self.inpainter, None if saved is None else bytes(saved).decode()
            )
            evidence = growth_order(subject.rgb, objects, pairs, self.source.load(), inpaint)
        elif self.method == "lower-box":
            evidence = objects.boxes[first, 2] - objects.boxes[second, 2]
        else:
            evidence = contour_evidence(objects, pairs) @ _WEIGHTS
        surest_first = [k for k in np.argsort(-np.abs(evidence), kind="stable") if evidence[k]]
        edges = [pairs[k] if evidence[k] > 0 else pairs[k][::-1] for k in surest_first]
        return np.pad(
            layer_ranks(len(objects.names), edges), (0, MOST_OBJECTS - len(objects.names))
        )


def overlapping_pairs(objects: Objects) -> Array:
    """The objects whose boxes overlap or touch, as n x 2 indices."""
    boxes = objects.boxes
    reaches = (boxes[:, None, :2] <= boxes[:, 2:]).all(axis=-1)
    return np.argwhere(np.triu(reaches & reaches.T, 1))


def contour_evidence(objects: Objects, pairs: Array) -> Array:
    """Four signs, each from -1 to 1, that the first of each pair is in front.

    It meets the ground lower down. It takes a bite out of the other's convex hull. It is larger.
    It lies farther from the middle of the picture, towards which rows of things recede.
    """
    boxes, areas = objects.boxes, objects.areas
    bites = np.zeros(
        (len(boxes), len(boxes))
    )  # the pixels of each column's object in each row's hull
    for k in np.unique(pairs):
        top, left, bottom, right = boxes[k]
        window = objects.labels[top:bottom, left:right]
        hull = (window == k + 1).astype(np.uint8)
        outlines, _ = cv2.findContours(hull, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), (1,))
        bites[k] = np.bincount(window[hull > 0], minlength=len(boxes) + 1)[1:]
    a, b = pairs.T
    heights, middle = boxes[:, 2] - boxes[:, 0], np.divide(objects.labels.shape, 2)
    scale = np.minimum(heights[a], heights[b])
    is_grounded = np.maximum(boxes[a, 2], boxes[b, 2]) > middle[0]  # lamps hang above the horizon
    lower = np.tanh(4 * (boxes[a, 2] - boxes[b, 2]) / scale) * is_grounded
    offsets = np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - middle).sum(axis=1)
    outer = np.tanh((offsets[a] - offsets[b]) / scale)
    doubt = 0.1 * np.minimum(areas[a], areas[b])  # a mask's ragged edge nibbles too
    bite = (bites[b, a] - bites[a, b]) / (bites[b, a] + bites[a, b] + doubt)
    return np.column_stack([lower, bite, np.tanh(np.log(areas[a] / areas[b])), outer])


def layer_ranks(count: int, edges: Iterable[Sequence[int] | Array]) -> Array:
    """The thesis's order graph. (a, b) says that a hides b; it is dropped if it closes a cycle."""
    behind = np.eye(count, dtype=bool)  # each row: an object, and all that lie behind it
    for front, back in edges:
        if not behind[back, front]:
            behind[behind[:, front]] |= behind[back]
    ranks = np.zeros(count, np.uint8)
    for k in np.argsort(behind.sum(axis=0)):  # those in front have fewer before them
        ranks[k] = ranks[behind[:, k]].max() + 1
    return ranks
