"""--verbose: show raydoctor's log on standard error, with secrets masked."""

import logging
import sys
from collections.abc import Sequence

from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.redact.redactor import RedactionError, Redactor
from raydoctor.report.safe_text import printable


class _MaskingFormatter(logging.Formatter):
    def __init__(self, redactor: Redactor) -> None:
        super().__init__("raydoctor %(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S")
        self.redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        try:
            return printable(self.redactor.text(super().format(record)))
        except RedactionError:
            return "raydoctor: left out a log line that could not be masked"


def log_to_stderr(argv: Sequence[str]) -> None:
    """Secrets in the environment and in `argv`, such as a --header, are masked wherever they appear."""
    redactor = Redactor()
    learn_own_credentials(redactor)
    redactor.learn({"cmdline": list(argv)})
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_MaskingFormatter(redactor))
    logger = logging.getLogger("raydoctor")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
