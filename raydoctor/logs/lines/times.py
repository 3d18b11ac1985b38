"""Parse the time of a log line, in any format that Ray, its libraries and the kernel write."""

import re
from datetime import datetime, timedelta, timezone
from functools import lru_cache

from raydoctor.logs.lines.clock import Clock
from raydoctor.text.lazy_regex import lazy_regex

# A date further into a line is part of its message.
HEAD = 64
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_TIME = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?"
_DATED = lazy_regex(
    rf"(?P<year>[12]\d{{3}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[ T]{_TIME}(?P<zone>Z|[+-]\d\d:?\d\d)?",
    re.ASCII,
)
# glog's `E0721 13:23:42.2` and vLLM's `ERROR 06-16 10:59:13`.
_YEARLESS = lazy_regex(rf"\[?(?:[IWEF]|[A-Z]{{4,8}} )(?P<month>[01]\d)-?(?P<day>[0-3]\d) {_TIME}", re.ASCII)
# `dmesg -T`, and syslog's, which has no year.
_WORDED = lazy_regex(
    rf"\[?(?:\w{{3}} )?(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) {_TIME}(?: (?P<year>\d{{4}}))?",
    re.ASCII,
)
_EPOCH = lazy_regex(
    r'(?:received at time=|[IWEF]0000 00:00:|"time_?stamp(?:_ns)?": ?"?)(\d{10})(?:\.?(\d{1,9}))?', re.ASCII
)
# A JSON record's time is among its first or its last keys.
_RECORD_END = 400
_DAY = 86400


class Times:
    """Parses the times in one host's logs, and converts them to the collector's clock."""

    def __init__(self, clock: Clock, host: str | None, *, has_local_times: bool = True) -> None:
        self._clock, self._host = clock, host
        self._zone_known = clock.knows_zone(host)
        # Without the host's zone, an epoch's or a log viewer's time may be hours from Ray's own beside it.
        self._use_all = self._zone_known or not has_local_times

    def of(self, text: str, raw: str, previous: float | None) -> float | None:
        """Return the time in the clean text, else the time in its prefixes, else `previous`."""
        for line in (text, raw) if self._use_all and text != raw else (text,):
            stamp = _DATED.search(line, 0, HEAD + 36) or _YEARLESS.match(line) or _WORDED.match(line)
            if stamp and stamp.start() <= HEAD and (time := self._convert(stamp, previous)) is not None:
                return time
            if self._use_all and (epoch := _EPOCH.search(_ends(line))):
                return self._clock.from_epoch(self._host, float(f"{epoch[1]}.{epoch[2] or 0}"))
        return previous

    def _convert(self, stamp: re.Match[str], previous: float | None) -> float | None:
        fields = stamp.groupdict()
        zone = fields.get("zone") if self._zone_known else None
        reference = previous or self._clock.now
        try:
            if year := fields.get("year"):
                return self._in_year(fields, int(year), zone)
            if reference is None:
                return None
            year = datetime.fromtimestamp(reference, timezone.utc).year
            time = self._in_year(fields, year, zone)
            years_off = round((time - reference) / (365 * _DAY)) if previous else time > reference + _DAY
            return self._in_year(fields, year - years_off, zone) if years_off else time
        except (ValueError, OverflowError, OSError):
            return None

    def _in_year(self, fields: dict[str, str], year: int, zone: str | None) -> float:
        minute = _start_of_minute(
            self._clock,
            self._host,
            year,
            fields["month"],
            fields["day"],
            fields["hour"],
            fields["minute"],
            zone,
        )
        return minute + float(f"{fields['second']}.{fields['fraction'] or 0}")


@lru_cache(maxsize=4096)
def _start_of_minute(
    clock: Clock, host: str | None, year: int, month: str, day: str, hour: str, minute: str, zone: str | None
) -> float:
    number = _MONTHS.index(month) + 1 if month.isalpha() else int(month)
    moment = datetime(year, number, int(day), int(hour), int(minute))
    if zone is None:
        return clock.from_local(host, moment)
    offset = timedelta() if zone == "Z" else timedelta(hours=int(zone[:3]), minutes=int(zone[0] + zone[-2:]))
    return clock.from_epoch(host, moment.replace(tzinfo=timezone(offset)).timestamp())


def has_local_time(line: str) -> bool:
    return _DATED.search(line, 0, HEAD + 36) is not None


def _ends(line: str) -> str:
    return line if len(line) <= 2 * _RECORD_END else f"{line[:_RECORD_END]} {line[-_RECORD_END:]}"
