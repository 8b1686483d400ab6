"""How a condition looks from the start of the first path.

Looks are stored with the sequences, so every pass is held to the same ones, after a resume and
on any engine.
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

SAME = 0.75  # mean difference of two looks, in grey levels, below which nothing has changed
_DRIFT = 12.0  # and above which traffic and clouds no longer explain it
_THUMBNAIL = (5, 8)


@dataclass(frozen=True)
class Look:
    thumbnails: Array  # flat uint8, of the views ahead and behind
    exposure: float | None = None  # the bias that was found for it, in stops
    fog_density: float | None = None  # that was found to give its visibility

    @classmethod
    def of(
        cls, shots: Sequence[Shot], exposure: float | None = None, fog_density: float | None = None
    ) -> Look:
        small = [resize(shot.rgb, _THUMBNAIL) for shot in shots]
        return cls(np.concatenate(small).ravel(), exposure, fog_density)

    @classmethod
    def from_origin(cls, origin: Mapping[str, Any]) -> Look:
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

    def difference(self, other: Look) -> float:
        return float(np.abs(self.thumbnails.astype(int) - other.thumbnails).mean())


Looks = dict[str, Look]  # by condition


def check_look(name: str, look: Look, looks: Looks) -> None:
    """Hold a condition's look to those known at its exposure: like its own, and unlike others."""
    differences = {
        other: look.difference(known)
        for other, known in list(looks.items())  # other engines add to them
        if known.exposure == look.exposure
    }
    own = differences.pop(name, None)
    for other, difference in differences.items():
        if difference < (SAME if own is None else own / 2):
            raise DepthcueError(
                f"The commands for {name} changed nothing: the picture looks like {other}.",
                "Try them in the editor's console, and mend them in the plan. If that "
                "condition cannot be undone, restart the level and mark it `permanent`.",
            )
    if own is not None and own > _DRIFT:
        raise DepthcueError(
            f"{name} no longer looks as it did earlier in this recording.",
            "Restart the level with the same graphics settings, stop any day and night "
            "cycle in it, and repeat the command. If the level itself has changed, as the "
            "built-in city may between releases, record into a new data set.",
        )
