"""Transports run the probe on one host. All of them return the same frames."""
