"""Converting between snapshots and other formats.

`discovery` finds a source's files and their kind. A module in `readers` or `text` turns those into
a stream, either an Arrow `Table` or a `Flow` of our own columns, and one in `writers` stores it.
"""

from snapshot._convert.job import convert

__all__ = ["convert"]
