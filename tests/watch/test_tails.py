from raydoctor.bundle import cuts
from raydoctor.probe.protocol import WireFrame
from raydoctor.watch.log_tails import LogTails

BUDGET = 200_000
ANCHORS = ("rare error", "common error")


def new_tails(user_logs=True):
    return LogTails(ANCHORS, user_logs, BUDGET)


def send(tails, lines, name="raylet.out", file=0, kind="lines"):
    data = "".join(f"{line}\n" for line in lines).encode()
    tails.take(WireFrame(kind, {"id": file, "name": name, "modified": 1}, data))


def kept(tails):
    """Each log's lines, by their number in the original."""
    logs = {}
    for excerpt in tails.excerpts():
        lines, number = {}, 1
        for frame in excerpt.frames:
            lines.update(enumerate(frame.data.decode().splitlines(), number))
            number += frame.meta["lines"] if frame.kind == "log_cut" else cuts.lines_spanned(frame.data)
        logs[excerpt.path] = lines
    return logs


def test_an_early_error_and_the_newest_lines_outlast_a_flood_and_keep_their_numbers():
    tails, total = new_tails(), 200_000
    for start in range(1, total, 1000):
        numbers = range(start, start + 1000)
        send(
            tails,
            (
                f"{n} {'rare error' if n == 5000 else 'common error' if n % 500 == 1 else 'fine'}"
                for n in numbers
            ),
        )
    (lines,) = kept(tails).values()
    assert all(line.startswith(f"{number} ") for number, line in lines.items())
    assert {1, *range(4900, 5500), *range(total - 1000, total + 1)} <= set(lines)
    assert sum(map(len, lines.values())) < BUDGET


def test_many_files_stay_within_the_budget_and_the_autoscalers_config_stays():
    tails, config = new_tails(), ["setting: value"] * 2000
    send(tails, config, "monitor.log")
    for file in range(1, 2000):
        send(tails, ["hello"], f"worker-{file}.out", file)
        send(tails, [], f"worker-{file}.out", file, "gone")
    logs = kept(tails)
    assert len(logs) < 60
    assert list(logs["logs/monitor.log"].values()) == config


def test_a_deleted_file_and_its_successor_are_both_kept():
    tails = new_tails()
    send(tails, ["old"])
    send(tails, [], kind="gone")
    send(tails, ["new"], file=1)
    assert kept(tails) == {"logs/deleted/1/raylet.out": {1: "old"}, "logs/raylet.out": {1: "new"}}


def test_after_a_restart_the_last_sessions_logs_are_the_previous_ones():
    tails = new_tails()
    for session in ("first", "second", "third"):
        tails.start_again("head", new_session=True)
        send(tails, [session])
    assert kept(tails) == {"previous-logs/raylet.out": {1: "second"}, "logs/raylet.out": {1: "third"}}


def test_the_lines_of_a_host_that_is_gone_are_kept():
    tails = new_tails()
    for host in ("head", "worker"):
        tails.start_again(host, new_session=False)
        send(tails, [host])
    assert [(log.host, log.frames[0].data) for log in tails.excerpts()] == [
        ("head", b"head\n"),
        ("worker", b"worker\n"),
    ]


def test_reconnecting_repeats_no_lines():
    tails = new_tails()
    tails.start_again("head", new_session=False)
    send(tails, ["one"])
    tails.start_again("head", new_session=False)
    send(tails, ["one", "two"])
    assert kept(tails) == {"logs/raylet.out": {1: "one", 2: "two"}}


def test_only_an_anchor_that_is_new_prompts_a_review():
    tails, prompts = new_tails(), []
    for line in ("fine", "common error", "common error", "rare error"):
        send(tails, [line])
        prompts.append(tails.novelty)
        tails.novelty = False
    assert prompts == [False, True, False, True]


def test_no_user_logs_keeps_only_markers_and_crash_traces():
    tails, banner = new_tails(user_logs=False), "*** SIGSEGV received at time=1700000000 on cpu 0 ***"
    send(tails, [":job_id:01000000", "patient 17", banner, "patient 18"], "worker-ab-01000000-7.err")
    assert list(kept(tails).values()) == [{1: ":job_id:01000000", 3: banner}]
