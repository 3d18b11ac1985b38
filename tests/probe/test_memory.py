import pytest

from raydoctor.probe import memory
from raydoctor.probe.context import Context
from raydoctor.probe.protocol import Output
from raydoctor.probe.sources import Source

MB = 10**6


@pytest.mark.parametrize(
    ("available", "rays_cgroup", "expected"),
    [
        pytest.param(4000, None, 3500, id="up to Ray's memory monitor"),
        pytest.param(300, None, 300, id="past the monitor's threshold"),
        pytest.param(4000, (2000, 1800, 0), 100, id="Ray's cgroup is tighter"),
        pytest.param(4000, (2000, 1990, 1000), 910, id="file cache can be reclaimed"),
        pytest.param(600, (8000, 1000, 0), 100, id="the machine is tighter"),
    ],
)
def test_the_budget_is_half_of_the_tightest_headroom(monkeypatch, available, rays_cgroup, expected):
    names = ("memory_limit", "memory_used", "memory_cache")
    cgroup = {name: size * MB for name, size in zip(names, rays_cgroup or (), strict=False)}
    monkeypatch.setattr(memory.system, "memory", lambda: (10_000 * MB, available * MB))
    monkeypatch.setattr(memory, "cgroup_of", lambda pid: cgroup if pid == 7 else {})
    assert memory.MemoryBudget.measure(7).megabytes_left == pytest.approx(expected / 2)


def test_a_source_that_does_not_fit_is_recorded_and_the_others_run():
    frames = []
    context = Context({"seconds": 60}, Output(frames.append))
    context.memory = memory.MemoryBudget(200)
    context._call = lambda source: None
    context.start_all(
        [Source("first", "", megabytes=60), Source("second", "", megabytes=60), Source("free", "")]
    )
    context.finish()
    statuses = {frame.meta["source"]: frame.meta["status"] for frame in frames}
    assert statuses == {"first": "ok", "second": "skipped", "free": "ok"}
