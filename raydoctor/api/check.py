"""Check a Python environment and this host, or the nodes of a cluster, before anything has failed."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from raydoctor.api.analysis import Analysis
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.masked_log import get_logger
from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.collector import Collector
from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors.registry import AUTO, traits
from raydoctor.collect.environment import collect_environment, likeliest_python
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.diagnosis.engine import diagnose
from raydoctor.errors import RaydoctorError
from raydoctor.facts.base import Facts
from raydoctor.phrases import plural
from raydoctor.probe.source_table import CHECKED_IN_CLUSTER, CHECKED_ON_HOST
from raydoctor.redact.redactor import Redactor
from raydoctor.rules.catalogue import Catalogue


@contextmanager
def checked(options: CollectOptions, python: str | None, ignore: Sequence[str]) -> Iterator[Analysis]:
    access, catalogue = options.access(), Catalogue()
    for rule_id in ignore:
        catalogue.get(rule_id)
    names_cluster = bool(
        access.address or (access.selected != AUTO and traits(access.selected).reaches_other_hosts)
    )
    if python and names_cluster:
        raise RaydoctorError(
            "--python checks an environment on this host; drop the options that name a cluster."
        )
    if python and not shutil.which(python):
        raise RaydoctorError(
            f"--python {python} is not a program. Give an interpreter, such as .venv/bin/python."
        )
    with BundleWriter(None, options.redactor()) as writer:
        learn_own_credentials(writer.redactor)
        settings = Settings(access=access, sources=CHECKED_IN_CLUSTER, sample=0)
        if not python and (names_cluster or _has_cluster(settings, writer.redactor)):
            Collector(settings, writer, get_logger(__name__).info).run()
            subject = f"the cluster's {plural(len(writer.manifest.hosts), 'host')}"
        else:
            python = os.path.abspath(shutil.which(python or likeliest_python()) or "")
            collect_environment(python, Settings(sources=CHECKED_ON_HOST), writer)
            subject = f"{writer.redactor.text(python)} or this host"
        facts = Facts(writer.staged(), catalogue.patterns)
        if not any(member.name == "packages.txt" for member in facts.bundle.members):
            reasons = [each.reason for each in facts.bundle.manifest.sources if each.status != "ok"]
            raise RaydoctorError(f"No packages could be read: {[*reasons, 'Ray is not running'][0]}.")
        report = diagnose(facts, catalogue, ignore=ignore)
        # The other rules need logs or jobs, which a check does not read.
        report.not_checked = [entry for entry in report.not_checked if entry.attempted]
        if all(finding.severity == "info" for finding in report.findings):
            part = "what could be checked of " if report.gaps or report.not_checked else ""
            versions = f"Ray {report.cluster.ray_version}, Python {report.cluster.python_version}"
            report.verdict = f"No problem found in {part}{subject}" + (
                f" ({versions})." if report.cluster.ray_version else "."
            )
        yield Analysis(catalogue, facts, report)


def _has_cluster(settings: Settings, redactor: Redactor) -> bool:
    """Return True if Ray's variables name a cluster, or one that this user may read runs here."""
    if settings.access.gcs_address or settings.access.dashboard_url:
        return True
    with Connections(settings, redactor) as connections:
        here = connections.scan_this_host(Deadline(settings.timeout))
    cluster = here.cluster() or {}
    return "pid" in cluster and here.found["uid"] in (0, cluster["owner"][0])
