"""Camera positions in Unreal's axes, and the images that are captured from them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array, Depth, Pose, Rgb

CENTIMETRES = 100.0  # Unreal's units in a metre

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Viewpoint:
    """A camera's position and rotation, in metres and degrees.

    The axes are Unreal's left-handed ones: X forward, Y right, Z up.
    """

    position: Point
    pitch: float = 0.0  # positive looks up
    yaw: float = 0.0  # positive turns right
    roll: float = 0.0  # positive lowers the right side

    @property
    def axes(self) -> Array:
        """The camera's right, down and forward directions, as columns."""
        angles = np.radians([self.pitch, self.yaw, self.roll])
        (sp, sy, sr), (cp, cy, cr) = np.sin(angles), np.cos(angles)
        right = sr * sp * cy - cr * sy, sr * sp * sy + cr * cy, -sr * cp
        down = cr * sp * cy + sr * sy, cr * sp * sy - sr * cy, -cr * cp
        forward = cp * cy, cp * sy, sp
        return np.column_stack([right, down, forward])

    @property
    def pose(self) -> Pose:
        """Camera to world. Our world is Unreal's with Y reversed, which makes it right-handed."""
        pose = np.eye(4)
        pose[:3] = np.column_stack([self.axes, self.position]) * [[1], [-1], [1]]
        return pose

    def moved(self, *, ahead: float = 0, right: float = 0, up: float = 0) -> Viewpoint:
        """Step by so many metres. `ahead` and `right` are horizontal, whatever the pitch."""
        x, y, z = self.position
        sine, cosine = math.sin(math.radians(self.yaw)), math.cos(math.radians(self.yaw))
        x, y = x + ahead * cosine - right * sine, y + ahead * sine + right * cosine
        return replace(self, position=(x, y, z + up))

    def turned(self, *, pitch: float = 0, yaw: float = 0, roll: float = 0) -> Viewpoint:
        return Viewpoint(self.position, self.pitch + pitch, self.yaw + yaw, self.roll + roll)

    def is_close_to(self, other: Viewpoint) -> bool:
        """Whether two views are equal up to float32 rounding, however their angles are wrapped."""
        near = np.allclose(self.position, other.position, rtol=1e-6, atol=0.01)
        return near and np.allclose(self.axes, other.axes, atol=2e-3)


@dataclass(frozen=True)
class Shot:
    """What the camera captured in one engine tick, and the viewpoint that the engine reported."""

    view: Viewpoint
    rgb: Rgb
    depth: Depth
    mask: Rgb | None = None  # each object in its own colour, if the plan asks for instances
