"""Which of the hosts that a collection reaches are one and the same."""

from types import SimpleNamespace

from raydoctor.collect.discovery.targets import HostScan, complete_entry

NODES = [
    {"node_id": node_id, "node_ip": "10.0.0.1", "state": state}
    for node_id, state in (("a", "ALIVE"), ("b", "ALIVE"), ("old", "DEAD"))
]


def target(pod, node_id):
    transport = SimpleNamespace(via="kubernetes", host_name=pod, is_local=False)
    cluster = {"nodes": [{"node_id": node_id, "address": "10.0.0.1"}]}
    found = HostScan(transport, "", {"hostname": "machine", "identity": "shared namespaces"}).target(cluster)
    complete_entry(found, NODES)
    return found


def test_pods_with_host_pid_and_host_network_stay_apart():
    first, second = target("pod-a", "a"), target("pod-b", "b")
    assert first.identity != second.identity
    assert (first.entry.node_ids, second.entry.node_ids) == (["a", "old"], ["b", "old"])


def test_a_raylet_that_does_not_name_its_node_is_found_by_its_address():
    assert target(None, None).entry.node_ids == ["a", "b", "old"]
