"""Secrets and pseudonyms."""
