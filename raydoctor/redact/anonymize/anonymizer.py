"""Give addresses and names stand-ins that are the same wherever they appear."""

import ipaddress
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice

from raydoctor.redact.anonymize import hosts_and_users, identities
from raydoctor.redact.anonymize.identities import EMAIL, HOST, IP, IP_OR_VERSION, USER
from raydoctor.redact.spans import Span, compiled, replace_spans
from raydoctor.redact.text.formatting import unformatted_spans
from raydoctor.redact.text.search import Search
from raydoctor.text.multisearch import Scanner

# Reserved for benchmarks and for documentation, so no one's real address.
_FIRST_IPV4 = ipaddress.IPv4Address("198.18.0.0")
_FIRST_IPV6 = ipaddress.IPv6Address("2001:db8::")

# These identify no one, and replacing them would garble Ray's messages.
_GENERIC = (
    r"(?i)anon-(host-|user-)?\d+(\.example\.com)?|\d*|root|ray|ubuntu|debian|admin|users?|ec2-user|nobody|jovyan|runner|default|app"
    r"|localhost(\.localdomain)?|local|head|workers?|nodes?|host|master|main|server|client|driver|cluster|test"
    r"|docker|python|raylet|gcs|dashboard|redis|gpu|cpu|data|train|serve|dev|ray-(head|worker)|unknown|shared"
    r"|actor|task|job|agent|monitor|object|memory|system|daemon|service|autoscaler|logs?|hosts|text|linux"
    # Folders that stand where a user's would.
    r"|home|scratch|te?mp\w*|work(space|dir)?|projects?|(check|end)points?|ckpts?|models?|datasets?|cache|hub|runs?"
    r"|outputs?|results?|experiments?|ray_\w+|spill\w*|jobs|slurm|envs?|\.?venv|(ana|mini)?(conda|forge)\d?|ec2|build\w*|src"
    r"|code|public|share|opt|bin|lib|me|pytorch|torch|vllm|verl|huggingface|hf\w{0,6}|wandb|session_\w+|error"
)
# These are also words, so they are replaced only where a name would stand.
_WORDLIKE = r"[A-Za-z]{1,3}|will|mark|bill|grant|chase|page|long|read"
_BEFORE_A_NAME = r"""(?i)(?:^|home/|users/|hosts/|@|(?:user|host)(?:name)?["']?[=:] ?["']?)\Z"""
_NAME_FIELDS = {
    HOST: r"(?:source_)?hostname|host_name|node_name|nodeName|node_manager_hostname|HOSTNAME|SLURMD_NODENAME",
    USER: r"user|username|ssh_user|USER|LOGNAME|SUDO_USER",
}
_DOMAIN = r"(?:\.[a-z][a-z\d-]*)+\.(?:com|org|net|edu|gov|local|(?!py|sh|pt|so|gz)[a-z]{2})(?![\w-])"
_MOST_NODES = 2000
# Ray's own prefix has codes only at the start of the line and after its `)`.
_CODE_WITHIN_TEXT = re.compile(rb"\x1b(?<=[^)\n].)")
_RAYLET_HOST = r" address: \S+ hostname: (\S+)"


class Anonymizer:
    def __init__(self) -> None:
        self.stand_ins: dict[str, str] = {}
        # True once a name was first seen while anonymizing, so that earlier output may still contain it.
        self.has_late_names = False
        self._issued: Counter[str] = Counter()
        self._search = Search([*identities.FINDERS, *hosts_and_users.FINDERS])
        self._names: dict[bytes, str] = {}
        self._name_scanner: tuple[list[bytes], Scanner] | None = None
        self._lock = threading.RLock()

    def learn_name(self, kind: str, name: str) -> None:
        if compiled(r"[\d.]+|.*:.*").fullmatch(name):
            self._learn_spans(name.encode(errors="replace"))
        elif compiled(r"""[^\s/\\\[\]"']{1,253}""").fullmatch(name):
            if kind == HOST:
                self._add_name(kind, name.partition(".")[0])
            self._add_name(kind, name)

    def learn(self, data: bytes) -> None:
        """Learn the addresses and names in text or in encoded JSON."""
        self._learn_spans(data)
        text = data.decode(errors="replace")
        for kind, fields in _NAME_FIELDS.items():
            for name in dict.fromkeys(compiled(rf"""["'](?:{fields})["']: ?["']([^"'\\]+)""").findall(text)):
                self.learn_name(kind, name)
        for name in compiled(_RAYLET_HOST).findall(text):
            self.learn_name(HOST, name)

    def anonymize(self, data: bytes, counts: Counter[str]) -> bytes:
        spans, found = [], list(_named_spans(self._search.spans, data))
        for span in found:
            if span.kind in (HOST, USER):
                self.has_late_names |= self._add_name(span.kind, span.name)
        for span in chain(found, self.name_spans(data)):
            if span.kind != IP_OR_VERSION:
                spans.append(span)
            elif span.name in self.stand_ins:
                spans.append(span._replace(kind=IP))
        if not spans:
            return data
        return replace_spans(data.decode("latin-1"), self._with_stand_ins(spans), counts).encode("latin-1")

    def _with_stand_ins(self, spans: list[Span]) -> Iterator[Span]:
        """Where spans overlap, as a user name and an e-mail address can, use the first and longest."""
        position = 0
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            if span.start >= position and (stand_in := self._stand_in(span.kind, span.name)) != span.name:
                position = span.end
                yield span._replace(replacement=stand_in)

    def _learn_spans(self, data: bytes) -> None:
        found = ((span.kind, span.name) for span in _named_spans(self._search.spans, data))
        for kind, original in dict.fromkeys(found):
            if kind in (HOST, USER):
                self._add_name(kind, original)
            elif kind != IP_OR_VERSION:
                self._stand_in(kind, original)

    def _add_name(self, kind: str, name: str) -> bool:
        """Replace this name wherever it appears from now on. Return True if it is new."""
        literal = name.encode(errors="replace")
        with self._lock:
            if literal in self._names:
                return False
            # Unlike `mlflow` in `mlflow.acme.org`, `gpu-07` is also used without its domain.
            if kind == HOST and (short := compiled(r"([\w-]*\d[\w-]*)\.").match(name)) and len(short[1]) > 3:
                self._add_name(kind, short[1])
            if self._stand_in(kind, name) == name:
                return False
            self._names[literal] = kind
            self._name_scanner = None
            if nodes := compiled(r"([^\[]+)\[([\d,-]+)\]").fullmatch(name):
                for number in islice(_slurm_numbers(nodes[2]), _MOST_NODES):
                    self._add_name(kind, nodes[1] + number)
            return True

    def name_spans(self, data: bytes) -> Iterator[Span]:
        return _named_spans(self._find_known_names, data)

    def _find_known_names(self, data: bytes) -> Iterator[Span]:
        with self._lock:
            if self._name_scanner is None:
                self._name_scanner = list(self._names), Scanner(list(self._names), literal=True)
            literals, scanner = self._name_scanner
        for end, index in scanner.scan(data):
            start = end - len(literals[index])
            before = data[max(0, start - 16) : start].decode("latin-1")
            if _stands_alone(
                before, literals[index].decode("latin-1"), data[end : end + 1].decode("latin-1")
            ):
                kind = self._names[literals[index]]
                domain = kind == HOST and compiled(_DOMAIN).match(data[end : end + 200].decode("latin-1"))
                yield Span(start, end + (domain.end() if domain else 0), kind)

    def _stand_in(self, kind: str, original: str) -> str:
        if kind in (HOST, USER) and compiled(_GENERIC).fullmatch(original):
            return original
        with self._lock:
            if original not in self.stand_ins:
                self.stand_ins[original] = self._issue(kind, original)
            return self.stand_ins[original]

    def _issue(self, kind: str, original: str) -> str:
        # Rules match a host's short name with its full one.
        short, dot, _ = original.partition(".")
        if kind == HOST and dot and self._names.get(short.encode(errors="replace")) == HOST:
            return f"{self.stand_ins[short]}.example.com"
        self._issued[kind] += 1
        number = self._issued[kind]
        if kind == IP:
            return str((_FIRST_IPV6 if ":" in original else _FIRST_IPV4) + number)
        if kind == EMAIL:
            return f"anon-{number}@example.com"
        return f"anon-{'host' if kind == HOST else 'user'}-{number}"


def _named_spans(find: Callable[[bytes], Iterator[Span]], data: bytes) -> Iterator[Span]:
    """Search with and without formatting. Each span's `name` is the text that was found."""

    def find_named(text: bytes) -> Iterator[Span]:
        for span in find(text):
            yield Span(span.start, span.end, span.kind, text[span.start : span.end].decode(errors="replace"))

    yield from unformatted_spans(find_named, data)
    # A colour code can be all that shows where a name starts or ends.
    if _CODE_WITHIN_TEXT.search(data):
        yield from find_named(data)


def _slurm_numbers(ranges: str) -> Iterator[str]:
    """Expand `01-03,07` to 01, 02, 03 and 07."""
    for first, last in compiled(r"(\d{1,9})(?:-(\d{1,9}))?").findall(ranges):
        yield from (str(number).zfill(len(first)) for number in range(int(first), int(last or first) + 1))


def _stands_alone(before: str, name: str, after: str) -> bool:
    if after.isalnum() or not compiled(identities.WORD_START).match(before + name, len(before)):
        return False
    if compiled(_WORDLIKE).fullmatch(name):
        return after == "@" or (after in "/\"'" and compiled(_BEFORE_A_NAME).search(before) is not None)
    return True
