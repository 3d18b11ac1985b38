"""Processes, their threads and their stacks."""
