"""From columns to pages, shards and parts."""
