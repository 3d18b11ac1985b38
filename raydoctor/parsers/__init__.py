"""One module for each text format. A parser takes lines and returns records; it knows nothing of bundles."""
