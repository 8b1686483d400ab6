"""Exporting a data set's frames as PNG files or point clouds."""

import json
import math
import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Depth
from ..core.cluster import AUTOMATIC, Cluster, run_shards
from ..core.depth_files import PNG_UNITS, write_depth_png, write_ply
from ..core.errors import DepthcueError
from ..core.files import atomic_write, claim_folder, fingerprint, write_file
from ..core.images import write_png
from ..core.progress import Report, Status, silent
from ..core.settings import look_up
from .frames import Frame, Frames, SequenceInfo
from .store import Dataset, Location, open_dataset

MARKER, MANIFEST = "export.json", "frames.json"
_FRAMES_PER_TASK = 32
_READERS = 4
_UINT16_MAX = 65535
_MIN_LEVELS = 128  # PNG levels between 0 and the largest depth


@dataclass(frozen=True)
class _Task:
    out: Path
    frames: list[Frame]
    units: float  # per metre, in the PNGs


def export_dataset(
    location: Location,
    out: Path,
    form: str = "kitti",
    split: str | None = None,
    every: int = 1,
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
) -> int:
    """Export frames as files. An interrupted export resumes when it is run again.

    Args:
        location: The data set.
        out: The folder to write. It must be new, empty or an export of the same data set.
        form: "kitti" for PNGs in KITTI's layout with a BTS list per split, or "ply" for point
            clouds. The PNGs come with the exact depth and a manifest, from which `import_folder`
            restores the frames, cameras and splits.
        split: Export only this split.
        every: Export only every Nth frame of each sequence.
        cluster: Where to run the work.
        report: Receives the progress.

    Returns:
        The number of frames exported.
    """
    write = look_up({"kitti": _write_pngs, "ply": _write_clouds}, form, "format")
    dataset = open_dataset(location)
    frames = Frames({each: rows[::every] for each, rows in dataset.frames(split).rows.items()})
    uncalibrated = [each.info.name for each in frames.sequences if not each.info.intrinsics]
    if uncalibrated and write is _write_clouds:
        raise DepthcueError(
            f"Sequence {uncalibrated[0]} has no intrinsics, which a point cloud needs.",
            "Import it again with its intrinsics, or export a --split that does not include it.",
        )
    for place, count in Counter(map(_path_parts, frames)).most_common(1):
        if count > 1:
            raise DepthcueError(
                f"{count} frames would all be exported as {'/'.join(place)}.",
                "Give their source files different names, and import them again.",
            )
    if not frames.is_metric:
        report(
            Status(
                "This data set's depth has an unknown scale, so the exported files are not in "
                "metres."
            )
        )
    with claim_folder(out, MARKER, "an export"):
        units = _write_marker(out, dataset)
        if write is _write_pngs and frames.is_metric:
            report(Status(f"The PNGs under depth/ hold {units:g} units per metre."))
        tasks = [
            _Task(out.absolute(), [Frame(each, int(row)) for row in batch], units)
            for each, rows in frames.rows.items()
            for batch in batched(rows, _FRAMES_PER_TASK, strict=False)
        ]
        run_shards(
            write, tasks, title="Exporting", frames=len(frames), cluster=cluster, report=report
        )
        if write is _write_pngs:
            for name in [split] if split else dataset.splits:
                rows = dataset.frames(name).rows
                listed = Frames({k: np.intersect1d(rows[k], frames.rows[k]) for k in rows})
                write_file(out / f"{name}_files_with_gt.txt", "".join(map(_bts_line, listed)))
            write_file(out / MANIFEST, json.dumps(_manifest(dataset, out, units)))
    return len(frames)


def _write_marker(out: Path, dataset: Dataset) -> float:
    """Record which data set this folder is for. Returns the PNGs' units per metre."""
    identity: dict[str, object] = {
        "dataset": dataset.location,
        "contents": fingerprint(dataset.catalogue),
    }
    if (units := _png_units(dataset.frames())) != PNG_UNITS:
        identity["units_per_metre"] = units
    marker, content = out / MARKER, json.dumps(identity).encode()
    if marker.exists() and marker.read_bytes() != content:
        raise DepthcueError(
            f"{out} holds the export of another data set, or of an earlier state of this one.",
            "Pass a new or empty folder to --out.",
        )
    write_file(marker, content)
    return units


def _png_units(frames: Frames) -> float:
    """Use KITTI's 256 per metre, or a power of ten if that would clip or flatten the depth."""
    metric = frames.group_by(lambda info: info.is_metric and bool(info.depth_type)).get(True)
    if not metric or all(_is_as_stored(each.info, PNG_UNITS) for each in metric.sequences):
        return PNG_UNITS
    with ThreadPoolExecutor(_READERS) as readers:
        farthest = max(readers.map(lambda frame: _max_depth(frame.depth), metric, buffersize=64))
    if not farthest or _MIN_LEVELS <= farthest * PNG_UNITS <= _UINT16_MAX:
        return PNG_UNITS
    return 10.0 ** math.floor(math.log10(_UINT16_MAX / farthest))


def _max_depth(depth: Depth) -> float:
    return float(np.max(depth, where=np.isfinite(depth), initial=0))


def _is_as_stored(info: SequenceInfo, units: float) -> bool:
    return info.depth_type == "uint16" and info.depth_units == units and info.is_metric


def _manifest(dataset: Dataset, out: Path, units: float) -> dict[str, Any]:
    """Describe every frame in the folder, including those that earlier exports wrote."""
    records = {k: v for k, v in dataset.catalogue["splits"].items() if "rows" in v}
    splits_of = defaultdict(list)
    for name in records:
        for frame in dataset.frames(name):
            splits_of[frame].append(name)
    sequences = []
    for sequence, rows in dataset.frames().rows.items():
        written = [f for f in Frames({sequence: rows}) if (out / "raw" / _names(f)[0]).exists()]
        entry: dict[str, Any] = {"info": asdict(sequence.info)}
        entry |= {"moments": sequence.timeline.length} if sequence.timeline else {}
        frames = [_entry(frame, out) | {"splits": splits_of[frame]} for frame in written]
        sequences += [entry | {"frames": frames}] * bool(frames)
    splits = {k: {"source": v["source"], "expected": v["expected"]} for k, v in records.items()}
    return {"units_per_metre": units, "splits": splits, "sequences": sequences}


def _entry(frame: Frame, out: Path) -> dict[str, Any]:
    image, depth = _names(frame)
    entry: dict[str, Any] = {"id": frame.id, "image": f"raw/{image}", "depth": None}
    if _has_depth(frame):
        entry["depth"] = f"depth/{depth}"
        if (out / _exact_name(frame)).exists():
            entry["exact"] = _exact_name(frame)
    if (pose := frame.pose) is not None:
        entry["pose"] = pose.tolist()
    if timeline := frame.sequence.timeline:
        entry["moment"] = int(timeline.moments[frame.row])
    return entry


def _path_parts(frame: Frame) -> tuple[str, str, str]:
    """Turn a frame's id into a folder, a KITTI camera and a file stem, none with spaces."""
    *folders, stem = (re.sub(r"[^\w.-]|^\.+", "_", part) for part in frame.id.split("/"))
    camera = folders.pop() if folders[-1:] in (["image_02"], ["image_03"]) else "image_02"
    return "_".join(folders) or "frames", camera, stem


def _names(frame: Frame) -> tuple[str, str]:
    folder, camera, stem = _path_parts(frame)
    return (
        f"{folder}/{camera}/data/{stem}.png",
        f"{folder}/proj_depth/groundtruth/{camera}/{stem}.png",
    )


def _exact_name(frame: Frame) -> str:
    suffix = "npy" if frame.sequence.info.depth_type == "float32" else "png"
    return f"exact/{'/'.join(_path_parts(frame))}.{suffix}"


def _has_depth(frame: Frame) -> bool:
    return not any(start <= frame.row < stop for start, stop in frame.sequence.info.unmeasured)


def _bts_line(frame: Frame) -> str:
    image, depth = _names(frame)
    # BTS's lists need a focal length, but use it only for KITTI. The fallback is KITTI's usual one.
    focal = frame.intrinsics.fx if frame.intrinsics else 715.0873
    return f"{image} {depth if _has_depth(frame) else None} {focal:.4f}\n"


def _write_pngs(task: _Task) -> int:
    for frame in task.frames:
        image, depth = _names(frame)
        if _has_depth(frame):
            _write_depth(frame, task.out / "depth" / depth, task)
        # written last, to mark the frame as done
        if not (path := task.out / "raw" / image).exists():
            write_png(path, frame.rgb)
    return len(task.frames)


def _write_depth(frame: Frame, path: Path, task: _Task) -> None:
    """Write the depth PNG, and also the exact values if the PNG cannot hold them."""
    info, exact = frame.sequence.info, task.out / _exact_name(frame)
    stored = frame.sequence.table.read("depth", frame.row)
    depth = info.to_metres(stored)
    if not exact.exists() and (not _is_as_stored(info, task.units) or np.isinf(depth).any()):
        if exact.suffix == ".png":
            write_png(exact, stored)
        else:
            with atomic_write(exact, keep_suffix=True) as scratch:
                np.save(scratch, stored)
    if not path.exists():
        # Depth of unknown scale may have any magnitude, so it is stretched over the 16 bits.
        units = task.units if info.is_metric else 255 * PNG_UNITS / (_max_depth(depth) or 1)
        write_depth_png(path, depth, units)


def _write_clouds(task: _Task) -> int:
    for frame in task.frames:
        path = task.out / "clouds" / f"{'/'.join(_path_parts(frame))}.ply"
        if frame.intrinsics and not path.exists():
            write_ply(path, frame.rgb, frame.depth, frame.intrinsics, frame.pose)
    return len(task.frames)
