"""python -m benchmarks [NAME... | all]: needs Linux namespaces, Ray, unzip and ripgrep, and 4 GB of disk."""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import log_search, logs, watch_cost
from benchmarks.measure import RAYDOCTOR, in_turn, show
from tests.support.analysis import ROOT
from tests.support.hosts import Host

WORK = ROOT / ".cache" / "bench"
MEMORY_LIMIT = 300


def apart(function, *arguments):
    """Run a function in a subprocess. This one must stay small: a child starts with its peak memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def session(files=2000, fresh_ids=False):
    """Generate the logs if needed, and read them so that every command finds them in the page cache."""
    folder = apart(logs.session, WORK, 500, files, fresh_ids)
    for log in (folder / "logs").iterdir():
        with log.open("rb") as file:
            while file.read(1 << 20):
                pass
    return folder


def collect_command(folder, bundle):
    return [*RAYDOCTOR, "collect", "--session-dir", folder, "--max-size=0", "--no-analyze", "-o", bundle]


def findings(path):
    report = subprocess.check_output([*RAYDOCTOR, "analyze", path, "--format=json"])
    return json.loads(report)["findings"]


def sixty_literals():
    from raydoctor.rules.catalogue import Catalogue

    anchors = Catalogue().anchors
    return anchors[:: len(anchors) // 60][:60]


def collect(fresh_ids=False):
    with Host() as host:
        (host.ray_tmp / "session_latest").symlink_to(folder := session(fresh_ids=fresh_ids))
        peer = [sys.executable, "-m", "ray.scripts.scripts", "local-dump", "--no-pip", "--output=dump.tar.gz"]
        command, env = [*host.enter, *collect_command(folder, "b.zip")], {**host.env, "PYTHONPATH": str(ROOT)}
        (ours,) = in_turn(command, rounds=5, env=env)
        (theirs,) = in_turn([*host.enter, *peer], rounds=1, env=env)
    ratio = theirs.seconds / ours.seconds
    work, target = (
        ("collect 500 MB with a fresh id in most lines", 8) if fresh_ids else ("collect 500 MB", 10)
    )
    show(work, f"{ours}; ray local-dump {theirs}; {ratio:.1f}x", f"{target}x", ratio >= target)


def fresh_ids():
    collect(fresh_ids=True)


def analyze():
    bundle, literals = WORK / "500MB.zip", WORK / "literals.txt"
    in_turn(collect_command(session(), bundle), rounds=1)
    assert {finding["rule"] for finding in findings(bundle)} == logs.BURIED_RULES
    literals.write_text("\n".join(apart(sixty_literals)) + "\n")
    peer = ["sh", "-c", 'unzip -p "$0" | rg -F -f "$1" || [ $? = 1 ]', bundle, literals]
    ours, theirs = in_turn([*RAYDOCTOR, "analyze", bundle], peer)
    ratio = theirs.seconds / ours.seconds
    show("analyze 500 MB", f"{ours}; unzip | rg {theirs}; {ratio:.1f}x", "2x", ratio >= 2)


def grep():
    in_turn(collect_command(session(), bundle := WORK / "500MB.zip"), rounds=1)
    log_search.compare(bundle)


def capped():
    bundle, folder = WORK / "capped.zip", session()
    cut, uncut = in_turn(
        [*RAYDOCTOR, "collect", "--session-dir", folder, "-o", bundle],
        collect_command(folder, WORK / "b.zip"),
    )
    size, ratio = bundle.stat().st_size, cut.seconds / uncut.seconds
    assert size <= 25_000_000
    assert {finding["rule"] for finding in findings(bundle)} == logs.BURIED_RULES
    figures = f"{cut}, a {size / 1e6:.1f} MB zip; uncut and not diagnosed {uncut}; {ratio:.1f} times as long"
    show("collect 500 MB under the default cap", figures, "2", ratio <= 2)


def many_files():
    many, few = in_turn(*(collect_command(session(files), WORK / "b.zip") for files in (20_000, 2000)))
    ratio = many.seconds / few.seconds
    figures = f"{many}; in 2,000 files {few}; {ratio:.1f} times as long"
    show("collect 500 MB in 20,000 files", figures, "2.5", ratio <= 2.5)


def scale():
    bundle, costs = WORK / "scale.zip", []
    for folder in (session(), logs.multiplied(session(), WORK, 10)):
        costs.append(in_turn(collect_command(folder, bundle), [*RAYDOCTOR, "analyze", bundle], rounds=1))
    bundle.unlink()
    for step, tenth, whole in zip(("collect", "analyze"), *costs, strict=True):
        show_if_linear(f"{step} 5 GB in 20,000 files", whole, tenth)


def tracebacks():
    costs = []
    for count in (100_000, 1_000_000):
        path = WORK / "tracebacks" / "job-driver-train.log"
        path.parent.mkdir(exist_ok=True)
        with path.open("w") as log:
            log.writelines(logs.tracebacks(count, ranks=1000))
        costs += in_turn([*RAYDOCTOR, "analyze", path, "--format=json", "-o", WORK / "report.json"], rounds=1)
        assert logs.FIRST_ERROR in (WORK / "report.json").read_text()
    show_if_linear("analyze a million lines of tracebacks from 1,000 ranks", costs[1], costs[0])


def show_if_linear(work, whole, tenth):
    met = whole.megabytes < MEMORY_LIMIT and whole.seconds <= 12 * tenth.seconds
    show(work, f"{whole}; a tenth of it {tenth}", f"linear, under {MEMORY_LIMIT} MB", met)


def zombies():
    breed = "import os\nfor _ in range(10_000):\n    os.fork() or os._exit(0)\nprint('READY')"
    with Host() as host:
        (host.ray_tmp / logs.SESSION / "logs").mkdir(parents=True)
        host.drive(breed)
        command = [*host.enter, *RAYDOCTOR, "collect", "--sample=0.1", "--no-analyze", "-o", "b.zip"]
        (cost,) = in_turn(command, env={**host.env, "PYTHONPATH": str(ROOT)})
    show("collect with 10,000 zombies, whole command", cost, "2 s", cost.seconds - 0.1 < 2)


def repeats():
    costs = []
    for count in (100_000, 1_000_000):
        path = WORK / "repeats" / "raylet.out"
        path.parent.mkdir(exist_ok=True)
        with path.open("w") as log:
            log.writelines(logs.flood(count))
        assert [(finding["rule"], finding["count"]) for finding in findings(path)] == [("disk-full", count)]
        costs += in_turn([*RAYDOCTOR, "analyze", path], rounds=1)
    tenth, whole = costs
    met = whole.seconds < 10 and whole.megabytes < 1.3 * tenth.megabytes
    show("a million repeats", f"{whole}; a tenth of them {tenth}", "10 s, flat memory", met)


def start_up():
    paste = WORK / "paste.txt"
    paste.write_text(logs.CRASH)
    # RAYDOCTOR_BASELINE is the `raydoctor` command of release 0.2.0.
    baseline = [os.environ["RAYDOCTOR_BASELINE"]] if "RAYDOCTOR_BASELINE" in os.environ else None
    commands = [
        [*RAYDOCTOR, "--help"],
        *([*each, "analyze", paste] for each in (RAYDOCTOR, baseline) if each),
    ]
    usage, short, *before = in_turn(*commands, rounds=11)
    show("--help", usage, "0.3 s", usage.seconds <= 0.3)
    for old in before:
        share = short.seconds / old.seconds
        show("analyze a short paste", f"{short}; the baseline {old}; {share:.0%}", "60%", share <= 0.6)
    if not before:
        print(f"       analyze a short paste: {short}")


def healthy_node():
    with Host() as host:
        host.start_ray()
        command = [*host.enter, *RAYDOCTOR, "collect", "-o", "b.zip"]
        (cost,) = in_turn(command, env={**host.env, "PYTHONPATH": str(ROOT)})
    show("default collect on a healthy node", cost, "10 s", cost.seconds < 10)


def _simulate_nodes():
    from benchmarks import many_nodes

    return vars(many_nodes.measure(WORK / "nodes.zip"))


def nodes():
    result = apart(_simulate_nodes)
    times = "{seconds:.0f} s ({cpu_seconds:.0f} s of CPU), {megabytes:.0f} MB".format(**result)
    sizes = f"{result['log_bytes'] / 1e9:.1f} GB of logs in {result['bundle_bytes'] / 1e6:.1f} MB"
    kept = f"{result['with_fault']:,} nodes keep their error"
    met = result["seconds"] < 120 and result["bundle_bytes"] <= 25_000_000 and result["with_fault"] == 1000
    show("collect 1,000 simulated nodes", f"{times}; {sizes}; {kept}", "120 s, 25 MB", met)


def many_tasks():
    apart(_many_tasks)


def _many_tasks():
    from benchmarks import many_tasks

    many_tasks.many_tasks()


def many_runs():
    from benchmarks import many_runs

    many_runs.many_runs(WORK)


def watch():
    share, memory = watch_cost.measure()
    show("watch", f"{share:.1%} of a core, {memory / 1e6:.0f} MB", "2%", share < 0.02)


_DEFAULT = (start_up, collect, fresh_ids, analyze, grep, capped, many_files, tracebacks, many_runs)
_ALL = (*_DEFAULT, nodes, many_tasks, scale, zombies, repeats, healthy_node, watch)
BENCHMARKS = {**{run.__name__: [run] for run in _ALL}, "all": _ALL}

if __name__ == "__main__":
    Path(WORK).mkdir(parents=True, exist_ok=True)
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
    for benchmark in [run for name in sys.argv[1:] for run in BENCHMARKS[name]] or _DEFAULT:
        benchmark()
