"""The bytes that docs/format.md specifies: frames, encodings, schemas and the manifest."""
