"""Turning the engine's colour masks into a frame's instance mask and its list of objects.

The engine's masks show only actors that have a colour, and whatever is behind the others shows
through. So we colour every actor ourselves, and a pixel keeps its label only if its depth puts it
inside that actor's bounding box.
"""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Intrinsics
from ..datasets.instances import OBJECT_LIST_BYTES, SceneObject
from .shots import Shot
from .unrealcv import Engine

# Channel values are 4 apart, because some versions of the plugin draw them one level off. Dark
# values are not used: gamma distorts them most, and the sky is black.
_LEVELS = np.arange(66, 256, 4)
_COLOURS = len(_LEVELS) ** 3
_PLAIN_CLASSES = ("StaticMeshActor", "SkeletalMeshActor", "Actor")
_MARGIN, _DEPTH_ERROR = 0.05, 0.003  # tolerance around a box: metres, and a fraction of depth


class ActorRegistry:
    """Gives each of a level's actors a number, which its colour in the masks encodes."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._listed: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._objects: dict[int, SceneObject] = {}
        self._unused = deque(range(_COLOURS))
        # the last row is for no actor
        self._boxes = np.full((_COLOURS + 1, 2, 3), np.nan, np.float32)

    def refresh(self) -> None:
        """Colour the actors that have loaded since the last call, and forget those that left."""
        actors = self._engine.actors()
        for gone in sorted(self._numbers.keys() - actors):
            self._unused.append(number := self._numbers.pop(gone))
            self._boxes[number] = np.nan
        new = [actor for actor in actors if actor not in self._listed]
        self._listed = set(actors)
        # Lights and the like have no shape.
        boxes = {a: box for a, box in self._engine.boxes(new).items() if np.ptp(box, axis=0).any()}
        classes = self._engine.classes(list(boxes))
        numbers = {actor: self._unused.popleft() for actor in list(classes)[: len(self._unused)]}
        for actor in self._engine.paint({a: _colour(number) for a, number in numbers.items()}):
            number = self._numbers[actor] = numbers[actor]
            size = np.ptp(boxes[actor], axis=0).round(3).tolist()
            self._objects[number] = SceneObject(actor, _class_of(actor, classes[actor]), size)
            self._boxes[number] = boxes[actor]

    def label(self, shots: Sequence[Shot], camera: Intrinsics) -> list[tuple[Array, Array]]:
        """Return the `instances` and `objects` rows for each of the shots that were just taken."""
        shown = np.zeros(len(self._boxes), bool)
        for shot in shots:
            shown[_numbers_in(shot)] = True
        boxes = self._swept_boxes(np.flatnonzero(shown & np.isfinite(self._boxes[:, 0, 0])))
        return [self._rows(_confirmed_by_depth(shot, camera, boxes)) for shot in shots]

    def _swept_boxes(self, numbers: Array) -> Array:
        """Return boxes that cover wherever these actors may have been since the last call."""
        swept = self._boxes.copy()
        for actor, now in self._engine.boxes([self._objects[n].name for n in numbers]).items():
            number = self._numbers[actor]
            both = np.concatenate([self._boxes[number], now])
            detour = np.abs(now - self._boxes[number]).max() / 2
            swept[number] = both.min(axis=0) - detour, both.max(axis=0) + detour
            self._boxes[number] = now
        return swept

    def _rows(self, numbers: Array) -> tuple[Array, Array]:
        pixels = np.bincount(numbers.ravel(), minlength=_COLOURS)[:_COLOURS]
        shown = np.flatnonzero(pixels)
        labels = np.zeros(_COLOURS + 1, np.uint16)
        entries: list[bytes] = []
        bytes_left = OBJECT_LIST_BYTES - 2
        for number in shown[np.argsort(-pixels[shown], kind="stable")]:
            entry = json.dumps(asdict(self._objects[number])).encode()
            if len(entry) < bytes_left:
                entries.append(entry)
                labels[number] = len(entries)
                bytes_left -= len(entry) + 1
        text = (b"[" + b",".join(entries) + b"]").ljust(OBJECT_LIST_BYTES)
        return labels[numbers], np.frombuffer(text, np.uint8)


def _colour(number: int) -> list[int]:
    return _LEVELS[list(np.unravel_index(number, (len(_LEVELS),) * 3))].tolist()


def _numbers_in(shot: Shot) -> Array:
    assert shot.mask is not None
    levels = np.full(256, _COLOURS, np.int32)
    for step in (-1, 0, 1):
        levels[_LEVELS + step] = range(len(_LEVELS))
    red, green, blue = (levels[shot.mask[..., channel]] for channel in range(3))
    return np.minimum((red * len(_LEVELS) + green) * len(_LEVELS) + blue, _COLOURS)


def _confirmed_by_depth(shot: Shot, camera: Intrinsics, boxes: Array) -> Array:
    """Return each pixel's actor number, or none if its depth is outside that actor's box."""
    numbers, inside = _numbers_in(shot), np.isfinite(shot.depth)
    depth = np.where(inside, shot.depth, 0)
    height, width = depth.shape
    across = (np.arange(width, dtype=np.float32) - camera.cx) / camera.fx
    down = (np.arange(height, dtype=np.float32)[:, None] - camera.cy) / camera.fy
    margin = _MARGIN + _DEPTH_ERROR * depth
    for axis, (right, below, ahead) in enumerate(shot.view.axes.tolist()):
        coordinate = shot.view.position[axis] + depth * (across * right + (down * below + ahead))
        inside &= boxes[:, 0, axis][numbers] - margin < coordinate
        inside &= boxes[:, 1, axis][numbers] + margin > coordinate
    return np.where(inside, numbers, _COLOURS)


def _class_of(actor: str, class_name: str) -> str:
    """Use the actor's name, without its number, if its class is a generic one."""
    if class_name not in _PLAIN_CLASSES:
        return class_name
    return actor.partition("_UAID_")[0].rstrip("0123456789_") or class_name
