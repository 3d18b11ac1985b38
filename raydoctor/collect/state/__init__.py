"""Write the cluster's tables and each host's figures."""
