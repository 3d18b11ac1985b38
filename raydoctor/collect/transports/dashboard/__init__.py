"""Collect over HTTP from the dashboard and its agents. Nothing runs on the nodes."""
