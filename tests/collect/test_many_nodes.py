"""The cap and fairness over many (simulated) nodes."""

import threading

from benchmarks import many_nodes
from raydoctor.collect.connections import MIN_CONCURRENCY


def test_nodes_are_read_side_by_side_and_each_keeps_its_evidence_within_the_cap(tmp_path, monkeypatch):
    nodes, cap, visit = 2 * MIN_CONCURRENCY, 3_000_000, many_nodes.SimulatedHost._visit
    together = threading.Barrier(MIN_CONCURRENCY, timeout=60)
    monkeypatch.setattr(many_nodes.SimulatedHost, "_visit", lambda *each: (together.wait(), visit(*each)))
    result = many_nodes.measure(tmp_path / "bundle.zip", nodes, step_seconds=0, max_size="3MB")
    assert 0.85 * cap < result.bundle_bytes <= cap < result.log_bytes
    assert result.with_fault == nodes
