from itertools import pairwise

from raydoctor.facts.history.samples import HostSample
from raydoctor.watch import sample_buffer
from raydoctor.watch.history import History

TOTAL = {"CPU": 2, "object_store_memory": 100, "node:10.0.0.1": 1, "CPU_group_0a1b2c3d4e": 1}


def usage(*node_ids, activity=(), **available):
    node = {"address": "10.0.0.1", "total": TOTAL, "available": TOTAL | available, "idle_seconds": 0}
    return {"nodes": [{**node, "node_id": n, "activity": list(activity)} for n in node_ids], "pending": 0}


def test_thinning_keeps_both_ends_and_the_peak_and_leaves_no_long_hole(monkeypatch):
    monkeypatch.setattr(sample_buffer, "MAX_MOMENTS", 60)
    samples, end = sample_buffer.SampleBuffer(lambda sample: sample.time == 1230), 86400
    for time in range(0, end + 1, 10):
        samples.add([HostSample(time=time, host="head")])
    times = [sample.time for sample in samples.newest_first()]
    gaps = [newer - older for newer, older in pairwise(times)]
    assert (len(times), times[0], times[-1]) == (60, end, 0)
    assert 1230 in times
    assert max(gaps) < end / 10
    assert sum(gaps[:10]) * 4 < sum(gaps[-10:])


def test_a_large_cluster_keeps_fewer_moments():
    samples = sample_buffer.SampleBuffer(lambda sample: 0)
    for time in range(400):
        samples.add([HostSample(time=time, host="head")] * 100)
    assert len(samples.newest_first()) == sample_buffer.MAX_ROWS


def test_a_node_is_workless_from_the_sample_after_its_last_work():
    history, since = History(), []
    readings = [
        usage("a", CPU=1),
        usage("a", object_store_memory=60),
        usage("a", object_store_memory=60),
        usage("a", activity=["Busy workers on node."]),
        usage("a"),
        {"error": "no answer"},
        usage("a"),
    ]
    for time, reading in enumerate(readings, 1):
        history.add_usage(time, reading)
        since.append(history.nodes["a"].workless_since)
    assert since == [None, 2, 2, None, 5, 5, 7]


def test_totals_leave_out_rays_own_bookkeeping():
    history = History()
    history.add_usage(1, usage("a", "b", CPU=0.5))
    assert history.cluster.total == {"CPU": 4, "object_store_memory": 200}
    assert history.cluster.used == {"CPU": 3}


def test_an_outage_is_one_event_and_node_changes_are_noted():
    history = History()
    for time, reading in enumerate([usage("a"), {"error": "refused"}, {"error": "refused"}, usage("b")]):
        history.add_usage(time * 10, reading)
    assert [event.text for event in history.news] == [
        "No answer from the cluster: refused",
        "The cluster answers again after 30 s.",
        "1 node joined: 10.0.0.1 (b).",
        "1 node left: 10.0.0.1 (a).",
    ]
