"""Find host and user names by where NCCL, Slurm, torchrun, W&B, shells and other programs print them."""

from collections.abc import Iterator
from functools import partial

from raydoctor.redact import value_checks
from raydoctor.redact.anonymize.identities import HOST, USER, WORD_START, is_public_host
from raydoctor.redact.spans import Span, compiled
from raydoctor.redact.text.search import Finder, line_end, literals

_LABELS = r"[A-Za-z][A-Za-z0-9-]{0,62}(?<!-)(?:\.[A-Za-z][A-Za-z0-9-]{0,62}){0,8}"
# Slurm's list of nodes, such as `gpu-[01-04,07],cpu-2`.
_NODES = r"(?:[A-Za-z][\w.-]{0,62}(?:\[[\d,-]{1,500}\])?,?){1,200}"
_PLACEHOLDERS = {
    "HOST": rf"(?P<host>{_LABELS})(?![A-Za-z0-9])",
    # Where a word or a variable could also stand, a host's name must have a digit or a hyphen.
    "NUMBERED": rf"(?=[A-Za-z.]{{1,62}}[\d-])(?P<host>{_LABELS})(?![\w(\[/])",
    "NODES": rf"(?P<nodes>{_NODES})",
    "USER": r"(?P<user>[A-Za-z_][\w.-]{0,63}(?<![.-]))",
    "START": WORD_START,
    "IS": r"""[\\"']* *[:=] *[\\"']*""",
    "END": r"""(?=[\\"']|\s*$|\x1b)""",
}
# Literals to look for, and a pattern with the placeholders above.
_PLACES = (
    # NCCL, Open MPI and UCX
    ("] NCCL | NCCL WARN", r"<START><HOST>:\d+:\d+ \[\d+\] "),
    ("NCCL ", r"\bpeer <NUMBERED>"),
    ("NCCL | device ", r"(?:from|to|with|Pid +\d+ on) +<NUMBERED>(?:<\d+>| device)"),
    # Slurm
    ("srun: ", r"srun: (?:error: )?<NODES>: tasks? \d"),
    (" ON ", r"\*\*\* (?:JOB|STEP) [\w.]+ ON <HOST> "),
    ("slurmstepd-", r"slurmstepd-<HOST>:"),
    ("NODELIST|NodeList|nodelist|Nodes |NodeName", r"(?i:nodelist|NodeName)(?:<IS>| )(?=\S*\d)<NODES>"),
    ("Nodes |Node failure", r"(?:salloc: Nodes|Node failure on) <NODES>"),
    ("UserId=|uid=", r"UserId=<USER>\(\d"),
    ("uid=", r"uid=\d+\(<USER>\)"),
    ("Starting HEAD|Starting WORKER", r"Starting (?:HEAD|WORKER \d+) (?:at|on) <HOST>"),
    # pdsh, which DeepSpeed uses, puts the host before each line.
    (": [20", r"(?:(?<![^\n])|(?<=\) )|(?<=\[0m ))<NUMBERED>: \[20\d\d-"),
    # torchrun and c10d
    ("The node '", r"The node '<HOST>_\d+_\d+'"),
    ("socket|Socket", r"[\[(]<NUMBERED>(?:\]:|, )\d{2,5}\b"),
    ("tfevents.", r"tfevents\.\d+\.<HOST>"),
    # Experiment trackers
    ("ogged in as", r"[Ll]ogged in as:? <USER>(?: \((?P<team>[\w.-]+))?"),
    ("wandb.ai/|swanlab.cn/@|comet.com/", r"(?://wandb\.ai/|swanlab\.cn/@|comet\.com/)<USER>/"),
    ("swanlab", r"Hi <USER> ?, ?welcome"),
    # Shell prompts, ssh and scp
    ("@", r"<START><USER>@<HOST>(?::[~/]|: Permission| [^\s\]]{1,80}(?:\][$#]| [%$] )|'s password)"),
    ("ssh ", r"\bssh [^\n@]{0,300}?(?<= )<USER>@(?:<HOST>|\d)"),
    ("ssh: |ermanently added|onnection to ", r"(?:to host|hostname|added|Connection to) '?<NUMBERED>"),
    # ps aux, ps -ef and ls -l
    (
        " ?  | pts/",
        r"(?<!\S)<USER>\+? +\d+ +(?:\d+\.\d +\d+\.\d +\d+ +\d+|\d+ +\d+ +[\w:]{4,5}) +(?:\?|pts/)",
    ),
    ("-rw|drw", r"[-d]rw[-rwxsStT]{7}[.+@]? +\d+ +<USER> "),
    # uname and syslog
    ("Linux ", r"Linux <HOST> \d+\.\d+\.\d+"),
    (" kernel: |]: ", r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d <HOST> (?:kernel|[\w.-]+\[\d+\]):"),
    # Labelled, as in Tune's results, torchrun's summary and environments
    ("ostname|OSTNAME|host_name", r"(?i:host_?name)<IS><HOST><END>"),
    (
        "host|Host|HOST|node_name|nodeName|NODE|MASTER_ADDR|master_addr|master-addr|rdzv",
        r"(?:(?i:host(?:_?name)?|node_?name|master.addr|rdzv.endpoint)|_NODE)(?:<IS>| (?=\S*\d))<NUMBERED>",
    ),
    ("node |Node:|node:|node=", r"(?:\bon node |\b[Nn]ode[:=] *)(?=[\w-]*\d)<NUMBERED>"),
    ("USER|LOGNAME|user|User", r"\b(?:(?:SUDO_|SLURM_JOB_)?USER|LOGNAME|(?i:user_?name))<IS><USER><END>"),
    ("USER=|LOGNAME=", r"\b(?:(?:SUDO_|SLURM_JOB_)?USER|LOGNAME)=<USER>"),
    # Folders that are named after their owner
    ("hdfs://", r"hdfs://[^/\s]*/user/<USER>"),
    (
        "/home|/Users/|\\Users\\|/users/|/u/|/people/|scratch|/fsx/",
        r"(?:/(?:home[s\d]?\d?|Users|users|u|people|\w?scratch\d{0,2}|fsx)/"
        r"(?:(?:users|home|scratch|sd|gpfs|\w|\d+)/)*|\\Users\\+)<USER>",
    ),
    (
        "torchinductor_|pytest-of-|hsperfdata_",
        r"(?:/torchinductor_|/pytest-of-|/hsperfdata_)<USER>",
    ),
)
_COLUMNS = {
    "USER": r"(?<![^\s|])<USER>$",
    **dict.fromkeys(("NODELIST", "NODELIST(REASON)"), r"(?<![^\s|])(?=\S*\d)<NODES>$"),
}
# Open MPI and UCX start a line with `[host:pid]`.
_BRACKETED = r"\[<NUMBERED> *:\d{3,8} *(?::\d+ *){0,2}\]"


def _find(pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    for match in compiled(pattern).finditer(text, start, end):
        for group, name in match.groupdict().items():
            if group == "nodes" and name:
                nodes = compiled(r"[A-Za-z][\w.-]*(?:\[[\d,-]+\])?").finditer(text, *match.span(group))
                yield from (Span(*node.span(), HOST) for node in nodes)
            elif name and not (
                value_checks.is_placeholder(name) or value_checks.is_hex(name) or is_public_host(name)
            ):
                yield Span(*match.span(group), HOST if group == "host" else USER)


def _in_slurm_tables(text: str, start: int, end: int) -> Iterator[Span]:
    """Read squeue's, sinfo's and sacct's columns. Counting from the right skips any prefix."""
    headings = text[start:end].upper().replace("|", " ").split()
    columns = {
        index - len(headings): _COLUMNS[word] for index, word in enumerate(headings) if word in _COLUMNS
    }
    while columns and end + 1 < len(text):
        start, end = end + 1, line_end(text, end + 1)
        cells = list(compiled(r"\([^()\n]*\)|[^\s|]+").finditer(text, start, end))
        if len(cells) < len(headings) or any(cell[0] in _COLUMNS for cell in cells):
            return
        for index, pattern in columns.items():
            yield from _find(_filled(pattern), text, *cells[index].span())


def _filled(pattern: str) -> str:
    return compiled(r"<([A-Z]+)>").sub(lambda slot: _PLACEHOLDERS[slot[1]], pattern)


def _finder(anchors: tuple[str, ...], pattern: str) -> Finder:
    return Finder(anchors, partial(_find, _filled(pattern)))


FINDERS = (
    *(_finder(literals(words), pattern) for words, pattern in _PLACES),
    Finder(literals(" NODELIST| NodeList|JOBID "), _in_slurm_tables),
    _finder((r"[a-z\d] *:\d{3,8} *[:\]]",), _BRACKETED),
)
