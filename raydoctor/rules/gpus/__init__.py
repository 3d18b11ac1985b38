"""Rules for GPUs and their drivers."""
