"""What someone who is choosing a format asks, and which lines answer it."""

from dataclasses import dataclass
from fnmatch import filter as matching

from bench.lines import LINES

# The lines that the chart and the README show.
HEADLINES = (
    "size",
    "write",
    "scan",
    "iterate",
    "fetch-zstd",
    "fetch-raw",
    "take-zstd",
    "take-raw",
)


@dataclass(frozen=True)
class Question:
    text: str
    patterns: tuple[str, ...]
    note: str = ""

    @property
    def lines(self) -> list[str]:
        return [key for pattern in self.patterns for key in matching(LINES, pattern)]


_QUESTIONS = (
    Question("How small are the files?", ("size*",)),
    Question("How fast is writing?", ("write*",)),
    Question("How fast is reading everything?", ("scan*", "cold-scan")),
    Question("How fast is one random record?", ("fetch-*", "cold-fetch")),
    Question("How fast is a batch of random records?", ("take-*",)),
    Question("How fast is a Python loop over the records?", ("iterate",)),
    Question(
        "How much does shuffling cost?",
        ("shuffle",),
        'A block shuffle is `shuffle="block"`, and a global one is `shuffle=True`. A block shuffle '
        "copies every record, while reading uncompressed data in order copies nothing.",
    ),
    Question("How fast is reading TensorFlow's own files?", ("tensorflow-*",)),
    Question("What happens with ten times the data?", ("growth-*",)),
    Question("How long does it take to start?", ("import*", "many-shards")),
    Question("How fast is a slice of a huge tensor?", ("lazy-tensor",)),
    Question("Does a second process speed up a build?", ("build",)),
)


def questions() -> list[Question]:
    """A line that no question covers stands under its own title, so that none goes unreported."""
    covered = {key for question in _QUESTIONS for key in question.lines}
    others = [Question(line.title, (key,)) for key, line in LINES.items() if key not in covered]
    return [*_QUESTIONS, *others]
