"""The lines of the benchmark, in the order in which they run and are reported.

To add some, write a module that declares `QUESTIONS`, and name it in `_MODULES`.
"""

from bench.lines import (
    access,
    any_size,
    array_files,
    bulk,
    cold,
    edits,
    growth,
    importing,
    jpegs,
    queries,
    standalone,
    streams,
    training,
    views,
)
from bench.lines.line import Line, Question

_MODULES = (
    bulk,
    access,
    cold,
    any_size,
    streams,
    training,
    views,
    queries,
    edits,
    jpegs,
    array_files,
    importing,
    growth,
    standalone,
)

QUESTIONS: list[Question] = [question for module in _MODULES for question in module.QUESTIONS]
LINES: dict[str, Line] = {key: line for q in QUESTIONS for key, line in q.lines.items()}

# The lines that the chart and the README show.
HEADLINES = (
    "size",
    "write",
    "scan",
    "scan-raw",
    "fetch-zstd",
    "fetch-raw",
    "take-zstd",
    "take-raw",
    "iterate",
)
