"""Which holders of objects count as a leak, in pasted `ray memory` output and in the tables."""

import pytest

from tests.support.analysis import diagnose_files, diagnose_text, found


def ray_memory(puts, kind="LOCAL_REFERENCE"):
    ids = (f"00{'f' * 38}01000000{(100_000_000 + put).to_bytes(4, 'little').hex()}" for put in puts)
    rows = (
        f"10.0.0.5 | 404 | Driver | disabled | FINISHED | 1 | 5000000.0 B | {kind} | {each}\n" for each in ids
    )
    return "".join(rows) + "Plasma memory usage 90 MiB, 18 objects, 90.0% full, 10.0% needed\n"


def test_a_driver_that_has_kept_everything_is_named():
    (finding,) = found(diagnose_text(ray_memory(range(1, 41))), "object-refs-held")
    assert finding.title.startswith("The driver holds 200.0 MB of objects from `ray.put`")
    assert "RAY_record_ref_creation_sites=1" in finding.remedy


@pytest.mark.parametrize(
    "text",
    [ray_memory(range(160, 200)), ray_memory(range(1, 13)), ray_memory(range(1, 41), "USED_BY_PENDING_TASK")],
    ids=["the oldest are released", "they fit", "tasks will use them"],
)
def test_objects_in_use_are_no_leak(text):
    assert not found(diagnose_text(text), "object-refs-held")


@pytest.mark.parametrize(("first_kept", "count"), [(0, 1), (20, 0)])
def test_an_actors_puts_are_ordered_by_the_calls_that_made_them(first_kept, count):
    ids = [f"{0xA000 + call:x}{'0' * 44}" for call in range(40)]
    tasks = [{"task_id": each, "name": "Cache.add", "state": "FINISHED"} for each in ids]
    held = {"object_size": 8_000_000, "reference_type": "LOCAL_REFERENCE", "pid": 7, "ip": "10.0.0.5"}
    files = {
        "cluster/tasks.json": tasks,
        "cluster/objects.json": [
            {"object_id": f"00{each[2:]}02e1f505", **held} for each in ids[first_kept:][:20]
        ],
        "cluster/node-stats.json": [{"node_id": "a", "object_store_capacity": 1e8}],
    }
    assert len(found(diagnose_files(files), "object-refs-held")) == count
