"""Rules about nodes, the GCS, jobs and start-up."""
