"""The values of `--via`. This module imports nothing heavy, because `--help` reads it."""

from typing import NamedTuple


class Via(NamedTuple):
    # Its `Connector`, below `raydoctor.collect`.
    connector: str
    # It starts from Ray's processes on this host, so it cannot use a dashboard's URL.
    needs_gcs: bool = False
    # It can start from a URL in Ray's environment variables.
    uses_http: bool = False
    # Its options choose the cluster, so Ray's environment variables and this host's sessions do not.
    names_cluster: bool = False
    starts_tasks: bool = False
    reaches_other_hosts: bool = True
    # The environment variable that holds the id of the batch job that raydoctor runs in.
    job_variable: str = ""


# A host that Ray lists is tried with each one in this order.
CONNECTORS = {
    "local": Via("connectors.local:LocalConnector", needs_gcs=True, reaches_other_hosts=False),
    "ray": Via("connectors.ray_tasks:RayTaskConnector", needs_gcs=True, starts_tasks=True),
    "dashboard": Via("connectors.dashboard:DashboardConnector", uses_http=True),
    "kubernetes": Via("platforms.kubernetes.connector:KubernetesConnector", names_cluster=True),
    "slurm": Via("platforms.slurm.connector:SlurmConnector", job_variable="SLURM_JOB_ID"),
    "ssh": Via("connectors.ssh:SshConnector"),
}
AUTO = "auto"


def traits(name: str) -> Via:
    return Via("", uses_http=True) if name == AUTO else CONNECTORS[name]
