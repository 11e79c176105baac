"""What validation finds."""

from dataclasses import dataclass
from typing import Literal

from snapshot.errors import CorruptError, SnapshotError


@dataclass(frozen=True)
class Problem:
    """One finding, with its file, byte offset and record range as far as they are known."""

    severity: Literal["error", "warning"]
    message: str
    file: str | None = None
    offset: int | None = None
    records: range | None = None
    kind: type[SnapshotError] = CorruptError  # what reading would raise

    @classmethod
    def from_error(cls, error: SnapshotError) -> "Problem":
        return cls("error", error.reason, error.file, error.offset, error.records, type(error))

    def to_error(self) -> SnapshotError:
        """The error that reading the data would raise."""
        return self.kind(self.message, file=self.file, offset=self.offset, records=self.records)

    def __str__(self) -> str:
        return f"{self.severity}: {self.to_error()}"


@dataclass(frozen=True)
class Report:
    """The outcome of `validate`. `unproven` lists what the format gives no way to check."""

    path: str
    format: str | None
    num_records: int  # that were read and found whole
    problems: tuple[Problem, ...] = ()
    unproven: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether there is no error. Warnings do not count."""
        return all(problem.severity != "error" for problem in self.problems)

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_invalid(self) -> None:
        """Raise the first error, with any others as notes on it."""
        errors = [problem for problem in self.problems if problem.severity == "error"]
        if errors:
            first = errors[0].to_error()
            for other in errors[1:10]:
                first.add_note(str(other))
            raise first
