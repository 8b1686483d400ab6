"""Reading the `transforms.json` of nerfstudio and Instant NGP."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ....core.errors import DepthcueError
from ....core.files import natural_order
from ....core.geometry import Intrinsics
from ....core.images import IMAGE_SUFFIXES, read_header
from ....core.text import read_text
from ..folders.names import absolute_path, split_named
from ..folders.pairing import Pairs
from .intrinsics import CameraSpec
from .parsing import intrinsics_from_numbers, pose_from_matrix
from .reprojection import OPENGL
from .search import Cameras

_MILLIMETRES = 1000  # per metre, which is nerfstudio's default for depth
_SHRUNK = re.compile(r"(images|depths|masks)_(2|4|8|16)")
_PINHOLES = {"OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"}


@dataclass
class Transforms:
    """The pairs, cameras, masks and splits that a folder's transforms files give."""

    pairs: Pairs = field(default_factory=lambda: Pairs({}))
    cameras: Cameras = field(default_factory=Cameras)
    masks: dict[Path, tuple[Path, ...]] = field(default_factory=dict)
    splits: dict[Path, str] = field(default_factory=dict)  # by image, as in transforms_test.json
    # units per metre -> the file that states them
    units: dict[float, Path] = field(default_factory=dict)

    def is_shrunk_copy(self, path: Path) -> bool:
        """Whether this is one of nerfstudio's downscaled copies, in a folder such as `images_2`."""
        is_listed = path in self.pairs.depth_of
        return bool(self.pairs.depth_of and not is_listed and _SHRUNK.fullmatch(path.parent.name))


def read_transforms(files: Sequence[Path]) -> Transforms:
    """Read every `transforms*.json` among these files."""
    found = Transforms()
    for path in sorted(p for p in files if p.name.lower().startswith("transforms")):
        if path.suffix.lower() != ".json":
            continue
        try:
            data = json.loads(read_text(path))
            shared = {key: value for key, value in data.items() if key != "frames"}
            # Instant NGP lists them in no order.
            for frame in sorted(data["frames"], key=lambda each: natural_order(each["file_path"])):
                _add_frame(found, shared | frame, path)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DepthcueError(
                f"{path} cannot be read as nerfstudio's transforms.json: {cause}.",
                "Correct it, or move it away to import the frames without it.",
            ) from None
    return found


def _add_frame(found: Transforms, frame: Mapping[str, Any], path: Path) -> None:
    def existing_file(key: str) -> Path | None:
        if not frame.get(key):
            return None
        file = absolute_path(path.parent / frame[key].replace("\\", "/"))
        forms = (file.with_name(file.name + suffix) for suffix in ("", *IMAGE_SUFFIXES))
        if (existing := next(filter(Path.is_file, forms), None)) is None:
            found.pairs.missing.append(file)
        return existing

    if not frame["file_path"] or not (image := existing_file("file_path")):
        return
    found.pairs.depth_of[image] = depth = existing_file("depth_file_path") or existing_file(
        "depth_path"
    )
    if depth and depth.suffix.lower() == ".png":
        metres = frame.get("integer_depth_scale") or frame.get("depth_unit_scale_factor")
        found.units[1 / metres if metres else _MILLIMETRES] = path
    if mask := existing_file("mask_path"):
        found.masks[image] = (mask,)
    if split := split_named(path.stem.lower().removeprefix("transforms")):
        found.splits[image] = split
    if (pose := pose_from_matrix(np.array(frame.get("transform_matrix", []), float))) is not None:
        found.cameras.poses[image] = pose @ OPENGL
    if frame.get("camera_model", "PINHOLE") not in _PINHOLES:
        found.cameras.notes.append(
            f"The intrinsics in {path} are left out, because they are not for a pinhole camera."
        )
    elif "fl_x" in frame or "camera_angle_x" in frame:
        is_sized = "w" in frame and "h" in frame
        size = (int(frame["h"]), int(frame["w"])) if is_sized else read_header(image).size
        fx = (
            frame.get("fl_x") or Intrinsics.from_fov(size, math.degrees(frame["camera_angle_x"])).fx
        )
        centre = frame.get("cx", (size[1] - 1) / 2), frame.get("cy", (size[0] - 1) / 2)
        camera = intrinsics_from_numbers(
            [float(each) for each in (fx, frame.get("fl_y", fx), *centre)]
        )
        if camera is None or min(size) < 1:
            raise ValueError("its focal length or size is not positive")
        found.cameras.intrinsics[image] = CameraSpec(camera, path, size if is_sized else None)
