"""CSV and JSON Lines. Each file is read for its types first, so a late value can change them."""
