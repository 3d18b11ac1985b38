"""Errors from the cloud or from Kubernetes when the autoscaler asks for a node.

Failed to launch 2 node(s) of type gpu. (InsufficientInstanceCapacity): We currently do not have ...
Update instance REQUESTED->ALLOCATION_FAILED (id=5f1c, type=gpu, cloud_instance_id=, ray_id=): ...
"""

import re
from dataclasses import dataclass
from enum import Enum

from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.autoscaler.log_format import AUTOSCALER_FILES, message_of, rest_of_record
from raydoctor.parsers.traceback.chains import parse_lines

_TYPE = r"(?P<type>[^\s,]+?)"
FAILURES = [
    scan_for(
        "Failed to launch",
        regex=rf"Failed to launch \d+ node(?:(?:\(s\)|s)? of type {_TYPE}[.:]?(?: |$))?",
        after=60,
    ),
    scan_for(
        "ALLOCATION_FAILED (",
        "ALLOCATION_TIMEOUT (",
        regex=rf"->ALLOCATION_(?:FAILED|TIMEOUT) \(id=[^,]*, type={_TYPE},",
    ),
    scan_for(
        "is stuck in ",
        regex=r"Instance \S+ is stuck in (?:QUEUED|REQUESTED|ALLOCATED) for",
        files=AUTOSCALER_FILES,
    ),
    scan_for("Failed to launch instances", "Error launching nodes", before=3, after=40),
    scan_for("Launch failed", regex=r"node_launcher\.py.*Launch failed|^Launch failed\W*$", after=60),
    scan_for("Autoscaler attempted to create more than maxReplicas", regex=rf"pods of type {_TYPE}\.?$"),
    scan_for(", in create_node", ", in _launch_node", ", in _create_node", regex="/autoscaler/", after=60),
    # The clouds' own errors, as `ray up` shows them. A job that calls the cloud itself can get them too.
    scan_for(
        "when calling the RunInstances operation", regex=r"^(?!.*Attempt failed with)", files=AUTOSCALER_FILES
    ),
    scan_for(
        *("QUOTA_EXCEEDED", "exceeded.  Limit:", "exceeded. Limit:"),
        regex=r"Quota \\?'\w+\\?' exceeded",
        files=AUTOSCALER_FILES,
    ),
    scan_for("AllocationFailed", regex=r"\b(?:Zonal)?AllocationFailed", files=AUTOSCALER_FILES),
    *(
        scan_for(*anchors, files=AUTOSCALER_FILES)
        for anchors in (
            (
                "ZONE_RESOURCE_POOL_EXHAUSTED",
                "does not have enough resources available to fulfill the request",
            ),
            ("SERVICE_ACCOUNT_ACCESS_DENIED", "'compute.instances.create' permission"),
            ("Invalid value for field 'resource.", "No usable subnets"),
            ("InvalidTemplateDeployment", "(DeploymentFailed)"),
            ("SkuNotAvailable", "Cores quota", "OverconstrainedAllocationRequest"),
        )
    ),
]
RETRY = scan_for("create_instances: Attempt failed with")
LAUNCHED = scan_for("Launched ", regex=r"Launched \d+ nodes")
# Autoscaler v1 writes "Launching" once the provider has agreed; v2 writes it before, and "Launched" after.
GRANTED = scan_for(
    " nodes, type ",
    "Launched ",
    regex=rf"(?:Launching \d+ nodes, type|Launched \d+ nodes of type) {_TYPE}\.?$",
    files=AUTOSCALER_FILES,
)


class LaunchCause(Enum):
    """The value is a regex for the clouds' error codes. The first member that matches applies."""

    QUOTA = r"(?i)\b(?!Request)\w+LimitExceeded|quota|MaxSpotInstanceCountExceeded|vCPU limit"
    CAPACITY = (
        r"(?i)Insufficient\w*Capacity|RESOURCE_POOL_EXHAUSTED|STOCKOUT|not have enough resources available"
        r"|SkuNotAvailable|AllocationFailed|Overconstrained|no (?:Spot|more) capacity|SpotMaxPriceTooLow"
    )
    PERMISSION = (
        r"(?i)Unauthorized|AccessDenied|Auth(?:orization)?Fail|not authorized|Forbidden"
        r"|Required '[\w.]+' permission|ExpiredToken|NoCredentials|RequestExpired"
        r"|SERVICE_ACCOUNT_ACCESS_DENIED|ServiceLinkedRole"
    )
    SUBNET = r"InsufficientFreeAddresses|IP_SPACE_EXHAUSTED|SubnetIsFull"
    THROTTLING = r"RequestLimitExceeded|Throttl|[rR]ateLimitExceeded|TooManyRequests"
    MAX_REPLICAS = r"maxReplicas"
    NODE_CONFIG = (
        r"Invalid[A-Z]\w+|Unsupported|ParamValidation|MissingParameter|Invalid value for field"
        r"|was not found|No usable subnets"
    )
    PENDING = r"ALLOCATION_TIMEOUT|is stuck in"


@dataclass
class LaunchError:
    node_type: str
    # The first line, then the other lines of the same failure.
    lines: list[tuple[str, Evidence]]
    first_seen: float | None = None
    last_seen: float | None = None
    # 0 for a status or a traceback, which repeat a failure that is also logged.
    count: int = 0
    is_event: bool = False
    cause: LaunchCause | None = None
    # The line that gives the cause, else the exception, else the first line.
    message: str = ""

    def __post_init__(self) -> None:
        found = ((c, line) for c in LaunchCause for line in self.lines if re.search(c.value, line[0]))
        default = next(
            (line for line in self.lines if self.message and self.message in line[0]), self.lines[0]
        )
        self.cause, (text, self.evidence) = next(found, (self.cause, default))
        self.message = re.sub(
            r"^:event_summary:|^NodeLauncher\d*: |^.*?\): (?=launch failed)", "", message_of(text)
        )


def parse_launch_error(hit: Hit) -> LaunchError:
    """Read a match of `FAILURES` or `RETRY`."""
    record = rest_of_record(hit)
    chains = parse_lines([hit.line, *record])
    # Indented lines are source code, which names errors that did not happen.
    lines = [
        hit.line,
        *(line for line in record if not line.text.startswith((" ", "File "))),
        *hit.before[::-1],
    ]
    return LaunchError(
        hit.groups.get("type", ""),
        [(line.text, hit.cite(line)) for line in lines],
        hit.time,
        hit.last_time,
        count=0 if hit.anchor.startswith(", in ") else hit.count,
        is_event=":event_summary:" in hit.line.text,
        message=chains[0].root.message.partition("\n")[0] if chains else "",
    )
