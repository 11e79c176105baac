"""Floors: the bare calls of xxhash, zstd and numpy that a job needs, on a snapshot's own bytes.

A job is worked out and done once, while its calls are recorded. Only their replay is timed, so a
floor has no index, no bookkeeping and no new memory in it.
"""
