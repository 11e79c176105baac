"""Changing a snapshot, and going back."""
