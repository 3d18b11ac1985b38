"""Each host's size, limits and installed software."""
