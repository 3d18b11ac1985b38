"""Fetch logs that logrotate or a user has compressed. A node cannot cut those, so they are unpacked here."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, islice, takewhile

import msgspec

from raydoctor.bundle.importers.compression import decompress, decompressor_for
from raydoctor.bundle.importers.limits import Intake
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.model import Member
from raydoctor.bundle.review import whole_lines
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.discovery.replies import timed
from raydoctor.collect.discovery.targets import Target
from raydoctor.collect.transports.base import TransportError
from raydoctor.probe.log_files.secret_sources import SECRET_LOG_PREFIXES
from raydoctor.probe.protocol import Json
from raydoctor.redact.redactor import RedactionError

# Only logs: an archive or a dump may hold anything.
_COMPRESSED = re.compile(r".*\.(?:out|err|log)[-.\d]*\.(?:gz|bz2|xz|zst)")
_BLOCKS_LEARNT = 4


def is_compressed(log: Json) -> bool:
    return _COMPRESSED.fullmatch(log["name"]) is not None


def unpacked_logs(
    target: Target, logs: list[Json], seconds: float, intake: Intake, writer: BundleWriter
) -> Iterator[Member]:
    """Yield the compressed ones among a host's logs, held by `intake`, and learn their secrets."""
    host, names = target.entry.name, {log["name"] for log in logs}
    if not (whole := [{**log, "traces_only": False} for log in logs if is_compressed(log)]):
        return
    request = timed({"step": "logs", "logs": whole, "budget": None, "literals": []}, seconds)
    try:
        with closing(target.transport.ask(request, seconds)) as frames:
            for frame in frames:
                if frame.kind == "outcome":
                    writer.record(msgspec.convert({**frame.meta, "host": host}, Outcome))
                elif frame.kind == "log_start":
                    name = frame.meta["name"].rpartition(".")[0]
                    while name in names:
                        name += ".1"
                    names.add(name)
                    body = (part.data for part in takewhile(lambda part: part.kind != "log_end", frames))
                    yield _unpacked(f"hosts/{host}/{name}", body, intake, writer)
    except (TransportError, OSError) as error:
        writer.record(Outcome(source="compressed logs", host=host, status="partial", reason=str(error)))


def _unpacked(path: str, body: Iterator[bytes], intake: Intake, writer: BundleWriter) -> Member:
    content: Iterator[bytes] = chain([head := next(body, b"")], body)
    if decompressor := decompressor_for(head):
        content = intake.counted(decompress(content, decompressor))
    member = intake.spooled(path, intake.until_damage(path, content))
    if member.name.startswith(SECRET_LOG_PREFIXES):
        with suppress(RedactionError):
            writer.redactor.learn(b"".join(islice(whole_lines(member.chunks()), _BLOCKS_LEARNT)))
    return member
