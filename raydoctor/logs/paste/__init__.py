"""Undo the damage that copying and pasting does across lines."""
