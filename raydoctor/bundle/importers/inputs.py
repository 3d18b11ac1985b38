"""Open, unpack, classify and merge the inputs, so that analysis sees one bundle."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from raydoctor.bundle import dotenv
from raydoctor.bundle.importers.classify import classify
from raydoctor.bundle.importers.limits import Intake, safe_path
from raydoctor.bundle.importers.log_folders import as_text
from raydoctor.bundle.importers.merge import merge
from raydoctor.bundle.importers.opening import STDIN, Input, open_input
from raydoctor.bundle.importers.unpack import unpack
from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.errors import RaydoctorError


@contextmanager
def open_inputs(names: Sequence[str]) -> Iterator[Bundle]:
    """Until the context ends, members can be read repeatedly and from any thread."""
    with closing(Intake()) as intake:
        opened = [open_input(name, intake) for name in dict.fromkeys(names)]
        bundles = classify([unpack(each, intake) for each in opened], intake)
        if not any(member.size for bundle in bundles for member in bundle.members):
            raise _nothing_to_read(opened, intake)
        settings = [text for each in opened for text in _settings_beside(each)]
        yield replace(merge(bundles, intake), secret_sources=[*intake.notebook_sources, *settings])


@contextmanager
def open_text(name: str, content: bytes) -> Iterator[Bundle]:
    if not content:
        raise RaydoctorError("There is nothing to read: the text is empty.")
    text = Member(safe_path(name), len(content), lambda: iter([content]))
    yield Bundle(Manifest(), [as_text(text)])


def _settings_beside(opened: Input) -> Iterator[str]:
    """Yield the `.env` in the input's folder, and in the one above, where a project keeps its `logs/`."""
    if opened.name != STDIN:
        folder = opened.location if opened.location.is_dir() else opened.location.parent
        yield from filter(None, map(dotenv.read, (folder, folder.parent)))


def _nothing_to_read(inputs: Sequence[Input], intake: Intake) -> RaydoctorError:
    if gaps := intake.gaps:
        return RaydoctorError(f"Cannot read {gaps[0].source}: {gaps[0].reason}.")
    names = ", ".join("standard input" if each.name == STDIN else each.name for each in inputs[:3])
    return RaydoctorError(
        f"There is nothing to read: {names} {'is' if len(inputs) == 1 else 'are'} empty or without logs. "
        "Give a bundle, Ray's log folder (/tmp/ray/session_latest/logs) or its output."
    )
