"""Secrets that can be told by their form alone."""

from collections.abc import Iterator
from functools import partial

from raydoctor.redact import values
from raydoctor.redact.search import Finder, literals
from raydoctor.redact.spans import Span, compiled

# The start of a word, which may follow an escaped line break, a colour code or a percent escape.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm)|(?<=%[0-9A-F]{2}))"
_ARGUMENT = r"""(?:\\*["'])?([^\s"'\\]+)"""
_AWS_SECRET = r"(?<![\w+/])(?![0-9a-f]{40})([A-Za-z0-9+/]{40})(?![\w+/])"
_URL_PARAMETERS = "[Ss]ignature|sig|X-Amz-Credential|X-Goog-Credential|AWSAccessKeyId|GoogleAccessId"

# Kind, literals to look for, pattern. Where a pattern has a group, that is the secret.
_SHAPES = (
    ("AWS key", "AKIA|ASIA", r"A[KS]IA[A-Z0-9]{16,}"),
    # An id's secret has no shape of its own, but is often printed next to it.
    ("AWS key", "AKIA|ASIA", rf"A[KS]IA[A-Z0-9]{{16}}.{{0,80}}?{_AWS_SECRET}"),
    ("AWS key", "IQoJb3|FwoGZX|FQoGZX|FQoDYX", r"(?:IQoJb3|FwoGZX|FQoGZX|FQoDYX)[A-Za-z0-9+/%]{40,}=*"),
    ("Google key", "AIza|ya29.|GOCSPX-", r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}"),
    ("Azure key", "7Q~|8Q~", r"[\w~.-]{3}[78]Q~[\w~.-]{30,}"),
    ("Azure key", "+ASt", r"[A-Za-z0-9+/]{76}\+ASt[A-Za-z0-9+/]{6}=="),
    ("Azure key", "account.key.", r"""account\.key\.[\w.]{1,200}[\\"'=:, ]{1,20}([A-Za-z0-9+/]{20,}=*)"""),
    ("Hugging Face token", "hf_|api_org_", r"(?:hf|api_org)_[A-Za-z0-9]{20,}"),
    (
        "GitHub token",
        "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_",
        r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    ),
    ("Anthropic key", "sk-ant-", r"sk-ant-[\w-]{16,}"),
    ("W&B key", "wandb_v1_", r"wandb_v1_[\w-]{20,}"),
    ("W&B key", "wandb login|wandb.login", r"""wandb.login[^\n]{1,80}?\b((?:local-)?[0-9a-f]{40})\b"""),
    ("Slack token", "xox|xapp-", r"(?:xox[abceoprs](?:\.xox[bp])?|xapp)-[A-Za-z0-9-]{10,}"),
    ("Slack token", "hooks.slack", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{16,})"),
    (
        "vendor key",
        "glpat-|pypi-AgE|npm_|k_live_|k_test_|dapi|nvapi-|gsk_|dckr_pat_|hvs.|xai-|r8_",
        rf"{_START}(?:(?:glpat-|pypi-AgE|nvapi-|dckr_pat_|hvs\.)[\w-]{{20,}}"
        r"|(?:(?:npm|gsk|r8|[sr]k_live|[sr]k_test)_|xai-)[A-Za-z0-9]{20,}|dapi[0-9a-f]{32})",
    ),
    ("vendor key", "/api/webhooks/|/bot", r"/(?:api/webhooks/\d{15,25}/|bot\d{6,12}:)([\w-]{20,})"),
    (
        "JWT",
        "eyJ",
        rf"{_START}eyJ[\w-]{{8,1000}}\.[\w-]{{2,}}(?:\.[\w-]*){{1,3}}",
    ),
    (
        "bearer token",
        "Bearer |bearer ",
        r"[Bb]earer +(?!/)(?=[\w.~+/-]{0,40}\d|[\w.~+/-]{20})([\w.~+/-]{8,}=*)",
    ),
    (
        "signature in URL",
        "ignature=|ignature%|sig=|sig%|Credential=|Credential%|KeyId=|AccessId=",
        rf"(?:[?&;-]|u0026|%26|%3F)(?:{_URL_PARAMETERS})(?:=|%3D)([\w%+/=.@~-]{{8,}})",
    ),
    (
        "password in a command",
        "login |sshpass |redis-cli |curl |mysql |mysqldump ",
        r"(?:(?:docker|podman|registry|az|oc) login\b[^\n;&|]{0,200}? -p[ =]|sshpass -p ?"
        r"|redis-cli\b[^\n;&|]{0,200}? -a |mysql(?:dump)?\b[^\n;&|]{0,200}? -p"
        rf"""|curl\b[^\n;&|]{{0,200}}? (?:-u ?|--user[ =])(?:\\*["'])?[^\s:]{{0,100}}:){_ARGUMENT}""",
    ),
    (
        "password in a command",
        "--password-stdin",
        rf"""(?:echo|printf) (?:-n )?{_ARGUMENT}[\\"']* ?\|[^\n;&|]{{0,200}}--password-stdin""",
    ),
    (
        "password in a command",
        "auth=(|auth = (|Auth(",
        rf"""(?:auth ?= ?|(?:Basic|Digest)Auth)\([^\s,()]{{1,100}}, ?(?=\\*["']){_ARGUMENT}""",
    ),
)

# No literal will do for this one: Ray's logs are full of `task-` and `disk-`.
_OPENAI_KEY = rf"{_START}sk-(?!ant-)(?:(?:proj|svcacct|admin)-|(?=[\w-]{{0,40}}[A-Z\d]|\w{{32}}))[\w-]{{20,}}"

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
    *(Finder(literals(words), partial(_find_shape, kind, pattern)) for kind, words, pattern in _SHAPES),
    Finder(("(^|[^ai])sk-",), partial(_find_shape, "OpenAI key", _OPENAI_KEY)),
    Finder((r":\\*/\\*/[^\s]*@",), _find_url_passwords),
)
