"""Passwords and keys that are known by their position in a command, a call or a connection string."""

from collections.abc import Iterator
from functools import partial

from raydoctor.redact import names, value_checks
from raydoctor.redact.finders.shapes import shape
from raydoctor.redact.spans import Span, compiled
from raydoctor.redact.text.search import Finder, line_end, line_start, literals

_COMMAND, _CONNECTION = "password in a command", "password in a connection string"

_QUOTE = r"""\\*["']"""
_ARGUMENT = rf"""(?:{_QUOTE})?([^\s"'\\]+)"""
_SAME_COMMAND = r"[^\n;&|]{0,200}?"
_ECHO = rf"(?:echo|printf) (?:-n |%s )?{_ARGUMENT}"
_READS_A_PASSWORD = "--password-stdin|--with-token|sudo -S|chpasswd|passwd --stdin|kinit "
# The arguments of `wandb login`, `huggingface_hub.login(`, `aws configure set` and so on.
_LOGIN = (
    r"(?:[ ._]login[ (]|add-authtoken |(?:config|configure|token|secret) (?:set |(?=-)))([^\n;&|]{1,300})"
)
# As in `-U admin -H bmc -P x`, and in `user:x@host` but not an image's `name:tag@sha256:`.
_AFTER_A_USER = rf" (?:-[uU]|--user\w*)[ =]\S+(?: --?[\w-]+(?:[ =][^\s-]\S*)?){{0,6}}? -[pP] {_ARGUMENT}"
_BEFORE_A_HOST = r"""\w:([^\s:/"'\\,=()\[\]{}]{6,100})@(?!sha\d+:)\w"""

# A command as `subprocess` prints it. It is searched again with spaces between its arguments.
ARGUMENT_LIST = r"""login\\*["'],|["'], ?\\*["'](-[a-zA-Z]|--user|--from-literal)"""


def _find_logins(text: str, start: int, end: int) -> Iterator[Span]:
    for login in compiled(_LOGIN).finditer(text, start, end):
        words = compiled(r"""(?:(?<=[\s"'=(]))[\w+/~][\w+/~-]{15,}=*(?![\w.:@])""")
        for word in words.finditer(text, *login.span(1)):
            if value_checks.is_generated_token(word[0]):
                yield Span(*word.span(), _COMMAND)


def _find_headers(text: str, start: int, end: int) -> Iterator[Span]:
    """A service can give its key's header any name."""
    for header in compiled(rf"(?:-H|--header)[ =]{_QUOTE}([\w-]+): ?([\w+/=-]+)").finditer(text, start, end):
        if value_checks.is_generated_token(header[2]) and not names.is_label(header[1]):
            yield Span(*header.span(2), _COMMAND)


def _find_traced_input(text: str, start: int, end: int) -> Iterator[Span]:
    """`set -x` prints each command of a pipe on a line of its own, in either order."""
    around = line_start(text, max(start - 1, 0)), line_end(text, end + 1)
    for echo in compiled(rf"(?m)^\++ {_ECHO}'?\r?$").finditer(text, *around):
        if not value_checks.is_placeholder(echo[1]) and compiled(r"\++ ").match(text, start):
            yield Span(*echo.span(1), _COMMAND)


def _find_chosen(kind: str, pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    """For places that can also hold a port, a path, a tag or an id."""
    for match in compiled(pattern).finditer(text, start, end):
        value = match[1].rstrip(";)")
        is_plain = match[1][0] in "$-" or value_checks.is_setting(value) or value_checks.is_hex(value)
        if not is_plain and (value_checks.is_mixed(value) or value_checks.is_password_like(value)):
            yield Span(*match.span(1), kind)


FINDERS = (
    Finder(literals(" -p | -P "), partial(_find_chosen, _COMMAND, _AFTER_A_USER)),
    Finder((r":[^\s:/]{6,}@",), partial(_find_chosen, _CONNECTION, _BEFORE_A_HOST)),
    Finder(literals(_READS_A_PASSWORD), _find_traced_input, lambda line: 1),
    Finder(literals(" -H |--header"), _find_headers),
    Finder((ARGUMENT_LIST,), lambda text, start, end: (), lambda line: 1),
    shape(_COMMAND, "--from-literal", rf"--from-literal[ =](?:{_QUOTE})?[\w.-]+={_ARGUMENT}"),
    Finder(
        literals(
            "login |login(|add-authtoken|config set |configure set |token set |secret set "
            "|config -|configure -"
        ),
        _find_logins,
    ),
    shape(
        _COMMAND,
        "login |sshpass |redis-cli |curl |mysql |mysqldump |mongo|sqlcmd |twine |mosquitto_|http -"
        "|zip |7z x|7z a|7z e|rar |ldap|pass:|--user|--creds|smbclient |lftp ",
        rf"(?:(?:\w login|twine upload|\bmongo(?:sh|dump|restore)?)\b{_SAME_COMMAND} -p[ =]|sshpass -p ?"
        rf"|redis-cli\b{_SAME_COMMAND} -a |mysql(?:dump)?\b{_SAME_COMMAND} -p"
        rf"|(?:sqlcmd |mosquitto_|\b(?:un)?zip )(?:{_SAME_COMMAND} )?-P "
        rf"|\b(?:7z|(?:un)?rar) {_SAME_COMMAND} -p"
        rf"|\bldap\w+ {_SAME_COMMAND} -w |(?:-pass\w*|-srp\w+) pass:"
        rf"|(?:smbclient|lftp)(?: {_SAME_COMMAND})? -[Uu] \S+?[%,]"
        rf"|(?:curl\b{_SAME_COMMAND} -[uU] ?|(?: --(?:proxy-)?user|-creds)[ =](?![\d$])"
        rf"|\bhttp (?:-a|--auth) )(?:{_QUOTE})?[^\s:]{{0,100}}:)"
        rf"{_ARGUMENT}",
    ),
    shape(_COMMAND, _READS_A_PASSWORD, rf"""{_ECHO}[\\"']* ?\|{_SAME_COMMAND}(?:{_READS_A_PASSWORD})"""),
    shape(
        _COMMAND, "alias set |config host add ", rf"mc (?:alias set|config host add) \S+ \S+ \S+ {_ARGUMENT}"
    ),
    shape(
        _COMMAND,
        "auth=(|auth = (|auth': (|Auth(|_auth(|AuthProvider(|Authenticator(|redential(|redentials(|.login(",
        rf"(?:auth(?: ?= ?|': )|Auth(?:Provider|enticator)?|_auth|Credentials?|\.login)"
        rf"\([^\s,()]{{1,100}}, ?(?={_QUOTE}){_ARGUMENT}",
    ),
    shape(
        _COMMAND,
        "IDENTIFIED BY |identified by |PASSWORD '|SECRET '",
        r"(?:(?i:identified by)|\bPASSWORD|\bSECRET) \\*'([^'\\\n]+)",
    ),
    shape(_CONNECTION, "pgpass", r"""[\w.*-]+:(?:\d{2,5}|\*):[\w.*-]+:[\w.*-]+:([^\s"'\\]+)"""),
    # ODBC. Anywhere else, PWD is the working directory.
    shape(_CONNECTION, ";PWD=|; PWD=|;pwd=|; pwd=", r"""; ?(?:PWD|pwd)=(?![/{])([^\s;"'\\]+)"""),
    shape(_CONNECTION, "%3BPWD%3D|%3Bpwd%3D", r"""(?i)%3BPWD%3D((?:(?!%3B)[^\s&"'\\])+)"""),
    # ODBC puts a value in braces when it contains a semicolon.
    shape(_CONNECTION, "PWD={|Pwd={|pwd={|assword={", r"; ?(?i:pwd|password)=\{((?:[^}\n]|\}\})+)\}"),
    # Oracle: user/password@host
    shape(
        _CONNECTION,
        "jdbc:oracle:|sqlplus |sqlldr |expdp |impdp |racle.connect(|racledb.connect(|dsn=",
        rf"(?:jdbc:oracle:\w+:|(?:sqlplus|sqlldr|expdp|impdp) (?:-\w+ |userid=)*"
        rf"|racle(?:db)?\.connect\(|dsn=)"
        rf"(?:{_QUOTE})?[\w$#]+/(\S+)@",
    ),
    # Go's MySQL driver: user:password@tcp(host)
    shape(_CONNECTION, "@tcp(|@unix(", r"\b[\w.-]+:(\S{1,200})@(?:tcp|unix)\("),
)
