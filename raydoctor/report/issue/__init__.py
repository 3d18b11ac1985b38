"""Text for a GitHub issue. Nothing is posted."""
