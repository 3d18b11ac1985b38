"""Patterns for what Ray, launchers, containers and log viewers put before each line of output.

Analysis and masking both remove these prefixes. The patterns are ASCII, so they also match undecoded text.
"""

DATE = r"\d{4}-\d\d-\d\d"
CLOCK = r"\d\d:\d\d:\d\d"
ZONE = r"(?:Z|[+-]\d\d:?\d\d| UTC)"

# An actor's name is its repr, which may contain brackets.
_ACTOR = r"(?:[^()]|\((?:[^()]|\([^()]{0,200}\)){0,200}\)){1,300}?"
# `(Trainer pid=7, ip=10.0.0.1)`, on output that Ray relays to the driver.
RAY = (
    rf" ?\((?:(?:(?P<name>{_ACTOR}),? )??pid=(?P<pid>\w{{1,20}})"
    r"|(?P<service>raylet|gcs_server|autoscaler|scheduler)(?: \+[\dhms]+)?)"
    r"(?:, ip=(?P<ip>[^\s()]{1,80}))?\)(?: |$|(?=\S))"
)
# PyTorch puts the global rank before a traceback's lines, and `torchrun --tee` the local rank before all.
RANK = r"\[(?:rank|(?P<tee>default))(?P<rank>\d{1,9})\]:(?(tee)| ?)"

# Docker Compose. The first cell of a table's row can look the same.
COMPOSE = r"[a-z][\w.-]{0,60}[-_]\w{1,20} +\|(?: |$)"

# Other prefixes that tell the lines of one process from those of another.
PROCESS_LABELS = (
    # kubectl logs --prefix
    r"\[pod/[^\]\s]+\] ?",
    # srun --label
    r" {0,3}\d{1,4}:(?: |$)",
    # mpirun --tag-output
    r"\[\d+,\d+\]<std(?:out|err)>: ?",
)

# Prefixes that say when or where a line was recorded.
STAMPS = (
    # A container runtime, `kubectl logs --timestamps`, CI and log viewers
    rf"\[?{DATE}T{CLOCK}(?:\.\d+)?{ZONE}?\]?(?: std(?:out|err) [FP]| +[-|])?(?:[ \t]|$)",
    # GitHub Actions, with the job and the step
    rf"[^\t]{{1,100}}\t[^\t]{{1,100}}\t(?:\ufeff|\xef\xbb\xbf)?{DATE}T{CLOCK}\.\d+Z ?",
    # CloudWatch's exports, and `cat -n`
    r"\d{13}[\t,]| {1,5}\d{1,5}\t",
    # journald and syslog. The kernel's lines have no pid, and keep their prefix.
    rf"[A-Z][a-z]{{2}} [ \d]\d {CLOCK} \S+ [\w.@-]+\[\d+\]: ?",
    # Airflow
    rf"\[{DATE}[^\]]{{8,30}}\] \{{[\w.]+:\d+\}} [A-Z]+ - ",
    # A quotation in Markdown
    r" {0,3}(?!>>> )>(?: ?>)*(?: |$)",
)
