"""The one pass over every log."""
