"""The flight recorder: sample a cluster for days, and always have a bundle of it on disk."""
