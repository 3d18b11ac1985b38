import threading

import pytest

from raydoctor.collect.transports.base import TransportError
from raydoctor.collect.transports.threads import frames_of


def test_a_read_that_hangs_is_left_behind_at_the_deadline():
    released = threading.Event()

    def step(output):
        output.log_start("logs/a.out", 1, 0)
        released.wait()

    frames = frames_of(step, 1, threading.Event())
    assert next(frames).kind == "log_start"
    with pytest.raises(TransportError, match="not done in"):
        next(frames)
    released.set()


def test_a_step_reads_only_a_little_ahead_and_ends_when_nobody_listens():
    sent, ended = [], threading.Event()

    def step(output):
        try:
            for number in range(1000):
                output.log_data(bytes(1 << 20))
                sent.append(number)
        finally:
            ended.set()

    frames = frames_of(step, 60, threading.Event())
    next(frames)
    frames.close()
    assert ended.wait(60)
    assert len(sent) < 20
