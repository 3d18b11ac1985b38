"""Classify a value by its characters, without its name."""

import string
from itertools import pairwise, product

from raydoctor.redact.spans import MASK, compiled

_PLACEHOLDER = (
    r"(?i)none|null|nil|true|false|yes|no|on|off|n/a|unset|undefined|required|optional|enabled|disabled"
    r"|str|string|bool|\*+|\.\.\.|<[a-z][a-z _.'-]*>?|\[(masked|redacted)\]|redacted|%s|\{[a-z_.]*\}?"
    r"|[|>][-+]?|[(\[]"
    r"|(?-i:\$[A-Z][A-Z_]*\d?|\$\{\w+\}?|\$\([\w./]+\)?)|"
)
_UUID = r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_CLASS_CHANGE = r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])"
# Each letter, and those that follow it in 97% of the pairs in the words of Ray's and PyTorch's source.
_FOLLOWERS = (
    "abcdfgiklmnprstuvxy baeijlmorsuy cacehikloprstuy dadeiloprstuy eabcdefgilmnopqrstuvwxy faefilorstuy "
    "gaeghilmnorsu haeimorstu iabcdefglmnoprstvxz jeo keilsw ladeilostuvy mabeimopsu nacdefgiklnopstuv "
    "oabcdfgiklmnoprstuvwx padehiloprstuy qu racdefgiklmnoprstuvy sacefhiklmopstuy tacdehilmoprstuy "
    "uabcdefgilmnprst vaeio waeinor xceipt ymnpst zae"
)
_LETTER_PAIRS = [row[0] + following for row in _FOLLOWERS.split() for following in row[1:]]
_USUAL_PAIRS = frozenset(
    [tuple(spell(pair)) for pair in _LETTER_PAIRS for spell in (str.lower, str.title, str.upper)]
    + [*product(string.digits, repeat=2), *((letter, letter) for letter in string.ascii_letters)]
)
_WORD = r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})"
_ORDINARY = "|".join(
    (
        r"[\d.,:/ TZ+-]+",  # figures, dates and addresses
        rf"{_WORD}(?:[ ._:=/-]{{1,2}}{_WORD})?",
        r"(?:[A-Z][a-z]{2,12}){2,4}",
        r"[A-Za-z_-]{0,20}\d+(?:\.\d+)+[\w.+-]{0,16}",  # python3.11, 2.9.3+cu121
        r"[a-z]{2}(?:-[a-z]+){1,2}-?\d[a-z]?",  # a cloud region
        r"[0-9a-f]{44}(?:0000|ffff)|[0-9a-f]{56}",  # a task's, node's or worker's id
    )
)
# A node's, worker's or object's id; an actor's, placement group's or task's, which ends with its job's id;
# a submitted job's; and the name of an uploaded package.
_RAY_ID = (
    r"(?<![0-9a-f])(?:[0-9a-f]{56}|(?:[0-9a-f]{28}|[0-9a-f]{32}|[0-9a-f]{44})(?:0000|ffff))(?![0-9a-f])"
    r"|raysubmit_\w+|_ray_pkg_\w+"
)
_CLASS_NAME = r"[A-Za-z]+\d{1,5}[A-Z]*(?:[A-Z][a-z]{2,})+"
# A number, a short code such as `a100`, a word such as `bfloat16`, or a class's name.
_SETTING_PIECE = (
    r"\d{1,9}[A-Za-z]{0,3}|[A-Za-z\d]{1,5}|(?:[A-Z]?[a-z]+|[A-Z]+)\d{0,2}"
    r"|[a-z]+net\d+|(?:[A-Z][a-z]{2,}){2,4}"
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


def odd_pairs(run: str) -> int:
    """Count the neighbouring characters that words and numbers seldom have. In random text, most are."""
    return len(run) - 1 - sum(map(_USUAL_PAIRS.__contains__, pairwise(run)))


def is_random_run(run: str) -> bool:
    """Return True for letters and digits that no one chose. `looks_random` is looser, and needs a name."""
    run = run[:512]
    words = compiled(r"[A-Z]?[a-z]{4,}").findall(run)
    usual = [word for word in words if not odd_pairs(word)]
    # `Float8E4M3FN` and `ConvBnReLU2d` are short, and start with a word.
    if 2 * sum(map(len, usual)) >= len(run) or (len(run) < 16 and run.startswith(tuple(usual))):
        return False
    # Sizes such as 128x128x64, and times.
    run = compiled(r"(?<=\d)[xT](?=\d\d)").sub("0", run)
    if len(run) >= 20:
        return odd_pairs(run) >= 4 + 0.2 * len(run)
    has_all_kinds = not (run.islower() or run.isupper() or run.isalpha())
    return len(run) >= (12 if has_all_kinds else 16) and odd_pairs(run) >= len(run) / 2


def is_password_like(value: str) -> bool:
    """Return True for `Summer2024` or `p@ss!w0rd`, and False for a name such as `Boto3Error`."""
    if not compiled(r"(?=.*\d)(?=.*[A-Za-z]{2})[^\s$%]\S{7,63}").fullmatch(value):
        return False
    if compiled(r"[!#$%^&*]\w|\d[!#$%&*]|@(?![a-z][a-z\d-]*(?:\.|$)|\d+\.)").search(value):
        return True
    if compiled(r"[A-Z][A-Za-z]{3,}[_.-]?\d{3,}[a-z]?").fullmatch(value) and not value.isupper():
        return True
    runs = compiled(r"(?=[a-z\d]*[A-Z])(?=[A-Z\d]*[a-z])(?=[A-Za-z]*\d)[A-Za-z\d]{8,}").findall(value)
    return any(odd_pairs(run) >= 3 and not _is_class_name(run) for run in runs)


def _is_class_name(run: str) -> bool:
    words = compiled(r"[A-Z]?[a-z]{3,}").findall(run)
    return compiled(_CLASS_NAME).fullmatch(run) is not None and sum(map(odd_pairs, words)) <= 1


def is_setting(value: str) -> bool:
    """Return True for numbers, switches, paths, addresses and names such as `Qwen/Qwen2.5-7B-Instruct`."""
    if compiled(r"[\w./:,+-]{1,1000}").fullmatch(value) is None or looks_random(value):
        return is_path(value) and not looks_random(value)
    pieces = compiled(r"[A-Za-z\d]+").findall(value)
    is_phrase = len(pieces) > 3 and compiled(r"[A-Za-z_.-]+").fullmatch(value)
    is_login = compiled(r"[\w.-]+:(?!/|\d{1,5}\b)").match(value)
    return is_path(value) or (
        not (is_phrase or is_login) and all(map(compiled(_SETTING_PIECE).fullmatch, pieces))
    )


def without_ray_ids(value: str) -> str:
    return compiled(_RAY_ID).sub(" ", value)


def is_generated_token(value: str) -> bool:
    """Return True for one word that looks generated and is neither a path nor an id of Ray's."""
    is_one_word = compiled(r"[\w+/~][\w+/~-]*=*").fullmatch(value) is not None and not is_path(value)
    return is_one_word and looks_random(without_ray_ids(value))


def is_mixed(value: str) -> bool:
    """Return True for one word with a letter next to a digit, as most passwords and pieces of keys have."""
    return compiled(r"[A-Za-z]\d|\d[A-Za-z]").search(value) is not None and " " not in value


def is_code(value: str) -> bool:
    """Return True for `k3y9a7b2`, and False for a word or a name such as `base64`, `sha256` or `s3-creds`."""
    is_word = compiled(r"[A-Za-z]+\d{1,2}|(?i:sha|aes|[ehr]s)\d+").fullmatch(value) or is_number(value)
    return bool(compiled(r"[A-Za-z\d!#$%&*@^+]{6,}").fullmatch(value)) and is_mixed(value) and not is_word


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
