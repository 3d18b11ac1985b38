"""python -m benchmarks [NAME...]: needs Linux namespaces, Ray, unzip and ripgrep, and 4 GB of disk."""

import json
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import logs, watch_cost
from benchmarks.measure import RAYDOCTOR, in_turn, show
from tests.support.analysis import ROOT
from tests.support.hosts import Host

WORK = ROOT / ".cache" / "bench"
MEMORY_LIMIT = 300


def apart(function, *arguments):
    """A child starts with its parent's peak memory, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def session(files=2000):
    return apart(logs.session, WORK, 500, files)


def collect_command(folder, bundle):
    return [*RAYDOCTOR, "collect", "--session-dir", folder, "--max-size=0", "--no-analyze", "-o", bundle]


def findings(path):
    report = subprocess.check_output([*RAYDOCTOR, "analyze", path, "--format=json"])
    return json.loads(report)["findings"]


def sixty_literals():
    from raydoctor.rules.catalogue import Catalogue

    anchors = Catalogue().anchors
    return anchors[:: len(anchors) // 60][:60]


def collect():
    with Host() as host:
        (host.ray_tmp / "session_latest").symlink_to(session())
        peer = [sys.executable, "-m", "ray.scripts.scripts", "local-dump", "--no-pip", "--output=dump.tar.gz"]
        commands = [[*host.enter, *command] for command in (collect_command(session(), "b.zip"), peer)]
        ours, theirs = in_turn(*commands, env={**host.env, "PYTHONPATH": str(ROOT)})
    ratio = theirs.seconds / ours.seconds
    show("collect 500 MB", f"{ours}; ray local-dump {theirs}; {ratio:.1f}x", "8x", ratio >= 8)


def analyze():
    bundle, literals = WORK / "500MB.zip", WORK / "literals.txt"
    in_turn(collect_command(session(), bundle), rounds=1)
    assert {finding["rule"] for finding in findings(bundle)} == logs.BURIED_RULES
    literals.write_text("\n".join(apart(sixty_literals)) + "\n")
    peer = ["sh", "-c", 'unzip -p "$0" | rg -F -f "$1" || true', bundle, literals]
    ours, theirs = in_turn([*RAYDOCTOR, "analyze", bundle], peer)
    ratio = theirs.seconds / ours.seconds
    show("analyze 500 MB", f"{ours}; unzip | rg {theirs}; {ratio:.1f}x", "1.5x", ratio >= 1.5)


def capped():
    bundle = WORK / "capped.zip"
    (cost,) = in_turn([*RAYDOCTOR, "collect", "--session-dir", session(), "-o", bundle], rounds=1)
    size, rules = bundle.stat().st_size, {finding["rule"] for finding in findings(bundle)}
    met = size <= 25_000_000 and rules == logs.BURIED_RULES
    show("collect 500 MB under the cap", f"{cost}; {size / 1e6:.1f} MB zip", "25 MB, both faults found", met)


def scale():
    bundle, base = WORK / "scale.zip", None
    for name, folder, times in (
        ("500 MB in 2,000 files", session(), 1),
        ("5 GB in 20,000 files", logs.multiplied(session(), WORK, 10), 10),
        ("500 MB in 20,000 files", session(20_000), 10),
    ):
        costs = in_turn(collect_command(folder, bundle), [*RAYDOCTOR, "analyze", bundle], rounds=1)
        base = base or costs
        for step, cost, first in zip(("collect", "analyze"), costs, base, strict=True):
            met = cost.megabytes < MEMORY_LIMIT and cost.seconds <= 1.2 * times * first.seconds
            show(f"{step} {name}", cost, f"linear, under {MEMORY_LIMIT} MB", met)
    bundle.unlink()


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
    usage, short = in_turn([*RAYDOCTOR, "--help"], [*RAYDOCTOR, "analyze", paste], rounds=7)
    show("--help", usage, "0.3 s", usage.seconds <= 0.3)
    show("analyze a short paste", short, "0.6 s", short.seconds <= 0.6)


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
    times = "{seconds:.0f} s (predicted {predicted:.0f} s, one by one {sum_of_nodes:.0f} s)".format(**result)
    sizes = f"{result['log_bytes'] / 1e6:.0f} MB of logs in {result['bundle_bytes'] / 1e6:.1f} MB"
    met = result["seconds"] < 1.5 * result["predicted"] and result["bundle_bytes"] <= 25_000_000
    show(f"collect {result['hosts']} simulated nodes", f"{times}; {sizes}", "as predicted, 25 MB", met)


def watch():
    share, memory = watch_cost.measure()
    show("watch", f"{share:.1%} of a core, {memory / 1e6:.0f} MB", "2%", share < 0.02)


_ALL = (start_up, collect, analyze, capped, scale, zombies, repeats, healthy_node, nodes, watch)
BENCHMARKS = {run.__name__: run for run in _ALL}

if __name__ == "__main__":
    Path(WORK).mkdir(parents=True, exist_ok=True)
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
