"""Keys and tokens that are recognised by their format, without a name."""

from collections.abc import Iterator
from functools import partial

from raydoctor.redact import value_checks
from raydoctor.redact.spans import Span, compiled
from raydoctor.redact.text.search import Finder, literals

# The start of a word, which may follow an escaped line break, a colour code or a percent escape.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm)|(?<=%[0-9A-F]{2}))"
_AWS_SECRET = r"(?<![\w+/])(?![0-9a-f]{40})([A-Za-z0-9+/]{40})(?![\w+/])"

# What other vendors put at the start of a token. The rest of it must look generated.
_VENDOR_PREFIXES = (
    # Models, data and experiment tracking
    "nvapi-|gsk_|xai-|r8_|pplx-|csk-|fw_|tgp_v1_|lsv2_|pcsk_|tvly-|jina_|rpa_|KGAT_|aph0_|ath0_|pnu_|dapi"
    # Clouds, databases and secret stores
    "|LTAI|AKID|AKLT|ABSK|bedrock-api-key-|doo_v1_|dop_v1_|dor_v1_|HRKU-|fo1_|fm1a_|fm1r_|fm2_|tk-us-|sha256~"
    "|pscale_|hvs.|hvb.|ops_eyJ|dp.pt.|dp.st.|AGE-SECRET-KEY-|pul-|tskey-|ico-|sbp_|sb_secret_"
    # Code and packages
    "|glpat-|glcbt-|gldt-|glffct-|glft-|glimt-|glagent-|gloas-|glptt-|glrt-|glsoat-|GR1348941|ATATT3|sgp_"
    "|pypi-Ag|npm_|dckr_pat_|dckr_oat_|rubygems_|CLOJARS_|AKCp|cmVmd"
    # Monitoring, messages and work tools
    "|glc_|glsa_|eyJrIjoi|sntrys_|sntryu_|dt0c01.|NRAK-|SG.|xkeysib-|lin_api_|ntn_|PMAK-|rdme_|p8e-|fio-u-"
    "|tfp_|dvc_server_|dvc_client_|NRJS-"
    # Payments and shops
    "|sk_live_|sk_test_|sk_prod_|rk_live_|rk_test_|rk_prod_|whsec_|sq0atp-|sq0csp-|shpat_|shpca_|shppa_|shpss_"
    "|shippo_|duffel_|EZAK|EZTK|FLWSECK|EAAC|EAAM|sm_aat_|sm_pat_|sm_sat_|s-s4t2|authress_"
)

# The arguments of `shape`.
_SHAPES = (
    ("AWS key", "AKIA|ASIA|ABIA|ACCA", r"A[KS]IA[A-Z0-9]{16,}|\b(?:ABIA|ACCA)(?=[A-Z]*\d)[A-Z2-7]{16}\b"),
    # An id's secret has no shape of its own, but is often printed next to it.
    ("AWS key", "AKIA|ASIA", rf"A[KS]IA[A-Z0-9]{{16}}.{{0,80}}?{_AWS_SECRET}"),
    ("AWS key", "IQoJb3|FwoGZX|FQoGZX|FQoDYX", r"(?:IQoJb3|FwoGZX|FQoGZX|FQoDYX)[A-Za-z0-9+/%]{40,}=*"),
    ("Google key", "AIza|ya29.|GOCSPX-", r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}"),
    ("Azure key", "Q~", r"[\w~.-]{3}\dQ~[\w~.-]{30,}"),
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
    ("Slack token", "xox|xapp-", r"(?:xox[abceoprs](?:\.xox[bp])?|xapp)-[A-Za-z0-9-]{10,}"),
    # The actors table holds a failed constructor's exception in this form, with any secret in its message.
    ("pickle in base64", "gASV|gAWV", rf"{_START}gA[SW]V[A-Za-z0-9+/]{{5}}AAAAA[A-Za-z0-9+/]{{8,}}=*"),
    ("vendor key", ":AA", rf"{_START}\d{{8,10}}:AA[\w-]{{33}}"),
    ("JWT", "ZXlK", rf"{_START}ZXlK[\w+/-]{{40,}}=*"),
    ("vendor key", ".atlasv1.", r"\w{14}\.atlasv1\.[\w=-]{40,}"),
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
)

# No literal will do for this one: Ray's logs are full of `task-` and `disk-`.
_OPENAI_KEY = rf"{_START}sk-(?!ant-)(?:(?:proj|svcacct|admin)-|(?=[\w-]{{0,40}}[A-Z\d]|\w{{32}}))[\w-]{{20,}}"


def shape(kind: str, anchors: str, pattern: str) -> Finder:
    """Make a finder that masks the pattern's group, or its whole match if it has none."""
    return Finder(literals(anchors), partial(_find_shape, kind, pattern))


def _find_shape(kind: str, pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(pattern).finditer(text, start, end):
        group = match.lastindex or 0
        if not value_checks.is_placeholder(match[group]):
            yield Span(*match.span(group), kind)


def _find_vendor_keys(text: str, start: int, end: int) -> Iterator[Span]:
    prefixes = _VENDOR_PREFIXES.replace(".", r"\.")
    pattern = rf"{_START}(?:{prefixes})([\w+-][\w+/=-]{{11,}}(?:\.[\w=-]{{9,}})*)"
    for match in compiled(pattern).finditer(text, start, end):
        # A file such as `npm_cache/<hash>` starts with a prefix too.
        if value_checks.looks_random(match[1]) and not compiled(r"[a-z_-]+/").match(match[1]):
            yield Span(*match.span(), "vendor key")


FINDERS = (
    *(shape(*row) for row in _SHAPES),
    Finder(literals(_VENDOR_PREFIXES), _find_vendor_keys),
    # ElevenLabs' keys are as long as a task's id.
    Finder(("(^|[^ai])sk_",), partial(_find_shape, "vendor key", rf"{_START}sk_[\da-f-]{{32,}}")),
    Finder(("(^|[^ai])sk-",), partial(_find_shape, "OpenAI key", _OPENAI_KEY)),
)
