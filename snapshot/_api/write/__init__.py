"""`Writer`: from whatever a caller hands over to batches for a sink."""
