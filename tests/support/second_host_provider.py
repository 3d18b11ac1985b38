"""A node provider for Ray's real autoscaler, whose one worker is a host that the test has started.

Scaling down is recorded in the file that the config names as `removed`.
"""

from pathlib import Path

from ray.autoscaler.node_provider import NodeProvider


class SecondHostProvider(NodeProvider):
    def non_terminated_nodes(self, tag_filters):
        gone = Path(self.provider_config["removed"]).exists()
        nodes = ["head"] if gone else ["head", "worker"]
        return [node for node in nodes if tag_filters.items() <= self.node_tags(node).items()]

    def node_tags(self, node_id):
        node_type = "ray.head.default" if node_id == "head" else "worker"
        return {"ray-node-type": node_id, "ray-user-node-type": node_type, "ray-node-status": "up-to-date"}

    def internal_ip(self, node_id):
        return self.provider_config["addresses"][node_id]

    external_ip = internal_ip

    def is_running(self, node_id):
        return node_id in self.non_terminated_nodes({})

    def is_terminated(self, node_id):
        return not self.is_running(node_id)

    def set_node_tags(self, node_id, tags):
        pass

    def terminate_node(self, node_id):
        Path(self.provider_config["removed"]).touch()
