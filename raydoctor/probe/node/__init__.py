"""The sources that are read on each host."""
