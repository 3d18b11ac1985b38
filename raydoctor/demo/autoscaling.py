"""Ray's real autoscaler on one machine: its fake provider starts each worker node as a local raylet."""

from pathlib import Path

STAGING = Path(__file__).parent / "staging"
OBJECT_STORE_BYTES = 100_000_000
# The provider knows the head by this id and no other.
_HEAD_NODE_ID = "f" * 51 + "0" * 5


def autoscaling_config(gcs_address: str, idle_timeout_seconds: float, head_cpus: int) -> dict[str, object]:
    worker_resources = {"CPU": 1, "worker": 1, "object_store_memory": OBJECT_STORE_BYTES}
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    return {
        "cluster_name": "demo",
        "max_workers": 2,
        "idle_timeout_minutes": idle_timeout_seconds / 60,
        "upscaling_speed": 1.0,
        "provider": {
            "type": "external",
            "module": "demo_provider.Provider",
            "gcs_address": gcs_address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": head_cpus}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker_resources, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in commands},
    }


def autoscaling_environment(version: int) -> dict[str, str]:
    return {
        "PYTHONPATH": str(STAGING),
        "RAY_FAKE_CLUSTER": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_enable_autoscaler_v2": str(int(version == 2)),
        **(
            {"RAY_CLOUD_INSTANCE_ID": _HEAD_NODE_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_NODE_ID}
            if version == 2
            else {}
        ),
    }
