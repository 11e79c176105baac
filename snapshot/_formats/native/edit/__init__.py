"""Changing a snapshot by a new manifest, which adds files and never changes one."""
