"""The steps that a request can name. Each has a function `run`."""
