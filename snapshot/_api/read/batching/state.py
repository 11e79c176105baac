"""Where a pass has got to, as JSON, and whether another pass may continue from there.

Users keep states in their checkpoints, so every later release must accept these.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from snapshot._api.read.batching.identity import digest, identity_of
from snapshot._api.read.batching.options import BatchOptions
from snapshot._cached import cached_property
from snapshot._formats.source import Source
from snapshot._model.columns.lengths import has_lengths
from snapshot._model.columns.selection import node_at
from snapshot._model.types import describe
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path, describe_path
from snapshot._text import quote

_VERSION = 1
_MUST_MATCH = ("shuffle", "seed", "bucket_by")


class Dataset:
    """A source, and what is worked out about it once for all epochs."""

    def __init__(self, source: Source, bucket_by: Path | None) -> None:
        if bucket_by is not None and not has_lengths(node := node_at(source.root, bucket_by)):
            raise TypeError(f"{describe_path(bucket_by)} is {describe(node)}, which has no length")
        self.source = source
        self._bucket_by = bucket_by

    @cached_property
    def record_bytes(self) -> int:
        """The size that orders cut their blocks by."""
        return self.source.block_record_bytes()

    @cached_property
    def lengths(self) -> Array:
        assert self._bucket_by is not None
        return self.source.lengths(self._bucket_by)

    @cached_property
    def fingerprint(self) -> str:
        """Of all in the data that an order depends on."""
        lengths = None if self._bucket_by is None else digest(self.lengths)
        return digest([identity_of(self.source), self.record_bytes, lengths])


def make_state(dataset: Dataset, options: BatchOptions, consumed: int) -> dict[str, Any]:
    is_bucketed = options.bucket_by is not None
    return {
        "version": _VERSION,
        "data": dataset.fingerprint,
        "num_records": len(dataset.source),
        "shuffle": options.shuffle,
        "seed": options.seed,
        "streams": options.num_lanes if options.shuffle == "stream" else None,
        "bucket_by": list(options.bucket_by or ()) if is_bucketed else None,
        "bucket_size": options.bucket_records if is_bucketed else None,
        "epoch": options.epoch,
        "consumed": consumed,
    }


def resumed_options(dataset: Dataset, options: BatchOptions, state: Any) -> BatchOptions:
    """The options that continue from a state, in the order that it was in."""
    if not isinstance(state, Mapping):
        raise TypeError(f"a state is the dict that state_dict returned, not {quote(state)}")
    if state.get("version", _VERSION) != _VERSION:
        raise ValueError(f"the state has version {quote(state['version'])}; upgrade to load it")
    ours = make_state(dataset, options, 0)
    if missing := [name for name in ours if name not in state]:
        raise ValueError(f"this is not what state_dict returned: it lacks {quote(missing[0])}")
    for name in _MUST_MATCH:
        if state[name] != ours[name]:
            raise ValueError(f"the state has {name}={quote(state[name])}, not {quote(ours[name])}")
    if state["data"] != ours["data"]:
        raise ValueError(
            f"the state is from other data: another snapshot, revision or view, of "
            f"{quote(state['num_records'])} records; this one has {ours['num_records']}"
        )
    return replace(
        options,
        epoch=state["epoch"],
        start=state["consumed"],
        streams=state["streams"],
        bucket_size=state["bucket_size"],
    )
