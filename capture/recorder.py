"""Recording a plan: each engine takes passes from one queue, on a thread of its own."""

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
from .storing import Archive, Progress, Shard
from .unrealcv import Address


@dataclass(frozen=True)
class Summary:
    dataset: str
    level: str
    passes: int
    frames: int  # kept, by this run and by earlier ones
    splits: dict[str, int]
    left_out: int  # inside a wall, with nothing to see, or rejected
    recorded: int  # taken by this run
    retaken: int  # of those, taken again because picture and depth seemed to disagree
    rejected: int  # of those, left out because they still did
    seconds: float
    waived: list[str]  # what the plan's waived checks found


def record(
    plan: Plan, dataset: Location, engines: Sequence[Address] = (), report: Report = silent
) -> Summary:
    """Check the engines, then record what the data set lacks of the plan.

    `engines` are addresses such as "127.0.0.1:9000". Without any, the built-in city is used.
    """
    started, location = time.monotonic(), resolve(dataset)
    with open_rigs(plan, engines, report) as rigs:
        level = rigs[0].engine.level
        earlier = Progress(location, plan, level)
        conditions = conditions_of([each for each in earlier.passes if earlier.frames_left(each)])
        for rig in rigs if conditions else []:
            refuse_another_city(rig, earlier, location)
        switches = [ConditionSwitch(rig, earlier.looks) for rig in rigs]
        waived = [
            finding.detail
            for rig, switch in zip(rigs, switches, strict=True)
            for finding in (preflight(rig, switch, conditions) if conditions else [])
            if finding.outcome == "waived"
        ]
        for detail in waived:
            report(Status(f"A waived check failed. {detail}"))

        with write_dataset(location) as writer:
            progress = Progress(location, plan, level)  # again, now that nobody else can write
            archive = Archive(writer, progress)
            recording = _Recording(progress, archive, report)
            recording.run(rigs, switches)

    splits: dict[str, int] = {path.split: 0 for path in plan.paths}
    for each, table in archive.tables.items():
        splits[each.path.split] += int(table.kept().sum())
    frames = sum(splits.values())
    return Summary(
        dataset=location,
        level=level,
        passes=len(progress.passes),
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
    def __init__(self, progress: Progress, archive: Archive, report: Report) -> None:
        self._plan, self._archive, self._report = progress.plan, archive, report
        left = {each: progress.frames_left(each) for each in progress.passes}
        self._queue = deque(each for each in left if left[each])
        self._done_before = self._plan.frame_count - sum(left.values())
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self.recorded = self.retaken = self.rejected = 0
        archive.publish(each for each in left if not left[each])  # a kill may have come between

    def run(self, rigs: list[Rig], switches: list[ConditionSwitch]) -> None:
        """An engine that fails drops out. Its error is raised once the others have finished."""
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
                table = self._archive.begin(each, look=switch.begin(each))
                last = table.missing_shards()[-1]
                with rig.using(each.camera(self._plan.camera)):
                    for shard in self._fill_shards(rig, each, table):
                        writing.result()
                        writing = compressor.submit(self._store, shard, each, shard.number == last)
            writing.result()

    def _next_pass(self) -> Pass | None:
        with self._lock:
            return self._queue.popleft() if self._queue else None

    def _fill_shards(self, rig: Rig, each: Pass, table: Table) -> Iterator[Shard]:
        missing, lens = table.missing_shards(), each.camera(self._plan.camera).intrinsics
        previous: Shot | None = None
        for number in missing:
            rows = table.shard_rows(number)
            views = dict(zip(rows, each.views(self._plan.camera, rows), strict=True))
            if number - 1 not in missing:
                rig.arrive(views[rows[0]])
            if self._plan.instances:
                rig.register.refresh()
            shooting = ShardCapture(rig, lens, each.name, views, previous)
            for frames in shooting.take():
                self._count(frames, each)
            previous = shooting.shots.get(rows[-1])
            with self._lock:
                self.retaken += len(shooting.retaken)
                self.rejected += shooting.rejected
            shard = Shard(table, number, shooting.shots)
            if self._plan.instances:
                labels = rig.register.label(list(shard.shots.values()), lens)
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

    def _store(self, shard: Shard, each: Pass, is_last: bool) -> None:
        shard.write()
        if is_last:
            self._archive.publish([each])
