"""raydoctor's own loggers. Each record is masked before any handler sees it."""

import logging
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raydoctor.redact.redactor import Redactor


def get_logger(name: str) -> logging.Logger:
    # A filter on the `raydoctor` logger would not see the records of its children.
    logger = logging.getLogger(name)
    logger.addFilter(_mask)
    return logger


@cache
def log_redactor() -> "Redactor":
    # `raydoctor run` must not load the masker unless it logs.
    from raydoctor.bundle.masking import learn_own_credentials
    from raydoctor.redact.redactor import Redactor

    redactor = Redactor()
    learn_own_credentials(redactor)
    return redactor


def _mask(record: logging.LogRecord) -> bool:
    """Move the arguments and the traceback into the message, since a handler could format them again."""
    try:
        record.msg = log_redactor().text(logging.Formatter().format(record))
    except Exception:
        record.msg = "left out a log line that could not be masked"
    record.message = record.msg
    record.args = record.exc_info = record.exc_text = None
    return True
