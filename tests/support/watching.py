"""A running `raydoctor watch` on a test host."""

import os
import shutil
import sys

from raydoctor.bundle.reader import read_bundle
from tests.support.analysis import ROOT, facts_of
from tests.support.hosts import children, wait_until


def facts_in(path):
    return facts_of(read_bundle(path))


class Watch:
    def __init__(self, host, *arguments, **streams):
        self.host, self.bundle, self._log = host, host.folder / "watch.zip", host.folder / "watch.out"
        command = [sys.executable, "-m", "raydoctor", "watch", "-o", self.bundle, *arguments]
        with self._log.open("w") as log:
            streams = {"stdout": log, "stderr": log, **streams}
            self.process = host.spawn(*command, env={"PYTHONPATH": str(ROOT), "TERM": "xterm"}, **streams)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for_words(self, words):
        self._wait(lambda: words in self.output, words)

    def checkpoint(self, name, condition):
        """A copy of the first checkpoint whose facts meet the condition."""
        copy = self.host.folder / name
        self._wait(lambda: self.bundle.exists() and condition(facts_in(shutil.copy(self.bundle, copy))), name)
        return copy

    def send(self, number):
        # nsenter passes no signals on.
        (watcher,) = children(self.process.pid)
        os.kill(watcher, number)

    def end(self, number):
        self.send(number)
        return self.process.wait(120)

    def _wait(self, condition, what):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        try:
            wait_until(met, what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.output[-5000:]}") from None
