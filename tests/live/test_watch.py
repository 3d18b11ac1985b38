"""One watch sees a node come and go, zombies grow, a frozen GCS and a restart; then it gets SIGTERM."""

import json
import signal
import zipfile
from types import SimpleNamespace

import pytest

from raydoctor.bundle.reader import read_bundle
from raydoctor.facts.history import samples as history
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state import tables
from tests.support.analysis import diagnose_path, only
from tests.support.hosts import Host
from tests.support.scenes import stage, start_head
from tests.support.watching import Watch, facts_in

SECRET = "zq8Lw3vNp0RtY7mK2xHd"


def signal_ray(host, name, bundle, role=None):
    pids = [p.pid for p in processes(facts_in(bundle)) if p.concerns_ray and role in (None, p.role)]
    host.run("sh", "-c", f'kill -s {name} "$@"', "sh", *pids, check=False)


def zombies(facts):
    """Only those seen in both samples count in a report."""
    return sum(p.is_zombie and p.lasting is not False and p.name in ("sh", "sleep") for p in processes(facts))


@pytest.fixture(scope="module")
def watched():
    with Host(reaper=False, env={"SERVICE_API_KEY": SECRET}) as host:
        start_head(host)
        watch = Watch(host, "--interval=1", "--collect-on=warning")
        before = watch.checkpoint("before.zip", lambda facts: True)
        host.run(
            "sh",
            "-c",
            'echo "signing in with $SERVICE_API_KEY" > /tmp/ray/session_latest/logs/worker-app.out',
        )
        stage(host, "freed_node", "finished_jobs")
        after = watch.checkpoint("after.zip", lambda facts: zombies(facts) >= 6)
        watch.wait_for_words("Wrote ")

        signal_ray(host, "STOP", after, "gcs_server")
        watch.wait_for_words("No answer from the cluster")
        signal_ray(host, "CONT", after, "gcs_server")
        watch.wait_for_words("The cluster answers again")

        signal_ray(host, "KILL", after)
        host.start_ray("--include-dashboard=false", "--port=6380")
        session = read_bundle(after).manifest.session
        restarted = watch.checkpoint(
            "restarted.zip",
            lambda facts: facts.bundle.manifest.session != session and facts.bundle.get("cluster/nodes.json"),
        )
        signal_ray(host, "STOP", restarted, "gcs_server")
        status = watch.end(signal.SIGTERM)
        yield SimpleNamespace(host=host, watch=watch, before=before, after=after, status=status)


def test_it_sees_zombies_grow_and_says_so_once(watched):
    (samples,) = history.host_history(facts_in(watched.after)).values()
    assert samples[0].zombies == 0
    assert samples[-1].zombies >= 6
    assert "an hour" in only(diagnose_path(watched.after), "zombie-processes").summary
    assert watched.watch.output.partition("was restarted")[0].count("WARNING zombie-processes") == 1


def test_diff_shows_that_growth(watched):
    diff = json.loads(watched.host.raydoctor("diff", watched.before, watched.after, "--format=json").stdout)
    (counted,) = [change for change in diff["counts"] if change["name"] == "zombies"]
    assert counted["before"] == 0
    assert counted["after"] >= 6
    assert "zombie-processes" in [
        entry["after"]["rule"] for entry in diff["findings"] if entry["change"] == "new"
    ]


def test_it_does_not_delay_a_scale_down(watched):
    facts = facts_in(watched.after)
    (worker,) = [samples for samples in history.node_history(facts).values() if not samples[0].is_head]
    assert not tables.nodes_by_id(facts)[worker[0].node_id].alive
    # Snapshots come more often than the idle timeout: had they woken the node, it would have stayed.
    assert any(sample.idle_seconds for sample in worker)
    # Before the scenes began, watching alone had started no driver, and so no task.
    assert tables.jobs(facts_in(watched.before)) == []
    assert not [job for job in tables.jobs(facts) if "raydoctor-answer" in job.entrypoint]


def test_it_outlives_an_outage_and_a_restart(watched):
    facts = facts_in(watched.watch.bundle)
    kinds = iter(event.kind for event in history.history_events(facts))
    assert all(kind in kinds for kind in ("outage", "recovery", "restart", "recovery"))
    assert facts.bundle.get("hosts/head/previous-logs/worker-app.out")


def test_sigterm_writes_a_bundle_even_with_a_frozen_gcs(watched):
    assert watched.status == 0, watched.watch.output
    assert f"Wrote {watched.watch.bundle}" in watched.watch.output
    bundle = read_bundle(watched.watch.bundle)
    assert bundle.get("cluster/nodes.json") is None
    assert bundle.get("history/last-state/nodes.json")
    assert bundle.get("hosts/head/logs/raylet.out")


def test_collect_on_writes_a_full_bundle_with_the_history(watched):
    (incident,) = watched.host.folder.glob("watch-*.zip")
    assert read_bundle(incident).get("cluster/ray-status.txt")
    assert history.host_history(facts_in(incident))


def test_checkpoints_are_masked(watched):
    assert b"signing in with" in read_bundle(watched.after).get("hosts/head/logs/worker-app.out").read()
    for path in watched.host.folder.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            assert not [name for name in archive.namelist() if SECRET.encode() in archive.read(name)]
