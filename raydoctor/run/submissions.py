"""Find the cluster and the job that a `ray job submit` command names."""

import argparse
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

_SUBMITTED = re.compile(r"Job '([^'\n]+)' submitted successfully|\b(raysubmit_[A-Za-z0-9]{16})\b")


@dataclass(frozen=True)
class Submission:
    # None is the cluster on this host.
    address: str | None
    headers: dict[str, str] = field(repr=False)
    ca_cert: str | None


def submission_of(argv: Sequence[str], environment: Mapping[str, str]) -> Submission | None:
    words = [os.path.basename(word) for word in argv]
    start = next((i + 3 for i in range(len(words)) if words[i : i + 3] == ["ray", "job", "submit"]), None)
    if start is None:
        return None
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for option in ("--address", "--headers", "--verify"):
        parser.add_argument(option, default="")
    with suppress(argparse.ArgumentError, TypeError, ValueError):
        given = parser.parse_known_args(argv[start:])[0]
        address = given.address or environment.get("RAY_API_SERVER_ADDRESS") or environment.get("RAY_ADDRESS")
        ca_cert = os.path.abspath(given.verify) if os.path.isfile(given.verify) else None
        return Submission(address, dict(json.loads(given.headers or "{}")), ca_cert)
    return None


def submitted_jobs(output: str) -> list[str]:
    """Return the jobs that a command submitted, and the one whose entrypoint it is."""
    ids = [match[1] or match[2] for match in _SUBMITTED.finditer(output)]
    with suppress(KeyError, TypeError, ValueError):
        ids.append(json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]["job_submission_id"])
    return list(dict.fromkeys(ids))
