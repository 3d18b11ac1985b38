"""The cluster's state, from the GCS, the raylets and the dashboard."""
