"""Find the cluster, reach its nodes and write what they send into a bundle."""
