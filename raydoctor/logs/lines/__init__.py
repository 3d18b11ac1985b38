"""Read one line: its text, its writer and its time."""
