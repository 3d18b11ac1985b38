"""Collecting over HTTP from a dashboard that is guarded, busy, wrong or stuck."""

import pytest

from raydoctor.bundle import cuts
from raydoctor.collect.settings import Access
from raydoctor.collect.transports.dashboard.files import BOUNDED
from raydoctor.errors import RaydoctorError
from raydoctor.probe.state import dashboard as probe_dashboard
from tests.support.analysis import alarms, diagnose_path
from tests.support.bundles import collect_in_process
from tests.support.certificates import self_signed
from tests.support.dashboard import NODE, FakeDashboard, enveloped, table

TOKEN = "mauve-otter-token-4417"
LOGS = "hosts/node/logs/"
WORKER_LOG = f"worker-{'c' * 56}-01000000-7.err"


@pytest.fixture
def dashboard():
    with FakeDashboard() as server:
        yield server


@pytest.fixture
def collect(tmp_path, monkeypatch):
    monkeypatch.setattr(probe_dashboard, "_PAUSES", (0, 0, 0))

    def run(server, headers=None, ca_cert=None, **settings):
        access = Access(address=server.url, via="dashboard", headers=headers or {}, ca_cert=ca_cert)
        return collect_in_process(tmp_path, access, **settings)

    return run


def numbered(count):
    return b"".join(b"1 is how line %d begins\n" % number for number in range(count))


@pytest.mark.parametrize("framed", [False, True])
def test_logs_arrive_exactly_in_both_framings(collect, framed):
    with FakeDashboard(framed) as dashboard:
        dashboard.logs.update({"serve/a.log": numbered(20_000), "empty.err": b"", "vanished.log": None})
        bundle = collect(dashboard)
    assert bundle.files[f"{LOGS}serve/a.log"] == numbered(20_000)
    assert bundle.files[f"{LOGS}raylet.out"] == dashboard.logs["raylet.out"]
    assert f"{LOGS}vanished.log" not in bundle.files
    assert "no such file" in bundle.gaps["node", "logs"]


@pytest.mark.parametrize("framed", [False, True])
def test_of_a_large_log_the_start_and_end_are_kept_and_the_cut_recorded(collect, framed):
    with FakeDashboard(framed) as dashboard:
        content = dashboard.logs[WORKER_LOG] = numbered(200_000)
        bundle = collect(dashboard)
    start, end = bundle.files[LOGS + WORKER_LOG].split(cuts.marker(None))
    assert content.startswith(start)
    assert content.endswith(b"\n" + end)
    assert min(len(start), len(end)) > 1000
    assert [cut["reason"] for cut in bundle.cuts(LOGS + WORKER_LOG)] == [BOUNDED]


def test_secrets_are_learnt_first_and_user_output_can_be_left_out(collect, dashboard):
    secret, trace = "plum-walrus-9931-x", b"*** SIGSEGV received at time=1767225600 on cpu 1 ***\n"
    dashboard.logs["monitor.log"] = f"config: {{'client_secret': '{secret}'}}\n".encode()
    dashboard.logs["raylet.out"] += f"connecting with {secret}\n".encode()
    dashboard.logs[WORKER_LOG] = b"a prompt\n" + trace
    bundle = collect(dashboard, user_logs=False)
    assert bundle.holds("connecting with")
    assert not bundle.holds(secret)
    assert bundle.files[LOGS + WORKER_LOG] == cuts.marker(1) + trace


@pytest.mark.parametrize(("token", "complaint"), [(None, "HTTP 401.*RAY_AUTH_TOKEN"), ("wrong", "HTTP 403")])
def test_a_missing_or_wrong_token_is_named(collect, dashboard, monkeypatch, token, complaint):
    if token:
        monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    dashboard.guard = lambda request: (403 if request.headers["Authorization"] else 401, b"no")
    with pytest.raises(RaydoctorError, match=complaint):
        collect(dashboard)


def test_the_token_is_sent_only_when_asked_for_and_beside_a_proxys_header(collect, dashboard, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    collect(dashboard)
    assert not [request for request in dashboard.requests if TOKEN in str(request.headers)]

    wanted = {"Authorization": "Bearer heron-proxy-pass-81", "X-Ray-Authorization": f"Bearer {TOKEN}"}
    dashboard.guard = lambda request: None if wanted.items() <= dict(request.headers).items() else (401, b"")
    dashboard.logs["proxy.log"] = f"saw heron-proxy-pass-81 and {TOKEN}\n".encode()
    bundle = collect(dashboard, headers={"Authorization": wanted["Authorization"]})
    assert bundle.holds("saw ")
    assert not bundle.holds("heron-proxy-pass-81")
    assert not bundle.holds(TOKEN)


def test_a_dashboard_without_authentication_is_read_despite_a_token(collect, dashboard, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    refusal = 401, b"... but it has no token or the cluster has token authentication disabled. To connect"
    dashboard.guard = lambda request: refusal if "authorization" in str(request.headers).lower() else None
    assert collect(dashboard).json("cluster/nodes.json") == [NODE]
    with pytest.raises(RaydoctorError, match=r"authentication is off.*have the proxy remove it"):
        collect(dashboard, headers={"Authorization": "Bearer heron-proxy-pass-81"})


@pytest.mark.parametrize(
    ("route", "answer", "gap"),
    [
        ("/api/v0/actors", (200, b""), (None, "actors")),
        ("/api/v0/workers", enveloped({}), (None, "workers")),
        ("/api/v0/nodes", table([]), (None, "nodes")),
        ("/api/cluster_status", enveloped({"clusterStatus": None}), (None, "ray status")),
        ("/api/cluster_status", enveloped({"clusterStatus": "No cluster status."}), (None, "ray status")),
        ("/api/v0/logs", enveloped({"result": {}}), ("node", "log list")),
    ],
)
def test_an_empty_reply_is_a_gap(collect, dashboard, route, answer, gap):
    dashboard.routes[route] = answer
    assert gap in collect(dashboard).gaps


def test_a_redirect_is_followed_only_on_the_same_host(collect, dashboard):
    dashboard.routes["/moved"] = table([{"task_id": "1"}])
    dashboard.routes["/api/v0/tasks"] = (302, b"", {"Location": "/moved"})
    with FakeDashboard() as other:
        dashboard.routes["/api/v0/actors"] = (307, b"", {"Location": f"{other.url}/api/v0/actors"})
        bundle = collect(dashboard, headers={"Cookie": TOKEN})
    assert other.requests == []
    assert "redirects to" in bundle.gaps[None, "actors"]
    assert bundle.json("cluster/tasks.json") == [{"task_id": "1"}]


def test_a_private_ca_is_trusted_only_when_named(collect, tmp_path):
    certificate, key = self_signed(tmp_path, "127.0.0.1")
    with FakeDashboard(tls=(certificate, key)) as dashboard:
        with pytest.raises(RaydoctorError, match="--ca-cert"):
            collect(dashboard)
        assert collect(dashboard, ca_cert=certificate).json("cluster/nodes.json") == [NODE]


def test_each_bad_answer_costs_only_its_own_table(collect, dashboard):
    busy = iter([(429, b"busy"), (500, b"Max number of in-progress requests")])
    event = {"eventId": "e", "customFields": {"jobId": "01000000"}}
    dashboard.routes |= {
        "/api/v0/tasks": lambda request: next(busy, table([{"task_id": "1"}])),
        "/api/v0/workers": (429, b"busy"),
        "/api/v0/actors": (200, {"result": False, "msg": "Traceback (most recent call last):\nKeyError: 1"}),
        "/api/v0/objects": table([{"object_id": "1"}], partial_failure_warning="1 raylet failed"),
        "/api/v0/placement_groups": (200, b"<html>Sign in</html>"),
        "/api/v0/cluster_events": (500, b"oops"),
        "/events": enveloped({"events": {"global": [event]}}),
        "/api/gcs_healthz": (503, b"deadline exceeded"),
    }
    bundle = collect(dashboard)
    assert {source: why for (_, source), why in bundle.gaps.items() if "does not show" not in why} == {
        "workers": "HTTP 429: busy",
        "actors": "HTTP 200: KeyError: 1",
        "objects": "1 raylet failed",
        "placement groups": "HTTP 200: <html>Sign in</html>",
    }
    assert bundle.json("cluster/tasks.json") == [{"task_id": "1"}]
    assert bundle.json("cluster/objects.json") == [{"object_id": "1"}]
    assert bundle.json("cluster/events.json") == [{"event_id": "e", "custom_fields": {"job_id": "01000000"}}]


def test_a_dead_gcs_is_noticed_once_and_logs_still_come(collect, dashboard):
    dashboard.routes |= {"/api/gcs_healthz": (503, b""), "/api/v0/nodes": (500, b"GCS is unavailable")}
    bundle = collect(dashboard)
    assert [source for host, source in bundle.gaps if not host] == ["gcs"]
    assert "/api/v0/tasks" not in {request.route for request in dashboard.requests}
    assert f"{LOGS}raylet.out" in bundle.files
    assert "gcs-unreachable" in alarms(diagnose_path(bundle.path))


def test_a_dashboard_that_can_only_say_that_the_gcs_is_down_still_yields_that(collect, dashboard):
    dashboard.routes |= dict.fromkeys(("/api/gcs_healthz", "/api/v0/nodes", "/nodes"), (500, b"no GCS"))
    assert alarms(diagnose_path(collect(dashboard).path)) == {"gcs-unreachable"}


def test_a_refusal_is_not_blamed_on_the_gcs(collect, dashboard):
    dashboard.routes |= {"/api/gcs_healthz": (403, b""), "/api/v0/nodes": (403, b"")}
    assert (None, "gcs") not in collect(dashboard).gaps


def test_reads_that_hang_end_with_the_timeout_and_cost_only_themselves(collect, dashboard):
    dashboard.logs["stuck.log"] = b""
    dashboard.routes["/api/v0/tasks"] = dashboard.hang
    dashboard.guard = lambda request: request.query.get("filename") == "stuck.log" and dashboard.hang
    bundle = collect(dashboard, timeout=4)
    assert {(None, "tasks"), ("node", "logs")} <= set(bundle.gaps)
    assert {"cluster/nodes.json", f"{LOGS}raylet.out"} <= set(bundle.files)


def test_an_error_does_not_repeat_a_credential(collect, dashboard):
    dashboard.guard = lambda request: (502, f"no route for {request.headers['X-Team']}".encode())
    with pytest.raises(RaydoctorError, match=r"no route for \[masked\]"):
        collect(dashboard, headers={"X-Team": TOKEN})
