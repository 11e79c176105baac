"""Building a snapshot in parallel: one part for each split, and a commit.

`driver` hands splits to an engine, `processes` or `cluster`, whose workers run a `task`. `state`
is what `work_dir` remembers, and `collector` clears it away, with the run, when a driver never
comes back.
"""

from snapshot._jobs.build.config import DispatcherConfig, WorkerConfig
from snapshot._jobs.build.driver import build

__all__ = ["DispatcherConfig", "WorkerConfig", "build"]
