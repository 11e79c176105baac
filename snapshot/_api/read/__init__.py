"""`Snapshot`: indexing, batching and shuffling, written once for every source."""
