"""Mask secrets in text, streams and JSON values."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Literal

import msgspec

from raydoctor.errors import RaydoctorError
from raydoctor.redact import names, streaming, value_checks
from raydoctor.redact.known_secrets import KnownSecrets
from raydoctor.redact.recognition import may_have_secrets, recognize
from raydoctor.redact.spans import CUSTOM, ENVIRONMENT, GENERATED, KNOWN, MASK, Span, compiled, replace_spans
from raydoctor.redact.structure import Walk
from raydoctor.redact.text import encoded
from raydoctor.redact.text.formatting import unformatted_spans, without_colour
from raydoctor.redact.user_patterns import custom_spans, without_kept
from raydoctor.text.encoding import as_utf8, encoding_of
from raydoctor.text.user_regex import UserRegex

if TYPE_CHECKING:
    from raydoctor.redact.anonymize.anonymizer import Anonymizer

# Masking one secret can reveal the end of another, so masking repeats until nothing changes.
_MAX_PASSES = 16
_MOST_SEEN = 1000
_SMALL = 64 * 1024
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ENCODED = (encoded.BASE64, encoded.WIDE)
# Names that findings are made of, in the cluster's tables and in the variables that Ray sets.
_PUBLIC_NAME = (
    r'"(?:hostname|node_name|node_type|ray_node_type_name|submission_id|ray_namespace|class_name|HOSTNAME|USER'
    r'|RAY_CLUSTER_NAME(?:SPACE)?|RAY_CLOUD_INSTANCE_ID|RAY_NODE_TYPE_NAME)":"([^"\\]{10,200})"'
)


class RedactionError(RaydoctorError):
    """The content could not be masked, so it must be left out."""


class Redactor:
    """Learns secrets from the small sources, then masks from any thread. Masking twice changes nothing."""

    def __init__(
        self, patterns: Sequence[str] = (), anonymize: bool = False, keep: Sequence[str] = ()
    ) -> None:
        self._keep = [UserRegex(pattern, "--keep") for pattern in keep]
        self._patterns = [UserRegex(pattern, "--redact") for pattern in patterns]
        self._anonymizer = _new_anonymizer() if anonymize else None
        self._known = KnownSecrets()
        # Found while masking. Each has its own limit, so that signed URLs leave room for a password.
        self._seen_keys: dict[str, Span] = {}
        self._seen_passwords: dict[str, Span] = {}
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._helper = ThreadPoolExecutor(2)

    @property
    def masked(self) -> Counter[str]:
        """How many values of each kind have been masked or given a stand-in."""
        with self._lock:
            return self._counts.copy()

    @property
    def stand_ins(self) -> dict[str, str]:
        """Each original and its stand-in. This undoes anonymizing, so it never goes into a bundle."""
        return dict(self._anonymizer.stand_ins) if self._anonymizer else {}

    def learn_secret(self, value: str) -> None:
        """Remove this value wherever it appears."""
        # Removing every `1` or `ray` would leave nothing to diagnose.
        if len(value := value.strip()) >= 6:
            self._known.add_secret(value)

    def learn_identity(self, kind: Literal["host", "user"], value: str) -> None:
        """Give this name a stand-in, when anonymizing."""
        self._known.add_public(value)
        if self._anonymizer:
            self._anonymizer.learn_name(f"{kind} name", value)

    def learn(self, source: object) -> None:
        """Find secrets and names in text or in a JSON value, to remove them wherever else they appear."""
        with _failing_safely():
            if isinstance(source, str | bytes):
                data = _to_bytes(source) if isinstance(source, str) else source
                data = b"".join(as_utf8([data]))
                self._learn_from(data)
            else:
                walk = Walk(
                    self._learn_value, self._learn_text, lambda row: not may_have_secrets(_encode(row))
                )
                walk.value(source)
                data = _encode(source)
                for name in set(compiled(_PUBLIC_NAME).findall(data.decode(errors="replace"))):
                    self._known.add_public(name)
            if self._anonymizer:
                self._anonymizer.learn(data)

    def learn_credentials(self, text: str) -> None:
        """Like `learn`, for text that will not be in the bundle: its hosts and users need no stand-in."""
        with _failing_safely():
            self._learn_from(_to_bytes(text))

    def learn_wrapped(self, lines: Sequence[str]) -> None:
        """Learn each part of a secret that is recognised only when these lines are joined into one."""
        parts = list(map(_to_bytes, lines))
        with _failing_safely():
            for span in unformatted_spans(self._recognize, b"".join(parts)):
                for part, start in zip(parts, accumulate(map(len, parts), initial=0), strict=False):
                    piece = part[max(span.start - start, 0) : max(span.end - start, 0)]
                    text = piece.decode(errors="replace")
                    is_harmless = span.kind == ENVIRONMENT and value_checks.is_ordinary(text)
                    if piece and not is_harmless and piece in self._mask(part, counted=False):
                        self.learn_secret(text)

    def learn_from_masked_text(self) -> bool:
        """Learn the secrets that masking has found. Return True if earlier output may need masking again."""
        with self._lock:
            seen = self._seen_keys | self._seen_passwords
            self._seen_keys.clear()
            self._seen_passwords.clear()
        count = len(self._known)
        for value, span in seen.items():
            self._remember(span.kind, span.name, value)
        has_late_names = False
        if self._anonymizer:
            has_late_names, self._anonymizer.has_late_names = self._anonymizer.has_late_names, False
        return has_late_names or len(self._known) > count

    def has_known_value(self, data: bytes) -> bool:
        return any(unformatted_spans(self._known.spans, data)) or bool(
            self._anonymizer and any(self._anonymizer.name_spans(data))
        )

    def stream(self, chunks: Iterable[bytes], cache: streaming.BlockCache | None = None) -> Iterator[bytes]:
        """Mask a file of any size. Its lines keep their numbers; UTF-16 and UTF-32 become UTF-8."""
        blocks = streaming.blocks(chunks)
        head = next(blocks, b"")
        if streaming.is_compressed(head):
            raise RedactionError("it is compressed, so secrets in it cannot be masked")
        is_utf16 = encoding_of(head).startswith("utf-16")
        mask = partial(cache.masked, self._mask) if cache else self._mask
        for piece in streaming.mask_blocks(as_utf8(chain([head], blocks)), mask, self._find):
            yield self._anonymize(encoded.without_misread_text(piece) if is_utf16 else piece)

    def text(self, text: str, is_id: bool = False) -> str:
        """An id may look generated."""
        return _through(lambda data: self._anonymize(self._mask(data, is_id=is_id)), text)

    def json(self, value: object) -> object:
        """Return a masked value of the same structure. It may share unchanged parts with the original."""
        with _failing_safely():
            if self._patterns:
                return Walk(self._mask_value, self.text).value(value)
            masked = Walk(self._mask_value, self._mask_text, self._is_clean).value(value)
            if self._anonymizer is None:
                return masked
            return json.loads(self._anonymize(_encode(masked)))

    @contextmanager
    def masking_errors(self) -> Iterator[None]:
        """Mask secrets in errors, which may quote a host's reply. Names stay, since the user needs them."""
        try:
            yield
        except RaydoctorError as error:
            if (masked := self._mask_text(str(error))) != str(error):
                raise RaydoctorError(masked) from None
            raise

    def _is_clean(self, value: object) -> bool:
        data = _encode(value)
        return not (may_have_secrets(data) or any(self._known.spans(data)))

    def _learn_text(self, text: str, is_id: bool = False) -> str:
        self._learn_from(_to_bytes(text))
        return text

    def _learn_from(self, data: bytes) -> None:
        # A generated value is found wherever it stands, and where it is called an id it must stay.
        for span in unformatted_spans(partial(self._recognize, by_look=False), data):
            found = without_colour(data[span.start : span.end])
            if span.kind in _ENCODED:
                self._learn_from(encoded.decode(span.kind, found.decode("latin-1")).content)
            elif span.kind != GENERATED:
                self._remember(span.kind, span.name, found.decode(errors="replace"))

    def _learn_value(self, kind: str, name: str, value: str) -> str:
        if not self._is_kept(kind, name, value):
            self._remember(kind, name, value)
        return self._learn_text(value)

    def _remember(self, kind: str, name: str, value: str) -> None:
        (self._known.add_variable if kind == ENVIRONMENT else self._known.add_named)(name, value)

    def _mask_value(self, kind: str, name: str, value: str) -> str:
        if self._is_kept(kind, name, value):
            return self.text(value)
        if value != MASK:
            self._count(Counter([kind]))
        return MASK

    def _is_kept(self, kind: str, name: str, value: str) -> bool:
        pair = _to_bytes(f"{name}={value}")
        return not without_kept(self._keep, pair, [Span(pair.index(b"=") + 1, len(pair), kind, name)])

    def _mask_text(self, text: str, is_id: bool = False) -> str:
        return _through(lambda data: self._mask(data, is_id=is_id), text)

    def _mask(self, data: bytes, counted: bool = True, is_id: bool = False) -> bytes:
        """Return `data` itself if there is nothing to mask."""
        with _failing_safely():
            for _ in range(_MAX_PASSES):
                found: Counter[str] = Counter()
                spans = [span for span in self._find(data) if not (is_id and span.kind == GENERATED)]
                text = replace_spans(data.decode("latin-1"), spans, found) if spans else ""
                if not found:
                    return data
                self._note_generated(data, spans)
                data = text.encode("latin-1")
                if counted:
                    self._count(found)
                # Checking only the masked lines avoids a second scan of the whole block.
                if len(data) > _SMALL and self._is_settled(_masked_lines(data, bool(self._patterns))):
                    return data
        raise RedactionError("masking it did not finish")

    def _note_generated(self, data: bytes, spans: list[Span]) -> None:
        """Keep keys and passwords for `learn_from_masked_text`. Others may be ordinary words."""
        for span in spans:
            if span.kind in (KNOWN, CUSTOM, GENERATED, *_ENCODED):
                continue
            value = without_colour(data[span.start : span.end]).decode("latin-1")
            if value in self._seen_keys or value in self._seen_passwords:
                continue
            is_key = value_checks.is_generated_token(value)
            seen = self._seen_keys if is_key else self._seen_passwords
            if len(seen) < _MOST_SEEN and (is_key or _may_be_password(span.name, value)):
                with self._lock:
                    seen[value] = span

    def _is_settled(self, data: bytes) -> bool:
        text = data.decode("latin-1")
        return replace_spans(text, self._find(data), Counter()) == text

    def _recognize(self, data: bytes, by_look: bool = True) -> Iterator[Span]:
        spans = recognize(data, by_look, self._helper)
        return chain(without_kept(self._keep, data, spans), encoded.wide_runs(data))

    def _find(self, data: bytes) -> Iterator[Span]:
        return unformatted_spans(self._find_in_plain_text, data)

    def _find_in_plain_text(self, data: bytes) -> Iterator[Span]:
        for span in self._recognize(data):
            if span.kind == GENERATED and self._known.is_public(data[span.start : span.end]):
                continue
            if span.kind not in _ENCODED:
                yield span
                continue
            content, encode = encoded.decode(span.kind, data[span.start : span.end].decode("latin-1"))
            if (masked := self._anonymize(self._mask(content, counted=False))) != content:
                yield span._replace(replacement=encode(masked).decode("latin-1"))
        yield from self._known.spans(data)
        yield from custom_spans(self._patterns, data)

    def _anonymize(self, data: bytes) -> bytes:
        if self._anonymizer is None:
            return data
        counts: Counter[str] = Counter()
        with _failing_safely():
            data = self._anonymizer.anonymize(data, counts)
        self._count(counts)
        return data

    def _count(self, counts: Counter[str]) -> None:
        with self._lock:
            self._counts.update(counts)


def _may_be_password(name: str, value: str) -> bool:
    is_named = names.is_password(name) and len(value) > 7
    return is_named or value_checks.is_password_like(value) or names.is_certain_code(name, value)


def _new_anonymizer() -> "Anonymizer":
    # Most commands do not need it.
    from raydoctor.redact.anonymize.anonymizer import Anonymizer

    return Anonymizer()


@contextmanager
def _failing_safely() -> Iterator[None]:
    try:
        yield
    except RaydoctorError:
        raise
    except RecursionError as error:
        raise RedactionError("it is nested too deeply to be masked") from error
    except Exception as error:
        # The error's own message might quote the content.
        raise RedactionError(f"masking it failed with {type(error).__name__}") from error


def _masked_lines(data: bytes, digits_matter: bool) -> bytes:
    """Return the lines that have a mask. One stands for all those that differ only in their digits."""
    lines, end = {}, 0
    while (mask := data.find(MASK.encode(), end)) >= 0:
        end = data.find(b"\n", mask) + 1 or len(data)
        line = data[data.rfind(b"\n", 0, mask) + 1 : end]
        lines[line if digits_matter else line.translate(_ZEROS)] = line
    return b"".join(lines.values())


def _through(change: Callable[[bytes], bytes], text: str) -> str:
    changed = change(data := _to_bytes(text))
    return text if changed is data else changed.decode(errors="replace")


def _to_bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        # File names and arguments that are not UTF-8 reach here as lone surrogates.
        return _to_bytes(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
