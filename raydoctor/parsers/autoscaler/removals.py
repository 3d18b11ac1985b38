"""What the autoscaler logs while the removal of a node has not finished. The group `who` names the node.

Waiting for operator to remove worker raycluster-small-worker-x7k2p.
"""

from raydoctor.logs.model import scan_for

AWAITS_OPERATOR = (
    scan_for("Waiting for operator to remove worker", regex=r"remove worker (?P<who>\S+?)\.?(?:\s|$)"),
    scan_for("There are workers to be deleted from", regex=r"deleted from: (?P<who>.{1,200}?)\. Waiting"),
)
NOT_TERMINATED = (
    scan_for("->TERMINATION_FAILED", regex=r"cloud_instance_id=(?P<who>[^\s,]+)"),
    scan_for("is stuck in RAY_STOP", "is stuck in TERMINAT", regex=r"Instance (?P<who>[\w-]+)"),
)
