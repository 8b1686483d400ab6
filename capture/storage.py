"""Storing passes as sequences, and checking that a resumed data set has the same plan."""

import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.arrays import Array, Depth
from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..datasets.frames import SKY, Sequence, SequenceInfo
from ..datasets.instances import instance_columns
from ..datasets.splitting.splits import Split
from ..datasets.store import open_sequence, sequence_names
from ..datasets.table import Table
from ..datasets.writer import POSE, DatasetWriter
from .conditions import Appearance, Appearances
from .planning.commands import have_ranges
from .planning.passes import Pass, list_passes
from .planning.plan import Plan
from .shots import Shot

DEPTH_UNITS = 256


class CaptureState:
    """Reads which passes of a plan a data set already has for a level. It writes nothing.

    It raises an error if the data set was started with a different plan.
    """

    def __init__(self, location: str, plan: Plan, level: str) -> None:
        self.plan, self.level = plan, level
        self.passes = list_passes(plan)
        self._prefix = re.sub(r"[^\w-]", "_", level).lstrip("_-") + "."
        planned = {self.name(each): each for each in self.passes}
        self.begun: dict[Pass, Sequence] = {}
        self.appearances: Appearances = {}
        for sequence in _sequences_starting_with(self._prefix, location):
            each, origin = planned.get(sequence.info.name), sequence.info.origin
            expected = self.origin(each or self.passes[0])
            changed = [key for key in expected if origin.get(key) != expected[key]]
            if each is None or changed:
                named = [key for key in changed if each or key not in ("commands", "visibility")]
                raise DepthcueError(
                    f"{location} was started with another plan: its "
                    f"{' and '.join(named) or 'passes'} differ.",
                    "Record into a new data set, or go back to the original plan.",
                )
            self.begun[each] = sequence
            self.appearances[each.condition.name] = Appearance.from_origin(origin)

    def name(self, each: Pass) -> str:
        return self._prefix + each.name

    def origin(self, each: Pass) -> dict[str, Any]:
        """The settings that determine a pass's frames, which are stored with its sequence.

        Only its own condition's commands are included, so unrecorded conditions may still be
        edited.
        """
        plan = self.plan.model_dump(mode="json")
        settings = ["camera", "yaws", "seed", "every_condition", "instances", "clearance"]
        return {
            **{key: plan[key] for key in settings},
            "paths": fingerprint(plan["paths"]),
            "conditions": [condition.name for condition in self.plan.conditions],
            "commands": list(each.condition.commands),
            **({"visibility": each.condition.visibility} if each.condition.visibility else {}),
        }

    def frames_left(self, each: Pass) -> int:
        if each not in self.begun:
            return each.path.steps
        table = self.begun[each].table
        return sum(len(table.shard_rows(shard)) for shard in table.missing_shards())


class PassWriter:
    """Adds passes to a data set. Any engine's thread may use it."""

    def __init__(self, writer: DatasetWriter, state: CaptureState) -> None:
        self._writer, self._state = writer, state
        self._lock = threading.Lock()
        self.tables = {each: sequence.table for each, sequence in state.begun.items()}

    def begin(self, each: Pass, appearance: Appearance) -> Table:
        """Return a pass's table, creating its sequence if this is the first time."""
        if each not in self.tables:
            state, name = self._state, self._state.name(each)
            drawn = {"drawn": each.commands()} if have_ranges(each.condition.commands) else {}
            info = SequenceInfo(
                name,
                scene=f"{state.level}/{each.path.name}",
                size=state.plan.camera.size,
                source="capture",
                intrinsics=each.camera(state.plan.camera).intrinsics,
                depth_units=DEPTH_UNITS,
                farthest=(SKY + 1) / DEPTH_UNITS,
                condition=each.condition.name,
                origin={**state.origin(each), **appearance.to_origin(), **drawn},
            )
            frame_ids = [f"{name}/{row:06d}" for row in range(each.path.steps)]
            extra = instance_columns(info.size) if state.plan.instances else {}
            self.tables[each] = self._writer.add_sequence(info, frame_ids, {"pose": POSE, **extra})
        return self.tables[each]

    def publish(self, finished: Iterable[Pass]) -> None:
        """Publish finished passes. The splits list all passes, so readers know what is missing."""
        splits: dict[str, dict[str, range]] = {}
        for each in sorted(self._state.passes, key=lambda each: each.name):
            members = splits.setdefault(each.path.split, {})
            members[self._state.name(each)] = range(each.path.steps)
        with self._lock:
            names = [self._state.name(each) for each in finished]
            self._writer.publish(names, {split: Split(rows) for split, rows in splits.items()})


@dataclass
class ShardBuffer:
    """The captured frames of one shard, by row. Rows that were left out are stored as zeros."""

    table: Table
    number: int
    shots: dict[int, Shot]
    labels: dict[int, tuple[Array, Array]] = field(default_factory=dict)  # instances and objects

    def write(self) -> None:
        rows, data = self.table.shard_rows(self.number), self.table.empty_shard(self.number)
        kept = np.isin(rows, list(self.shots))
        while self.shots:  # free each shot once it is copied
            row, shot = self.shots.popitem()
            slot = row - rows.start
            data["rgb"][slot], data["pose"][slot] = shot.rgb, shot.view.pose
            data["depth"][slot] = stored_depth(shot.depth)
            if self.labels:
                data["instances"][slot], data["objects"][slot] = self.labels.pop(row)
        try:
            self.table.write_shard(self.number, data, kept)
        except OSError as error:
            raise DepthcueError(
                f"Frames could not be written to {self.table.location}: {error}.",
                "Free some disk space, then run the same command again to resume.",
            ) from None


def stored_depth(depth: Depth) -> Array:
    """Convert metres to whole steps of 1 / `DEPTH_UNITS` m, with `SKY` for anything beyond."""
    return np.rint(depth * DEPTH_UNITS).clip(0, SKY)


def _sequences_starting_with(prefix: str, location: str) -> list[Sequence]:
    names = [name for name in sequence_names(location) if name.startswith(prefix)]
    return [sequence for name in names if (sequence := open_sequence(location, name))]
