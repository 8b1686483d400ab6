"""Running one task per shard, in this process or on dask.distributed."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2

from .errors import DepthcueError
from .memory import keep_freed_memory
from .progress import Report, Status

if TYPE_CHECKING:
    from distributed import Client, WorkerPlugin


_SMALL_JOB_FRAMES = 100  # a job this small finishes before a cluster would have started
_WORKER_BYTES = 3 * 2**30  # enough for the segmenter, or for one run of a small experiment
_MAX_FAILURES = 10
_CONNECT_SECONDS = 5
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_has_own_gpu = threading.Event()  # set on a local worker that sees only its own GPU


@dataclass(frozen=True)
class Cluster:
    """Where tasks run. By default, the number of local workers is chosen to suit the job.

    Attributes:
        scheduler: The HOST:PORT of a running dask scheduler, to use instead of local workers.
        workers: The number of local worker processes. With 1, tasks run in this process.
        device: The PyTorch device for networks. By default, the best one available.
    """

    scheduler: str | None = None
    workers: int | None = None
    device: str | None = None


AUTOMATIC = Cluster()


def run_shards[Task](
    work: Callable[[Task], int],
    tasks: Sequence[Task],
    *,
    title: str,
    frames: int,
    cluster: Cluster,
    report: Report,
    runs_networks: bool = False,
    unit: str = "frames",
) -> None:
    """Call `work` on every task, in parallel where that pays, and report progress.

    A task that raises `DepthcueError` does not stop the others. Its error is raised at the end.

    Args:
        work: Does one task and returns how many frames it handled. It must be safe to repeat.
        tasks: The arguments of `work`, usually one per shard. They must be picklable.
        title: The label of the progress bar.
        frames: The total that the return values of `work` add up to.
        cluster: Where to run the tasks.
        report: Receives the progress.
        runs_networks: Whether to start one local worker per GPU, and give each its own.
        unit: What `frames` counts, for the progress bar.
    """
    if not tasks:
        return
    is_small = (unit == "frames" and frames <= _SMALL_JOB_FRAMES) or len(tasks) == 1
    in_process = not cluster.scheduler and (
        cluster.workers == 1 or (is_small and not cluster.workers)
    )
    done, failures = 0, []
    report(Status(title, done, frames, unit))
    outcomes = (
        (_attempt(work, task) for task in tasks)
        if in_process
        else _on_workers(work, tasks, cluster, runs_networks, report)
    )
    with closing(outcomes):
        for outcome in outcomes:
            if isinstance(outcome, int):
                done += outcome
                report(Status(title, done, frames, unit))
            else:
                failures.append(outcome)
                if len(failures) == _MAX_FAILURES:
                    break
    if failures:
        problems = sorted({failure.problem for failure in failures})
        raise DepthcueError("\n".join(problems), failures[0].fix)


def task_device(name: str | None) -> str | None:
    """Translate `Cluster.device` into the device name to use inside a task.

    A local worker sees only its own GPU, so "cuda:1" in the parent process is "cuda" there.
    """
    return "cuda" if _has_own_gpu.is_set() and (name or "cuda").startswith("cuda") else name


def _attempt[Task](work: Callable[[Task], int], task: Task) -> int | DepthcueError:
    try:
        return work(task)
    except DepthcueError as error:
        return error


def _attempt_on_worker[Task](work: Callable[[Task], int], task: Task) -> int | DepthcueError:
    # Unlike the other libraries, OpenCV ignores the variable and takes every core.
    cv2.setNumThreads(int(os.environ.get("OMP_NUM_THREADS", "1")))
    keep_freed_memory()
    return _attempt(work, task)


def _on_workers[Task](
    work: Callable[[Task], int],
    tasks: Sequence[Task],
    cluster: Cluster,
    runs_networks: bool,
    report: Report,
) -> Generator[int | DepthcueError]:
    from distributed import KilledWorker, as_completed
    from distributed.comm.core import CommClosedError

    gpus = _gpus_for(cluster.device) if runs_networks and not cluster.scheduler else []
    with (
        _connect(cluster.scheduler, report)
        if cluster.scheduler
        else _start(min(cluster.workers or len(gpus) or _workers_that_fit(), len(tasks)), gpus)
    ) as client:
        futures = client.map(_attempt_on_worker, [work] * len(tasks), tasks, pure=False)
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except KilledWorker:
                yield DepthcueError(
                    "The workers died repeatedly on one shard, most likely because they ran out "
                    "of memory.",
                    "Run the command again with fewer --workers. Finished shards are kept.",
                )
            except CancelledError, CommClosedError:
                raise DepthcueError(
                    f"The dask scheduler at {cluster.scheduler or 'this machine'} has stopped, or "
                    "the connection to it was lost.",
                    "Run the same command again to resume. Finished shards are kept.",
                ) from None


@contextmanager
def _connect(address: str, report: Report) -> Iterator[Client]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise DepthcueError(
            f"No dask scheduler answers at {address}.",
            "Start one with `dask scheduler`, check its HOST:PORT, or leave out --scheduler.",
        ) from None
    with _client_errors_muted(), client:
        if not client.nthreads():
            report(Status(f"Waiting for workers to join (`dask worker --nthreads 1 {address}`)."))
        yield client


@contextmanager
def _client_errors_muted() -> Iterator[None]:
    """Hide the tracebacks that dask logs for a lost scheduler, which we report in one line."""

    def is_no_error(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR

    (logger := logging.getLogger("distributed.client")).addFilter(is_no_error)
    try:
        yield
    finally:
        logger.removeFilter(is_no_error)


def _workers_that_fit() -> int:
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return int(max(1, min(CPU_COUNT, MEMORY_LIMIT // _WORKER_BYTES)))


@contextmanager
def _start(workers: int, gpus: list[str]) -> Iterator[Client]:
    import dask.config
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    threads = dict.fromkeys(_THREAD_VARIABLES, max(1, CPU_COUNT // workers))
    with ExitStack() as stack:
        stack.enter_context(_restoring_thread_variables())
        stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": threads}))
        with _sigint_blocked():
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # there are no results to spill, so pausing a worker frees nothing
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(local)
        client = stack.enter_context(Client(local, set_as_default=False))
        if gpus:
            client.register_plugin(_one_gpu_each(gpus))
        yield client


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Block Ctrl-C, so that the workers started here inherit that and print no tracebacks.

    The parent process still gets Ctrl-C afterwards, and stops them. Windows cannot block signals.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _restoring_thread_variables() -> Iterator[None]:
    """Dask sets its workers' variables in this process too, which would slow what comes next."""
    before = {name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ}
    try:
        yield
    finally:
        for name in _THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


def _one_gpu_each(gpus: list[str]) -> WorkerPlugin:
    """Give each worker one GPU. As a plugin, this also applies to a worker that is restarted."""
    from distributed import Worker, WorkerPlugin  # pickling the class evaluates its annotations

    class OneGpuEach(WorkerPlugin):
        def setup(self, worker: Worker) -> None:
            number: Any = worker.name  # a local cluster numbers its workers from 0
            _use_gpu(gpus[number % len(gpus)])

    return OneGpuEach()


def _use_gpu(gpu: str) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    _has_own_gpu.set()


def _gpus_for(device: str | None) -> list[str]:
    """List the GPUs for the local workers, by their names in CUDA_VISIBLE_DEVICES."""
    import torch

    from .devices import named_device

    kind, _, number = (named_device(device) or "cuda").partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))
    gpus = [gpu.strip() for gpu in visible.split(",")[:count]]
    if kind != "cuda" or not number:
        return gpus
    if number not in map(str, range(count)):
        raise DepthcueError(
            f"There is no device 'cuda:{number}' on this machine. It has {count} visible GPUs, "
            "which are numbered from 0.",
            "Pass one of those to --device, or leave the option out.",
        )
    return [gpus[int(number)]]
