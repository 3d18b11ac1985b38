"""Rules about processes and threads."""
