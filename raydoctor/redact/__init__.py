"""Mask credentials, and replace addresses and names for --anonymize."""
