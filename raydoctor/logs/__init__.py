"""Turn the bytes of a log into clean lines, each with its writer and its time."""
