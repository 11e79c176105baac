"""Jobs on whole snapshots."""
