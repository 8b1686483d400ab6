"""The `Layout` class, which describes a folder structure to the shared importer."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....core.arrays import Array, Pose, Size
from ....core.files import natural_order
from ....core.geometry import Intrinsics
from ....core.images import read_header, read_rgb, read_whole_numbers
from ....core.video import Video
from ..cameras.parsing import read_camera
from ..depth_formats import DepthFormat
from ..sources import Source


@dataclass(frozen=True)
class FrameFiles:
    """One frame's files, by their role in the layout."""

    folder: Path  # the folder that the layout's patterns are relative to
    camera: str
    frame: str
    paths: Mapping[str, Path]
    tables: Mapping[str, Any] = field(default_factory=dict)  # the layout's tables, by file name
    title: str = ""  # the path of `folder`, starting with the imported folder's name
    video: Video | None = None  # set if its image is a frame of a video


@dataclass(frozen=True)
class RecordingKey:
    """Identifies a recording: frames with equal keys belong to the same one."""

    scene: str  # a final "#" is completed with a hash of the first image, to make it unique
    recording: str
    split: str | None = None
    condition: str | None = None


def recording_per_folder(files: FrameFiles) -> RecordingKey:
    """The key for an app or engine that writes each recording into its own folder."""
    return RecordingKey(f"{files.title}#", files.title)


def by_file(role: str, read: Callable[[Path], Array]) -> Callable[[FrameFiles], Source]:
    """Make a `Layout.image` or `Layout.depth` that calls `read` on the file with this role."""
    return lambda files: Source.file(files.paths[role], read)


_DEPTH_PNG, _RGB_FILE = by_file("depth", read_whole_numbers), by_file("image", read_rgb)


def camera_files(frames: list[FrameFiles], _: Size) -> list[Intrinsics | None]:
    """A `Layout.cameras` that reads each frame's file with the role "camera"."""
    return [read_camera(f.paths["camera"]) if "camera" in f.paths else None for f in frames]


def image_size(files: FrameFiles) -> Size:
    return read_header(files.paths["image"]).size


@dataclass(frozen=True)
class Layout:
    """Describes how a data set or app arranges its files. diode.py is a short example.

    Attributes:
        name: Its name in `depthcue dataset import`.
        title: Its name in messages.
        example: The path of a typical depth file, for messages.
        patterns: A regular expression for the end of each kind of file's path, by role. A frame
            needs an "image". Its "depth" is kept where every file whose role starts with "mask" is
            above 0. The groups `camera` and `frame` say which frame a file belongs to, and a file
            without them applies to its whole camera or folder.
        recording_key: Returns a frame's scene, recording and split.
        depth_format: What the depth values mean.
        ground_truth: Where the depth comes from, such as "laser".
        cameras: Returns the intrinsics of each frame of a recording, given its image size.
        poses: Returns the camera-to-world pose of each frame of a recording.
        depth: Says how to read a frame's depth.
        image: Says how to read a frame's image.
        size: Returns an image's (height, width). It is called once per camera and folder.
        tables: Readers for files that apply to the whole data set, by file name.
        regroup: Rearranges the matched files, if names alone do not pair them into frames.
        is_match: Confirms the layout from a depth file, if others use the same file names.
        is_radial: Overrides `depth_format.is_radial`, if that differs between recordings.
        farthest: The depth range in metres that a model should cover.
        note: A message to show with every import.
    """

    name: str
    title: str
    example: str
    patterns: Mapping[str, str]
    recording_key: Callable[[FrameFiles], RecordingKey]
    depth_format: DepthFormat
    ground_truth: str
    cameras: Callable[[list[FrameFiles], Size], Sequence[Intrinsics | None]] | None = None
    poses: Callable[[list[FrameFiles]], Sequence[Pose | None]] | None = None
    depth: Callable[[FrameFiles], Source] = _DEPTH_PNG
    image: Callable[[FrameFiles], Source] = _RGB_FILE
    size: Callable[[FrameFiles], Size] = image_size
    tables: Mapping[str, Callable[[Path], Any]] = field(default_factory=dict)
    regroup: Callable[[list[FrameFiles]], list[FrameFiles]] = list
    is_match: Callable[[Path], bool] | None = None
    is_radial: Callable[[FrameFiles], bool] | None = None
    farthest: float | None = None
    note: str | None = None

    def folders_in(self, files: Sequence[Path]) -> set[Path]:
        """Return the folders that hold depth in this layout, which is how it is recognised."""
        depth = re.compile(f"/(?:{self.patterns['depth']})$", re.IGNORECASE)
        examples = {path.parent: path for path in files if depth.search(path.as_posix())}
        return {k for k, path in examples.items() if self.is_match is None or self.is_match(path)}

    def frames(self, files: Sequence[Path]) -> list[FrameFiles]:
        """Group the files into frames, in order. Depth maps without an image are included."""
        found: dict[tuple[str, str, str], dict[str, Path]] = defaultdict(dict)
        names = sorted((path.as_posix(), path) for path in files)
        for role, pattern in self.patterns.items():
            ending = re.compile(f"/(?:{pattern})$", re.IGNORECASE)
            for name, path in names:
                if match := ending.search(name):
                    groups = match.groupdict("")
                    key = name[: match.start()], groups.get("camera", ""), groups.get("frame", "")
                    found[key][role] = path
        frames = [
            FrameFiles(
                Path(folder or "/"),
                camera,
                frame,
                found.get((folder, "", ""), {}) | found.get((folder, camera, ""), {}) | paths,
            )
            for (folder, camera, frame), paths in found.items()
            if "image" in paths or "depth" in paths
        ]
        frames.sort(key=lambda each: natural_order(f"{each.folder}/{each.camera}/{each.frame}"))
        return self.regroup(frames)
