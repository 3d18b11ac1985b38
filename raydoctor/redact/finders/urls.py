"""Passwords and tokens in URLs."""

from collections.abc import Iterator

from raydoctor.redact import names, value_checks
from raydoctor.redact.finders.shapes import shape
from raydoctor.redact.spans import IN_URL, Span, compiled
from raydoctor.redact.text.search import Finder

_PASSWORD = "password in URL"

# Passwords are often pasted into URLs unescaped, so take all up to the last @ before the host.
_USER_INFO = (
    r"""(?::|:\\)/\\?/(?P<user>[^\s:/?#"'\\\[]{0,300}|\[masked\])"""
    r"""(?::(?!\d{1,5}[/?,])(?P<password>[^\s"\\/]{1,2000}|[^\s"'\\@]{1,300}))?@(?=[\w\[])"""
)
_SIGNATURES = "[Ss]ignature|sig|X-Amz-Credential|X-Goog-Credential|AWSAccessKeyId|GoogleAccessId"
# urllib3's errors give the path without the host.
_URL = r"""(?:(?:https?|wss?)://|with url: (?=/))[^\s"'\\<>]{16,2000}"""
_PART = (
    r"(?:/|[?&;](?P<parameter>[\w.-]{1,60})=)"
    r"(?P<value>[\w~-]{16,}(?:(?<=\w)(?:%3D|=)+)?)(?=$|[/?&#,;:)\]]|\.(?!\w))"
)
# Commits, checksums and ids are hexadecimal too, so such a part counts only after one of these.
_BEFORE_A_TOKEN = (
    r"(?i)(?:/(?:t|v\d|tokens?|(?:api-?)?keys?|auth|secret|ping|push|send)|hooks?(?:/.*)?|ping\.com)$"
)
_TOKEN_ANCHORS = (
    r"(ttps?://|wss?://|with url: )[^\s]*(=[\w~-]{16}|/[\w~-]*[a-z0-9][A-Z])",
    r"(?i)(/t|/v\d|tokens?|keys?|auth|secret|ping|push|send|ping\.com|hook[^\s]*)/[\w~-]{16}",
)
_HAS_ONLY_IDS = (
    r"https?://(?:[\w.-]*\.)?(?:wandb\.ai|swanlab\.cn|comet\.com|github\.com|huggingface\.co|pythonhosted\.org)/"
    r"|.*/(?:api|#)/(?:jobs|job_agent|packages|actors)/"
)


def _find_passwords(text: str, start: int, end: int) -> Iterator[Span]:
    for url in compiled(_USER_INFO).finditer(text, start, end):
        user, password = url["user"], url["password"]
        # A token can stand where the user would.
        if value_checks.looks_random(user) or (
            not password and len(user) >= 16 and not value_checks.is_ordinary(user)
        ):
            yield Span(*url.span("user"), _PASSWORD)
        if password and not value_checks.is_placeholder(password) and password != "x-oauth-basic":
            yield Span(*url.span("password"), _PASSWORD)


def _find_tokens(text: str, start: int, end: int) -> Iterator[Span]:
    for url in compiled(_URL).finditer(text, start, end):
        if compiled(_HAS_ONLY_IDS).match(url[0]):
            continue
        for part in compiled(_PART).finditer(text, *url.span()):
            if not value_checks.is_generated_token(value := part["value"]) or text[part.start() - 1] == "/":
                continue
            if part["parameter"]:
                is_token = not names.is_label(part["parameter"])
            else:
                is_expected = compiled(_BEFORE_A_TOKEN).search(text, url.start(), part.start())
                is_token = bool(is_expected) or not (value.islower() or value.isupper())
            if is_token:
                yield Span(*part.span("value"), IN_URL)


FINDERS = (
    Finder((r":\\*/\\*/[^\s]*@",), _find_passwords),
    Finder(_TOKEN_ANCHORS, _find_tokens),
    shape(
        "signature in URL",
        "ignature=|ignature%|sig=|sig%|Credential=|Credential%|KeyId=|AccessId=",
        rf"(?:[?&;-]|u0026|%26|%3F)(?:{_SIGNATURES})(?:=|%3D)([\w%+/=.@~-]{{8,}})",
    ),
    shape("Slack token", "hooks.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{16,})"),
    shape("vendor key", "/api/webhooks/|/bot", r"/(?:api/webhooks/\d{15,25}/|bot\d{6,12}:)([\w-]{20,})"),
)
