"""Sample a cluster for days, and keep a current bundle of it on disk."""
