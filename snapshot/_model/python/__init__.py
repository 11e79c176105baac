"""Between callers' Python values and columns."""
