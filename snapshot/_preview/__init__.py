"""A look at the data, as HTML."""
