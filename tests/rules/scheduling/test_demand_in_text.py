import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, only
from tests.support.clusters import status

GROUP = "c9c5bfa85076b90014e73f72213fa4c4"
OLD = "WARNING worker.py:1114 -- The actor or task with ID ffffffffffffffff cannot be scheduled right now. "
TAKEN = (
    "(autoscaler +9s) Warning: The following resource request cannot be scheduled right now: {'CPU': 1.0}. "
    "This is likely due to all cluster resources being claimed by actors.\n"
)
NO_MORE = (
    "The autoscaler could not find a node type to satisfy the request: [{'CPU': 1.0}, {'CPU': 1.0}]. Please\n"
)
MEMORY = "0B/60.00GiB memory"


@pytest.mark.parametrize(
    ("text", "rule", "says"),
    [
        (
            "Error: No available node types can fulfill resource request defaultdict(<class 'float'>, "
            "{'GPU': 8.0}).",
            "demand-infeasible",
            "{8 GPU}",
        ),
        (
            "No available node types can fulfill resource requests {'TPU': 4.0}*2. Add",
            "demand-infeasible",
            "`TPU`",
        ),
        (
            "No available node types can fulfill cluster constraint: {'CPU': 1.0}*99.",
            "demand-infeasible",
            "limits",
        ),
        (
            OLD + "It requires {CPU: 1.000000}, {GPU: 2.000000} for placement, however the cluster currently "
            "cannot provide the requested resources.",
            "demand-infeasible",
            "{1 CPU, 2 GPU}",
        ),
        (
            "You asked for 5.0 cpu and 1.0 gpu per trial, but the cluster only has 8.0 cpu and 0 gpu. Stop "
            "the",
            "demand-infeasible",
            "needs 1 GPU, and the whole cluster has 0 GPU",
        ),
        (
            " 0.0/8.0 CPU\n 0B/9.00GiB memory\n {'GPU': 1.0}: 3+ pending tasks/actors",
            "demand-infeasible",
            "the whole cluster has 0 GPU",
        ),
        (
            status(["0.0/12.0 CPU", MEMORY], ["{'CPU': 8.0}: 1+ pending tasks/actors"]),
            "demand-infeasible",
            "3 nodes have 4 CPU on average",
        ),
        (TAKEN, "demand-starved", "{1 CPU}"),
        (
            OLD + "It requires {CPU: 2.000000}\n for placement, but this node only has remaining "
            "{1.000000/4.000000 CPU}\n. In total there are 0 pending tasks",
            "demand-starved",
            "{2 CPU}",
        ),
        (
            OLD
            + f"It requires {{CPU_group_{GROUP}: 1.000000}} for placement, but this node only has remaining "
            f"{{0.000000/4.000000 CPU, 0.000000/1.000000 CPU_group_{GROUP}}}",
            "demand-starved",
            "0 CPU free",
        ),
        (
            OLD + "You can ignore this message if this Ray cluster is expected to auto-scale or if "
            "so.\nRequired resources for this actor or task: {GPU: 1.000000}\n"
            "Available resources on this node: {7.000000/8.000000 CPU, 0.000000/1.000000 GPU}",
            "demand-starved",
            "0 GPU free",
        ),
        (
            status(
                ["4.0/8.0 CPU (4.0 used of 8.0 reserved in placement groups)", MEMORY],
                ["{'CPU': 1.0}: 12+ pending tasks/actors"],
            ),
            "demand-starved",
            "reserve 8 CPU and use 4 CPU",
        ),
        (
            "ValueError: Cannot provide a placement group of placement_group_specs=[{'GPU': 1.0}, {'GPU': "
            "1.0}] "
            "within 1800 seconds.",
            "placement-group-pending",
            "2 x {1 GPU}",
        ),
        (
            status(["0.0/4.0 GPU", MEMORY], ["{'GPU': 1.0} * 8 (PACK): 1+ pending placement groups"]),
            "placement-group-pending",
            "needs 8 GPU, and the whole cluster has 4 GPU",
        ),
        ("Training has not started in the last 60 seconds. This could be", "placement-group-pending", "60 s"),
        (
            " 2.0/8.0 CPU (0 used of 0.0 reserved in placement groups)",
            "placement-group-leaked",
            "2 CPU in use",
        ),
    ],
)
def test_each_wording_gives_its_figures(text, rule, says):
    report = diagnose_text(text)
    finding = only(report, rule)
    assert alarms(report) == {rule}
    assert says in f"{finding.title} {finding.summary} {finding.remedy}"


@pytest.mark.parametrize(
    "text",
    [
        status(["24.0/24.0 CPU", MEMORY], ["{'CPU': 1.0}: 900+ pending tasks/actors"]),
        status(["24.0/24.0 CPU", MEMORY], ["{'CPU': 1.0}: 900+ pending tasks/actors"]) + NO_MORE,
        status(["0.0/24.0 CPU", MEMORY], ["{'GPU': 1.0}: 1+ pending tasks/actors"])
        + "Adding 1 node(s) of type gpu.",
        status(
            ["24.0/24.0 CPU (24.0 used of 24.0 reserved in placement groups)", MEMORY],
            ["{'CPU': 4.0} * 1 (PACK): 16+ pending placement groups"],
        ),
        TAKEN + "(autoscaler +12s) Adding 2 nodes of type worker.",
        "Resources requested: 8.0/8 CPUs, 0/0 GPUs\nRunning: 0.0/8.0 CPU, 0.0/0.0 GPU, 1.2 MiB/2.0 GiB "
        "objects",
    ],
    ids=["queue", "max-workers", "about-to-launch", "tune-queue", "then-scaled", "progress-lines"],
)
def test_ordinary_waiting_raises_nothing(text):
    assert not diagnose_text(text).findings


def test_a_group_that_no_type_fits_hangs_under_the_infeasible_request():
    report = diagnose_text(
        "No available node types can fulfill placement group requests (detail=7363c575:PACK|PENDING): "
        "{'CPU': 64.0}*1."
    )
    assert only(report, "placement-group-pending").caused_by == only(report, "demand-infeasible").id


def test_a_groups_own_resources_are_not_infeasible_demand():
    report = diagnose_text(NO_MORE.replace("'CPU'", f"'bundle_group_{GROUP}'"))
    assert [(f.rule, f.severity) for f in report.findings] == [("placement-group-stale-demand", "info")]


def test_a_warning_that_lists_enough_free_resources_is_called_spurious():
    text = (
        OLD
        + "It requires {CPU: 1.0} for placement, but this node only has remaining {CPU: 7.000000}, {GPU: 1}"
    )
    assert only(diagnose_text(text), "demand-starved").severity == "info"


def test_a_later_status_in_the_log_ends_a_warning():
    warning = (
        "2024-03-01 09:00:00,000\tINFO monitor.py:1 -- No available node types can fulfill resource request "
        "{'GPU': 1}\n"
    )
    report = diagnose_files({"hosts/head/logs/monitor.log": warning + status(["0.0/8.0 CPU"])})
    assert only(report, "demand-infeasible").severity == "info"


def test_the_moment_at_which_a_log_ends_is_not_a_finding():
    pending = ["{'CPU': 4.0} * 1 (PACK): 1+ pending placement groups"]
    log = status(["0.0/24.0 CPU"], time="09:59:00") + status(["0.0/24.0 CPU"], pending)
    assert not diagnose_files({"hosts/head/logs/monitor.log": log}).findings


def test_the_raylets_warning_is_read_in_its_own_units_and_needs_the_autoscalers_word():
    warning = (
        OLD + "It requires {CPU: 5000, GPU: 80000} for placement, however the cluster currently cannot "
        "provide the requested resources."
    )
    assert "{0.5 CPU, 8 GPU}" in only(diagnose_text(warning), "demand-infeasible").title
    logs = {"hosts/head/logs/raylet.out": warning, "hosts/head/logs/monitor.log": "Starting monitor"}
    assert not diagnose_files(logs).findings


def test_a_group_that_vllm_waited_for_was_placed_once_the_model_loads():
    waiting = "Waiting for creating a placement group of specs for 10 seconds. specs=[{'GPU': 1.0}]."
    assert alarms(diagnose_text(waiting)) == {"placement-group-pending"}
    assert not alarms(diagnose_text(f"{waiting}\nINFO model_runner.py:720] Starting to load model m..."))
