import math
import random

import pytest

from raydoctor.facts.history.trends import steady_growth, trend


def sampled(figure, seconds=3600):
    return [(float(time), figure(time)) for time in range(0, seconds + 1, 10)]


def test_a_trend_gives_the_rate_and_the_time_left():
    found = trend([(0, 10), (900, 15), (1800, 30)])
    assert found.per_hour == 40
    assert found.seconds_until(70) == 3600
    assert found.seconds_until(20) == 0
    assert found.seconds_until(None) is None


def test_what_does_not_grow_never_reaches_a_limit():
    assert trend([(0, 10), (60, 10)]).seconds_until(20) is None


@pytest.mark.parametrize("points", [[], [(5, 1)], [(5, 1), (5, 2)]])
def test_one_moment_has_no_trend(points):
    assert trend(points) is None
    assert steady_growth(points, min_seconds=0) is None


LEAKS = {
    "a line": lambda time: 500 + time,
    "small steps": lambda time: time // 120 * 120,
    "under a sawtooth": lambda time: time + time % 70 * 20,
    "after a quiet start": lambda time: max(time - 2000, 0),
    "after a warm-up": lambda time: min(time, 200) * 100 + time,
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_steady_growth(name):
    assert steady_growth(sampled(LEAKS[name])).per_hour == pytest.approx(3600, rel=0.15)


NO_LEAKS = {
    "level": lambda time: 500,
    "falling": lambda time: 5000 - time,
    "a warm-up that has ended": lambda time: min(time, 1500),
    "a warm-up that has just ended": lambda time: min(time, 3000),
    "one step": lambda time: 1000 * (time > 3000),
    "a sawtooth": lambda time: time % 300,
    "a cache that fills": lambda time: 1000 * (1 - math.exp(-time / 300)),
    "freed at the end": lambda time: time if time < 3600 else 0,
}


@pytest.mark.parametrize("name", NO_LEAKS)
def test_other_shapes_are_not(name):
    assert steady_growth(sampled(NO_LEAKS[name])) is None


def test_noise_is_not():
    noise = random.Random(0)
    assert not any(steady_growth(sampled(lambda _: noise.gauss(1000, 100))) for _ in range(100))


def test_growth_must_last():
    assert steady_growth(sampled(LEAKS["a line"], seconds=500)) is None
