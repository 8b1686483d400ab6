"""What an importer returns: where each frame's image and depth can be read from."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...core.arrays import Array, Pose
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.images import read_rgb, read_whole_numbers
from ...core.video import Video
from ..frames import SequenceInfo
from ..spans import to_spans
from ..splitting.splits import Split
from ..splitting.timelines import Timeline


@dataclass(frozen=True)
class Source:
    """A picklable function that reads one array, with a name for error messages."""

    name: str
    read: Callable[[], Array]
    files: tuple[Path, ...] = ()  # the files that it reads

    @classmethod
    def file(cls, path: Path, read: Callable[..., Array], *arguments: Any) -> Source:
        """The array that `read(path, *arguments)` returns."""
        return cls(str(path), partial(read, path, *arguments), (path,))

    @classmethod
    def frame(cls, video: Video, number: int) -> Source:
        """One frame of a video. It can be read only in the process that opened the video."""
        return cls(f"frame {number} of {video.path}", partial(video.frame, number), (video.path,))

    @property
    def suffix(self) -> str:
        return self.name.rpartition(".")[2].lower()


@dataclass(frozen=True)
class FrameSources:
    """One frame to import. Its depth reads in the stored units, at the image's size."""

    id: str
    rgb: Source
    depth: Source | None
    pose: Pose | None = None


def numbered_frames(
    name: Callable[[int], str], images: Mapping[int, Path], depths: Mapping[int, Source]
) -> list[FrameSources]:
    """Pair images and depth by frame number, in order. `name` gives each number's id."""
    return [
        FrameSources(name(n), Source.file(images[n], read_rgb), depths.get(n))
        for n in sorted(images)
    ]


def depth_pngs(files: Mapping[int, Path]) -> dict[int, Source]:
    return {number: Source.file(path, read_whole_numbers) for number, path in files.items()}


@dataclass(frozen=True)
class SequenceSources:
    """One sequence to import."""

    base_info: SequenceInfo
    frames: list[FrameSources]
    split: str | None = None  # set if the layout determines it

    @property
    def info(self) -> SequenceInfo:
        """The complete metadata: `base_info`, and what follows from the frames."""
        without_depth = [row for row, frame in enumerate(self.frames) if not frame.depth]
        # A JPEG copy of a sequence has the same ids as its PNG original.
        origin = self.base_info.origin | {"files": fingerprint([f.rgb.suffix for f in self.frames])}
        return replace(self.base_info, unmeasured=to_spans(without_depth), origin=origin)

    @property
    def ids(self) -> list[str]:
        return [frame.id for frame in self.frames]


@dataclass(frozen=True)
class ImportPlan:
    """Everything that an importer found, ready for `run_import`."""

    sequences: list[SequenceSources]
    unpaired_depth: int = 0  # the number of depth maps without an image
    notes: list[str] = field(default_factory=list)
    usual_test_scenes: Set[str] = frozenset()  # the scenes that papers test on
    # by split: the name and length of the official list
    official: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    needs_validation: bool = False  # whether to hold out validation frames if the layout has none
    # for scenes that are split into blocks
    timelines: Mapping[str, Timeline] = field(default_factory=dict)
    # set if the importer chose the rows itself
    splits: Mapping[str, Split] = field(default_factory=dict)


def require_pairs(
    what: str, images: int, maps: int, pairs: int, roots: tuple[Path, Path], fixes: tuple[str, str]
) -> None:
    """Raise an error that says what is missing, if no image has a depth map.

    Args:
        what: The kind of images, such as "KITTI".
        images: How many images were found.
        maps: How many depth maps were found.
        pairs: How many images have a depth map.
        roots: The folders that were searched for images and for depth.
        fixes: The advice if there are no images, and if there is no depth.
    """
    if not images:
        others = f", though there are {maps} depth maps" if maps else ""
        raise DepthcueError(f"There are no {what} images under {roots[0]}{others}.", fixes[0])
    if not pairs:
        raise DepthcueError(
            f"Found images, but none of the {maps} depth maps under {roots[1]} belongs to one."
            if maps
            else f"Found images, but no depth maps under {roots[1]}.",
            fixes[1],
        )
