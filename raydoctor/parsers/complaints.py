"""Recognise a line in which any program reports an error or an unhealthy status.

terminate called after throwing an instance of 'std::bad_alloc'
Error from server (NotFound): services "demo-head-svc" not found
E0721 13:23:42.200 7 ssl_transport_security.cc:1511] Handshake failed
upstream connect: connection refused
"""

import re

from raydoctor.text.lazy_regex import lazy_regex

FATAL, ERROR, TROUBLE = 3, 2, 1

_GRADES = {
    FATAL: r"\bpanic: |\bFATAL\b|\b[Ff]atal(?: \w+)?(?: error)?:|what\(\): |terminate called|^\[?F\d{4} "
    r"|Assertion .* failed|^Error from server|^(?:[Ee]rror|ERROR): ",
    ERROR: r"\b(?:ERROR|ERR|CRITICAL)\b|^\[?E\d{4} |^\[[^]]* [EC] \d+ \d+\]|\blevel\W{1,4}error|\b[Ee]rror: "
    r"|\w(?:Error|Exception)(?::|\()|^E: ",
    TROUBLE: r"(?i)\b(?:fail(?:s|ed|ure)|error|cannot|can't|could not|couldn't|unable to|denied"
    r"|refused|forbidden|timed out|not found|no such|unhealthy|unavailable|unreachable|notready|crashed|died"
    r"|dead|invalid|exceeded|terminated unexpectedly)\b"
    r"|(?-i:[a-z](?:Died|Failed|BackOff|Killed|Terminated)\b)",
}
_ANY = lazy_regex(
    "|".join(f"(?:{pattern.removeprefix('(?i)')})" for pattern in _GRADES.values()), re.IGNORECASE
)
_HARMLESS = lazy_regex(
    # A count of none, a setting, source code or a table's heading.
    r"(?i)\b(?:no|0) (?:errors?|failed)\b|\b(?:errors?|failed|dead)\W{1,4}(?:0|none|null|false|nil)\b"
    r"|^\s*(?:raise|except|assert|if |#|//|-{0,2}\w+=)|\berror file\b|@ +(?:0x|\.\.\.)"
    # Healthy programs print these.
    r"|Unable to register cu|Could not (?:load dynamic library|find (?:TensorRT|cuda))|failed call to cuInit"
    r"|pip's dependency resolver|metrics (?:exporter )?agent|event_aggregator|\w+Warning: "
)
_QUIET_LEVEL = lazy_regex(
    r"\b(?:INFO|DEBUG)\b|^\[?I\d{4} |^\[[^]]* [ID] \d+ \d+\]|\blevel\W{1,4}(?:info|debug)"
)
_WARNING_LEVEL = lazy_regex(r"\bWARN(?:ING)?\b|^\[?W\d{4} |^\[[^]]* W \d+ \d+\]")
_HEADER = lazy_regex(r"^\[?(?:[IWEF]\d{4} |\d{4}-\d\d-\d\d[ T])[\d:]{8}.{0,100}?\w\.\w+:\d+(?:\]|:| --) +")


def grade(text: str) -> int:
    """Return how surely the line reports a fault, or 0."""
    text = text[:1000]
    if not _ANY.search(text) or _HARMLESS.search(text) or _QUIET_LEVEL.search(text, 0, 80):
        return 0
    found = next((grade for grade, pattern in _GRADES.items() if re.search(pattern, text)), 0)
    return min(found, TROUBLE) if _WARNING_LEVEL.search(text, 0, 80) else found


def message(text: str) -> str:
    """Return the line without its time and source file, and a JSON record's texts without the rest."""
    texts = re.findall(r'"(?:msg|message|error)": ?"((?:[^"\\]|\\.)+)"', text[:4000])
    return ": ".join(texts).replace('\\"', '"') or _HEADER.sub("", text) or text
