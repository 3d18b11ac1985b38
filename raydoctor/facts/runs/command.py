"""The run of a command that `raydoctor run` or `collect_on_failure` watched."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath

from raydoctor import phrases
from raydoctor.facts.base import Facts
from raydoctor.facts.json_files import read_document
from raydoctor.facts.runs.command_record import OUTPUT, RECORD, CommandRecord
from raydoctor.facts.runs.model import Ending, Run, RunKind, run_source
from raydoctor.facts.runs.output_events import IMPOSED
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers import run_events

_MAX_NAME = 60


@run_source
def command_runs(facts: Facts) -> Iterator[Run]:
    record = read_document(facts, RECORD, CommandRecord)
    members = [member for member in map(facts.bundle.get, (RECORD, OUTPUT)) if member]
    ending, description = _ending(record)
    words = [PurePath(word).name or word for word in record.argv[:1]] + record.argv[1:]
    yield Run(
        name=phrases.shorten(" ".join(shlex.join(words).split()), _MAX_NAME),
        kind=RunKind.COMMAND,
        ending=ending,
        ids={*record.job_ids, *(member.cited_as for member in members)},
        started=record.started,
        ended=record.ended,
        exit_code=record.exit_code,
        signal="SIGTERM" if record.terminated else record.signal,
        message=description if ending is Ending.RUNNING else None,
        evidence=[Evidence(members[0].cited_as, None, description)],
    )


def _ending(record: CommandRecord) -> tuple[Ending, str]:
    if (message := record.slurm_message) and (found := run_events.parse(message)):
        return IMPOSED.get(found.kind, Ending.SIGNAL), message
    if record.terminated:
        return Ending.SIGNAL, "the command received SIGTERM"
    if record.signal:
        return Ending.SIGNAL, f"the command was killed by {record.signal}"
    if record.exception:
        return Ending.EXCEPTION, f"the program raised {record.exception}"
    if record.exit_code is not None:
        ending = Ending.EXIT_CODE if record.exit_code else Ending.SUCCESS
        return ending, f"the command exited with status {record.exit_code}"
    silence = phrases.duration(record.silent_seconds or 0)
    return Ending.RUNNING, f"it had printed nothing for {silence}"
