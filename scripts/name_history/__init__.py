"""Generates the history of names in raydoctor/versions/data/ from published wheels."""
