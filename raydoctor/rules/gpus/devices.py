"""gpu-fault, gpu-unavailable and gpu-throttled, from what nvidia-smi reported on each host."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.gpus.devices import SmiFailure, gpus_counted_by_ray, smi_failure
from raydoctor.facts.hosts.figures import Gpu, Host, hosts
from raydoctor.facts.state.tables import host_label
from raydoctor.phrases import duration, listing, plural, shorten
from raydoctor.rules.base import Observation, Severity, check, subjects

# The key that merges all reports of a failed device, from the driver and from the job, into one finding.
HARDWARE = "hardware"
DRAIN = "Drain the node, read `nvidia-smi -q`, and reset the GPU or reboot. If the fault returns, replace it."
# A GPU that keeps more than this share of its top clock speed has lost little.
_NEAR_FULL_SPEED = 0.8


@check("gpu-fault")
def memory_errors(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        for gpu in host.gpus:
            errors = gpu.uncorrected_ecc_errors or 0
            faults = {
                plural(errors, "uncorrected ECC error"): errors,
                "faulty memory that could not be remapped": gpu.row_remap_failed,
                "a pending row remap": gpu.row_remap_pending,
            }
            if found := listing(text for text, applies in faults.items() if applies):
                yield _observation(
                    facts,
                    host,
                    "warning",
                    title=f"GPU {gpu.index} of {host_label(facts, host.name)} has {found}",
                    summary="Part of its memory is faulty, and work that uses that part will fail.",
                    remedy="Drain the node and replace the GPU." if gpu.row_remap_failed else DRAIN,
                    evidence=f"{_describe(gpu)}: {found}",
                    key=HARDWARE,
                )


@check("gpu-fault")
def lost_or_hung_gpus(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        error, name = host.nvidia_smi_error, host_label(facts, host.name)
        if error and smi_failure(error) is SmiFailure.GPU_LOST:
            yield _observation(
                facts,
                host,
                "error",
                title=f"The driver has lost a GPU on {name}",
                summary="`nvidia-smi` cannot reach one of the GPUs. Work that Ray places on it will fail.",
                remedy=DRAIN,
                evidence=f"nvidia-smi: {error.message}",
                key=HARDWARE,
            )
        elif error and smi_failure(error) is SmiFailure.HUNG:
            yield _observation(
                facts,
                host,
                "warning",
                title=f"`nvidia-smi` hangs on {name}",
                summary=f"It gave no answer in {duration(error.hung_seconds)}. A stuck GPU or driver does "
                "this, and then CUDA calls hang too. A heavily loaded node can also be this slow.",
                remedy="Run `nvidia-smi` there. If it still hangs, look for Xid lines in `dmesg`, "
                "then drain and reboot the node.",
                evidence=f"nvidia-smi: {error.message}",
                key=HARDWARE,
            )


_UNUSABLE = {
    SmiFailure.VERSION_MISMATCH: (
        "The NVIDIA driver and its libraries have different versions on {}",
        "The driver was upgraded, but the old kernel module is still loaded. Drain and reboot the node.",
    ),
    SmiFailure.ACCESS_LOST: (
        "Ray's container or user has no access to the GPUs on {}",
        "Restart the container or pod. If this follows `systemctl daemon-reload`, update NVIDIA's container "
        "toolkit.",
    ),
    SmiFailure.NO_GPU: (
        "Ray counts GPUs on {}, but there is no working GPU driver or device",
        "Load the driver and give the container its GPUs, or start this node without `--num-gpus`.",
    ),
    None: ("`nvidia-smi` fails on {}", "Run `nvidia-smi` there, and look for NVRM lines in `dmesg`."),
}


@check("gpu-unavailable")
def unusable_drivers(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        error, counted = host.nvidia_smi_error, gpus_counted_by_ray(facts, host.name)
        if not error or host.gpus or (failure := smi_failure(error)) not in _UNUSABLE:
            continue
        if counted or failure in (SmiFailure.VERSION_MISMATCH, SmiFailure.ACCESS_LOST):
            title, remedy = _UNUSABLE[failure]
            effect = (
                f"Ray counts {plural(round(counted), 'GPU')} there, and new work on them will fail."
                if counted
                else "No new process can use a GPU there."
            )
            yield _observation(
                facts,
                host,
                "error" if counted and failure else "warning",
                title=title.format(host_label(facts, host.name)),
                summary=f"`nvidia-smi` failed. {effect}"
                if failure
                else "It listed no GPU, but Ray counts some.",
                remedy=remedy,
                evidence=f"nvidia-smi: {error.message or f'exit status {error.exit_status}'}",
                key=failure.name if failure else "nvidia-smi",
            )


@check("gpu-throttled")
def thermal_slowdowns(facts: Facts) -> Iterator[Observation]:
    for host in hosts(facts):
        name = host_label(facts, host.name)
        for gpu in (gpu for gpu in host.gpus if gpu.thermal_slowdown):
            speed = gpu.clock_mhz / gpu.max_clock_mhz if gpu.clock_mhz and gpu.max_clock_mhz else None
            heat = f" at {gpu.temperature} °C" if gpu.temperature else ""
            clock = f" It ran at {gpu.clock_mhz:,} of {gpu.max_clock_mhz:,} MHz." if speed else ""
            is_minor = gpu.utilization_percent == 0 or (speed or 0) > _NEAR_FULL_SPEED
            yield _observation(
                facts,
                host,
                "info" if is_minor else "warning",
                title=f"GPU {gpu.index} of {name} is slowed down because it is too hot",
                summary=f"The driver had lowered its clock speed when it was read{heat}.{clock}",
                remedy="",
                evidence=f"{_describe(gpu)}: thermal slowdown is active{heat}",
                key="",
            )


def _describe(gpu: Gpu) -> str:
    return f"GPU {gpu.index} ({gpu.name}, {gpu.bus_id})"


def _observation(
    facts: Facts,
    host: Host,
    severity: Severity,
    *,
    title: str,
    summary: str,
    remedy: str,
    evidence: str,
    key: str,
) -> Observation:
    return Observation(
        severity=severity,
        title=title,
        summary=summary,
        remedy=remedy,
        evidence=[host.cite(shorten(evidence, 300))],
        key=key,
        subjects=subjects(("host", host.name)),
        times=[facts.clock.now],
        ongoing=True,
    )
