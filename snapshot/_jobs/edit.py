"""Starting an edit, with `build`'s engines at hand."""

from collections.abc import Mapping
from typing import Any

from snapshot._api.edit.editor import Edit
from snapshot._api.edit.new_fields import Engine, compute_here
from snapshot._api.edit.parts import Parts
from snapshot._api.edit.revisions import native_folder
from snapshot._api.options import text
from snapshot._formats.native import Draft
from snapshot._formats.sink import DEFAULT_SHARD_BYTES
from snapshot._jobs.parts import PartOptions
from snapshot._progress import Progress
from snapshot._storage import Location
from snapshot._text import quote


def edit(
    path: Location,
    *,
    message: str = "",
    resume: bool | str = False,
    progress: bool | Progress = True,
    compression: str = "auto",
    max_batch_bytes: int | None = None,
    max_shard_bytes: int = DEFAULT_SHARD_BYTES,
    threads: int | None = None,
    filesystem: Any = None,
) -> Edit:
    """Change a snapshot. Leaving the `with` block makes one commit; an exception makes none.

    Only what changes is written, and the revisions before stay readable. Until the block ends,
    another writer gets a `LockedError`. On S3, whichever commits second gets a `ConflictError`.

    Args:
        path: The snapshot's folder.
        message: What `history` shows for this revision.
        resume: True, or a key naming the edit, to keep checkpoints of what `add_fields` computes,
            and to go on from them. Once an edit with a key has committed, it does nothing.
        progress: Whether to show a bar on a terminal, or a function to call instead with the
            number of records done and their total.

    The other options are those of `Writer`, for the shards that the edit writes.
    """
    if not isinstance(resume, bool | str) or resume == "":
        raise ValueError(f"resume is True, False or a key naming the edit, not {quote(resume)}")
    if isinstance(resume, str):
        text("resume", resume)
    if not (isinstance(progress, bool) or callable(progress)):
        raise TypeError(f"progress is a bool or a function, not {quote(progress)}")
    options = PartOptions.checked(None, compression, max_batch_bytes, max_shard_bytes, threads)
    message, folder = text("message", message), native_folder(path, filesystem)
    draft = Draft(folder, message, resume, options.sink.threads)
    return Edit(Parts(draft, options.sink, options.max_batch_bytes), _choose_engine, progress)


def _choose_engine(
    engine: str | None, num_workers: int | None, ray_remote_args: Mapping[str, Any] | None
) -> Engine:
    if engine is not None:
        from snapshot._jobs.build.fields import InWorkers

        return InWorkers(engine, num_workers, ray_remote_args)
    if num_workers is not None or ray_remote_args is not None:
        raise ValueError("num_workers and ray_remote_args are for engine='processes' or 'ray'")
    return compute_here
