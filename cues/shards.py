"""The task that a worker runs: extracting the missing cues of one shard."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.cluster import task_device
from ..core.errors import DepthcueError
from ..core.memory import release_freed_memory
from ..datasets.frames import Frame, Sequence
from ..datasets.table import Table
from .base import Cue, CueArrays, CueInput
from .objects.found_classes import note_classes
from .segmentation import Segmentation

_FRAMES_AT_ONCE = 16  # frames per call of `encode_many`


@dataclass(frozen=True)
class Target:
    """A cue to compute, the table to write it to, and the table of its source cue."""

    stage: Cue
    table: Table
    source: Table | None


@dataclass(frozen=True)
class Shard:
    """One shard of a sequence. `kept` masks the rows that contain frames."""

    sequence: Sequence
    number: int
    kept: Array
    targets: list[Target]
    device: str | None


def extract_shard(shard: Shard) -> int:
    """Extract a shard's cues, and return its number of frames. I/O runs on a separate thread."""
    rows = shard.sequence.table.shard_rows(shard.number)
    slots = np.flatnonzero(shard.kept)
    frames = [Frame(shard.sequence, rows[slot]) for slot in slots]
    computed: dict[str, list[CueArrays]] = {}
    with ThreadPoolExecutor(1) as disk:
        images = [disk.submit(_read_rgb, frame) for frame in frames]
        writes = []
        for target in shard.targets:
            stage = target.stage.on(task_device(shard.device))
            results = computed[stage.identity] = []
            sources = computed.get(stage.source.identity) if stage.source else None
            for start in range(0, len(frames), _FRAMES_AT_ONCE):
                subjects = [
                    CueInput(
                        images[k].result(),
                        frames[k],
                        sources[k] if sources else _source(target, frames[k]),
                    )
                    for k in range(len(frames))[start : start + _FRAMES_AT_ONCE]
                ]
                results += _encode(stage, subjects)
                if stage.runs_network:
                    release_freed_memory()
            data = target.table.empty_shard(shard.number)
            for slot, frame, stored in zip(slots, frames, results, strict=True):
                _check_shapes(stage, frame, stored, target.table)
                for name, values in stored.items():
                    data[name][slot] = values
            # First, so that every finished shard has its class list.
            if isinstance(stage, Segmentation):
                note_classes(target.table, shard.number, [each["names"] for each in results])
            writes.append(disk.submit(target.table.write_shard, shard.number, data, shard.kept))
        for write in writes:
            write.result()
    return len(frames)


def _read_rgb(frame: Frame) -> Array:
    try:
        return frame.rgb
    except DepthcueError as error:
        raise DepthcueError(f"Frame {frame.id}: {error.problem}", error.fix) from None


def _source(target: Target, frame: Frame) -> CueArrays:
    return target.source.read_row(frame.row) if target.source else {}


def _encode(stage: Cue, subjects: list[CueInput]) -> list[CueArrays]:
    """Encode a batch. On failure, retry frame by frame, to save memory and find the bad frame."""
    try:
        return stage.encode_many(subjects)
    except DepthcueError:
        raise
    except Exception as error:  # a user's own cue may raise anything
        if len(subjects) > 1:
            return [_encode(stage, [subject])[0] for subject in subjects]
        frame = subjects[0].frame
        raise DepthcueError(
            f"Cue {stage.letter} fails on frame {frame and frame.id}: {error!r}",
            "Fix the cue and run the command again. Finished shards are kept.",
        ) from error


def _check_shapes(stage: Cue, frame: Frame, stored: CueArrays, table: Table) -> None:
    found = {name: (np.asarray(each).dtype.name, np.shape(each)) for name, each in stored.items()}
    wanted = {name: (column.dtype, column.shape) for name, column in table.columns.items()}
    if found != wanted:
        raise DepthcueError(
            f"Cue {stage.letter} returned {found} for frame {frame.id}, but {wanted} for a black "
            "image.",
            "The shapes and types that `encode` returns may depend only on the image's size.",
        )
