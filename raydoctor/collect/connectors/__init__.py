"""One module for each value of `--via`. A connector decides which hosts its transport reaches."""
