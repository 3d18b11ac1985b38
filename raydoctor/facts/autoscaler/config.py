"""The autoscaler's configuration. No API returns it, so it is read from the autoscaler's log."""

from raydoctor.facts.autoscaler.log_hits import optional_hits
from raydoctor.facts.base import Facts, view
from raydoctor.parsers.autoscaler.config import CONFIG_PATTERNS, Config, parse_config


@view
def autoscaler_config(facts: Facts) -> Config | None:
    """Return the configuration that was logged last in the current session."""
    hits = sorted(optional_hits(facts, *CONFIG_PATTERNS), key=lambda hit: hit.last_time or 0)
    return next(filter(None, map(parse_config, hits[::-1])), None)
