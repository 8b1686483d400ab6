"""A camera in Unreal's terms: centimetres and degrees; X forward, Y right, Z up."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Size
from ...core.geometry import Intrinsics
from .jit import Vector

CENTIMETRES = 100.0  # in a metre. Inside the city, lengths are metres along Unreal's axes.


def axes(rotation: Vector | Array) -> Array:
    """The matrix whose columns are forward, right and up, for (..., 3) of pitch, yaw and roll."""
    pitch, yaw, roll = np.moveaxis(np.radians(rotation), -1, 0)
    turned: Array = _turn(0, 1, yaw) @ _turn(0, 2, pitch) @ _turn(2, 1, roll)
    return turned


def _turn(axis: int, towards: int, angle: Array) -> Array:
    matrix = np.tile(np.eye(3), (*angle.shape, 1, 1))
    matrix[..., axis, axis] = matrix[..., towards, towards] = np.cos(angle)
    matrix[..., towards, axis], matrix[..., axis, towards] = np.sin(angle), -np.sin(angle)
    return matrix


@dataclass(frozen=True)
class View:
    """A camera: its location in centimetres, its rotation and `fov` in degrees, and its size."""

    location: Vector = (0.0, 0.0, 170.0)
    rotation: Vector = (0.0, 0.0, 0.0)  # pitch, yaw, roll
    size: Size = (480, 640)  # height, width
    fov: float = 90.0  # horizontal

    @property
    def eye(self) -> Array:
        """The location in metres."""
        return np.divide(self.location, CENTIMETRES)

    def rays(self) -> Array:
        """The 3 x 3 matrix from (column, row, 1) to that pixel's ray, scaled to a depth of 1 m."""
        intrinsics = Intrinsics.from_fov(self.size, self.fov)
        to_camera = [
            [0, 0, 1],
            [1 / intrinsics.fx, 0, -intrinsics.cx / intrinsics.fx],
            [0, -1 / intrinsics.fy, intrinsics.cy / intrinsics.fy],
        ]
        rays: Array = axes(self.rotation) @ to_camera
        return rays

    def pixel_rays(self) -> Array:
        """Every pixel's ray, height x width x 3."""
        rows, columns = np.indices(self.size)
        rays: Array = np.dstack([columns, rows, np.ones(self.size)]) @ self.rays().T
        return rays
