"""Replace addresses and names, for --anonymize."""
