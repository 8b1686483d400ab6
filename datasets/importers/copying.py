"""Copying image and depth files into the store. Each importer only has to find them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..core.arrays import Array
from ..core.cluster import Cluster, run_shards
from ..core.errors import DepthcueError
from ..core.images import read_rgb, read_uint16
from ..core.progress import Report
from .frames import SequenceInfo
from .table import Table
from .writer import DatasetWriter


@dataclass(frozen=True)
class FrameFiles:
    id: str
    rgb: Path
    depth: Path | None


@dataclass(frozen=True)
class SequenceFiles:
    info: SequenceInfo
    frames: list[FrameFiles]

    @property
    def rows_with_depth(self) -> list[int]:
        return [row for row, frame in enumerate(self.frames) if frame.depth]


@dataclass(frozen=True)
class _Shard:
    table: Table
    number: int
    frames: list[FrameFiles]


def copy_sequences(
    writer: DatasetWriter, sequences: list[SequenceFiles], cluster: Cluster, report: Report
) -> None:
    """Write whichever shards the store lacks. Publishing them is left to the caller."""
    shards = []
    for sequence in sequences:
        table = writer.add_sequence(sequence.info, [frame.id for frame in sequence.frames])
        for number in table.missing_shards():
            frames = [sequence.frames[row] for row in table.shard_rows(number)]
            shards.append(_Shard(table, number, frames))
    count = sum(len(shard.frames) for shard in shards)
    run_shards(_copy_shard, shards, title="Importing", frames=count, cluster=cluster, report=report)


def _copy_shard(shard: _Shard) -> int:
    data = shard.table.empty_shard(shard.number)
    for slot, frame in enumerate(shard.frames):
        _read_into(data["rgb"][slot], read_rgb, frame.rgb)
        if frame.depth:
            _read_into(data["depth"][slot], read_uint16, frame.depth)
    shard.table.write_shard(shard.number, data)
    return len(shard.frames)


def _read_into(target: Array, read: Callable[[Path], Array], path: Path) -> None:
    image = read(path)
    if image.shape != target.shape:
        raise DepthcueError(
            f"{path} is {image.shape[1]}x{image.shape[0]}, "
            f"but its sequence's first image is {target.shape[1]}x{target.shape[0]}.",
            "Import images and depth at their original size, neither cropped nor resized.",
        )
    target[:] = image
