"""Find IP addresses, DNS names and e-mail addresses by their format."""

import ipaddress
from collections.abc import Iterator
from functools import partial

from raydoctor.redact.spans import Span, compiled
from raydoctor.redact.text.search import Finder

IP = "IP address"
# Four numbers in a place where a version could stand: an address only if known to be one.
IP_OR_VERSION = "IP address or version"
HOST = "host name"
USER = "user name"
EMAIL = "e-mail address"

# The start of a word, which may follow an escaped line break, a colour code or a percent escape.
WORD_START = (
    r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt])|(?<=\[\dm)|(?<=[\[;]\d\dm)|(?<=%[0-9A-F]{2})|(?<=\\)(?![nrtu]))"
)

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"(?=\d{{1,3}}\.){WORD_START}(?<!\d\.){_OCTET}(?:\.{_OCTET}){{3}}(?!\.?\d)"
_IPV6 = rf"(?=[0-9a-fA-F]{{4}}:){WORD_START}[0-9a-fA-F]{{4}}(?::[0-9a-fA-F]{{0,4}}){{2,8}}(?![\w])"
_BEFORE_VERSION = r"""(?i)(?:[=<>~]=|(?:version|release|driver)\W{0,6}|\.so\.|(?:nvidia|cu\d\d)\S*[ -]+)$"""
_BEFORE_DOUBTFUL = r"(?i)(?:[a-z0-9]-|^[a-z][\w.-]* +|[a-z]/)$"
_AFTER_DOUBTFUL = r"\s*$|[-+.][a-z]"
_PRIVATE = r"10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|100\."

_LABEL = r"[A-Za-z0-9][A-Za-z0-9-]{0,62}"
_INTERNAL_HOST = (
    rf"{WORD_START}(?<![._-])((?:{_LABEL}\.){{1,6}}(?:cluster\.local|internal|corp|lan))(?![\w(-]|\.\w)"
    rf"|{WORD_START}((?:ip|ec2)(?:-\d{{1,3}}){{4}}(?:\.{_LABEL}){{0,4}})"
)
_URL_HOST = rf"""(?:https?|ray|rediss?|grpc|ssh|tcp|postgres\w*|mysql|mongodb)://(?:[^\s/"]{{0,300}}@)?((?:{_LABEL}\.){{1,8}}[A-Za-z]{{2,20}})(?![\w-])"""
_PUBLIC_HOST = (
    r"(?:^|\.)(?:ray\.io|github\.(?:com|io)|githubusercontent\.com|pypi\.org|pythonhosted\.org|python\.org"
    r"|pytorch\.org|tensorflow\.org|huggingface\.co|nvidia\.com|kubernetes\.io|k8s\.io|readthedocs\.io"
    r"|anaconda\.(?:org|com)|apache\.org|pydantic\.dev|vllm\.ai|wandb\.(?:ai|me)|swanlab\.cn|comet\.com|example\.com|pypa\.io"
    r"|google\.internal|googleapis\.com)$"
    # Java packages end in `.internal` too.
    r"|^(?:java|jdk|sun|com|org|io|google|ray)\.|^kubernetes\.default"
)
_EMAIL = rf"{WORD_START}[A-Za-z0-9][\w.+-]{{0,63}}@(?:{_LABEL}\.){{1,6}}[A-Za-z]{{2,20}}(?![\w-])"
_NOT_EMAIL = r"^git@|@example\.com$|\.(?:so|py|service|zip|whl|png|json|log|out)$"


def is_identifying_address(address: str) -> bool:
    """Return False for loopback, netmasks and well-known services, which identify no one."""
    common = r"0\.|127\.|22[4-9]\.|23\d\.|255\.|169\.254\.169\.254$|8\.8\.8\.8$|198\.1[89]\.|2001:db8:"
    return compiled(common).match(address) is None


def is_public_host(name: str) -> bool:
    return compiled(_PUBLIC_HOST).search(name) is not None


def _find_ipv4(text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(_IPV4).finditer(text, start, end):
        before = text[max(start, match.start() - 48) : match.start()]
        if not is_identifying_address(match[0]) or compiled(_BEFORE_VERSION).search(before):
            continue
        is_doubtful = not compiled(_PRIVATE).match(match[0]) and compiled(_BEFORE_DOUBTFUL).search(before)
        if is_doubtful and before.endswith(" "):
            is_doubtful = compiled(_AFTER_DOUBTFUL).match(text, match.end(), end)
        yield Span(
            *match.span(), IP_OR_VERSION if is_doubtful and not text.startswith(":", match.end()) else IP
        )


def _find_ipv6(text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(_IPV6).finditer(text, start, end):
        # Ray writes a port straight after the address.
        for address in (match[0], match[0].rpartition(":")[0]):
            if _is_ipv6(address):
                if is_identifying_address(address):
                    yield Span(match.start(), match.start() + len(address), IP)
                break


def _is_ipv6(address: str) -> bool:
    try:
        return ipaddress.IPv6Address(address).packed[0] in (*range(0x20, 0x40), 0xFC, 0xFD, 0xFE)
    except ValueError:
        return False


def _find_hosts(pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(pattern).finditer(text, start, end):
        group = match.lastindex or 0
        if not is_public_host(match[group]):
            yield Span(*match.span(group), HOST)


def _find_emails(text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(_EMAIL).finditer(text, start, end):
        if not compiled(_NOT_EMAIL).search(match[0]):
            yield Span(*match.span(), EMAIL)


FINDERS = (
    Finder((r"\d\.\d{1,3}\.\d{1,3}\.\d",), _find_ipv4),
    Finder((r"(?i)[23f][0-9a-f]{3}:[0-9a-f]{0,4}:",), _find_ipv6),
    Finder((r"\.(internal|cluster\.local|corp|lan)", r"(ip|ec2)-\d"), partial(_find_hosts, _INTERNAL_HOST)),
    Finder((r"://[^\s/]*\.[A-Za-z]",), partial(_find_hosts, _URL_HOST)),
    Finder((r"\w@\w",), _find_emails),
)
