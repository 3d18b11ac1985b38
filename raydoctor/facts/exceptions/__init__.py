"""Python exceptions, from logs and from the state tables."""
