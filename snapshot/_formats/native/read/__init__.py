"""From record numbers to shards, batches, pages and values."""
