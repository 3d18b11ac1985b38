"""The samples that `watch` recorded, and their trends."""
