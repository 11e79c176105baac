"""Computing an edit's new fields in workers: each split is a range of records."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from snapshot._api.edit.new_fields import Computation, Finished, compute_here
from snapshot._api.edit.parts import Parts
from snapshot._api.options import whole_number
from snapshot._jobs.build.config import WorkerConfig
from snapshot._jobs.build.driver import choose_engine
from snapshot._jobs.build.job import Job
from snapshot._jobs.build.task import Destination, Task, pack
from snapshot._jobs.parts import PartOptions
from snapshot._progress import Progress
from snapshot._threads import count_cores

_RETRIES = 2
_HEARTBEAT_SECONDS = 1.0
# Enough that the workers finish together, and that a killed job loses little.
_SPLITS_PER_WORKER = 8
_MAX_SPLIT_RECORDS = 1 << 16


class InWorkers:
    def __init__(
        self, engine: str, num_workers: int | None, ray_remote_args: Mapping[str, Any] | None
    ) -> None:
        if num_workers is not None:
            num_workers = whole_number("num_workers", num_workers, least=1)
        self._num_workers = num_workers or count_cores()
        self._start_engine = choose_engine(
            engine, num_workers, self._num_workers, WorkerConfig(), ray_remote_args
        )

    def __call__(
        self, parts: Parts, computation: Computation, finished: Finished, progress: Progress
    ) -> None:
        splits = self._cut(finished, computation.batch_size)
        if not splits:  # there are no records
            compute_here(parts, computation, finished, progress)
            return
        draft, num_before = parts.draft, finished.num_records
        options = PartOptions(
            computation.schema, parts.max_batch_bytes, replace(parts.options, threads=1)
        )
        destination = Destination(draft.folder, draft.claim_run(), options, finished.root, True)
        job = Job(
            destination,
            splits,
            _RETRIES,
            None,
            lambda part: finished.add(splits[part.index].start, part),
        )
        task = pack("the function", Task(destination, computation.fill, _HEARTBEAT_SECONDS))
        with closing(self._start_engine(task)) as running:
            job.run(running, [], lambda: progress(num_before + job.num_records, finished.total))

    def _cut(self, finished: Finished, batch_size: int) -> list[range]:
        fair = finished.total // (_SPLITS_PER_WORKER * self._num_workers)
        size = max(min(fair, _MAX_SPLIT_RECORDS) // batch_size, 1) * batch_size
        return [gap[n : n + size] for gap in finished.gaps() for n in range(0, len(gap), size)]
