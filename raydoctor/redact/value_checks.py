"""Classify a value by its characters, without its name."""

from raydoctor.redact.spans import MASK, compiled

_PLACEHOLDER = (
    r"(?i)none|null|nil|true|false|yes|no|on|off|n/a|unset|undefined|required|optional|enabled|disabled"
    r"|str|string|bool|\*+|\.\.\.|<[a-z][a-z _.'-]*>?|\[(masked|redacted)\]|redacted|%s|\{[a-z_.]*\}?"
    r"|[|>][-+]?|[(\[]"
    r"|(?-i:\$[A-Z][A-Z_]*\d?|\$\{\w+\}?|\$\([\w./]+\)?)|"
)
_UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_CLASS_CHANGE = r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])"
_WORD = r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})"
_ORDINARY = "|".join(
    (
        r"[\d.,:/ TZ+-]+",  # figures, dates and addresses
        rf"{_WORD}(?:[ ._:=/-]{{1,2}}{_WORD})?",
        r"(?:[A-Z][a-z]{2,12}){2,4}",
        r"[A-Za-z_-]{0,20}\d+(?:\.\d+)+[\w.+-]{0,16}",  # python3.11, 2.9.3+cu121
        r"[a-z]{2}(?:-[a-z]+){1,2}-?\d[a-z]?",  # a cloud region
        r"[0-9a-f]{48}|[0-9a-f]{56}",  # a task's, node's or worker's id
    )
)
# A node's, worker's, object's or task's id; an actor's or placement group's, which ends with its job's id;
# a submitted job's; and the name of an uploaded package.
_RAY_ID = (
    r"(?<![0-9a-f])(?:[0-9a-f]{56}|[0-9a-f]{48}|(?:[0-9a-f]{28}|[0-9a-f]{32})(?:0000|ffff))(?![0-9a-f])"
    r"|raysubmit_\w+|_ray_pkg_\w+"
)
_LOCATION = r"[a-z][a-z0-9+]*://[\w.:/-]*|(?:[a-z0-9-]+\.)+[a-z]{2,8}(?::\d+)?"


def is_placeholder(value: str) -> bool:
    """Return True for `None`, `$TOKEN`, `****`, an empty value and the like."""
    return compiled(_PLACEHOLDER).fullmatch(value) is not None


def is_number(value: str) -> bool:
    return compiled(r"[-+]?\d{1,9}(\.\d+)?(e[-+]?\d+)?[a-z%/]{0,3}\.?").fullmatch(value) is not None


def is_hex(value: str) -> bool:
    """Return True for a UUID, an id or a hash, which may have a label as in `actor:4f0c…`."""
    return compiled(r"([A-Za-z_@.]{1,40}[:_/-])?[0-9a-f][0-9a-f-]{7,}").fullmatch(value) is not None


def is_path(value: str) -> bool:
    if not compiled(r"(~|\.{0,2})/[\w./:@+=,~* -]*").fullmatch(value):
        return False
    # One base64 secret in 64 begins with a slash.
    return value.islower() or not (compiled(r"[A-Za-z0-9+/]+=*").fullmatch(value) and looks_random(value))


def looks_random(value: str) -> bool:
    """Return True if the value switches between digits, capitals and small letters more than words do."""
    value = value[:512]
    random_length = 0
    for run in compiled(r"[A-Za-z0-9+]{8,}").findall(value):
        changes = len(compiled(_CLASS_CHANGE).findall(run))
        if changes >= max(3, min(len(run) / 4.5, 8)) or (len(run) >= 20 and _has_inner_digit(run)):
            random_length += len(run)
    return random_length >= 12 or compiled(_UUID).search(value) is not None


def without_ray_ids(value: str) -> str:
    return compiled(_RAY_ID).sub(" ", value)


def is_generated_token(value: str) -> bool:
    """Return True for one word that looks generated and is neither a path nor an id of Ray's."""
    is_one_word = compiled(r"[\w+/~][\w+/~-]*=*").fullmatch(value) is not None and not is_path(value)
    return is_one_word and looks_random(without_ray_ids(value))


def is_mixed(value: str) -> bool:
    """Return True for one word with a letter next to a digit, as most passwords and pieces of keys have."""
    return compiled(r"[A-Za-z]\d|\d[A-Za-z]").search(value) is not None and " " not in value


def is_further_secret(argument: str) -> bool:
    """Return True if an argument after a flag's secret is another. A mask counts, so that passes agree."""
    return argument == MASK or is_generated_token(argument)


def _has_inner_digit(run: str) -> bool:
    return compiled(r"\d[A-Za-z]").search(run) is not None


def is_ordinary(value: str) -> bool:
    """Return True for a word, path, version or address. Masking it everywhere would remove evidence."""
    if is_path(value) or compiled(_ORDINARY).fullmatch(value):
        return True
    return compiled(_LOCATION).fullmatch(value) is not None and not looks_random(value)
