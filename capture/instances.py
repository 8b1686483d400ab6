"""Turning the engine's coloured masks into a frame's instances and its list of objects."""

import json
import re
from dataclasses import asdict
from itertools import product

import numpy as np

from ..core.arrays import Array, Rgb
from ..datasets.instances import LIST_BYTES, Thing
from .shots import CENTIMETRES
from .unrealcv.connection import Connection
from .unrealcv.decoding import decode_numbers

_OFF_BY_ONE = sorted(product((0, -1, 1), repeat=3), key=lambda step: sum(map(abs, step)))


class Register:
    """A level's objects, by their colour in the engine's masks."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._listed: set[str] = set()
        self._entries: dict[tuple[int, ...], bytes] = {}  # each as JSON

    def refresh(self) -> None:
        """Learn of the actors that have been streamed in since the last time."""
        new = [a for a in self._connection.ask("vget", "/objects").split() if a not in self._listed]
        self._listed.update(new)
        columns = [
            self._connection.ask_all([f"vget /object/{a}/{part}" for a in new], may_fail=True)
            for part in ("color", "uclass_name", "bounds")
        ]
        for name, colour, kind, bounds in zip(new, *columns, strict=True):
            if any(reply.startswith("error") for reply in (colour, kind, bounds)):
                continue  # it has been streamed out again
            low, high = np.reshape(decode_numbers(bounds, 6), (2, 3)) / CENTIMETRES
            thing = Thing(name, kind, (high - low).round(3).tolist())
            key = tuple(map(int, re.findall(r"\d+", colour)[:3]))
            if thing.size != [0, 0, 0]:  # lights and the like have no shape, and junk for a colour
                self._entries.setdefault(key, json.dumps(asdict(thing)).encode())

    def label(self, mask: Rgb) -> tuple[Array, Array]:
        """One row each of the columns `instances` and `objects`."""
        packed = (mask.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)).ravel()
        # Masks are long runs of one colour, so sort the runs and not the pixels.
        starts = np.flatnonzero(np.diff(packed, prepend=-1))
        lengths = np.diff(starts, append=len(packed))
        colours, colour_of_run = np.unique(packed[starts], return_inverse=True)
        numbers = np.zeros(len(colours), np.uint16)
        listed: dict[bytes, int] = {}
        room = LIST_BYTES - 2
        for index in np.argsort(-np.bincount(colour_of_run, lengths), kind="stable"):
            entry = self._find(*int(colours[index]).to_bytes(3))
            if entry and entry not in listed and len(entry) < room:
                listed[entry] = len(listed) + 1
                room -= len(entry) + 1
            numbers[index] = listed.get(entry, 0)
        text = (b"[" + b",".join(listed) + b"]").ljust(LIST_BYTES)
        instances = np.repeat(numbers[colour_of_run], lengths).reshape(mask.shape[:2])
        return instances, np.frombuffer(text, np.uint8)

    def _find(self, red: int, green: int, blue: int) -> bytes:
        """Some versions of the plugin draw a colour one level off."""
        near = ((red + r, green + g, blue + b) for r, g, b in _OFF_BY_ONE)
        return next((self._entries[key] for key in near if key in self._entries), b"")
