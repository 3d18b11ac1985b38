"""Find the cluster, reach each of its hosts and read their small sources."""
