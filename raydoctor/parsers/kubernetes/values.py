"""Quantities, ages, times and the tags of Ray's images.

500m   2Gi   1e9
45s   3m20s   2d4h
2026-03-01T10:00:00Z   Sun, 01 Mar 2026 10:00:00 +0000   2026-03-01 10:00:00 +0000 UTC
rayproject/ray:2.46.0-py311-gpu
"""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from raydoctor.text.lazy_regex import lazy_regex

_QUANTITY = lazy_regex(r"(\d{1,20}(?:\.\d{1,12})?(?:[eE]\+?\d{1,2})?)([mkMGTP]|[KMGTP]i)?")
_SCALES = {
    "m": 0.001,
    **{prefix: 1000**power for power, prefix in enumerate("kMGTP", 1)},
    **{f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTP", 1)},
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
AGE = r"(?:\d{1,5}[smhdy]){1,3}"
_TIME_FORMATS = ("%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z", "%Y-%m-%d %H:%M:%S %z %Z")
_RAY_IMAGE = lazy_regex(r"(?:.*/)?(?:rayproject|anyscale)/ray[\w-]*:(\d+\.\d+\.\d+)(?:\S*?-(py\d+))?")


class RayImage(NamedTuple):
    ray: str
    python: str | None


def parse_ray_image(image: str) -> RayImage | None:
    match = _RAY_IMAGE.match(image)
    return RayImage(match[1], match[2]) if match else None


def parse_quantity(text: str) -> float | None:
    match = _QUANTITY.fullmatch(text.strip())
    return float(match[1]) * _SCALES.get(match[2], 1) if match else None


def parse_age(text: str) -> int | None:
    if not re.fullmatch(AGE, text):
        return None
    return sum(int(number) * _SECONDS[unit] for number, unit in re.findall(r"(\d+)(\w)", text))


def parse_time(text: str) -> float | None:
    """Return seconds since the epoch. Go's zero time, which stands for "never", gives None."""
    whole_seconds = re.sub(r"\.\d+", "", text.strip())
    for time_format in _TIME_FORMATS if text else ():
        with suppress(ValueError, OverflowError):
            return max(datetime.strptime(whole_seconds, time_format).timestamp(), 0) or None
    return None
