"""Ray's fake node provider, made to join the right cluster: on Ray 2.9 it always joins port 6379."""

from __future__ import annotations

from typing import Any

from ray._private.parameter import RayParams
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(config, cluster_name)
        original, address = RayParams.__init__, config["gcs_address"]

        def join_this_cluster(params: Any, **options: Any) -> None:
            options.update(gcs_address=address, redis_address=address, dashboard_agent_listen_port=0)
            original(params, **options)

        RayParams.__init__ = join_this_cluster
