import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, only


@pytest.mark.parametrize(
    ("path", "free", "expected"),
    [
        ("/tmp/ray/session_1", 4, {"disk-full"}),
        ("/tmp/ray/session_1", 6, set()),
        ("/", 1, set()),
        ("/dev/shm", 1, {"shm-too-small"}),
    ],
)
def test_full_disks(path, free, expected):
    host = {"disks": [{"path": path, "total": 100, "free": free}]}
    assert alarms(diagnose_files({"hosts/a/host.json": host})) == expected


@pytest.mark.parametrize(("primary", "expected"), [(99, {"object-store-full"}), (10, set()), (None, set())])
def test_a_store_is_full_only_of_copies_that_it_must_keep(primary, expected):
    row = {
        "node_id": "n",
        "object_store_used": 99,
        "object_store_capacity": 100,
        "object_store_primary": primary,
    }
    assert alarms(diagnose_files({"cluster/node-stats.json": [row]})) == expected


@pytest.mark.parametrize(
    ("size", "title"), [(900, "The object store is full"), (5000, "larger than the whole")]
)
def test_an_object_that_can_never_fit_is_told_apart(size, title):
    text = (
        "ray.exceptions.ObjectStoreFullError: Failed to put object 00ff in object store because it is full. "
        f"Object size is {size} bytes.\nThe local object store is full of objects that are still in scope.\n"
        "(global lru) capacity: 1000\n"
    )
    finding = only(diagnose_text(text), "object-store-full")
    assert title in finding.title
    assert finding.count == 1


def test_spilling_reports_are_running_totals():
    text = "".join(
        f"(raylet) Spilled {n}000 MiB, {n} objects, write throughput 500 MiB/s.\n" for n in (2, 4, 8)
    )
    finding = only(diagnose_text(text), "object-spilling")
    assert (finding.severity, finding.details["spilled_bytes"]) == ("info", 8000 * 2**20)
