"""Every source of a collection. The dry run, the gaps, `watch` and the memory budget all follow this table.

To add a source, write a module in this package with a function `read(context: Context)`, and add its line.
"""

from __future__ import annotations

from .sources import Source

# Read on each host.
HOST_SOURCES = (
    Source("processes", "processes.read", over_http=True, repeat=True),
    Source("host", "host.read", over_http=True, repeat=True),
    Source("gpus", "gpus.read", over_http=True),
    Source("log list", "survey.list_session_logs", over_http=True),
    Source("kernel messages", "kernel.read", repeat=True),
    Source("metrics", "metrics.read", repeat=True),
    Source("stacks", "pyspy.read_stacks", megabytes=30),
    Source("packages", "packages.read", megabytes=20),
    Source("rank dumps", "training.read_rank_dumps"),
    Source("trial results", "training.read_diverged_trials"),
    Source("profiles", "pyspy.read_profiles", option="profile", megabytes=40),
    Source("perf record", "perf.read_profile", option="perf", megabytes=50),
    Source("perf sched", "perf.read_scheduler_latency", option="perf", megabytes=50),
    Source("setup", "setup.read", option="sources", megabytes=250),
    Source("requirements", "packages.read_requirements", option="sources", megabytes=20),
    Source("imports", "packages.read_imports", option="sources", megabytes=30),
    Source("ports", "ports.read", option="sources"),
)

# Read once for the cluster, if its GCS answers.
CLUSTER_SOURCES = (
    Source("dashboard", "cluster.connect_dashboard", over_http=True, repeat=True),
    Source("autoscaler", "cluster.read_autoscaler", repeat=True),
    Source("nodes", "state_tables.nodes", over_http=True, repeat=True),
    Source("actors", "state_tables.actors", over_http=True, repeat=True),
    Source("jobs", "state_tables.jobs", over_http=True, repeat=True),
    Source("placement groups", "state_tables.placement_groups", over_http=True, repeat=True),
    Source("tasks", "task_table.read", over_http=True, repeat=True),
    Source("workers", "state_tables.workers", over_http=True, repeat=True),
    Source("objects", "state_tables.objects", over_http=True, repeat=True),
    Source("cluster events", "state_tables.cluster_events", over_http=True, repeat=True),
    Source("raylet figures", "raylets.read", over_http=True, repeat=True),
    Source("serve", "cluster.read_serve", over_http=True, repeat=True),
    Source("ray status", "ray_cli.read_status", over_http=True),
    Source("ray memory", "ray_cli.read_memory", megabytes=90),
    Source("port list", "ports.list_ports", option="sources"),
)

# What `check` reads. The log list shows that a transport has reached a host.
CHECKED_ON_HOST = ("host", "gpus", "packages", "setup", "requirements", "imports")
CHECKED_IN_CLUSTER = (*CHECKED_ON_HOST, "log list", "ports", "dashboard", "autoscaler", "nodes", "port list")
