"""Step 2: replace each archive, compressed file and notebook with the text files in it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from raydoctor.bundle.importers import compression, notebooks, tars, zips
from raydoctor.bundle.importers.limits import MAX_NESTING, Intake, LimitError
from raydoctor.bundle.importers.opening import IGNORED, DiskFile, Input
from raydoctor.bundle.manifest import Status
from raydoctor.bundle.model import Member
from raydoctor.probe.node import flight_recorder
from raydoctor.text.encoding import has_text_name, is_text
from raydoctor.text.lazy_regex import lazy_regex

_HEAD_SIZE = 4096
_UNSUPPORTED = {b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR"}
# What a job saves beside its logs. These hold no messages, so leaving them out is not a gap.
_RESULT = lazy_regex(
    r"(?:^|/)events\.out\.tfevents\.[^/]*$"
    r"|\.(?:png|jpe?g|gif|mp4|pdf|pt|pth|ckpt|safetensors|h5|onnx|ubj|npy|npz|parquet|tune_metadata)$"
)


def unpack(opened: Input, intake: Intake) -> Input:
    return replace(opened, files=list(_unpack_all(opened.files, opened.name, 0, intake)))


def without_compression(name: str) -> str:
    return re.sub(r"(?<=[^/])\.(?:gz|bz2|xz|zstd?)$", "", name)


def _unpack_all(files: Iterable[Member], parent: str, depth: int, intake: Intake) -> Iterator[Member]:
    """A file that cannot be unpacked becomes a gap, and the others are still read."""
    for file in files:
        # Trusting the name saves opening each log twice.
        if has_text_name(file.path) and not notebooks.has_notebook_name(file.path):
            yield file
            continue
        if _RESULT.search(file.path):
            continue
        source, prefix = (f"{parent}/{file.path}", f"{file.path}/") if file.path else (parent, "")
        status: Status = "skipped"
        try:
            for inner in _unpack(file.chunks(), source, depth, intake, file):
                status = "partial"
                if inner.path:
                    yield replace(inner, path=prefix + inner.path, origin=prefix and prefix + inner.cited_as)
                else:
                    yield replace(inner, path=without_compression(file.path), origin=file.path)
        except OSError as error:
            intake.note(source, error, status)


def _unpack(
    chunks: Iterable[bytes], source: str, depth: int, intake: Intake, file: Member | None = None
) -> Iterator[Member]:
    """`file` has the same content as `chunks`, and saves a copy. Plain text is yielded with the path ""."""
    head, content = _peek(intake.until_damage(source, chunks))
    decompressor, is_zip, is_tar = compression.decompressor_for(head), zips.is_zip(head), tars.is_tar(head)
    if (decompressor or is_zip or is_tar) and depth >= MAX_NESTING:
        raise LimitError(f"it is packed more than {MAX_NESTING} layers deep; unpack it first")
    if decompressor:
        yield from _unpack(
            intake.counted(compression.decompress(content, decompressor)), source, depth + 1, intake
        )
    elif is_zip or is_tar:
        zipped = file.location if isinstance(file, DiskFile) else content
        members = tars.members(content, source, intake) if is_tar else zips.members(zipped, source, intake)
        yield from _unpack_all((m for m in members if not IGNORED.search(m.path)), source, depth + 1, intake)
    elif packer := next((name for magic, name in _UNSUPPORTED.items() if head.startswith(magic)), None):
        raise OSError(f"it is packed with {packer}, which raydoctor does not read; unpack it first")
    elif notebooks.is_notebook(source, head):
        yield intake.spooled("", [notebooks.notebook_outputs(content, intake.notebook_sources)])
    elif flight_recorder.is_pickled_dict(head):
        yield intake.spooled("", [_dump_as_json(content)])
    elif is_text(head):
        yield replace(file, path="") if file else intake.spooled("", content)
    # Any other pickle beside the logs is a checkpoint or a searcher's state.
    elif not (file and file.path and re.match(rb"\x80[\x02-\x05]", head)):
        raise OSError("it is neither text nor a zip or tar archive")


def _dump_as_json(chunks: Iterator[bytes]) -> bytes:
    """Convert a flight recorder dump to text, which is then masked like any other."""
    try:
        content = _peek(chunks, flight_recorder.MAX_BYTES + 1)[0]
        return json.dumps(flight_recorder.from_pickle(content)).encode()
    except ValueError as error:
        raise OSError(str(error)) from error


def _peek(chunks: Iterator[bytes], size: int = _HEAD_SIZE) -> tuple[bytes, Iterator[bytes]]:
    """Return the first bytes, and the whole stream."""
    head = b""
    while len(head) < size and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head[:size], chain([head], chunks)
