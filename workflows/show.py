"""Contact sheets and videos of a data set, for `depthcue dataset show`."""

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
    """Draw frames beside their depth and cues.

    Args:
        location: The data set.
        out: A .png for a contact sheet of evenly spaced frames, or an .mp4 for a video of one
            sequence.
        split: Draw only the frames of this split.
        sequence: Draw only this sequence. A video shows the first one by default.
        cues: The letters of the extracted cues to draw, such as "RF".
        count: The number of rows in a contact sheet.
        overwrite: Whether `out` may be replaced.
        report: Receives the progress.
    """
    if out.suffix.lower() not in (".png", ".mp4"):
        raise DepthcueError(
            f"{out} is neither a PNG nor an MP4 file.",
            "End its name in .png for a contact sheet, or in .mp4 for a video.",
        )
    refuse_existing(out, overwrite=overwrite)
    dataset = open_dataset(location)
    is_video = out.suffix.lower() == ".mp4"
    frames = _select_frames(dataset, split, sequence, only_one=is_video)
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


def _select_frames(dataset: Dataset, split: str | None, name: str | None, only_one: bool) -> Frames:
    frames = dataset.frames(split)
    matching = [each for each in frames.sequences if name in (None, each.info.name)]
    if not matching:
        named = {"sequence": name, "split": split}
        asked = " and ".join(f"the {k} {v!r}" for k, v in named.items() if v) or "any sequence"
        raise DepthcueError(
            f"{dataset.location} has no frames in {asked}.",
            "Run `depthcue dataset info` to list its sequences and splits.",
        )
    return Frames({each: frames.rows[each] for each in matching[: 1 if only_one else None]})
