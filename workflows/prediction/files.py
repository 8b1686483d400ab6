"""One image's results on disk: its depth, a record of what that means, and a point cloud."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Depth, Rgb
from ...core.colours import percentile_range
from ...core.depth_files import PNG_UNITS, read_depth_file, write_ply
from ...core.errors import DepthcueError
from ...core.files import atomic_write, write_json
from ...core.geometry import Intrinsics
from ...core.images import write_png
from ...core.text import read_text

_LARGEST = 65535
_FEWEST_LEVELS = 128
_MOST_CLIPPED = 0.005  # of the pixels: those that blend the sky with the horizon


@dataclass(frozen=True)
class PredictionRecord:
    """The record that is saved beside each depth file."""

    image: str
    image_version: list[int]  # its file's size and time of change
    depth: str
    picture: str
    is_metric: bool  # otherwise depth is relative, and in no unit
    units_per_metre: float
    median: float
    usual_range: list[float]  # from the 1st to the 99th percentile, without the sky
    focal: float | None  # in pixels
    focal_source: str


@dataclass(frozen=True)
class ResultFiles:
    depth: Path
    record: Path  # written last, as the sign that the others are whole
    cloud: Path | None
    picture: Path

    @classmethod
    def named(cls, stem: Path, npy: bool, cloud: bool, video: Path | None) -> ResultFiles:
        def path(suffix: str) -> Path:
            return stem.with_name(stem.name + suffix)

        depth = path(".depth.npy" if npy else ".depth.png")
        picture = video or path(".colour.png")
        return cls(depth, path(".depth.json"), path(".ply") if cloud else None, picture)

    @property
    def paths(self) -> list[Path]:
        """With depth in either format, as a record can give the unit of only one."""
        depths = (self.depth.with_suffix(suffix) for suffix in (".png", ".npy"))
        return [*depths, self.record, self.picture, *filter(None, [self.cloud])]

    def write_depth(self, depth: Depth, at_limit: Array, asked_units: float | None) -> float:
        """Gives the file's units per metre."""
        if self.depth.suffix == ".npy":
            with atomic_write(self.depth, keep_suffix=True) as scratch:
                np.save(scratch, depth)
            return 1
        units = asked_units or _units_for(depth, at_limit)
        values = np.rint(depth * np.float32(units))
        # In a unit that was asked for, as for ROS or Open3D, 0 means no measurement.
        values = values * (~at_limit & (values <= _LARGEST)) if asked_units else values
        write_png(self.depth, values.clip(max=_LARGEST).astype(np.uint16))
        return units

    def write_cloud(self, rgb: Rgb, depth: Depth, at_limit: Array, focal: float | None) -> None:
        if not self.cloud:
            return
        if focal is None:
            raise DepthcueError("A point cloud needs the focal length.", "Give --focal or --fov.")
        camera = Intrinsics(focal, focal, (depth.shape[1] - 1) / 2, (depth.shape[0] - 1) / 2)
        write_ply(self.cloud, rgb, np.where(at_limit, 0, depth), camera)

    def write_record(self, record: PredictionRecord) -> None:
        """It names the files beside it without their folder, which may be moved."""
        write_json(
            self.record, asdict(record) | {"depth": self.depth.name, "picture": self.picture.name}
        )

    def read_record(self) -> PredictionRecord | None:
        if not self.record.exists():
            return None
        paths = {"depth": str(self.depth), "picture": str(self.picture)}
        return PredictionRecord(**json.loads(read_text(self.record)) | paths)

    def read_depth(self, record: PredictionRecord) -> Depth:
        return np.divide(read_depth_file(self.depth), record.units_per_metre, dtype=np.float32)


def summary(depth: Depth, at_limit: Array) -> tuple[float, list[float]]:
    """The median, and the usual range of all but the sky."""
    some, is_sky = depth[::4, ::4], at_limit[::4, ::4]
    median = float(np.median(some))
    return median, list(percentile_range(some[~is_sky]) or [median, median])


def _units_for(depth: Depth, at_limit: Array) -> float:
    """KITTI's, unless it would cut the scene off or flatten it. Then a power of ten."""
    farthest = float(depth.max())
    clipped = np.mean((depth > _LARGEST / PNG_UNITS) & ~at_limit)
    is_far = clipped > _MOST_CLIPPED or depth.min() > _LARGEST / PNG_UNITS
    if is_far or farthest * PNG_UNITS < _FEWEST_LEVELS:
        return 10.0 ** math.floor(math.log10(_LARGEST / farthest))
    return PNG_UNITS
