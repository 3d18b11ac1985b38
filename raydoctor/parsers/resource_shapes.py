"""Resource shapes as Python, JSON and the raylet print them.

{'CPU': 1.0, 'GPU': 8.0} * 2
{CPU: 1.000000}, {memory: 2.000000 GiB}
"""

from collections import Counter

from raydoctor.resources import Resources, wanted
from raydoctor.text.lazy_regex import lazy_regex

NUMBER = r"-?\d{1,20}(?:\.\d{1,20})?(?:e[+-]?\d{1,2})?"
_SHAPE = lazy_regex(r"\{(?P<items>[^{}]{1,4000})\}\)?(?: ?\* ?(?P<count>\d{1,9}))?")
_ITEM = lazy_regex(
    rf"""\s*['"]?(?P<name>[^\s'"][^'"]{{0,200}}?)['"]?\s*:\s*(?P<amount>{NUMBER})(?P<unit> GiB)?\s*"""
)


def parse_shapes(text: str) -> list[tuple[Resources, int]]:
    """Return each distinct shape in the text with the number of times that it is requested."""
    counts: Counter[tuple[tuple[str, float], ...]] = Counter()
    for shape in _SHAPE.finditer(text):
        items = [item for item in map(_ITEM.fullmatch, shape["items"].split(",")) if item]
        amounts = {item["name"]: float(item["amount"]) * (2**30 if item["unit"] else 1) for item in items}
        if amounts := wanted(amounts):
            counts[tuple(sorted(amounts.items()))] += int(shape["count"] or 1)
    return [(dict(items), count) for items, count in counts.items()]
