"""A data set's frames as files that other tools read."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Depth
from ..core.cluster import AUTOMATIC, Cluster, run_shards
from ..core.depth_files import write_depth_png, write_ply
from ..core.errors import DepthcueError
from ..core.files import fingerprint, owning, write_file
from ..core.images import write_png
from ..core.progress import Report, Status, silent
from ..core.settings import look_up
from .frames import Frame, Frames
from .store import Location, open_dataset

_MARKER = "export.json"
_FRAMES_A_TASK = 32


@dataclass(frozen=True)
class _Task:
    out: Path
    frames: list[Frame]


def export_dataset(
    location: Location,
    out: Path,
    form: str = "kitti",
    split: str | None = None,
    every: int = 1,
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
) -> int:
    """Write KITTI-style PNGs with a BTS list for each split, or point clouds. It resumes."""
    write = look_up({"kitti": _write_pngs, "ply": _write_clouds}, form, "format")
    dataset = open_dataset(location)
    frames = Frames({each: rows[::every] for each, rows in dataset.frames(split).rows.items()})
    blind = [each.info.name for each in frames.sequences if not each.info.intrinsics]
    if blind and write is _write_clouds:
        raise DepthcueError(
            f"Sequence {blind[0]} has no intrinsics, which a point cloud needs.",
            "Import it with its calibration, or export a --split without it.",
        )
    for place, count in Counter(map(_place, frames)).most_common(1):
        if count > 1:
            raise DepthcueError(
                f"{count} frames would be called {'/'.join(place)}.", "Rename their files."
            )
    tasks = [
        _Task(out.absolute(), [Frame(sequence, int(row)) for row in rows[i : i + _FRAMES_A_TASK]])
        for sequence, rows in frames.rows.items()
        for i in range(0, len(rows), _FRAMES_A_TASK)
    ]
    if not frames.is_metric:
        report(Status("Depth of unknown scale stays so: these files do not hold metres."))
    with owning(out, _MARKER, "an export"):
        _mark(out, {"dataset": dataset.location, "contents": fingerprint(dataset.catalogue)})
        run_shards(
            write, tasks, title="Exporting", frames=len(frames), cluster=cluster, report=report
        )
        for name in ([split] if split else dataset.splits) if write is _write_pngs else []:
            rows = dataset.frames(name).rows
            listed = Frames({each: np.intersect1d(rows[each], frames.rows[each]) for each in rows})
            write_file(out / f"{name}_files_with_gt.txt", "".join(map(_line, listed)))
    return len(frames)


def _mark(out: Path, identity: dict[str, str]) -> None:
    marker, content = out / _MARKER, json.dumps(identity).encode()
    if marker.exists() and marker.read_bytes() != content:
        raise DepthcueError(f"{out} holds another export.", "Choose another --out.")
    write_file(marker, content)


def _place(frame: Frame) -> tuple[str, str, str]:
    """A folder, a KITTI camera and a file's stem, from its id. BTS's lists take no spaces."""
    *folders, stem = (re.sub(r"[^\w.-]|^\.+", "_", part) for part in frame.id.split("/"))
    camera = folders.pop() if folders[-1:] in (["image_02"], ["image_03"]) else "image_02"
    return "_".join(folders) or "frames", camera, stem


def _names(frame: Frame) -> tuple[str, str]:
    folder, camera, stem = _place(frame)
    return (
        f"{folder}/{camera}/data/{stem}.png",
        f"{folder}/proj_depth/groundtruth/{camera}/{stem}.png",
    )


def _has_depth(frame: Frame) -> bool:
    return not any(start <= frame.row < stop for start, stop in frame.sequence.info.unmeasured)


def _line(frame: Frame) -> str:
    image, depth = _names(frame)
    # BTS needs a number here, and only uses it for KITTI. This is that data set's usual one.
    focal = frame.intrinsics.fx if frame.intrinsics else 715.0873
    return f"{image} {depth if _has_depth(frame) else None} {focal:.4f}\n"


def _in_png_range(frame: Frame) -> Depth:
    """Depth of unknown scale may have any magnitude, so it is stretched over the 16 bits."""
    depth = frame.depth
    if frame.sequence.info.is_metric:
        return depth
    return depth * (255 / (np.max(depth, where=np.isfinite(depth), initial=0) or 1))


def _write_pngs(task: _Task) -> int:
    for frame in task.frames:
        image, depth = _names(frame)
        if not (path := task.out / "raw" / image).exists():
            write_png(path, frame.rgb)
        if _has_depth(frame) and not (path := task.out / "depth" / depth).exists():
            write_depth_png(path, _in_png_range(frame))
    return len(task.frames)


def _write_clouds(task: _Task) -> int:
    for frame in task.frames:
        path = task.out / "clouds" / f"{'/'.join(_place(frame))}.ply"
        if frame.intrinsics and not path.exists():
            write_ply(path, frame.rgb, frame.depth, frame.intrinsics, frame.pose)
    return len(task.frames)
