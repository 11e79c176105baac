"""Converting between snapshots and other formats.

`discovery` finds a source's files and their kind. A module in `formats` turns those into a stream,
either an Arrow `Table` or a `Flow` of our own columns, and one in `writers` stores it.
"""
