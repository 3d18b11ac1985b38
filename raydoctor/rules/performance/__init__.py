"""Rules for jobs that are slow or stuck."""
