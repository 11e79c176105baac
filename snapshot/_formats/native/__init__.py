"""The native format, as docs/format.md specifies it."""
