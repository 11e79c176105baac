"""The operations of an edit, as callers see them."""

import copy
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy.typing as npt

from snapshot._api.edit import arguments
from snapshot._api.edit.new_fields import Computation, Engine, compute, write_given
from snapshot._api.edit.parts import Parts
from snapshot._api.options import as_revision, plain_attrs, whole_number
from snapshot._api.read.arguments import as_flag, as_paths
from snapshot._api.read.snapshot import Snapshot
from snapshot._api.schemas import schema_bounds
from snapshot._api.write.interrupts import interrupts_held
from snapshot._formats.native import operations, work_of
from snapshot._model.types import Unknown
from snapshot._model.types.mismatch import Key, Path
from snapshot._progress import Progress, progress_bar
from snapshot._views.select import Selected
from snapshot.errors import SchemaError

if TYPE_CHECKING:
    import pyarrow.compute as pc


class Edit:
    """Changes to a snapshot, which leaving the `with` block commits. Get one from `snapshot.edit`.

    Each operation sees the ones before it. One that raises changes nothing, and the edit can go on.

    Attributes:
        attrs: The snapshot's attributes. Change this dict to change them.
    """

    def __init__(
        self, parts: Parts, choose_engine: Callable[..., Engine], progress: bool | Progress
    ) -> None:
        self._parts = parts
        self._draft = parts.draft
        self._choose_engine = choose_engine
        self._progress = progress
        self._is_open = True
        self.attrs: dict[str, Any] = copy.deepcopy(self._draft.manifest.attrs)

    @property
    def snapshot(self) -> Snapshot:
        """The records as edited so far. It does not follow later operations."""
        self._begin()
        return Snapshot(self._draft.open_source())

    def add_fields(
        self,
        values: Any,
        *,
        reads: Iterable[Key | Path] | None = None,
        batch_size: int = 1024,
        replace: bool = False,
        schema: Any = None,
        engine: Literal["processes", "ray"] | None = None,
        num_workers: int | None = None,
        ray_remote_args: Mapping[str, Any] | None = None,
    ) -> None:
        """Give every record new fields. Only those are written.

        Args:
            values: Anything that `write` accepts, with a dict for each record. Or a function that
                takes columns, as `take` returns them, and returns the new fields' columns.
            reads: The fields that the function needs, as for `select`. By default all of them.
            batch_size: The most records that the function gets at once.
            replace: Let a new field take the place of one that has its name.
            schema: The type of the new fields. By default it is inferred.
            engine: Call the function in workers, as `build` does. By default it is called here,
                on the records in order.
            num_workers: As for `build`, and so is `ray_remote_args`.
        """
        if not self._begin():
            return
        names = arguments.field_names("add_fields", self._draft.manifest.root)
        taken = frozenset(() if as_flag("replace", replace) else names)
        batch_size = whole_number("batch_size", batch_size, least=1)
        run = self._choose_engine(engine, num_workers, ray_remote_args)
        schema_bounds(schema)
        if not callable(values) and (reads is not None or engine is not None):
            raise TypeError("reads= and engine= are for a function, but these are values")
        destination = self._parts.for_new_fields()
        with self._watched("Adding fields") as progress:
            if callable(values):
                source = self._draft.source
                paths = None if reads is None else _as_reads(reads)
                source = source if paths is None else Selected(source, paths)
                computation = Computation(source, values, batch_size, schema, taken)
                saved = self._draft.saved_parts_for(values, paths, replace, schema)
                added, parts = compute(destination, computation, saved, run, progress)
                # A part that is computed again gets new names, and may get new values.
                identity = [shard.name for part in parts for shard in work_of(part).shards]
            else:
                part, identity = write_given(destination, values, schema, taken, progress)
                added, parts = work_of(part).root, [part]
        if added == Unknown():
            raise SchemaError("there are no values to tell the new fields' type; pass schema=")
        arguments.check_added(added, taken)
        operations.add_fields(self._draft, added, parts, identity)

    def drop_fields(self, *fields: str | list[str]) -> None:
        """Remove top-level fields. Their bytes stay until `compact` and `gc`."""
        if self._begin():
            root = self._draft.manifest.root
            names = arguments.existing_fields("drop_fields", root, fields)
            if set(names) == set(arguments.field_names("drop_fields", root)):
                raise SchemaError("drop_fields would leave no field")
            operations.drop_fields(self._draft, names)

    def rename_fields(self, names: Mapping[str, str]) -> None:
        """Give top-level fields new names, all at once, so two can swap."""
        if self._begin() and (renamed := arguments.new_names(self._draft.manifest.root, names)):
            operations.rename_fields(self._draft, renamed)

    def delete(self, rows: "npt.ArrayLike | Iterable[int] | slice | pc.Expression") -> int:
        """Remove records, and return how many. Their bytes stay until `compact` and `gc`.

        `rows` is what `subset` takes, or an expression as for `filter`. Later records move up.
        """
        if not self._begin():
            return 0
        records = arguments.chosen_records(self._draft.source, rows)
        if len(records):
            operations.delete(self._draft, records)
        return len(records)

    def update(self, indices: npt.ArrayLike | Iterable[int] | slice, values: Any) -> None:
        """Change some top-level fields of some records, which keep their places.

        Those fields are written again, for the shards that hold any of the records.

        Args:
            indices: What `subset` takes, without repeats.
            values: A dict of columns or a table, with a row for each index. Each value is converted
                to its field's dtype, and refused if it does not fit.
        """
        if self._begin():
            records, node, column = arguments.read_update(self._draft.source, indices, values)
            if len(records):
                operations.update(self._draft, records, node, column, self._parts.write)

    def compact(self) -> None:
        """Write again the shards that hold deleted records or unused fields, and join small ones.

        The records do not change. `gc` then frees the space of the old shards.
        """
        if self._begin():
            with self._watched("Compacting") as progress:
                limit = self._parts.options.max_shard_bytes
                operations.compact(self._draft, limit, self._parts.write, progress)

    def restore(self, revision: int | str) -> None:
        """Go back to the records, fields and attrs of a revision, named by its number or a tag.

        This makes a new revision, so it can be undone in turn. It copies nothing.
        """
        if self._begin():
            self._draft.restore(as_revision(revision))
            self.attrs = copy.deepcopy(self._draft.manifest.attrs)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with interrupts_held():
            try:
                if kind is None and self._begin():
                    self._draft.commit()
            finally:
                self._is_open = False
                self._draft.close()

    def _begin(self) -> bool:
        """Take in any change to `attrs`. False if this edit has committed in an earlier run."""
        if not self._is_open:
            raise ValueError("the edit is closed")
        attrs = plain_attrs(self.attrs) or {}
        if not self._draft.is_done and json.dumps(attrs) != json.dumps(self._draft.manifest.attrs):
            operations.set_attrs(self._draft, attrs)
        return not self._draft.is_done

    @contextmanager
    def _watched(self, label: str) -> Iterator[Progress]:
        with progress_bar(label, show=self._progress is True) as bar:
            yield self._progress if callable(self._progress) else bar


def _as_reads(reads: Any) -> list[Path]:
    return as_paths("reads", [reads] if isinstance(reads, str | int | tuple) else list(reads))
