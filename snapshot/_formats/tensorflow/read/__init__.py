"""Reading a folder.

`records` cuts a file into `blocks`, `shards` and `interleave` order those, and `decoder` makes
columns of them.
"""
