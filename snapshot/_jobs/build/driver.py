"""`build`: its options, and the order in which it takes and gives up what it needs."""

import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, Literal, TypeVar

from snapshot._api.options import Mode, whole_number
from snapshot._api.schemas import schema_bounds
from snapshot._formats.native import DrivenRun, Part, encode_schema, new_build_run
from snapshot._formats.sink import DEFAULT_SHARD_BYTES
from snapshot._jobs.build.collector import Collector
from snapshot._jobs.build.config import NEVER, DispatcherConfig, WorkerConfig
from snapshot._jobs.build.job import Chore, Job
from snapshot._jobs.build.processes import ProcessEngine
from snapshot._jobs.build.state import JobState, job_name
from snapshot._jobs.build.task import Destination, Engine, Task, pack, write_produced
from snapshot._jobs.parts import PartOptions, commit_options
from snapshot._progress import Progress, progress_bar
from snapshot._storage import Folder, Location, locate
from snapshot._text import quote
from snapshot.errors import SnapshotError

S = TypeVar("S")

_HEARTBEAT_MS = 5_000
_GC_INTERVAL_MS = 600_000
# TensorFlow waits five minutes, but its jobs do not hold hours of finished work.
_GC_TIMEOUT_MS = 86_400_000


def build(
    path: Location,
    produce: Callable[[S], Any],
    splits: Iterable[S],
    *,
    engine: Literal["processes", "ray"] = "processes",
    num_workers: int | None = None,
    retries: int = 2,
    verify: bool = True,
    progress: bool | Progress = True,
    dispatcher: DispatcherConfig | None = None,
    worker: WorkerConfig | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    mode: Mode = "create",
    schema: Any = None,
    compression: str = "auto",
    graph_hash: str = "",
    attrs: Mapping[str, Any] | None = None,
    max_batch_bytes: int | None = None,
    max_shard_bytes: int = DEFAULT_SHARD_BYTES,
    threads: int | None = 1,
    filesystem: Any = None,
) -> int:
    """Write the records of every split in parallel, publish them in order, and return their number.

    Args:
        path: The snapshot's folder, or a URL. Every worker must be able to reach it.
        produce: Called in a worker with a split; returns anything that `write` accepts. It may be
            a lambda or a closure, and may be called more than once for a split.
        splits: Small values that each name a share of the work, such as file names.
        engine: "processes" for this machine. "ray" for the cluster that the caller is connected
            to, else the one that `worker` names, else one that is running here.
        num_workers: The most splits to work on at once. By default one for each core.
        retries: How many more times to try a split whose worker raised or died.
        verify: Have each worker read back every byte of its part.
        progress: Whether to show a bar on a terminal, or a function to call instead with the
            number of finished splits and their total.
        dispatcher: Where the build keeps its state, and whether it outlives this process.
        worker: Which cluster to use, and how often workers report.
        ray_remote_args: Options for each Ray task, such as `{"num_gpus": 1}`.
        threads: How many threads compress in each worker.

    The other options are those of `Writer`.
    """
    if not callable(produce):
        raise TypeError(f"produce is a function from a split to its records, not {quote(produce)}")
    if not (isinstance(progress, bool) or callable(progress)):
        raise TypeError(f"progress is a bool or a function, not {quote(progress)}")
    if num_workers is not None:
        num_workers = whole_number("num_workers", num_workers, least=1)
    retries, listed = whole_number("retries", retries), _list_splits(splits)
    dispatcher = _config("dispatcher", dispatcher, DispatcherConfig)
    worker = _config("worker", worker, WorkerConfig)
    start_engine = choose_engine(engine, num_workers, len(listed), worker, ray_remote_args)
    if engine == "processes":
        _warn_of_cluster_settings(dispatcher, worker)
    options = PartOptions.checked(schema, compression, max_batch_bytes, max_shard_bytes, threads)
    publishing = commit_options(mode, graph_hash, attrs)
    folder, resumes = locate(path, filesystem), dispatcher.fault_tolerant_mode
    heartbeat_seconds = (worker.heartbeat_interval_ms or _HEARTBEAT_MS) / 1000

    with DrivenRun(folder, publishing, keep=resumes) as target, ExitStack() as held:
        state, run = None, new_build_run()
        if dispatcher.work_dir is not None:
            identity = [folder.path, mode, _schema_bytes(schema), compression, graph_hash, *listed]
            name = job_name(identity if resumes else [secrets.token_bytes()])
            state = JobState(_work_dir(dispatcher.work_dir, folder), name)
            held.enter_context(_claimed(state, resumes))
            run = state.read_status().get("run", run)
            if (num_records := target.count_committed(run)) is not None:
                return num_records
        destination = Destination(folder, run, options, target.start(run), verify)
        if not listed:
            return target.commit([destination.write_empty()])
        job = Job(destination, listed, retries, state)
        job.report()  # a driver that dies from here on can be resumed
        chores = [
            Chore(job.report, heartbeat_seconds),
            *_collecting(destination, state, dispatcher),
        ]
        task = pack(
            "produce", Task(destination, partial(write_produced, produce), heartbeat_seconds)
        )
        with closing(start_engine(task)) as running:
            parts = _run_watched(job, running, chores, len(listed), progress)
        return target.commit(parts)


def _list_splits(splits: Iterable[S]) -> list[S]:
    if isinstance(splits, set | frozenset):
        raise TypeError("splits set the order of the records, and a set has none; sort it")
    if isinstance(splits, str | bytes) or not isinstance(splits, Iterable):
        raise TypeError(f"splits is a list or a range of values for produce, not {quote(splits)}")
    return list(splits)


def _config(name: str, given: S | None, kind: type[S]) -> S:
    if given is not None and not isinstance(given, kind):
        raise TypeError(f"{name} is a snapshot.{kind.__name__}, not {quote(given)}")
    return given or kind()


def choose_engine(
    engine: str,
    num_workers: int | None,
    num_splits: int,
    worker: WorkerConfig,
    ray_remote_args: Mapping[str, Any] | None,
) -> Callable[[bytes], Engine]:
    if engine == "ray":
        if not isinstance(ray_remote_args, Mapping | None):
            raise TypeError(f"ray_remote_args is a dict of options, not {quote(ray_remote_args)}")
        options = dict(ray_remote_args or {})
        if options.keys() & {"max_retries", "retry_exceptions"}:
            raise ValueError("build does the retrying, so pass retries= and not ray_remote_args")
        from snapshot._jobs.build.cluster import RayEngine

        return lambda task: RayEngine(task, num_workers, worker, options)
    if engine != "processes":
        raise ValueError(f"engine is 'processes' or 'ray', not {quote(engine)}")
    if ray_remote_args is not None:
        raise ValueError("ray_remote_args is for engine='ray'")
    return lambda task: ProcessEngine(task, num_workers, num_splits)


def _warn_of_cluster_settings(dispatcher: DispatcherConfig, worker: WorkerConfig) -> None:
    settings = {
        "port": dispatcher.port or worker.port,
        "dispatcher_address": worker.dispatcher_address,
        "dispatcher_timeout_ms": worker.dispatcher_timeout_ms,
        "worker_address": worker.worker_address,
    }
    if unused := [name for name, value in settings.items() if value]:
        warnings.warn(f"only engine='ray' makes use of {', '.join(unused)}", stacklevel=3)


def _schema_bytes(schema: Any) -> list[bytes]:
    return [encode_schema(node).SerializeToString() for node in schema_bounds(schema) or ()]


def _work_dir(location: Location, target: Folder) -> Folder:
    work_dir = locate(location)
    if target.contains(work_dir):
        raise ValueError("work_dir must be outside the snapshot's folder")
    return work_dir


@contextmanager
def _claimed(state: JobState, resumes: bool) -> Iterator[None]:
    """Hold a job's state. It outlasts the block only if that fails and the job can resume."""
    with state.claim():
        is_over = not resumes
        try:
            yield
            is_over = True
        finally:
            if is_over:
                with suppress(SnapshotError):  # a later build collects it
                    state.remove()


def _collecting(
    destination: Destination, state: JobState | None, config: DispatcherConfig
) -> list[Chore]:
    if config.job_gc_timeout_ms == NEVER:
        return []
    timeout = (config.job_gc_timeout_ms or _GC_TIMEOUT_MS) / 1000
    collector = Collector(destination.folder, destination.run, state, timeout)
    return [Chore(collector.collect, (config.job_gc_check_interval_ms or _GC_INTERVAL_MS) / 1000)]


def _run_watched(
    job: Job, engine: Engine, chores: list[Chore], total: int, progress: bool | Progress
) -> list[Part]:
    with progress_bar("Building", show=progress is True) as bar:

        def show() -> None:
            bar(job.num_finished, total, job.summary)
            if callable(progress):
                progress(job.num_finished, total)

        show()
        return job.run(engine, chores, show)
