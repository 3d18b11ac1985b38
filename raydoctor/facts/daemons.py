"""When the GCS and the raylets started, or were told to stop. Failures around those times are expected."""

import math

from raydoctor.facts.base import Facts
from raydoctor.logs.model import Hit, scan_for

_SHUTDOWN = scan_for("received SIGTERM", regex=r"\((?:raylet|gcs_server)\)|(?:Raylet|GCS server) received")
_GCS_STOPPED = scan_for("GCS server received SIGTERM", files=("gcs_server*",))
_RAYLET_JOINED = scan_for("Raylet of id, ", files=("raylet*",))


def shutdowns(facts: Facts) -> list[Hit]:
    """Return the lines in which a raylet or the GCS says that it was told to stop."""
    return facts.hits(_SHUTDOWN)


def gcs_stopped_before(facts: Facts, hit: Hit) -> bool:
    return any(
        stop.member.area == hit.member.area and (stop.time or 0) <= (hit.time or math.inf)
        for stop in facts.hits(_GCS_STOPPED)
    )


def raylet_joined_after(facts: Facts, hit: Hit) -> bool:
    """Return whether a raylet on the line's host joined the cluster later."""
    return any(
        (join.member.host, join.member.area) == (hit.member.host, hit.member.area)
        and (join.time or 0) >= (hit.time or math.inf)
        for join in facts.hits(_RAYLET_JOINED)
    )
