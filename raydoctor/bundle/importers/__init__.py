"""Show any input as a bundle."""
