"""The formats that a conversion writes. `base` has the interface of those that are files."""
