"""Pictures of a data set's frames."""

from pathlib import Path

from ..core.arrays import Rgb
from ..core.errors import DepthcueError
from ..core.files import refuse_existing
from ..core.images import write_png
from ..core.progress import Report, Status, silent
from ..core.video import write_video
from ..cues.catalogue import cue_classes
from ..cues.storage import CueReader, default_variant
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets.store import Location
from ..evaluation.reports.pictures import (
    colour_cue,
    colour_depth,
    colour_scale_for,
    display_depth,
    image_grid,
)

_TILE_WIDTH = 416
_VIDEO_RATE = 10


def show_dataset(
    location: Location,
    out: Path,
    *,
    split: str | None = None,
    sequence: str | None = None,
    cues: str = "",
    count: int = 8,
    overwrite: bool = False,
    report: Report = silent,
) -> None:
    """A contact sheet of evenly spread frames; or, if `out` is an MP4, a video of one sequence."""
    if out.suffix.lower() not in (".png", ".mp4"):
        raise DepthcueError(
            f"{out} is neither a sheet nor a video.", "End its name in .png or .mp4."
        )
    refuse_existing(out, overwrite=overwrite)
    dataset = open_dataset(location)
    is_video = out.suffix.lower() == ".mp4"
    frames = _chosen(dataset, split, sequence, only_one=is_video)
    shown = [default_variant(dataset, kind) for kind in cue_classes(cues)]
    stored = CueReader(dataset, shown, frames)
    titles = ["image", "depth", *(cue.title for cue in shown)]
    scale = colour_scale_for(frames.evenly_spaced(count))

    def row(frame: Frame) -> list[Rgb]:
        size = frame.sequence.info.size
        maps = (cue.to_map(form, size) for cue, form in zip(shown, stored(frame), strict=True))
        return [
            frame.rgb,
            colour_depth(display_depth(frame), scale, _TILE_WIDTH),
            *map(colour_cue, maps),
        ]

    def video_picture(number: int) -> Rgb:
        report(Status("Drawing", number + 1, len(frames)))
        return scale.with_legend(image_grid(titles, [row(frames[number])], _TILE_WIDTH))

    if is_video:
        write_video(out, map(video_picture, range(len(frames))), _VIDEO_RATE)
        return
    rows = list(map(row, frames.evenly_spaced(count)))
    write_png(out, scale.with_legend(image_grid(titles, rows, _TILE_WIDTH)))


def _chosen(dataset: Dataset, split: str | None, name: str | None, only_one: bool) -> Frames:
    frames = dataset.frames(split)
    fitting = [each for each in frames.sequences if name in (None, each.info.name)]
    if not fitting:
        raise DepthcueError(
            f"There are no such frames in {dataset.location}.",
            "`depthcue dataset info` lists its sequences and splits.",
        )
    return Frames({each: frames.rows[each] for each in fitting[: 1 if only_one else None]})
