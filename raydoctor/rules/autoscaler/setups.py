"""node-setup-failed: the machine came up, but the cluster launcher could not start Ray on it."""

from collections.abc import Iterator

from raydoctor.facts.autoscaler.log_hits import session_hits
from raydoctor.facts.autoscaler.snapshots import overdue_launches
from raydoctor.facts.base import Facts
from raydoctor.logs.model import Hit
from raydoctor.parsers.autoscaler import setup_errors
from raydoctor.parsers.autoscaler.setup_errors import SSH_DONE, SSH_RETRY, SetupCause, is_during_setup
from raydoctor.phrases import duration, listing, shorten
from raydoctor.rules.autoscaler.past_failures import lower_if_past
from raydoctor.rules.base import Observation, check, subjects

# A machine that is booting refuses one or two connections.
_SSH_TRIES = 3

# The end of the title, and the remedy.
_TEXTS = {
    SetupCause.RAY_MISSING: (
        "`ray` is not on its PATH",
        "Install Ray in `setup_commands` or in the image. Each command runs in a new shell, so activate its "
        "environment in the same command as `ray start`, or in `~/.bashrc`.",
    ),
    SetupCause.VERSION: (
        "its Ray or Python differs from the head's",
        "Pin the same Ray and Python for head and workers, in `setup_commands` or in one image.",
    ),
    SetupCause.PACKAGE: (
        "a package cannot be installed",
        "Correct the package or version in `setup_commands`: it must exist for the node's Python and "
        "platform.",
    ),
    SetupCause.IMAGE: (
        "its image cannot be pulled",
        "Check the image's name and tag, and log in to a private registry in `initialization_commands`.",
    ),
    SetupCause.DOCKER: (
        "Docker is missing or not usable",
        "Use a machine image with Docker, or install it and add the SSH user to the `docker` group in "
        "`initialization_commands`.",
    ),
    SetupCause.DISK: (
        "its disk is full",
        "Give the node type a larger boot disk: GPU images and their packages need tens of GB.",
    ),
    SetupCause.APT_LOCK: (
        "`apt` is locked by the machine's own first-boot upgrade",
        "Make `apt-get` wait for the lock with `-o DPkg::Lock::Timeout=600`, or put the packages in the "
        "image.",
    ),
    SetupCause.COMMAND: (
        "a command is missing",
        "Install it earlier in `setup_commands`, or use an image that has it.",
    ),
    SetupCause.RSYNC: (
        "files cannot be copied to it",
        "Check that `rsync` is installed on both sides, and that every `file_mounts` path exists and is "
        "writable.",
    ),
    SetupCause.SSH_KEY: (
        "SSH refuses the key",
        "Set `auth.ssh_user` to the image's user, and check that `auth.ssh_private_key` is the node's key.",
    ),
    SetupCause.SSH_CONNECTION: (
        "SSH cannot connect",
        "Open port 22 from the head and from your machine in the firewall, check `auth.ssh_user`, and set "
        "`use_internal_ips: true` if the nodes have no public address.",
    ),
}


@check("node-setup-failed")
def failed_setups(facts: Facts) -> Iterator[Observation]:
    by_pattern = [hits for p in setup_errors.FAILURES if (hits := session_hits(facts, p))]
    if not by_pattern:
        yield from _slow_setups(facts)
    if not (by_pattern := by_pattern or _implied_failures(facts)):
        return
    hits = [hit for found in by_pattern for hit in found]
    types, addresses = (
        [hit.groups[name] for hit in hits if name in hit.groups] for name in ("type", "address")
    )
    cause, output = _find_cause(facts, hits)
    clause, remedy = _TEXTS[cause] if cause else ("", "")
    only_waiting = hits[0].anchor in SSH_RETRY.anchors
    sentences = ["The machine was launched, but the commands that set it up and start Ray did not finish."]
    if only_waiting:
        sentences = [
            "The launcher keeps trying to connect. That is normal for a minute or two after a launch."
        ]
    if failed := next((hit.groups for hit in hits if "command" in hit.groups), None):
        sentences.append(f"`{shorten(failed['command'], 200)}` exited with code {failed['code']}.")
    if output:
        sentences.append(f'The output says: "{shorten(output.line.text.strip(), 300)}"')
    what = f"nodes of type {listing(f'`{name}`' for name in types)}" if types else "a new node"
    failure = Observation(
        severity="warning" if only_waiting else "error",
        title=f"Ray could not be set up on {what}{f': {clause}' if cause else ''}",
        summary=" ".join(sentences),
        remedy=remedy,
        evidence=[*([output.cite()] if output else []), *(found[0].cite() for found in by_pattern)],
        repeats=[hit.cite() for hit in hits],
        key="launcher",
        subjects=subjects(*(("address", address) for address in addresses)),
        count=1 if only_waiting else sum(hit.count for hit in by_pattern[0]),
        times=[time for hit in hits for time in hit.times],
        details={"node_types": sorted(set(types))},
    )
    yield lower_if_past(facts, failure, types)


def _implied_failures(facts: Facts) -> list[list[Hit]]:
    """Find failures in output that ends before the launcher reports them."""
    commands = session_hits(facts, setup_errors.NO_RAY, setup_errors.COMMAND_FAILED)
    if failed := list(filter(is_during_setup, commands)):
        return [failed]
    retries = session_hits(facts, SSH_RETRY)
    never_connects = sum(hit.count for hit in retries) >= _SSH_TRIES and not session_hits(facts, SSH_DONE)
    return [retries] if never_connects and retries[0].member.is_pasted else []


def _find_cause(facts: Facts, failures: list[Hit]) -> tuple[SetupCause, Hit] | tuple[None, None]:
    # The commands' output is in other files than the failure, so the two cannot be matched by position.
    connected = session_hits(facts, SSH_DONE) and not any("wait_ready" in hit.anchor for hit in failures)
    excluded = (SetupCause.SSH_KEY, SetupCause.SSH_CONNECTION) if connected else ()
    for cause in SetupCause:
        if cause not in excluded and (hits := session_hits(facts, cause.value)):
            return cause, hits[-1]
    return None, None


def _slow_setups(facts: Facts) -> Iterator[Observation]:
    for launch, seconds in overdue_launches(facts):
        if launch.is_being_set_up:
            yield Observation(
                severity="warning",
                title=f"Setting up nodes of type `{launch.node_type}` does not finish",
                summary=f"Node {launch.address} is still `{launch.state}` after {duration(seconds)}.",
                evidence=[launch.evidence],
                key=launch.node_type,
                nodes=[launch.address],
                ongoing=True,
            )
