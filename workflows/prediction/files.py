"""The output files for one image: its depth map, a JSON record and an optional point cloud."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, Depth, Rgb
from ...core.colours import percentile_range
from ...core.depth_files import PNG_UNITS, read_depth_file, write_ply
from ...core.errors import DepthcueError
from ...core.files import atomic_write, write_json
from ...core.geometry import Intrinsics
from ...core.images import write_png
from ...core.text import read_text

_UINT16_MAX = 65535
_FEWEST_LEVELS = 128
_MOST_CLIPPED = 0.005  # the share of pixels that may be clipped, such as those at the horizon


@dataclass(frozen=True)
class PredictionRecord:
    """The metadata that is saved as `NAME.depth.json` beside each depth file."""

    image: str
    image_version: list[int]  # the image file's size and modification time
    depth: str
    picture: str
    is_metric: bool  # otherwise depth is relative and has no unit
    units_per_metre: float
    median: float
    usual_range: list[float]  # from the 1st to the 99th percentile, without the sky
    focal: float | None  # in pixels
    focal_source: str
    from_size: dict[str, Any] | None = None  # the fields of `Scale`, with --metres-from-size


@dataclass(frozen=True)
class ResultFiles:
    """The paths of one image's output files."""

    depth: Path
    record: Path  # written last, so that it marks the other files as complete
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
        """All files of this image. Both depth formats are listed, because they share one record."""
        depths = (self.depth.with_suffix(suffix) for suffix in (".png", ".npy"))
        return [*depths, self.record, self.picture, *filter(None, [self.cloud])]

    def write_depth(self, depth: Depth, at_limit: Array, depth_scale: float | None) -> float:
        """Write an H x W depth map, and return the file's units per metre.

        `at_limit` masks the pixels at the end of the model's range, such as sky. Without
        `depth_scale`, the unit of a PNG file is chosen to fit the depth range.
        """
        if self.depth.suffix == ".npy":
            with atomic_write(self.depth, keep_suffix=True) as scratch:
                np.save(scratch, depth)
            return 1
        units = depth_scale or _units_for(depth, at_limit)
        values = np.rint(depth * np.float32(units))
        # With an explicit scale, out-of-range pixels become 0, which ROS and Open3D read as
        # missing.
        values = values * (~at_limit & (values <= _UINT16_MAX)) if depth_scale else values
        write_png(self.depth, values.clip(max=_UINT16_MAX).astype(np.uint16))
        return units

    def write_cloud(self, rgb: Rgb, depth: Depth, at_limit: Array, focal: float | None) -> None:
        """Save a point cloud, if one was asked for, without the pixels that are `at_limit`."""
        if not self.cloud:
            return
        if focal is None:
            raise DepthcueError(
                "A point cloud needs the camera's focal length, which is unknown for this image.",
                "Pass --focal or --fov, or leave out --cloud.",
            )
        camera = Intrinsics(focal, focal, (depth.shape[1] - 1) / 2, (depth.shape[0] - 1) / 2)
        write_ply(self.cloud, rgb, np.where(at_limit, 0, depth), camera)

    def write_record(self, record: PredictionRecord) -> None:
        """Write the record with relative file names, so that the folder can be moved."""
        write_json(
            self.record, asdict(record) | {"depth": self.depth.name, "picture": self.picture.name}
        )

    def read_record(self) -> PredictionRecord | None:
        if not self.record.exists():
            return None
        paths = {"depth": str(self.depth), "picture": str(self.picture)}
        return PredictionRecord(**json.loads(read_text(self.record)) | paths)

    def read_depth(self, record: PredictionRecord) -> Depth:
        """Read the saved map back as H x W, in metres or in the model's relative unit."""
        return np.divide(read_depth_file(self.depth), record.units_per_metre, dtype=np.float32)


def summary(depth: Depth, at_limit: Array) -> tuple[float, list[float]]:
    """Return the median depth, and the 1st and 99th percentiles without the sky."""
    sampled, is_sky = depth[::4, ::4], at_limit[::4, ::4]
    median = float(np.median(sampled))
    return median, list(percentile_range(sampled[~is_sky]) or [median, median])


def _units_for(depth: Depth, at_limit: Array) -> float:
    """Use KITTI's 256 units per metre, or a power of ten if 256 would clip or flatten the map."""
    farthest = float(depth.max())
    clipped = np.mean((depth > _UINT16_MAX / PNG_UNITS) & ~at_limit)
    is_far = clipped > _MOST_CLIPPED or depth.min() > _UINT16_MAX / PNG_UNITS
    if is_far or farthest * PNG_UNITS < _FEWEST_LEVELS:
        return 10.0 ** math.floor(math.log10(_UINT16_MAX / farthest))
    return PNG_UNITS
