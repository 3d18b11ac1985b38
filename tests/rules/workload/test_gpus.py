import pytest

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import alarms, diagnose_files, diagnose_text, only

GPU = {"index": 0, "name": "A100", "bus_id": "00000000:3B:00.0"}


def xid(code, bus="3b", name="python"):
    return f"[812.4] NVRM: Xid (PCI:0000:{bus}:00): {code}, pid=4121, name={name}, details\n"


def diagnose(kernel_log="", gpu=GPU, gpus_in_ray=1):
    node = {"node_id": "n1", "state": "ALIVE", "resources_total": {"GPU": gpus_in_ray}}
    files = {
        "hosts/a/host.json": {"gpus": [gpu]},
        "hosts/a/kernel.log": kernel_log,
        "cluster/nodes.json": [node],
    }
    return diagnose_files(files, hosts=[HostEntry(name="a", node_ids=["n1"])])


def test_ecc_errors():
    finding = only(diagnose(gpu=GPU | {"uncorrected_ecc_errors": 2}), "gpu-fault")
    assert finding.title == "GPU 0 of a has 2 uncorrected ECC errors"


def test_a_hardware_fault_of_this_hosts_gpu():
    assert "Xid 48" in only(diagnose(xid(48)), "gpu-fault").title


def test_a_gpu_that_ray_counts_but_the_driver_has_lost():
    assert "fell off the bus" in only(diagnose(xid(79, bus="86"), gpus_in_ray=2), "gpu-fault").title


def test_a_fault_in_a_workers_kernel():
    assert "`ray::Trainer`" in only(diagnose(xid(31, name="ray::Trainer")), "gpu-fault").title


@pytest.mark.parametrize("line", [xid(31), xid(48, bus="86"), xid(63)])
def test_another_tenants_fault_or_a_harmless_code_is_not_rays(line):
    assert not alarms(diagnose(line))


def test_pasted_kernel_messages_are_taken_to_be_relevant():
    assert alarms(diagnose_text(xid(79))) == {"gpu-fault"}
