"""Ways to run the probe on a host. All give the same frames."""
