"""A snapshot's folder: the names of its files, and the commit that publishes them."""
