"""The formats that a conversion reads: `base` is their interface, and `registry` lists them."""
