import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, found, only
from tests.support.clusters import Cluster

GUESSES = (
    "Worker exit type: SYSTEM_ERROR Worker exit detail: Worker unexpectedly exits with a connection error "
    "code 2. End of file. There are some potential root causes. (1) The process is killed by SIGKILL by OOM "
    "killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly "
    "due to SIGSEGV."
)


def trace(pid, address=0x7F00, name="Trainer", signal="SIGSEGV", time=1709287200):
    native = [
        f"*** {signal} received at time={time} on cpu 1 ***",
        f"PC: @ {address:#x}  (unknown)  cv::resize()",
    ]
    header = f"[2024-03-01 10:00:00,123 E {pid} {pid}] logging.cc:361: "
    python = ["Fatal Python error: Segmentation fault", "", "Stack (most recent call first):"]
    python += ['  File "/opt/lib/python3.11/site-packages/albumentations/f.py", line 9 in resize']
    lines = [*native, *(header + line for line in native), *(python if signal == "SIGSEGV" else [])]
    return "".join(f"({name} pid={pid}, ip=10.0.0.4) {line}\n" for line in lines)


def actor_died(pid, name="Trainer", reason=f"its worker process has died. {GUESSES}"):
    return (
        "ray.exceptions.RayActorError: The actor died unexpectedly before finishing this task.\n"
        f"\tclass_name: {name}\n\tactor_id: {pid:032x}\n\tpid: {pid}\n\tip: 10.0.0.4\n"
        f"The actor is dead because {reason}\n"
    )


def test_crashes_alike_are_one_finding_with_one_signature():
    crash = only(diagnose_text(trace(11) + trace(12, address=0x55AA)), "native-crash")
    assert (crash.count, crash.nodes, crash.details["signature"]) == (2, ["10.0.0.4"], "SIGSEGV cv::resize")
    assert "albumentations" in crash.remedy


def test_interleaved_traces_keep_their_own_frames():
    first, second = (
        trace(11).splitlines(),
        trace(12, name="Loader").replace("cv::resize", "png_read").splitlines(),
    )
    report = diagnose_text("\n".join(line for pair in zip(first, second, strict=True) for line in pair))
    signatures = {f.details["name"]: f.details["native_frames"] for f in found(report, "native-crash")}
    assert signatures == {"Trainer": ["cv::resize"], "Loader": ["png_read"]}


def test_only_the_worker_that_crashed_hangs_under_the_crash():
    report = diagnose_text(trace(11) + actor_died(11) + actor_died(12, "Loader"))
    causes = {finding.details["actor"]: finding.caused_by for finding in found(report, "worker-died")}
    assert causes == {"Trainer": only(report, "native-crash").id, "Loader": None}


def test_rays_list_of_possible_causes_is_evidence_of_none():
    assert alarms(diagnose_text(actor_died(11))) == {"worker-died"}


@pytest.mark.parametrize(
    "text",
    [
        trace(11, signal="SIGTERM"),
        actor_died(11, reason="it was killed by `ray.kill`."),
        actor_died(11, reason="all references to the actor were removed."),
        actor_died(11, reason="its worker process has died. Worker exit type: INTENDED_USER_EXIT"),
        "I think it is a segmentation fault, since the message says SIGSEGV.",
        "    except ray.exceptions.WorkerCrashedError:",
        "F tensorflow/core/framework/tensor.cc:847] Check failed: dtype() == expected_dtype",
        "xgboost.core.XGBoostError: [10:00:00] ../src/data/data.cc:455: Check failed: valid",
        "Task attempt 0 failed with error ACTOR_DIED; task failed due to oom: 0",
    ],
)
def test_no_crash_or_death(text):
    assert {finding.rule for finding in diagnose_text(text).findings} <= {"python-exception"}


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("*** SIGBUS (@0x7f1c) received by PID 2316 (TID 0x7f) from PID 0; stack trace: ***", "SIGBUS"),
        ("Windows fatal exception: access violation", "SIGSEGV"),
        ("(f pid=7) Fatal Python error: Illegal instruction", "SIGILL"),
        ("run.sh: line 4: 4242 Segmentation fault      (core dumped) python train.py", "SIGSEGV"),
        ("zsh: illegal hardware instruction  python train.py", "SIGILL"),
        (
            "[gpu-3:4242 :0:4242] Caught signal 11 (Segmentation fault: address not mapped to object)",
            "SIGSEGV",
        ),
        (
            "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc",
            "SIGABRT",
        ),
        ("(f pid=7) free(): invalid pointer", "SIGABRT"),
        ("  gcs_server [exit code=-11]", "The GCS server crashed with SIGSEGV"),
        ("  raylet [exit code=3221225477]", "The raylet crashed with SIGSEGV"),
        ("Process finished with exit code -1073741819 (0xC0000005)", "The driver crashed with SIGSEGV"),
        ("Job entrypoint command failed with exit code 3221225501", "The driver crashed with SIGILL"),
        ("  log_monitor [exit code=-6]", "The log_monitor process crashed with SIGABRT"),
        (
            "[812.5] raylet[4242]: segfault at 0 ip 00007f sp 00007f error 4 in libc.so.6[7f+1000]",
            "The raylet",
        ),
        (
            '  File "/srv/a.py", line 3 in fit\n\nExtension modules: yaml._yaml, ray._raylet (total: 2)',
            "in fit",
        ),
    ],
)
def test_other_forms_of_a_crash(text, title):
    crash = only(diagnose_text(text), "native-crash")
    assert title in crash.title
    assert crash.count == 1


@pytest.mark.parametrize(
    "text",
    [
        "ray.exceptions.RayActorError: The actor died unexpectedly before finishing this task.",
        "ray.exceptions.WorkerCrashedError: The worker died unexpectedly while executing this task.",
        (
            "WARNING worker.py:1072 -- A worker died or was killed while executing task "
            "ffffffffffffffff45b95b1c0100."
        ),
        f"The actor is dead because its worker process has died. {GUESSES}",
        GUESSES,
        actor_died(11, reason="its owner has died. Owner worker exit type: INTENDED_USER_EXIT"),
    ],
)
def test_other_forms_of_a_death(text):
    assert only(diagnose_text(text), "worker-died").count == 1


def test_a_failed_check_and_its_abort_are_one_death():
    check = "(Trainer pid=11, ip=10.0.0.4) [2024-03-01 10:00:00,100 C 11 11] task.cc:9:  Check failed: ok \n"
    report = diagnose_text(check + trace(11, signal="SIGABRT") + actor_died(11))
    assert [(f.rule, f.caused_by) for f in report.findings] == [
        ("check-failure", None),
        ("worker-died", "F1"),
    ]


def test_a_thread_limit_leads_to_an_abort_and_that_to_a_death():
    limit = (
        "(Trainer pid=11, ip=10.0.0.4) [2024-03-01 10:00:00,100 E 11 11] logging.cc:97: Unhandled exception: "
        "St12system_error. what(): thread: Resource temporarily unavailable\n"
    )
    report = diagnose_text(limit + trace(11, signal="SIGABRT") + actor_died(11))
    chain = [(finding.rule, finding.caused_by) for finding in report.findings]
    assert chain == [("thread-exhaustion", None), ("native-crash", "F1"), ("worker-died", "F2")]


def test_the_same_pid_on_two_hosts_is_two_crashes():
    banner = "*** SIGSEGV received at time=1709287200 on cpu 1 ***\n"
    files = {f"hosts/{host}/logs/worker-{host * 56}-01000000-77.err": banner for host in "ab"}
    crash = only(diagnose_files(files), "native-crash")
    assert (crash.count, crash.nodes) == (2, ["a", "b"])


@pytest.mark.parametrize(
    ("state_message", "expected"), [("Expected termination: idle for 300 s", set()), ("", {"worker-died"})]
)
def test_an_actor_that_goes_with_a_retired_node_is_no_failure(state_message, expected):
    cause = {"actor_died_error_context": {"error_message": "The actor is dead because its node has died."}}
    files = {
        "cluster/nodes.json": [{"node_id": "n", "state": "DEAD", "state_message": state_message}],
        "cluster/actors.json": [{"actor_id": "a", "state": "DEAD", "node_id": "n", "death_cause": cause}],
    }
    assert alarms(diagnose_files(files)) - {"node-dead"} == expected


def test_crashes_that_a_driver_folded_are_counted():
    folded = (
        "(Trainer pid=12, ip=10.0.0.4) Fatal Python error: Segmentation fault [repeated 7x across cluster]"
    )
    assert only(diagnose_text(trace(11) + folded), "native-crash").count == 8


def test_an_actor_that_died_with_its_owner_hangs_under_the_owners_death():
    owner = "d" * 56
    text = actor_died(11, reason=f"its owner has died. Owner Id: {owner} Owner Ip address: 10.0.0.9")
    text += (
        f"A worker died or was killed while executing a task. Worker ID: {owner} Worker PID: 5 {GUESSES}\n"
    )
    first, second = diagnose_text(text).findings
    assert (second.title, second.caused_by) == ("Actor Trainer died with its owner", first.id)


@pytest.mark.parametrize(("signal", "is_cause"), [("SIGBUS", True), ("SIGSEGV", False)])
def test_a_standing_warning_is_blamed_only_for_what_it_can_do(signal, is_cause):
    warning = "The object store is using /tmp instead of /dev/shm because /dev/shm has only 67108864 bytes\n"
    crash = only(diagnose_text(warning + trace(11, signal=signal)), "native-crash")
    assert bool(crash.caused_by) is is_cause


def test_a_kill_whole_hours_from_a_death_is_not_its_cause():
    kill = "[Fri Mar  1 02:00:00 2024] Out of memory: Killed process 9000 (ray::IDLE)\n"
    death = (
        "2024-03-01 10:00:02,000\tWARNING worker.py:1 -- A worker died or was killed while executing a task"
    )
    assert not only(diagnose_text(kill + death), "worker-died").caused_by
    assert only(diagnose_text(kill + death.replace("10:00", "02:00")), "worker-died").caused_by == "F1"


WORKER_FILE = f"hosts/a/logs/worker-{'ab' * 28}-01000000-77.err"


@pytest.mark.parametrize(
    ("path", "line", "is_rays"),
    [
        (WORKER_FILE, "Check failed: 3 rows have no label", False),
        (WORKER_FILE, "F0301 10:00:00.1 77 77 task.cc:9] Check failed: ok", True),
        ("text/stdin", "Health Check failed: timeout", False),
        ("text/stdin", "Check failed: it != actor_handles_.end()", True),
    ],
)
def test_a_programs_own_check_is_not_rays(path, line, is_rays):
    assert bool(found(diagnose_files({path: line}), "check-failure")) == is_rays


@pytest.mark.parametrize("lead", ["", "sh: line 1:   99 "])
def test_a_command_that_crashed_under_an_actor_is_not_the_actor(lead):
    report = diagnose_files({WORKER_FILE: f":actor_name:Trainer\n{lead}Segmentation fault (core dumped)\n"})
    assert only(report, "native-crash").title == "A process crashed with SIGSEGV"


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (trace(7), "native-crash"),
        ("A worker died or was killed while executing a task. Worker PID: 7\n", "worker-died"),
    ],
)
def test_a_death_that_a_thread_quotes_again_counts_once(text, rule):
    assert only(diagnose_text(f"{text}\nIs this the part that you mean?\n\n{text}"), rule).count == 1


def test_failed_checks_that_a_driver_folded_are_all_counted():
    check = "(Trainer pid={0}) [2024-03-01 10:00:00,100 C {0} {0}] task.cc:9:  Check failed: ok"
    text = f"{check.format(11)}\n{check.format(12)} [repeated 7x across cluster]\n"
    assert only(diagnose_text(text), "check-failure").count == 8


@pytest.mark.parametrize(
    ("source", "advice"),
    [("(train pid=812) core_worker.cc", "raylet.out"), ("(raylet) store.cc", "bug in Ray")],
)
def test_a_workers_check_on_a_closed_socket_points_to_its_raylet(source, advice):
    report = diagnose_text(f"{source}:623:  Check failed: _s.ok() Bad status: IOError: Broken pipe")
    assert advice in only(report, "check-failure").remedy


def test_ctrl_c_on_windows_is_no_crash():
    assert not found(
        diagnose_text("Process finished with exit code -1073741510 (0xC000013A)"), "native-crash"
    )


@pytest.mark.parametrize(
    ("rule", "ends"),
    [
        ("check-failure", ("Check failed: first_thing", "Check failed: other_thing")),
        ("native-crash", ("*** SIGSEGV received at time=17 ***", "*** SIGBUS received at time=99 ***")),
    ],
)
def test_a_restarted_daemon_with_the_same_pid_is_another_process(rule, ends):
    header = "[2026-01-05 10:00:00,000 C 51 51] (gcs_server) gcs_server.cc:77: "
    paths = [f"hosts/head/{area}/gcs_server.out" for area in ("previous-logs", "logs")]
    report = diagnose_files({path: header + end for path, end in zip(paths, ends, strict=True)})
    assert {finding.evidence[0].file for finding in found(report, rule)} == set(paths)


def test_a_fatal_line_without_a_check_is_reported_once_with_its_abort():
    text = (
        "[2024-03-01 10:00:00,361 C 42 42] (gcs_server) container_util.h:88: Key -324564792 doesn't exist\n"
        "*** StackTrace Information ***\n"
        "/env/ray/gcs/gcs_server(+0x6d8967) [0x5636a5053967] ray::RayLog::~RayLog()\n"
        "/env/ray/gcs/gcs_server(+0x406f79) [0x5636a4d81f79] ray::map_find_or_die<>()\n"
        "*** SIGABRT received at time=1709287200 on cpu 1 ***\n"
    )
    (finding,) = diagnose_text(text).findings
    assert finding.title == "The GCS server aborted on a fatal error in container_util.h"
    assert "in `ray::map_find_or_die<>`" in finding.summary
    assert finding.details["signature"] == "Key -N doesn't exist"
    assert not diagnose_text(text.splitlines()[0].replace(" C ", " W ")).findings


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Worker force exited because its job has finished", set()),
        ("Job finishes (01000000) as driver exits. Marking all non-terminal tasks as failed.", set()),
        ("Worker running the task (aa) died with exit_type: 3 with error_message: It was cancelled.", set()),
        ("Worker running the task (aa) died with exit_type: 0 with error_message: EOF", {"worker-died"}),
        (GUESSES, {"worker-died"}),
    ],
)
def test_a_worker_that_ray_ended_on_purpose_is_no_failure(message, expected):
    cluster = Cluster()
    cluster.task("map", "FAILED", 60, worker_id="a" * 56, error_type="WORKER_DIED", error_message=message)
    assert alarms(cluster.diagnose()) == expected


def test_a_failed_check_and_the_crash_of_the_same_process_are_one_finding():
    check = (
        "(Trainer pid=11, ip=10.0.0.4) [2024-03-01 10:00:00,100 C 11 11] core_worker_process.cc:29:  "
        "Check failed: !core_worker_process The process is already initialized for core worker.\n"
    )
    (finding,) = diagnose_text(check + trace(11)).findings
    assert "called `ray.init()`" in finding.title
    assert "not a bug in Ray" in finding.remedy
    assert alarms(diagnose_text(check + trace(12))) == {"check-failure", "native-crash"}


def test_the_title_says_how_an_actor_was_lost():
    closed = "ray.exceptions.ActorUnavailableError: The actor {} is unavailable: RpcError: Socket closed"
    assert "has probably died" in only(diagnose_text(closed.format("a" * 32)), "worker-died").title
    ended = actor_died(11, reason="its worker process has died. The process receives a SIGTERM.")
    assert only(diagnose_text(ended), "worker-died").title == "Actor Trainer was ended by SIGTERM"
