import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, found, only

ZOMBIES = {
    "ps aux": "ray   812  0.0  0.0   0   0 ?   Zs   Mar03   0:00 [sh] <defunct>",
    "ps aux, start with a space": "ray   812  0.0  0.0   0   0 ?   Z   Mar 3   0:00 [sh] <defunct>",
    "ps -ef": "ray   812     1  0 09:05 ?   00:00:00 [sh] <defunct>",
    "ps -el": "0 Z  1000   812     1  0  80   0 -     0 -      ?   00:00:00 sh <defunct>",
    "ps axjf": "    1   812   812   812 ?    -1 Z   1000   0:00  \\_ [sh] <defunct>",
    "ps": "  812 ?   00:00:00 sh <defunct>",
    "top": "  812 ray   20   0   0   0   0 Z   0.0   0.0   0:00.01 sh",
    "own columns": "STAT  PPID   PID CMD\nZ        1   812 [sh]",
    "own columns, no header": "812 1 Z 02:11:09 [sh] <defunct>",
    "pstree": "| |--- 00812 ray (sh) <defunct>",
    "psutil's error": "psutil.ZombieProcess: PID still exists but it's a zombie (pid=812, name='sh')",
    "psutil": "psutil.Process(pid=812, name='sh', status='zombie', started='09:05:00')",
}
BUSY_IDLE = "  700 ray  35  15  12.0g  2.4g  72072 R  96.1  7.6  9:21.64 ray::IDLE"
QUIET_IDLE = "  70{} ray  35  15  6922232 180000  80000 S  0.7  1.1  0:02.06 ray::IDLE"


@pytest.mark.parametrize("listing", ZOMBIES.values(), ids=ZOMBIES)
def test_a_zombie_is_read_in_every_layout(listing):
    finding = only(diagnose_text(listing), "zombie-processes")
    assert finding.summary.startswith("1 `sh` exited")
    assert finding.evidence[0].text == listing.splitlines()[-1]


def test_another_programs_pasted_zombies_count_only_as_a_pile():
    rows = [f"root   81{n}     7  0 09:05 ?   00:00:00 [cron] <defunct>" for n in range(5)]
    assert only(diagnose_text(rows[0]), "zombie-processes").severity == "info"
    assert only(diagnose_text("\n".join(rows)), "zombie-processes").severity == "warning"
    assert alarms(diagnose_text(ZOMBIES["ps -ef"])) == {"zombie-processes"}


def test_prose_about_zombies_is_no_finding():
    assert not diagnose_text("After 3 jobs I see <defunct> processes and 2 ray::IDLE ones.").findings


def test_a_busy_idle_process_is_a_leftover_thread():
    assert alarms(diagnose_text(BUSY_IDLE)) == {"idle-worker-busy"}


@pytest.mark.parametrize(
    "threads",
    [
        f"Threads: 310 total,   1 running, 309 sleeping\n{BUSY_IDLE}",
        f"{BUSY_IDLE}\n  701 ray  35  15  12.0g  2.4g  72072 S  1.0  7.6  0:01.00 worker.io",
        (
            "  ray::IDLE:(12) |  9021.400 ms |  4410 | avg: 0.1 ms |\n  raylet:81 |  100.000 ms |  90 | avg:"
            " 0.1 ms |"
        ),
        "+   88.20%    88.10%  ray::IDLE  python3.9  [.] _PyEval_EvalFrameDefault",
    ],
    ids=["top -H", "top -H without its header", "perf sched latency", "perf report"],
)
def test_a_busy_idle_thread_is_a_mislabel(threads):
    assert alarms(diagnose_text(threads)) == {"idle-thread-mislabel"}


def test_a_profile_in_which_idle_threads_are_minor_is_no_finding():
    rows = "  ray::IDLE:(12) |  21.400 ms |  44 | avg: 0.1 ms |\n  TOTAL:  |  9000.000 ms |  5000 |"
    assert not diagnose_text(rows).findings


def test_sleeping_idle_workers_are_the_pool_and_shared_memory_is_not_their_cost():
    report = diagnose_text("\n".join(QUIET_IDLE.format(n) for n in range(3)))
    assert alarms(report) == set()
    assert "307.2 MB" in only(report, "idle-worker-pool").summary


def test_the_ranking_in_an_out_of_memory_message_is_no_process_table():
    assert not found(diagnose_text("PID\tMEM(GB)\tCOMMAND\n812\t0.06\tray::IDLE"), "idle-worker-pool")


def test_spill_workers_are_not_the_pool():
    assert not found(diagnose_text(QUIET_IDLE.format(1) + "_Spill"), "idle-worker-pool")


def test_every_process_that_psutil_names_on_a_line_is_read():
    line = (
        "Remaining processes [psutil.Process(pid=7, name='raylet', status='zombie', started='09:05:00'),"
        " psutil.Process(pid=8, name='gcs_server', status='zombie', started='09:05:00')] will be terminated."
    )
    assert only(diagnose_text(line), "zombie-processes").count == 2


@pytest.mark.parametrize(
    "row",
    [
        "|    0   N/A  N/A      4121      C   ray::IDLE          9537MiB |",
        "|    0      4121      C   ray::IDLE          9537MiB |",
    ],
)
def test_an_idle_worker_in_nvidia_smi_holds_gpu_memory(row):
    busy = "|    1   N/A  N/A      4122      C   ray::Trainer.step   30000MiB |"
    finding = only(diagnose_text(f"{row}\n{busy}"), "idle-workers-leaked")
    assert finding.title == "1 idle worker holds 10.0 GB of GPU memory"
    assert not diagnose_text(busy).findings


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("700 ray 35 15 42.0g 6.4g 72072 S 0.3 7.6 9:21.64 ray::IDLE", {"idle-workers-leaked"}),
        ("700 ray 35 15 42.0g 6.4g 6.3g S 0.3 7.6 9:21.64 ray::IDLE", set()),
        ("ray 700 0.3 7.6 44040192 6710886 ? SNl Mar03 9:21 ray::IDLE", set()),
    ],
    ids=["its own", "the object store's", "unknown"],
)
def test_a_large_idle_worker_is_a_fault_only_if_the_memory_is_its_own(row, expected):
    assert alarms(diagnose_text(row)) == expected


@pytest.mark.parametrize(("zombies", "expected"), [(380, {"zombie-processes"}), (2, set())])
def test_zombies_that_only_the_summary_of_top_shows(zombies, expected):
    summary = f"Tasks: 412 total,   1 running,  31 sleeping,   0 stopped, {zombies} zombie"
    assert alarms(diagnose_text(f"{summary}\n{QUIET_IDLE.format(1)}")) == expected


def test_a_collected_idle_worker_holds_gpu_memory():
    rows = [
        {"pid": 7, "command": "ray::IDLE", "role": "worker"},
        {"pid": 8, "command": "ray::A", "role": "worker"},
    ]
    gpu = {"index": 0, "processes": [{"pid": 7, "memory": 5 * 10**9}, {"pid": 8, "memory": 10**9}]}
    files = {"hosts/a/processes.json": rows, "hosts/a/host.json": {"name": "a", "gpus": [gpu]}}
    assert (
        only(diagnose_files(files), "idle-workers-leaked").title == "1 idle worker holds 5.0 GB of GPU memory"
    )
