"""Recording a plan. Each engine has its own thread, which takes passes from a shared queue."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from ..core.progress import Report, Status, silent
from ..datasets.store import Location, resolve
from ..datasets.table import Table
from ..datasets.writer import write_dataset
from .checks.continuity import refuse_another_city
from .checks.preflight import preflight
from .conditions import ConditionSwitch
from .planning.passes import Pass, conditions_of
from .planning.plan import Plan
from .rig import Rig, open_rigs
from .shard_capture import ShardCapture
from .shots import Shot
from .storage import CaptureState, PassWriter, ShardBuffer
from .unrealcv import Address


@dataclass(frozen=True)
class Summary:
    """The result of `record`. All counts other than `passes` are of frames."""

    dataset: str
    level: str
    passes: int
    frames: int  # stored, by this run and by earlier ones
    splits: dict[str, int]
    left_out: int  # inside a wall, with nothing to see, or rejected
    recorded: int  # taken by this run
    retaken: int  # of those, taken again because image and depth seemed to disagree
    rejected: int  # of those, left out because they still did
    seconds: float
    waived: list[str]  # the failures of the checks that the plan waives


def record(
    plan: Plan, dataset: Location, engines: Sequence[Address] = (), report: Report = silent
) -> Summary:
    """Check the engines, then record the parts of the plan that the data set does not have yet.

    Args:
        plan: What to record.
        dataset: The data set to create or resume.
        engines: Addresses such as "127.0.0.1:9000". Without any, the built-in city is used.
        report: Receives the progress.
    """
    started, location = time.monotonic(), resolve(dataset)
    with open_rigs(plan, engines, report) as rigs:
        level = rigs[0].engine.level
        earlier = CaptureState(location, plan, level)
        conditions = conditions_of([each for each in earlier.passes if earlier.frames_left(each)])
        for rig in rigs if conditions else []:
            refuse_another_city(rig, earlier, location)
        switches = [ConditionSwitch(rig, earlier.appearances) for rig in rigs]
        waived = [
            finding.detail
            for rig, switch in zip(rigs, switches, strict=True)
            for finding in (preflight(rig, switch, conditions) if conditions else [])
            if finding.outcome == "waived"
        ]
        for detail in waived:
            report(Status(f"A waived check failed. {detail}"))

        with write_dataset(location) as writer:
            state = CaptureState(location, plan, level)  # again, now that we hold the lock
            passes_writer = PassWriter(writer, state)
            recording = _Recording(state, passes_writer, report)
            recording.run(rigs, switches)

    splits: dict[str, int] = {path.split: 0 for path in plan.paths}
    for each, table in passes_writer.tables.items():
        splits[each.path.split] += int(table.kept().sum())
    frames = sum(splits.values())
    return Summary(
        dataset=location,
        level=level,
        passes=len(state.passes),
        frames=frames,
        splits=splits,
        left_out=plan.frame_count - frames,
        recorded=recording.recorded,
        retaken=recording.retaken,
        rejected=recording.rejected,
        seconds=time.monotonic() - started,
        waived=waived,
    )


class _Stopped(Exception):
    """Ends an engine's thread after Ctrl-C."""


class _Recording:
    def __init__(self, state: CaptureState, passes_writer: PassWriter, report: Report) -> None:
        self._plan, self._writer, self._report = state.plan, passes_writer, report
        left = {each: state.frames_left(each) for each in state.passes}
        self._queue = deque(each for each in left if left[each])
        self._done_before = self._plan.frame_count - sum(left.values())
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self.recorded = self.retaken = self.rejected = 0
        passes_writer.publish(
            each for each in left if not left[each]
        )  # in case an earlier run was killed first

    def run(self, rigs: list[Rig], switches: list[ConditionSwitch]) -> None:
        """Record all passes. If an engine fails, the others finish before its error is raised."""
        with ThreadPoolExecutor(len(rigs)) as threads:
            try:
                jobs = [threads.submit(self._work, *it) for it in zip(rigs, switches, strict=True)]
                while wait(jobs, timeout=0.5).not_done:
                    pass  # on Windows, Ctrl-C does not end a wait without a timeout
            finally:
                self._stop.set()
        for job in jobs:
            job.result()

    def _work(self, rig: Rig, switch: ConditionSwitch) -> None:
        # A shard is compressed while the next is filled, so two are in memory at most.
        with ThreadPoolExecutor(1) as compressor:
            writing: Future[None] = compressor.submit(lambda: None)
            while each := self._next_pass():
                table = self._writer.begin(each, appearance=switch.begin(each))
                last = table.missing_shards()[-1]
                with rig.using_camera(each.camera(self._plan.camera)):
                    for shard in self._fill_shards(rig, each, table):
                        writing.result()
                        writing = compressor.submit(self._store, shard, each, shard.number == last)
            writing.result()

    def _next_pass(self) -> Pass | None:
        with self._lock:
            return self._queue.popleft() if self._queue else None

    def _fill_shards(self, rig: Rig, each: Pass, table: Table) -> Iterator[ShardBuffer]:
        missing, intrinsics = table.missing_shards(), each.camera(self._plan.camera).intrinsics
        previous: Shot | None = None
        for number in missing:
            rows = table.shard_rows(number)
            views = dict(zip(rows, each.views(self._plan.camera, rows), strict=True))
            if number - 1 not in missing:
                rig.jump_to(views[rows[0]])
            if self._plan.instances:
                rig.registry.refresh()
            capture = ShardCapture(rig, intrinsics, each.name, views, previous)
            for frames in capture.take():
                self._count(frames, each)
            previous = capture.shots.get(rows[-1])
            with self._lock:
                self.retaken += len(capture.retaken)
                self.rejected += capture.rejected
            shard = ShardBuffer(table, number, capture.shots)
            if self._plan.instances:
                labels = rig.registry.label(list(shard.shots.values()), intrinsics)
                shard.labels = dict(zip(shard.shots, labels, strict=True))
            yield shard

    def _count(self, frames: int, each: Pass) -> None:
        if self._stop.is_set():
            raise _Stopped
        if not frames:
            return
        with self._lock:
            self.recorded += frames
            done = self._done_before + self.recorded
            self._report(Status("Recording", done, self._plan.frame_count, detail=each.name))

    def _store(self, shard: ShardBuffer, each: Pass, is_last: bool) -> None:
        shard.write()
        if is_last:
            self._writer.publish([each])
