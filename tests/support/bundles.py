"""Collect a zip, and look into it."""

import json
import zipfile

from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.collector import Collector
from raydoctor.collect.logs.size_cap import enforce
from raydoctor.collect.settings import Settings
from raydoctor.redact.redactor import Redactor


class Collected:
    def __init__(self, path):
        self.path = path
        with zipfile.ZipFile(path) as archive:
            self.files = {name: archive.read(name) for name in archive.namelist()}
        self.manifest = self.json("manifest.json")

    def json(self, name):
        return json.loads(self.files[name])

    def holds(self, text):
        return any(text.encode() in name.encode() + content for name, content in self.files.items())

    @property
    def hosts(self):
        return {host["name"]: host for host in self.manifest["hosts"]}

    @property
    def ways(self):
        return {name: host["via"] for name, host in self.hosts.items()}

    @property
    def gaps(self):
        """The reason by (host, source). Kernel messages need rights that not every machine grants."""
        outcomes = (each for each in self.manifest["sources"] if each["source"] != "kernel messages")
        return {(each["host"], each["source"]): each["reason"] for each in outcomes if each["status"] != "ok"}

    def cuts(self, name):
        return next(entry for entry in self.manifest["files"] if entry["path"] == name).get("cuts", [])


def collect_in_process(folder, access, **settings):
    redactor, settings = (
        Redactor(),
        Settings(access=access, **{"max_size": 25_000_000, "sample": 0.1, **settings}),
    )
    with BundleWriter(folder / "bundle.zip", redactor) as writer:
        Collector(settings, writer, lambda step: None).run()
        enforce(writer, settings.max_size)
        writer.commit()
    return Collected(folder / "bundle.zip")
