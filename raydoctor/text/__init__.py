"""Decode and search text, for both masking and analysis."""
