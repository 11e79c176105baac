"""Sources over other sources. None of them copies data."""
