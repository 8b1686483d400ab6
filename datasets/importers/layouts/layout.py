"""How a layout is described."""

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
from ..cameras.text import read_camera
from ..depth_forms import DepthForm
from ..sources import Source


@dataclass(frozen=True)
class Files:
    """One frame's files, by their role in the layout."""

    home: Path  # the folder in which the layout's patterns begin
    camera: str
    frame: str
    paths: Mapping[str, Path]
    tables: Mapping[str, Any] = field(default_factory=dict)  # those of the layout that were found
    title: str = ""  # the path of `home`, from the imported folder's name on
    video: Video | None = None  # if its image is a frame of one


@dataclass(frozen=True)
class Where:
    """The frames that share this are one recording."""

    scene: str  # if it ends in "#", a mark of its first image follows, as for a user's folder
    recording: str
    split: str | None = None
    condition: str | None = None


def own_recording(files: Files) -> Where:
    """For an app or an engine that writes each recording into a folder of its own."""
    return Where(f"{files.title}#", files.title)


def by_file(role: str, read: Callable[[Path], Array]) -> Callable[[Files], Source]:
    return lambda files: Source.file(files.paths[role], read)


_DEPTH_PNG, _PICTURE = by_file("depth", read_whole_numbers), by_file("image", read_rgb)


def camera_files(frames: list[Files], _: Size) -> list[Intrinsics | None]:
    """For a layout in which each frame has a file in the role "camera"."""
    return [read_camera(f.paths["camera"]) if "camera" in f.paths else None for f in frames]


def image_size(files: Files) -> Size:
    return read_header(files.paths["image"]).size


@dataclass(frozen=True)
class Layout:
    """`patterns` match the ends of paths, by role. Their groups `camera` and `frame` say which
    frame a file is for; one without them is for all frames of its camera or of its folder.

    A frame needs an "image". Its "depth" counts where all files whose role begins with "mask" are
    above 0. The functions that take a list get the frames of one recording, in order.
    """

    name: str
    title: str
    example: str  # of a depth file's path, for messages
    patterns: Mapping[str, str]
    where: Callable[[Files], Where]
    form: DepthForm
    ground_truth: str
    cameras: Callable[[list[Files], Size], Sequence[Intrinsics | None]] | None = None
    poses: Callable[[list[Files]], Sequence[Pose | None]] | None = None
    depth: Callable[[Files], Source] = _DEPTH_PNG
    image: Callable[[Files], Source] = _PICTURE
    size: Callable[[Files], Size] = image_size  # asked once for each camera of a folder
    tables: Mapping[str, Callable[[Path], Any]] = field(default_factory=dict)  # readers, by name
    regroup: Callable[[list[Files]], list[Files]] = list  # where names alone do not make frames
    confirm: Callable[[Path], bool] | None = None  # where others name their depth files alike
    is_radial: Callable[[Files], bool] | None = None  # where that differs between recordings
    farthest: float | None = None  # metres
    note: str | None = None

    def folders_in(self, files: Sequence[Path]) -> set[Path]:
        """Those that hold its depth, by which the layout is recognised."""
        depth = re.compile(f"/(?:{self.patterns['depth']})$", re.IGNORECASE)
        examples = {path.parent: path for path in files if depth.search(path.as_posix())}
        return {k for k, path in examples.items() if self.confirm is None or self.confirm(path)}

    def frames(self, files: Sequence[Path]) -> list[Files]:
        """In order. Depth that has no image is among them."""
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
            Files(
                Path(home or "/"),
                camera,
                frame,
                found.get((home, "", ""), {}) | found.get((home, camera, ""), {}) | paths,
            )
            for (home, camera, frame), paths in found.items()
            if "image" in paths or "depth" in paths
        ]
        frames.sort(key=lambda each: natural_order(f"{each.home}/{each.camera}/{each.frame}"))
        return self.regroup(frames)
