"""Every source of a collection. The dry run, the gaps, `watch` and the memory budget all follow this table.

To add a source, write a function `read(context: Context)` in `node` or `state`, and add its line.
"""

from __future__ import annotations

from .sources import Source

# Read on each host.
HOST_SOURCES = (
    Source("processes", "node.processes.read", over_http=True, repeat=True),
    Source("host", "node.host.read", over_http=True, repeat=True),
    Source("gpus", "node.gpus.read", over_http=True),
    Source("log list", "steps.survey.list_session_logs", over_http=True),
    Source("kernel messages", "node.kernel.read", repeat=True),
    Source("metrics", "node.metrics.read", repeat=True),
    Source("stacks", "node.pyspy.read_stacks", megabytes=30),
    Source("packages", "node.packages.read", megabytes=20),
    Source("rank dumps", "node.training.read_rank_dumps"),
    Source("trial results", "node.training.read_diverged_trials"),
    Source("profiles", "node.pyspy.read_profiles", option="profile", megabytes=40),
    Source("perf record", "node.perf.read_profile", option="perf", megabytes=50),
    Source("perf sched", "node.perf.read_scheduler_latency", option="perf", megabytes=50),
    Source("setup", "node.setup.read", option="sources", megabytes=250),
    Source("requirements", "node.packages.read_requirements", option="sources", megabytes=20),
    Source("imports", "node.packages.read_imports", option="sources", megabytes=30),
    Source("ports", "node.ports.read", option="sources"),
)

# Read once for the cluster, if its GCS answers.
CLUSTER_SOURCES = (
    Source("dashboard", "steps.cluster.connect_dashboard", over_http=True, repeat=True),
    Source("autoscaler", "steps.cluster.read_autoscaler", repeat=True),
    Source("nodes", "state.state_tables.nodes", over_http=True, repeat=True),
    Source("actors", "state.state_tables.actors", over_http=True, repeat=True),
    Source("jobs", "state.state_tables.jobs", over_http=True, repeat=True),
    Source("placement groups", "state.state_tables.placement_groups", over_http=True, repeat=True),
    Source("tasks", "state.task_table.read", over_http=True, repeat=True),
    Source("workers", "state.state_tables.workers", over_http=True, repeat=True),
    Source("objects", "state.state_tables.objects", over_http=True, repeat=True),
    Source("cluster events", "state.state_tables.cluster_events", over_http=True, repeat=True),
    Source("raylet figures", "state.raylets.read", over_http=True, repeat=True),
    Source("serve", "steps.cluster.read_serve", over_http=True, repeat=True),
    Source("ray status", "state.ray_cli.read_status", over_http=True),
    Source("ray memory", "state.ray_cli.read_memory", megabytes=90),
    Source("port list", "node.ports.list_ports", option="sources"),
)

# What `check` reads. The log list shows that a transport has reached a host.
CHECKED_ON_HOST = ("host", "gpus", "packages", "setup", "requirements", "imports")
CHECKED_IN_CLUSTER = (*CHECKED_ON_HOST, "log list", "ports", "dashboard", "autoscaler", "nodes", "port list")
