"""`Snapshot` and `Writer`, written once for every format."""
