"""Recording a plan: each engine takes passes from one queue, on a thread of its own."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from ..datasets.store import Location, resolve
from ..datasets.table import Table
from ..datasets.writer import write_dataset
from .checks.continuity import refuse_another_city
from .checks.preflight import Finding, preflight
from .checks.screening import check_picture_moved, is_usable
from .conditions import ConditionSwitch, Looks
from .instances import Register
from .planning.passes import Pass, list_passes
from .planning.plan import Condition, Plan
from .rig import Rig, Shot, open_rig
from .storing import Archive, Progress, Shard
from .unrealcv.connection import Address


@dataclass(frozen=True)
class Summary:
    dataset: str
    level: str
    passes: int
    frames: int  # kept, by this run and by earlier ones
    splits: dict[str, int]
    left_out: int  # inside a wall, or with nothing to see
    recorded: int  # taken by this run
    seconds: float
    waived: list[str]  # what the plan's waived checks found


def check(plan: Plan, engines: Sequence[Address] = (), report: Report = silent) -> list[Finding]:
    """Run the preflight on each engine, or on the built-in city, and store nothing."""
    looks: Looks = {}
    conditions = _conditions_of(list_passes(plan))
    with _open_rigs(plan, engines, report) as rigs:
        return [
            found
            for rig in rigs
            for found in preflight(rig, ConditionSwitch(rig, looks), conditions)
        ]


def record(
    plan: Plan, dataset: Location, engines: Sequence[Address] = (), report: Report = silent
) -> Summary:
    """Record what the data set lacks of the plan. Without engines, use the built-in city."""
    started, location = time.monotonic(), resolve(dataset)
    with _open_rigs(plan, engines, report) as rigs:
        level = rigs[0].level
        earlier = Progress(location, plan, level)
        conditions = _conditions_of([each for each in earlier.passes if earlier.frames_left(each)])
        for rig in rigs if conditions else []:
            refuse_another_city(rig, earlier, location)
        weathers = [ConditionSwitch(rig, earlier.looks) for rig in rigs]
        waived = [
            finding.detail
            for rig, weather in zip(rigs, weathers, strict=True)
            for finding in (preflight(rig, weather, conditions) if conditions else [])
            if finding.outcome == "waived"
        ]
        for detail in waived:
            report(Status(f"A waived check failed. {detail}"))

        with write_dataset(location) as writer:
            progress = Progress(location, plan, level)  # again, now that nobody else can write
            archive = Archive(writer, progress)
            recording = _Recording(progress, archive, report)
            recording.run(rigs, weathers)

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
        self.recorded = 0
        archive.publish(each for each in left if not left[each])  # a kill may have come between

    def run(self, rigs: list[Rig], weathers: list[ConditionSwitch]) -> None:
        """An engine that fails drops out. Its error is raised once the others have finished."""
        with ThreadPoolExecutor(len(rigs)) as threads:
            try:
                jobs = [threads.submit(self._work, *it) for it in zip(rigs, weathers, strict=True)]
                while wait(jobs, timeout=0.5).not_done:
                    pass  # on Windows, Ctrl-C does not end a wait without a timeout
            finally:
                self._stop.set()
        for job in jobs:
            job.result()

    def _work(self, rig: Rig, weather: ConditionSwitch) -> None:
        register = Register(rig.connection)
        # A shard is compressed while the next is filled, so two are in memory at most.
        with ThreadPoolExecutor(1) as compressor:
            writing: Future[None] = compressor.submit(lambda: None)
            while each := self._next_pass():
                table = self._archive.begin(each, look=weather.set(each.condition))
                last = table.missing_shards()[-1]
                with rig.using(each.camera(self._plan.camera)):
                    for shard in self._fill_shards(rig, register, each, table):
                        writing.result()
                        writing = compressor.submit(self._store, shard, each, shard.number == last)
            writing.result()

    def _next_pass(self) -> Pass | None:
        with self._lock:
            return self._queue.popleft() if self._queue else None

    def _fill_shards(
        self, rig: Rig, register: Register, each: Pass, table: Table
    ) -> Iterator[Shard]:
        missing = table.missing_shards()
        previous: Shot | None = None
        for number in missing:
            shard = Shard(table, number, register)
            views = each.views(self._plan.camera, shard.rows)
            if number - 1 not in missing:
                rig.arrive(views[0])
            if self._plan.instances:
                register.refresh()
            for row, shot in zip(shard.rows, rig.follow(views), strict=True):
                if is_usable(shot, self._plan.clearance):
                    if previous:
                        check_picture_moved(previous, shot)
                    shard.keep(row, shot)
                    previous = shot
                self._count_frame(each)
            yield shard

    def _count_frame(self, each: Pass) -> None:
        if self._stop.is_set():
            raise _Stopped
        with self._lock:
            self.recorded += 1
            done = self._done_before + self.recorded
            self._report(Status("Recording", done, self._plan.frame_count, detail=each.name))

    def _store(self, shard: Shard, each: Pass, is_last: bool) -> None:
        shard.write()
        if is_last:
            self._archive.publish([each])


def _conditions_of(passes: list[Pass]) -> list[Condition]:
    return list(dict.fromkeys(each.condition for each in passes))


@contextmanager
def _open_rigs(plan: Plan, engines: Sequence[Address], report: Report) -> Iterator[list[Rig]]:
    with ExitStack() as stack:
        if not engines:
            report(Status("Starting the built-in city"))
            from .city import CityServer  # here, since numba is slow to import

            engines = [stack.enter_context(CityServer()).address]
        rigs = [stack.enter_context(open_rig(address, plan)) for address in dict.fromkeys(engines)]
        if len({rig.level for rig in rigs}) > 1:
            levels = ", ".join(f"{rig.level} at {rig.connection.name}" for rig in rigs)
            raise DepthcueError(
                f"The engines run different levels: {levels}.", "Open the same level in each."
            )
        report(Status(f"Checking {rigs[0].level}"))
        yield rigs
