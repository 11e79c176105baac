"""The binary formats that a conversion reads."""
