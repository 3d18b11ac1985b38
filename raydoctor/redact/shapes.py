"""Secrets that can be told by their form alone."""

from collections.abc import Iterator
from functools import partial

from raydoctor.redact import values
from raydoctor.redact.search import Finder
from raydoctor.redact.spans import Span, compiled

# The start of a word, which may follow an escaped line break, a colour code or a percent escape.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm)|(?<=%[0-9A-F]{2}))"
_ARGUMENT = r"""(?:\\*["'])?([^\s"'\\]+)"""
_URL_PARAMETERS = "[Ss]ignature|sig|X-Amz-Credential|X-Goog-Credential|AWSAccessKeyId|GoogleAccessId"

# Kind, anchor, pattern. Where a pattern has a group, that is the secret.
_SHAPES = (
    ("AWS key", "AKIA|ASIA", r"A[KS]IA[A-Z0-9]{16,}"),
    ("AWS key", "IQoJb3|F[wQ]oG?[DZ]", r"(?:IQoJb3|FwoGZX|FQoGZX|FQoDYX)[A-Za-z0-9+/%]{40,}=*"),
    ("Google key", r"AIza|ya29\.|GOCSPX-", r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}"),
    ("Azure key", r"[78]Q~", r"[\w~.-]{3}[78]Q~[\w~.-]{30,}"),
    ("Hugging Face token", "hf_[A-Za-z0-9]{12}|api_org_", r"(?:hf|api_org)_[A-Za-z0-9]{20,}"),
    ("GitHub token", "gh[pousr]_|github_pat_", r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"),
    ("Anthropic key", "sk-ant-", r"sk-ant-[\w-]{16,}"),
    (
        "OpenAI key",
        r"(^|[^ai])sk-",
        rf"{_START}sk-(?!ant-)(?:(?:proj|svcacct|admin)-[\w-]{{16,}}|(?=[\w-]{{0,40}}[A-Z\d])[\w-]{{20,}})",
    ),
    ("W&B key", "wandb_v1_", r"wandb_v1_[\w-]{20,}"),
    ("W&B key", "wandb.login", r"""wandb.login[^\n]{1,80}?\b((?:local-)?[0-9a-f]{40})\b"""),
    ("Slack token", "xox[a-z][-.]|xapp-", r"(?:xox[abceoprs](?:\.xox[bp])?|xapp)-[A-Za-z0-9-]{10,}"),
    ("Slack token", r"hooks\.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{16,})"),
    (
        "vendor key",
        r"glpat-|pypi-AgE|npm_|k_live_|k_test_|dapi|nvapi-|gsk_|dckr_pat_|hvs\.",
        rf"{_START}(?:(?:glpat-|pypi-AgE|nvapi-|dckr_pat_|hvs\.)[\w-]{{20,}}"
        r"|(?:npm|gsk|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{20,}|dapi[0-9a-f]{32})",
    ),
    (
        "JWT",
        r"\.eyJ|eyJhbGci|eyJ0eXAi|eyJraWQi",
        rf"{_START}(?<![_-]eyJ)eyJ[\w-]{{8,1000}}\.[\w-]{{2,}}(?:\.[\w-]*){{1,3}}",
    ),
    ("bearer token", "[Bb]earer ", r"[Bb]earer +(?=[\w.~+/-]{0,40}\d|[\w.~+/-]{20})([\w.~+/-]{8,}=*)"),
    (
        "signature in URL",
        "ignature[=%]|sig[=%]|Credential[=%]|KeyId=|AccessId=",
        rf"(?:[?&;-]|u0026|%26|%3F)(?:{_URL_PARAMETERS})(?:=|%3D)([\w%+/=.@~-]{{8,}})",
    ),
    (
        "password in a command",
        "login |sshpass |redis-cli |curl |mysql ",
        r"(?:(?:docker|podman|registry|az|oc) login\b[^\n;&|]{0,200}? -p[ =]|sshpass -p ?"
        r"|redis-cli\b[^\n;&|]{0,200}? -a |mysql\b[^\n;&|]{0,200}? -p"
        rf"""|curl\b[^\n;&|]{{0,200}}? (?:-u|--user) (?:\\*["'])?[^\s:]{{0,100}}:){_ARGUMENT}""",
    ),
)

URL_PASSWORD = "password in URL"
# Passwords are often pasted into URLs unescaped, so take all up to the last @ before the host.
_USER_INFO = (
    r"""(?::|:\\)/\\?/(?P<user>[^\s:/?#"'\\\[]{0,300}|\[masked\])"""
    r"""(?::(?!\d{1,5}[/?,])(?P<password>[^\s"\\/]{1,2000}|[^\s"'\\@]{1,300}))?@(?=[\w\[])"""
)


def _find_shape(kind: str, pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(pattern).finditer(text, start, end):
        group = match.lastindex or 0
        if not values.is_placeholder(match[group]):
            yield Span(*match.span(group), kind)


def _find_url_passwords(text: str, start: int, end: int) -> Iterator[Span]:
    for url in compiled(_USER_INFO).finditer(text, start, end):
        user, password = url["user"], url["password"]
        # A token can stand where the user would.
        if values.looks_random(user) or (not password and len(user) >= 16 and not values.is_ordinary(user)):
            yield Span(*url.span("user"), URL_PASSWORD)
        if password and not values.is_placeholder(password) and password != "x-oauth-basic":
            yield Span(*url.span("password"), URL_PASSWORD)


FINDERS = (
    *(Finder((anchor,), partial(_find_shape, kind, pattern)) for kind, anchor, pattern in _SHAPES),
    Finder((r":\\*/\\*/[^\s]*@",), _find_url_passwords),
)
