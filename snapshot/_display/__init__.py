"""How values, types and sizes are spelled for people, in a terminal and on a page."""
