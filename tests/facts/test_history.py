import pytest

from raydoctor.facts.base import Missing
from raydoctor.facts.history import samples as history
from tests.support.analysis import bundle_of, facts_of


def test_samples_come_oldest_first_and_cite_their_line():
    rows = [{"time": time, "host": "head", "zombies": time // 10} for time in (30, 20, 10)]
    samples = history.host_history(facts_of(bundle_of({"history/hosts.json": rows})))["head"]
    assert history.series(samples, lambda sample: sample.zombies) == [(10, 1), (20, 2), (30, 3)]
    assert history.series(samples, lambda sample: sample.memory_used) == []
    assert samples[-1].cite("").line == 2


def test_a_process_is_told_from_an_earlier_one_with_its_pid():
    rows = [
        {"time": time, "host": "head", "pid": 7, "started": started}
        for time, started in ((10, 1), (20, 15), (30, 15))
    ]
    (life,) = history.process_history(facts_of(bundle_of({"history/processes.json": rows})))
    assert [sample.time for sample in life] == [20, 30]


def test_input_without_a_history_says_how_to_get_one():
    with pytest.raises(Missing, match="raydoctor watch"):
        history.node_history(facts_of(bundle_of({})))
