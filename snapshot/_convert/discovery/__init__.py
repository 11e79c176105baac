"""The files that a source names, in order, and what kind they are."""
