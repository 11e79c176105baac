"""What a worker does with a split, and what the driver needs from an engine."""

import pickle
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cloudpickle

from snapshot._api.write.job_writer import JobWriter
from snapshot._convert.objects import as_records_of_part
from snapshot._formats.native import Part, check_parts
from snapshot._jobs.parts import PartOptions
from snapshot._model.types import Node
from snapshot._storage import Folder
from snapshot.errors import CorruptError, NotFoundError


@dataclass(frozen=True)
class Destination:
    """Where and how workers write the parts of a run."""

    folder: Folder
    run: str
    options: PartOptions
    existing: Node | None  # the type of the records that the run is appended to
    verify: bool

    def write(self, index: int, fill: Callable[[JobWriter], None]) -> Part:
        try:
            sink = self.options.open_sink(self.folder, self.run, index)
        except NotFoundError as error:
            error.reason = "this worker cannot see the run's folder; every node must share the path"
            raise
        with self.options.open_writer(sink, self.existing) as writer:
            fill(writer)
        self.check(sink.part)
        return sink.part

    def write_empty(self) -> Part:
        """The one part of a run without any work, which still carries the schema."""
        return self.write(0, lambda writer: None)

    def check(self, part: Part) -> None:
        check_parts(self.folder, [part], verify=self.verify, threads=self.options.sink.threads)


@dataclass(frozen=True)
class Assignment:
    index: int
    split: bytes  # pickled, so that a worker that cannot load it can say so
    earlier: Part | None  # what an interrupted build had finished


class Failure(NamedTuple):
    text: str  # a traceback, or how the worker died
    pickled_error: bytes = b""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        text = "".join(traceback.format_exception(error)).rstrip()
        try:
            return cls(text, cloudpickle.dumps(error))
        except Exception:
            return cls(text)

    def error(self) -> BaseException | None:
        """The worker's exception, if it survives the journey."""
        with suppress(Exception):
            error: BaseException = pickle.loads(self.pickled_error)
            return error
        return None


class Heartbeat(NamedTuple):
    num_records: int  # written so far


News: TypeAlias = Part | Failure | Heartbeat
# News of the split with that index.
Event: TypeAlias = tuple[int, News]


@dataclass(frozen=True)
class Task:
    destination: Destination
    fill: Callable[[JobWriter, Any], None]  # writes the records of a split
    heartbeat_seconds: float

    def run(self, assignment: Assignment, report: Callable[[Heartbeat], None]) -> Part:
        def fill(writer: JobWriter) -> None:
            with _every(self.heartbeat_seconds, lambda: report(Heartbeat(writer.num_records))):
                self.fill(writer, pickle.loads(assignment.split))

        if assignment.earlier is not None:
            with suppress(CorruptError):  # a part that was damaged or collected is written again
                self.destination.check(assignment.earlier)
                return assignment.earlier
        return self.destination.write(assignment.index, fill)


def write_produced(produce: Callable[[Any], Any], writer: JobWriter, split: Any) -> None:
    writer.write_all(as_records_of_part(produce(split)))


def attempt(
    load: Callable[[], Task], assignment: Assignment, report: Callable[[Heartbeat], None]
) -> Part | Failure:
    try:
        return load().run(assignment, report)
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def pack(name: str, value: Any) -> bytes:
    """Pickle for a worker. Lambdas, closures and whatever `__main__` defines go by value."""
    try:
        packed: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise TypeError(f"{name} cannot be sent to a worker: {error}") from error
    return packed


@contextmanager
def _every(seconds: float, call: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(min(seconds, threading.TIMEOUT_MAX)):
            call()

    thread = threading.Thread(target=repeat, name="snapshot-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Engine(ABC):
    """Runs one task on many splits. It tries each assignment once: retrying is up to the driver."""

    # How many assignments may be under way at once.
    capacity: int

    @abstractmethod
    def submit(self, assignment: Assignment) -> None: ...

    @abstractmethod
    def wait(self, seconds: float) -> list[Event]:
        """What has happened, once anything has or the time is up."""

    @abstractmethod
    def close(self) -> None:
        """Stop whatever is still running."""
