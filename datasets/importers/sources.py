"""What an importer hands over: where each frame's arrays can be read."""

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
    """An array that any worker can read."""

    name: str
    read: Callable[[], Array]
    files: tuple[Path, ...] = ()  # that it is read from

    @classmethod
    def file(cls, path: Path, read: Callable[..., Array], *arguments: Any) -> Source:
        return cls(str(path), partial(read, path, *arguments), (path,))

    @classmethod
    def frame(cls, video: Video, number: int) -> Source:
        """Only for the process that opened the video."""
        return cls(f"frame {number} of {video.path}", partial(video.frame, number), (video.path,))

    @property
    def suffix(self) -> str:
        return self.name.rpartition(".")[2].lower()


@dataclass(frozen=True)
class FrameSources:
    id: str
    rgb: Source
    depth: Source | None
    pose: Pose | None = None


def numbered_frames(
    name: Callable[[int], str], images: Mapping[int, Path], depths: Mapping[int, Source]
) -> list[FrameSources]:
    """In order, each with the depth of its number if there is one."""
    return [
        FrameSources(name(n), Source.file(images[n], read_rgb), depths.get(n))
        for n in sorted(images)
    ]


def depth_pngs(files: Mapping[int, Path]) -> dict[int, Source]:
    return {number: Source.file(path, read_whole_numbers) for number, path in files.items()}


@dataclass(frozen=True)
class SequenceSources:
    outline: SequenceInfo
    frames: list[FrameSources]
    split: str | None = None  # where the layout settles it

    @property
    def info(self) -> SequenceInfo:
        """The outline, with what the frames add to it."""
        lacking = [row for row, frame in enumerate(self.frames) if not frame.depth]
        # A JPEG copy of a sequence has the same ids as its PNG original.
        origin = self.outline.origin | {"files": fingerprint([f.rgb.suffix for f in self.frames])}
        return replace(self.outline, unmeasured=to_spans(lacking), origin=origin)

    @property
    def ids(self) -> list[str]:
        return [frame.id for frame in self.frames]


@dataclass(frozen=True)
class Found:
    sequences: list[SequenceSources]
    unpaired_depth: int = 0  # maps that have no image
    notes: list[str] = field(default_factory=list)
    usual_test_scenes: Set[str] = frozenset()
    official: Mapping[str, tuple[str, int]] = field(default_factory=dict)  # split: name, frames
    needs_validation: bool = False  # hold it out of the training scenes, where the layout has none
    timelines: Mapping[str, Timeline] = field(default_factory=dict)  # of scenes in blocks
    splits: Mapping[str, Split] = field(default_factory=dict)  # if the importer has chosen the rows


def require_pairs(
    what: str, images: int, maps: int, pairs: int, roots: tuple[Path, Path], fixes: tuple[str, str]
) -> None:
    """Without a pair, say which half is missing. `roots` and `fixes` are for images, then depth."""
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
