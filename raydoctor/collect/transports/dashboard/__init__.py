"""HTTP only: what the dashboard and its agents can show, with nothing run on the nodes."""
