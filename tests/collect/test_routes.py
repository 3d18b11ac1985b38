"""Which transports are tried for which host, and which nodes are spared a task."""

import base64

import pytest

from raydoctor.bundle.manifest import HostEntry
from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors.base import create_connectors
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.routes import plan_routes
from raydoctor.collect.discovery.targets import EntryPoint, Target
from raydoctor.collect.settings import Access, Settings
from raydoctor.probe.protocol import Output
from raydoctor.redact.redactor import Redactor

HEAD, WORKER = "aa" * 28, "bb" * 28
EVERY_WAY = ["ray", "dashboard", "ssh"]


def plan(access=None, *, worker=None, status="RUNNING", autoscaler=None, info=None, gcs="ok", **settings):
    """The gaps, and the route to the second of two nodes, seen from the first. Nothing is contacted."""
    state, redactor, access = Reply(), Redactor(), access or Access()
    output = Output(lambda frame: state.take(frame, redactor))
    second = {"node_id": WORKER, "node_ip": "127.0.0.2", "state": "ALIVE", **(worker or {})}
    output.json("nodes.json", [{"node_id": HEAD, "node_ip": "127.0.0.1", "state": "ALIVE"}, second])
    its = {"node_id": base64.b64encode(bytes.fromhex(WORKER)).decode(), "status": status, "instance_id": "i"}
    known = {"version": 2, "status": {"cluster_resource_state": {"node_states": [its]}}, **(autoscaler or {})}
    output.json("autoscaler.json", known)
    output.info(dashboard_address="127.0.0.1:1", **(info or {}))
    output.outcome("gcs", gcs)
    output.outcome("dashboard", "ok")
    connections = Connections(Settings(access=access, **settings), redactor)
    cluster = {"pid": 0, "gcs_address": "127.0.0.1:1", "nodes": [{"address": "127.0.0.1"}]}
    here = Target(
        HostEntry(name="head", via="local", addresses=["127.0.0.1"], node_ids=[HEAD]),
        connections.local(),
        cluster,
    )
    with connections:
        routes, gaps = plan_routes(
            create_connectors(connections), EntryPoint([here], here), state, connections.settings.nodes
        )
    return gaps, [transport.via for route in routes for transport in route.transports]


@pytest.mark.parametrize(
    ("situation", "ways"),
    [
        ({}, EVERY_WAY),
        ({"access": Access(via="ray")}, ["ray"]),
        ({"access": Access(via="ssh")}, ["ssh"]),
        ({"access": Access(exec_template="srun -w {host}")}, ["exec", "ray", "dashboard"]),
        ({"access": Access(hosts=["head"])}, ["ray", "dashboard"]),
        ({"access": Access(via="local")}, []),
        ({"schedule": False}, ["dashboard", "ssh"]),
        ({"gcs": "timeout"}, ["dashboard", "ssh"]),
        ({"info": {"silent_nodes": [WORKER]}}, ["dashboard", "ssh"]),
        ({"info": {"silent_nodes": [HEAD]}}, ["dashboard", "ssh"]),
        ({"worker": {"node_ip": "127.0.0.1"}}, []),
        ({"worker": {"node_ip": "-oProxyCommand=id"}}, ["ray", "dashboard"]),
        ({"nodes": ["bbbbbbbb"]}, EVERY_WAY),
        ({"nodes": ["127.0.0.1"]}, []),
        ({"worker": {"state": "DEAD"}}, []),
        ({"worker": {"state": "DEAD"}, "nodes": ["127.0.0.2"]}, ["ssh"]),
        ({"worker": {"state": "DEAD"}, "access": Access(via="ssh")}, ["ssh"]),
    ],
)
def test_the_ways_that_are_tried(situation, ways):
    assert plan(**situation)[1] == ways


def v1(node_type):
    return {"version": 1, "v1_status": {"autoscaler_report": {"active_nodes": {node_type: 1}}}}


@pytest.mark.parametrize(
    ("situation", "gets_a_task"),
    [
        ({}, False),
        ({"wake_idle": True}, True),
        ({"worker": {"is_head_node": True}}, True),
        ({"autoscaler": v1("gpu-workers")}, False),
        ({"autoscaler": v1(f"node_{WORKER}")}, True),
        ({"autoscaler": {"status": None}}, False),
    ],
)
def test_an_idle_node_gets_a_task_only_where_that_does_no_harm(situation, gets_a_task):
    assert plan(Access(via="ray"), status="IDLE", **situation)[1] == ["ray" if gets_a_task else "dashboard"]


def test_hosts_out_of_reach_are_gaps_but_nodes_that_were_scaled_down_are_not():
    assert "127.0.0.2: left out by --via local" in plan(Access(via="local"))[0][0].reason
    assert "--host" in plan(worker={"state": "DEAD"})[0][0].reason
    assert plan(worker={"state": "DEAD", "state_message": "Expected termination: idle"})[0] == []
