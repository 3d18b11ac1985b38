"""node-setup-failed: the machine came up, but the cluster launcher could not start Ray on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from raydoctor.facts.autoscaler.printed import AUTOSCALER_FILES, long_pending
from raydoctor.facts.base import Facts
from raydoctor.logs.model import Hit, Pattern, scan_for
from raydoctor.phrases import duration, listing, shorten
from raydoctor.rules.autoscaler.outcome import as_of_now
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.scheduling.supply import SCALE_UP_SECONDS
from raydoctor.rules.scheduling.told import logged

# In a paste that ends without success. A booting machine refuses a try or two.
_SSH_TRIES = 3

# Autoscaler v1 says "launch failed" of a node that was launched, and failed in its setup.
_FAILURES = [
    scan_for("New status: update-failed", "ray-node-status=update-failed"),
    scan_for("->RAY_INSTALL_FAILED", regex=r"RAY_INSTALL_FAILED \(id=[^,]*, type=(?P<type>[^\s,]+)"),
    scan_for(
        "(launch failed)",
        regex=r"of type (?P<type>\S+) \(launch failed\)|and ip (?P<address>[\d.]*\d)|Termin",
    ),
    scan_for(
        "Setup command `", regex=r"Setup command `(?P<command>.*)` failed with exit code (?P<code>-?\d+)"
    ),
    scan_for("Failed to setup head node", "failed to setup/initialize node", "node which failed to setup"),
    scan_for(
        "Setup command failed",
        "Initialization command failed",
        "Start command failed",
        files=AUTOSCALER_FILES,
    ),
    scan_for("wait_ready timeout exceeded", "Unable to find IP of node"),
    scan_for(
        "Unable to connect to node",
        "Error updating",
        "Error executing",
        regex=r"NodeUpdater|AssertionError: Unable to connect",
    ),
    scan_for("Failed to update node", regex=r"StandardAutoscaler: \S+ (?!.*already been terminated)"),
    scan_for("is stuck in RAY_INSTALLING", "Failed to install ray"),
    scan_for("failed to update)", regex=r"nodes.*\(\d+ failed to update\)"),
    scan_for("not installed. You can install", regex=r"(?:Docker|Podman) not installed"),
]
_NO_RAY = scan_for(
    "ray: command not found",
    "ray: not found",
    "Command 'ray' not found",
    "command not found: ray",
    before=10,
    after=10,
    files=AUTOSCALER_FILES,
)
# `ray exec` and `ray submit` end this way too when the user's command fails.
_COMMAND_FAILED = scan_for(
    "SSH command failed",
    "Command '['ssh'",
    "Command failed:",
    regex=r"^(?!.*still not available)",
    before=40,
    files=AUTOSCALER_FILES,
)
_SSH_RETRY = scan_for("SSH still not available", "SSH not up, retrying")
_IN_SETUP = r"\[[2-7]/[67]\]|NodeUpdater|updater\.py"
_SSH_DONE = scan_for(
    "Got remote shell", "New status: syncing-files", "New status: setting-up", "New status: up-to"
)


@dataclass(frozen=True)
class _Cause:
    pattern: Pattern
    phrase: str
    remedy: str


def _cause(anchors: tuple[str, ...], phrase: str, remedy: str) -> _Cause:
    return _Cause(scan_for(*anchors, files=AUTOSCALER_FILES), phrase, remedy)


# SSH's errors come last: they are normal while a machine boots.
_CAUSES = [
    _Cause(
        _NO_RAY,
        "`ray` is not on its PATH",
        "Install Ray in `setup_commands` or in the image. Each command runs in a new shell, so activate its "
        "environment in the same command as `ray start`, or in `~/.bashrc`.",
    ),
    _cause(
        ("Version mismatch",),
        "its Ray or Python differs from the head's",
        "Pin the same Ray and Python for head and workers, in `setup_commands` or in one image.",
    ),
    _cause(
        (
            "No matching distribution found",
            "ResolutionImpossible",
            "is not a supported wheel",
            "PackagesNotFoundError",
        ),
        "a package cannot be installed",
        "Correct the package or version in `setup_commands`: it must exist for the node's Python and "
        "platform.",
    ),
    _cause(
        ("pull access denied", "manifest unknown", "toomanyrequests", "no basic auth credentials"),
        "its image cannot be pulled",
        "Check the image's name and tag, and log in to a private registry in `initialization_commands`.",
    ),
    _cause(
        ("Docker not installed", "docker: command not found", "connect to the Docker daemon"),
        "Docker is missing or not usable",
        "Use a machine image with Docker, or install it and add the SSH user to the `docker` group in "
        "`initialization_commands`.",
    ),
    _cause(
        ("o space left on device",),
        "its disk is full",
        "Give the node type a larger boot disk: GPU images and their packages need tens of GB.",
    ),
    _cause(
        ("Could not get lock /var/lib",),
        "`apt` is locked by the machine's own first-boot upgrade",
        "Make `apt-get` wait for the lock with `-o DPkg::Lock::Timeout=600`, or put the packages in the "
        "image.",
    ),
    _cause(
        (": command not found", "' not found, "),
        "a command is missing",
        "Install it earlier in `setup_commands`, or use an image that has it.",
    ),
    _cause(
        ("rsync error", "rsync: "),
        "files cannot be copied to it",
        "Check that `rsync` is installed on both sides, and that every `file_mounts` path exists and is "
        "writable.",
    ),
    _cause(
        ("Permission denied (publickey", "UNPROTECTED PRIVATE KEY"),
        "SSH refuses the key",
        "Set `auth.ssh_user` to the image's user, and check that `auth.ssh_private_key` is the node's key.",
    ),
    _cause(
        ("port 22: ", "wait_ready timeout exceeded", "SSH still not available"),
        "SSH does not get through",
        "Open port 22 from the head and from your machine in the firewall, check `auth.ssh_user`, and set "
        "`use_internal_ips: true` if the nodes have no public address.",
    ),
]


@check("node-setup-failed")
def failed_setups(facts: Facts) -> Iterator[Observation]:
    by_wording = [hits for pattern in _FAILURES if (hits := logged(facts, pattern))] or _implied(facts)
    if not by_wording:
        return
    hits = [hit for found in by_wording for hit in found]
    named = {name: [hit.groups[name] for hit in hits if name in hit.groups] for name in ("type", "address")}
    cause, reason = _find_cause(facts, hits)
    only_waiting = hits[0].anchor in _SSH_RETRY.anchors
    sentences = ["The machine was launched, but the commands that set it up and start Ray did not finish."]
    if only_waiting:
        sentences = [
            "The launcher keeps trying to connect. That is normal for a minute or two after a launch."
        ]
    if failed := next((hit.groups for hit in hits if "command" in hit.groups), None):
        command = re.sub(r"^.*?(?:bash --login -c -i|bash -c) ", "", failed["command"])
        sentences.append(f"`{shorten(command, 200)}` exited with code {failed['code']}.")
    if reason:
        sentences.append(f'The output says: "{shorten(reason.line.text.strip(), 300)}"')
    what = (
        f"nodes of type {listing(f'`{name}`' for name in named['type'])}" if named["type"] else "a new node"
    )
    times = [time for hit in hits for time in (hit.time, hit.last_time) if time]
    observation = Observation(
        severity="warning" if only_waiting else "error",
        title=f"Ray could not be set up on {what}{f': {cause.phrase}' if cause else ''}",
        summary=" ".join(sentences),
        remedy=cause.remedy if cause else "",
        evidence=[*([reason.cite()] if reason else []), *(found[0].cite() for found in by_wording)],
        repeats=[hit.cite() for hit in hits],
        key="launcher",
        subjects=subjects(*(("address", address) for address in named["address"])),
        nodes=named["address"],
        count=1 if only_waiting else sum(hit.count for hit in by_wording[0]),
        first_seen=min(times, default=None),
        last_seen=max(times, default=None),
        details={"node_types": sorted(set(named["type"]))},
    )
    yield as_of_now(facts, observation, set(named["type"]))


def _implied(facts: Facts) -> list[list[Hit]]:
    """Output that stops before the launcher's verdict."""
    over_ssh = [
        hit
        for hit in logged(facts, _NO_RAY)
        if re.search("onnection to .* closed|NodeUpdater|Starting the Ray runtime|New status", hit.window)
    ]
    over_ssh += [
        hit
        for hit in logged(facts, _COMMAND_FAILED)
        if re.search(_IN_SETUP, hit.window) and "up-to-date" not in hit.window
    ]
    retries = logged(facts, _SSH_RETRY)
    endless = sum(hit.count for hit in retries) >= _SSH_TRIES and not logged(facts, _SSH_DONE)
    return [over_ssh] if over_ssh else [retries] if endless and retries[0].member.is_pasted else []


def _find_cause(facts: Facts, failures: list[Hit]) -> tuple[_Cause, Hit] | tuple[None, None]:
    """The commands' output goes to other files than the verdict, so the two cannot be matched by place."""
    connected = logged(facts, _SSH_DONE) and not any("wait_ready" in hit.line.text for hit in failures)
    for cause in _CAUSES:
        if (hits := logged(facts, cause.pattern)) and not (connected and cause.phrase.startswith("SSH")):
            return cause, hits[-1]
    return None, None


@check("node-setup-failed")
def endless_setups(facts: Facts) -> Iterator[Observation]:
    if any(logged(facts, pattern) for pattern in _FAILURES):
        return
    for launch, seconds in long_pending(facts, SCALE_UP_SECONDS):
        if launch.is_being_set_up:
            yield Observation(
                severity="warning",
                title=f"Setting up nodes of type `{launch.node_type}` does not finish",
                summary=(
                    f"Node {launch.address} has been pending for {duration(seconds)}, and is "
                    f"`{launch.state}`."
                ),
                remedy="",
                evidence=[launch.evidence],
                key=launch.node_type,
                nodes=[launch.address],
                ongoing=True,
            )
