"""Reading frames from their files into a data set's shards."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.cluster import Cluster, run_shards
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.progress import Report, Status
from ..table import Table
from ..writer import POSE, DatasetWriter, shard_size
from .sources import FrameSources, SequenceSources, Source


@dataclass(frozen=True)
class _Shard:
    table: Table
    number: int
    frames: list[FrameSources]


def copy_frames(
    writer: DatasetWriter, sequences: list[SequenceSources], cluster: Cluster, report: Report
) -> None:
    """Write the shards that are missing, and refuse stored frames whose files have changed."""
    missing, to_compare, restamped, published = [], [], [], writer.published
    for done, sequence in enumerate(sequences, start=1):
        has_poses = any(each.pose is not None for each in sequence.frames)
        parts = [*batched(sequence.frames, shard_size(sequence.base_info.size), strict=False)]
        stamps = [*map(_stamp, parts)]
        columns = {"pose": POSE} if has_poses else {}
        table = writer.add_sequence(sequence.info, sequence.ids, columns, stamps)
        unwritten, before = set(table.missing_shards()), writer.stamps_of(table)
        for number in range(table.shards):
            shard = _Shard(table, number, [sequence.frames[k] for k in table.shard_rows(number)])
            is_modified = before[number : number + 1] != stamps[number : number + 1]
            if number in unwritten or (is_modified and sequence.base_info.name not in published):
                missing.append(shard)
            elif is_modified:
                to_compare.append(shard)
        restamped += [(table, stamps)] * (before != stamps)
        if len(sequences) > 100:
            report(Status("Preparing", done, len(sequences), "sequences"))
    run = partial(run_shards, cluster=cluster, report=report)
    # Files that were moved or touched may still hold the same frames, so compare their pixels.
    run(
        _compare_shard, to_compare, title="Comparing", frames=sum(len(e.frames) for e in to_compare)
    )
    run(_copy_shard, missing, title="Importing", frames=sum(len(e.frames) for e in missing))
    for table, stamps in restamped:
        writer.update_stamps(table, stamps)


def _stamp(frames: Iterable[FrameSources]) -> str:
    """Hash the files' inodes, sizes and times, and the poses, to detect changes cheaply."""
    states_and_poses: list[object] = []
    for frame in frames:
        states = map(Path.stat, (*frame.rgb.files, *(frame.depth.files if frame.depth else ())))
        states_and_poses += [
            (each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in states
        ]
        states_and_poses.append(None if frame.pose is None else frame.pose.tobytes().hex())
    return fingerprint(states_and_poses)


def _copy_shard(shard: _Shard) -> int:
    shard.table.write_shard(shard.number, _read_shard(shard))
    return len(shard.frames)


def _compare_shard(shard: _Shard) -> int:
    data = _read_shard(shard)
    for slot, row in enumerate(shard.table.shard_rows(shard.number)):
        for column, stored in shard.table.read_row(row).items():
            if stored.tobytes() != data[column][slot].tobytes():
                raise DepthcueError(
                    f"The data set already has a frame {shard.frames[slot].id}, "
                    f"and its {column} has changed since it was imported.",
                    "Import the changed files into a new data set.",
                )
    return len(shard.frames)


def _read_shard(shard: _Shard) -> dict[str, Array]:
    data = shard.table.empty_shard(shard.number)
    for slot, frame in enumerate(shard.frames):
        _read_into(data["rgb"][slot], frame.rgb)
        if frame.depth:
            _read_into(data["depth"][slot], frame.depth)
        if frame.pose is not None:
            data["pose"][slot] = frame.pose
    return data


def _read_into(target: Array, source: Source) -> None:
    values = source.read()
    if values.shape != target.shape:
        raise DepthcueError(
            f"{source.name} is {values.shape[1]}x{values.shape[0]}, "
            f"but its images are {target.shape[1]}x{target.shape[0]}.",
            "Import images and depth at their original size, neither cropped nor resized.",
        )
    with np.errstate(all="ignore"):
        target[:] = values
    if not np.can_cast(values.dtype, target.dtype):
        rounding = 1e-6 if values.dtype == np.float64 and target.dtype == np.float32 else 0
        if not np.allclose(target, values, rtol=rounding, atol=1e-30, equal_nan=True):
            raise DepthcueError(
                f"{source.name} holds {values.dtype} from {np.nanmin(values)} to "
                f"{np.nanmax(values)}, which does not fit its sequence's {target.dtype}.",
                "Save all depth maps of a folder in one type: uint16 or float32.",
            )
