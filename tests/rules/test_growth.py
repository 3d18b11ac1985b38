"""The checks that read a watch's history."""

import pytest

from tests.support.analysis import alarms, diagnose_files, only

GB = 10**9


def watched(seconds=3600, host=lambda time: {}, **figures):
    """One worker on one host; `figures` are functions of time."""
    moments = [{"time": 1e9 + time, "host": "head", "age": time} for time in range(0, seconds + 1, 30)]
    worker = {"pid": 77, "role": "worker", "title": "ray::Loader", "descriptor_limit": 4096}
    levels = {"processes": 30, "pids_used": 900, "pids_limit": 2048, "memory_limit": 16 * GB}
    return diagnose_files(
        {
            "history/hosts.json": [at | levels | host(at["age"]) for at in moments],
            "history/processes.json": [
                at | worker | {name: int(figure(at["age"])) for name, figure in figures.items()}
                for at in moments
            ],
        }
    )


def test_growing_descriptors_are_a_warning_with_the_time_left():
    finding = only(watched(descriptors=lambda time: 96 + time / 9), "fd-exhaustion")
    assert (finding.severity, finding.title) == ("warning", "`ray::Loader` keeps gaining file descriptors")
    assert "from 96 to 496" in finding.summary
    assert "the limit is reached in 9 h" in finding.summary


def test_growing_threads_count_against_the_hosts_pid_limit():
    finding = only(watched(threads=lambda time: 50 + time / 36), "thread-exhaustion")
    assert "about 100 an hour" in finding.summary
    assert "the limit is reached in 11 h" in finding.summary


def test_growing_memory_names_the_process():
    report = watched(
        memory=lambda time: GB + time * 10**6, host=lambda t: {"memory_used": 4 * GB + t * 10**6}
    )
    finding = only(report, "oom-ray-monitor")
    assert finding.severity == "warning"
    assert "process 77 went from 1.0 GB to 4.6 GB" in finding.summary
    assert "In about 2 h" in finding.summary


def used(figure):
    return {"memory": figure, "host": lambda time: {"memory_used": int(figure(time))}}


HARMLESS = {
    "a pool that fills": {"descriptors": lambda time: min(time, 900), "threads": lambda time: min(time, 900)},
    "a few more descriptors": {"descriptors": lambda time: 100 + time / 120},
    "a short watch": {"seconds": 300, "descriptors": lambda time: time * 5},
    "workers being added": {
        "descriptors": lambda time: time,
        "host": lambda time: {"processes": 30 + time // 9},
    },
    "a model that loads": used(lambda time: min(time, 1200) * 10**7),
    "a model that is still loading": {"seconds": 900, **used(lambda time: time * 10**7)},
    "growth that is days from the limit": used(lambda time: time * 70_000),
    "an object store being written": {**used(lambda time: time * 10**6), "memory": lambda time: GB},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_growth_raises_nothing(name):
    assert alarms(watched(**HARMLESS[name])) == set()
