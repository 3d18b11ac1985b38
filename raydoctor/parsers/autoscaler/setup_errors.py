"""The cluster launcher's output when it cannot install or start Ray on a new machine.

NodeUpdater: i-0abc: [6/7] Running setup commands
bash: ray: command not found
New status: update-failed
"""

import re
from enum import Enum

from raydoctor.logs.model import Hit, Pattern, scan_for
from raydoctor.parsers.autoscaler.log_format import AUTOSCALER_FILES

# Autoscaler v1 also logs "launch failed" for a node that was launched and then failed in its setup.
FAILURES = [
    scan_for("New status: update-failed", "ray-node-status=update-failed"),
    scan_for("->RAY_INSTALL_FAILED", regex=r"RAY_INSTALL_FAILED \(id=[^,]*, type=(?P<type>[^\s,]+)"),
    scan_for(
        "(launch failed)",
        regex=r"of type (?P<type>\S+) \(launch failed\)|and ip (?P<address>[\d.]*\d)|Termin",
    ),
    scan_for(
        "Setup command `",
        regex=r"Setup command `(?:.*?(?:bash --login -c -i|bash -c) )?(?P<command>.*)` "
        r"failed with exit code (?P<code>-?\d+)",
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
NO_RAY = scan_for(
    "ray: command not found",
    "ray: not found",
    "Command 'ray' not found",
    "command not found: ray",
    before=10,
    after=10,
    files=AUTOSCALER_FILES,
)
# `ray exec` and `ray submit` end this way too when the user's command fails.
COMMAND_FAILED = scan_for(
    "SSH command failed",
    "Command '['ssh'",
    "Command failed:",
    regex=r"^(?!.*still not available)",
    before=40,
    files=AUTOSCALER_FILES,
)
SSH_RETRY = scan_for("SSH still not available", "SSH not up, retrying")
SSH_DONE = scan_for(
    "Got remote shell", "New status: syncing-files", "New status: setting-up", "New status: up-to"
)


def _output(*anchors: str) -> Pattern:
    return scan_for(*anchors, files=AUTOSCALER_FILES)


class SetupCause(Enum):
    """The value finds the command's output. SSH errors are last, as a booting machine causes them too."""

    RAY_MISSING = NO_RAY
    VERSION = _output("Version mismatch")
    PACKAGE = _output(
        "No matching distribution found",
        "ResolutionImpossible",
        "is not a supported wheel",
        "PackagesNotFoundError",
    )
    IMAGE = _output("pull access denied", "manifest unknown", "toomanyrequests", "no basic auth credentials")
    DOCKER = _output("Docker not installed", "docker: command not found", "connect to the Docker daemon")
    DISK = _output("o space left on device")
    APT_LOCK = _output("Could not get lock /var/lib")
    COMMAND = _output(": command not found", "' not found, ")
    RSYNC = _output("rsync error", "rsync: ")
    SSH_KEY = _output("Permission denied (publickey", "UNPROTECTED PRIVATE KEY")
    SSH_CONNECTION = _output("port 22: ", "wait_ready timeout exceeded", "SSH still not available")


def is_during_setup(hit: Hit) -> bool:
    """Return True if a match of `NO_RAY` or `COMMAND_FAILED` comes from a node's setup."""
    if hit.anchor in NO_RAY.anchors:
        return bool(
            re.search("onnection to .* closed|NodeUpdater|Starting the Ray runtime|New status", hit.window)
        )
    return (
        bool(re.search(r"\[[2-7]/[67]\]|NodeUpdater|updater\.py", hit.window))
        and "up-to-date" not in hit.window
    )
