import pytest

from raydoctor.bundle.manifest import HostEntry
from raydoctor.facts.gpus.processes import gpu_users
from raydoctor.probe.node.gpus import read_gpus
from tests.support.analysis import alarms, bundle_of, diagnose_files, diagnose_text, facts_of, only

GPU = {"index": 0, "name": "A100", "bus_id": "00000000:3B:00.0"}


def xid(code, bus="3b", name="python"):
    return f"[812.4] NVRM: Xid (PCI:0000:{bus}:00): {code}, pid=4121, name={name}, details\n"


def diagnose(kernel_log="", gpu=GPU, gpus_in_ray=1, host=None):
    node = {"node_id": "n1", "state": "ALIVE", "resources_total": {"GPU": gpus_in_ray}}
    files = {
        "hosts/a/host.json": host or {"gpus": [gpu]},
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


@pytest.mark.parametrize(
    "code", [46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 136, *range(143, 152), 154, 155, 156, 158]
)
def test_codes_that_need_a_reset_drain_the_node(code):
    finding = only(diagnose(xid(code)), "gpu-fault")
    assert (finding.severity, finding.remedy.split(",")[0]) == ("error", "Drain the node")


@pytest.mark.parametrize(("name", "severity"), [("ray::Trainer", "error"), ("python", "warning")])
def test_a_contained_memory_error_needs_only_a_restart(name, severity):
    finding = only(diagnose(xid(94, name=name)), "gpu-fault")
    assert (finding.severity, finding.remedy.split(".")[0]) == (severity, "Restart the process")


def test_a_failed_retirement_is_a_warning():
    assert only(diagnose(xid(157)), "gpu-fault").severity == "warning"


@pytest.mark.parametrize(
    "line",
    [
        "NVRM: Xid (PCI:0000:3b:00): 145, RLW_RXPIPE Nonfatal XC0 i0 Link 03 (0x04080006 0x00000008)",
        "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)",
        xid(31, bus="86", name="ray::Trainer"),
    ],
)
def test_a_recovered_error_or_another_pods_worker_is_no_fault(line):
    assert not alarms(diagnose(line))


def test_a_gpu_that_fell_off_the_bus_without_an_xid():
    assert (
        "Xid 79"
        in only(diagnose_text("NVRM: GPU 0000:29:00.0: GPU has fallen off the bus."), "gpu-fault").title
    )


HEALTHY = {
    "index,": "0, NVIDIA A100, 00000000:3B:00.0, 550.54, 81920, 1024, 97, 0",
    "temperature": "00000000:3B:00.0, 61, 1410, 1410, Not Active, Not Active",
    "remapped": "00000000:3B:00.0, 0, 0",
    "compute-apps": "",
}


@pytest.fixture
def with_nvidia_smi(tmp_path, monkeypatch):
    """Diagnose what the probe reads from a stand-in nvidia-smi, which answers by query or runs `script`."""

    def run(answers=None, script="", gpus_in_ray=1, seconds=60):
        cases = "".join(
            f"*{query}*) echo '{text}';;\n" for query, text in (HEALTHY | (answers or {})).items()
        )
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + (script or f"case $1 in\n{cases}esac"))
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:/bin:/usr/bin")
        return diagnose(host=read_gpus(seconds), gpus_in_ray=gpus_in_ray)

    return run


def test_a_healthy_gpu(with_nvidia_smi):
    assert with_nvidia_smi().findings == []


def test_a_driver_that_rejects_the_extra_queries_is_no_fault(with_nvidia_smi):
    rejected = 'Field "clocks_throttle_reasons.hw_thermal_slowdown" is not a valid field to query.'
    assert (
        with_nvidia_smi({"temperature": rejected, "remapped": "00000000:3B:00.0, [N/A], [N/A]"}).findings
        == []
    )


@pytest.mark.parametrize(
    ("flags", "fault"),
    [("1, 0", "a pending row remap"), ("No, Yes", "faulty memory that could not be remapped")],
)
def test_row_remaps(with_nvidia_smi, flags, fault):
    report = with_nvidia_smi({"remapped": f"00000000:3B:00.0, {flags}"})
    assert only(report, "gpu-fault").title == f"GPU 0 of a has {fault}"


@pytest.mark.parametrize(("megahertz", "severity"), [(510, "warning"), (1380, "info")])
def test_thermal_slowdown(with_nvidia_smi, megahertz, severity):
    report = with_nvidia_smi({"temperature": f"00000000:3B:00.0, 91, {megahertz}, 1410, Not Active, Active"})
    assert only(report, "gpu-throttled").severity == severity


@pytest.mark.parametrize(
    "output",
    [
        "Unable to determine the device handle for GPU0000:86:00.0: Unknown Error",
        "1, NVIDIA A100, 00000000:86:00.0, 550.54, 81920, 0, [GPU requires reset], [N/A]",
    ],
)
def test_a_lost_gpu(with_nvidia_smi, output):
    finding = only(with_nvidia_smi({"index,": f"{HEALTHY['index,']}\n{output}"}), "gpu-fault")
    assert (finding.severity, finding.title) == ("error", "The driver has lost a GPU on a")


def test_nvidia_smi_hangs(with_nvidia_smi):
    report = with_nvidia_smi(script="exec sleep 600", seconds=0.2)
    assert only(report, "gpu-fault").title == "`nvidia-smi` hangs on a"


NO_DRIVER = "NVIDIA-SMI has failed because it could not communicate with the NVIDIA driver."


@pytest.mark.parametrize(
    ("message", "gpus_in_ray", "expected"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch", 8, [("error", "different versions")]),
        (
            "Failed to initialize NVML: Driver/library version mismatch",
            0,
            [("warning", "different versions")],
        ),
        ("Failed to initialize NVML: Unknown Error", 8, [("error", "no access")]),
        (NO_DRIVER, 8, [("error", "no working GPU driver")]),
        (NO_DRIVER, 0, []),
        ("No devices were found", 0, []),
        ("Segmentation fault", 8, [("warning", "`nvidia-smi` fails")]),
    ],
)
def test_nvidia_smi_fails(with_nvidia_smi, message, gpus_in_ray, expected):
    findings = with_nvidia_smi(script=f"echo '{message}'; exit 9", gpus_in_ray=gpus_in_ray).findings
    assert len(findings) == len(expected)
    for finding, (severity, words) in zip(findings, expected, strict=True):
        assert (finding.rule, finding.severity) == ("gpu-unavailable", severity)
        assert words in finding.title


@pytest.mark.parametrize(
    ("host", "is_pinned"),
    [
        ({"root_pid_namespace": True}, True),
        ({"root_pid_namespace": False}, False),
        ({"root_pid_namespace": False, "gpu_pids_are_local": True}, True),
        ({"root_pid_namespace": False, "gpu_pids_are_local": False}, False),
    ],
)
def test_gpu_memory_is_pinned_only_on_a_pid_of_this_host(host, is_pinned):
    files = {
        "hosts/a/host.json": host | {"gpus": [GPU | {"processes": [{"pid": 412, "memory": 9 << 30}]}]},
        "hosts/a/processes.json": [{"pid": 412, "role": "worker", "command": "ray::IDLE"}],
    }
    assert bool(gpu_users(facts_of(bundle_of(files)))) == is_pinned


def test_a_program_too_large_to_compile_is_not_blamed_on_a_second_process():
    error = "RuntimeError: Ran out of memory in memory space hbm. Used 21.40G of 15.75G hbm."
    summary = only(diagnose_text(error), "gpu-oom").summary
    assert "needs 21.40G, and the device has 15.75G" in summary
    assert "second process" not in summary
