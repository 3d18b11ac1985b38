"""--verbose: show raydoctor's log on standard error."""

import logging
import sys
from collections.abc import Sequence

from raydoctor.bundle.masked_log import log_redactor
from raydoctor.report.safe_text import printable


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def log_to_stderr(argv: Sequence[str]) -> None:
    """Secrets in `argv`, such as a --header, are masked wherever they appear."""
    log_redactor().learn({"cmdline": list(argv)})
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PrintableFormatter("raydoctor %(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S"))
    logger = logging.getLogger("raydoctor")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
