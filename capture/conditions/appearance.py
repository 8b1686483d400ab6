"""How a condition looks from the start of the first path.

Appearances are stored with the sequences, so that every pass is compared with the same ones, even
after a resume or on another engine.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.images import resize
from ..shots import Shot

NO_CHANGE = 0.75  # the mean difference in grey levels below which two appearances are the same
_MAX_DRIFT = 12.0  # the difference above which traffic and clouds no longer explain it
_THUMBNAIL = (5, 8)


@dataclass(frozen=True)
class Appearance:
    """Tiny images of a condition, with the exposure and fog density that were found for it."""

    thumbnails: Array  # flat uint8, of the views ahead and behind
    exposure: float | None = None  # the exposure bias, in stops
    fog_density: float | None = None  # the density that gives the condition's visibility

    @classmethod
    def from_shots(
        cls, shots: Sequence[Shot], exposure: float | None = None, fog_density: float | None = None
    ) -> Appearance:
        small = [resize(shot.rgb, _THUMBNAIL) for shot in shots]
        return cls(np.concatenate(small).ravel(), exposure, fog_density)

    @classmethod
    def from_origin(cls, origin: Mapping[str, Any]) -> Appearance:
        thumbnails = np.frombuffer(bytes.fromhex(origin["look"]), np.uint8)
        return cls(thumbnails, origin.get("exposure"), origin.get("fog_density"))

    def to_origin(self) -> dict[str, Any]:
        found = {"exposure": self.exposure, "fog_density": self.fog_density}
        known = {key: value for key, value in found.items() if value is not None}
        return {"look": self.thumbnails.tobytes().hex(), **known}

    @property
    def brightness(self) -> float:
        """The mean grey level."""
        return float(cv2.cvtColor(self.thumbnails.reshape(1, -1, 3), cv2.COLOR_RGB2GRAY).mean())

    def difference(self, other: Appearance) -> float:
        return float(np.abs(self.thumbnails.astype(int) - other.thumbnails).mean())


Appearances = dict[str, Appearance]  # by condition


def check_appearance(name: str, appearance: Appearance, appearances: Appearances) -> None:
    """Raise unless a condition looks as it did before, and unlike the other conditions.

    Only appearances with the same exposure are compared.
    """
    differences = {
        other: appearance.difference(known)
        for other, known in list(appearances.items())  # other engines add to them
        if known.exposure == appearance.exposure
    }
    own = differences.pop(name, None)
    for other, difference in differences.items():
        if difference < (NO_CHANGE if own is None else own / 2):
            raise DepthcueError(
                f"The commands for {name} changed nothing: the image still looks like {other}.",
                f"Try them in the editor's console, and correct them in the plan. If {other} "
                "cannot be undone, restart the level and mark that condition as `permanent`.",
            )
    if own is not None and own > _MAX_DRIFT:
        raise DepthcueError(
            f"{name} no longer looks as it did earlier in this recording.",
            "Restart the level with the same graphics settings, stop any day and night "
            "cycle in it, and repeat the command. If the level itself has changed, as the "
            "built-in city may between releases, record into a new data set.",
        )
