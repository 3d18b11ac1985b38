"""Find the cluster and reach its hosts."""
