"""The values of `--via`. This module imports nothing heavy, because `--help` reads it."""

# Each names a `Connector` in this package. A host that Ray lists is tried with each one in this order.
CONNECTORS = {
    "local": "local:LocalConnector",
    "ray": "ray_tasks:RayTaskConnector",
    "dashboard": "dashboard:DashboardConnector",
    "kubernetes": "kubernetes:KubernetesConnector",
    "slurm": "slurm:SlurmConnector",
    "ssh": "ssh:SshConnector",
}
AUTO = "auto"
