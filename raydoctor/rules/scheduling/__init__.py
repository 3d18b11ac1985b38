"""Rules about work that waits."""
