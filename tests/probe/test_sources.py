import threading

from raydoctor.probe import commands
from raydoctor.probe.protocol import Output
from raydoctor.probe.sources import Sources


def test_each_source_fails_alone_and_says_why():
    frames, never = [], threading.Event()
    sources = Sources(Output(frames.append), 2)
    sources.start("hangs", never.wait)
    sources.start("crashes", lambda: 1 / 0)
    sources.start("slow command", lambda: commands.run(["sleep", "600"], 0.1))
    sources.start("failing command", lambda: commands.run(["sh", "-c", "echo no luck >&2; exit 1"], 60))
    sources.start("works", lambda: None)
    sources.finish()
    never.set()
    outcomes = {frame.meta["source"]: (frame.meta["status"], frame.meta["reason"]) for frame in frames}
    assert outcomes["hangs"][0] == outcomes["slow command"][0] == "timeout"
    assert outcomes["crashes"] == ("failed", "ZeroDivisionError: division by zero")
    assert outcomes["failing command"] == ("failed", "no luck")
    assert outcomes["works"] == ("ok", "")
