"""Validating a snapshot, recovering a damaged one, and removing what it no longer needs."""
