"""The masking samples in tests/redact/samples.toml, with their slots filled."""

import re
import string
import uuid
from pathlib import Path

import msgspec

from tests.support.credentials import generated, hexadecimal

SAMPLES = msgspec.toml.decode((Path(__file__).parents[1] / "redact/samples.toml").read_bytes())


def filled(template, seed):
    """Return the sample's text, and the values that were put into it."""
    letters = generated(seed, 8, string.ascii_lowercase)
    made_up = {
        "PASSWORD": letters.title() + "417" + generated(seed, 4),
        "KEY": generated(seed, 30) + "7xQ",
        "HEX32": hexadecimal(f"{seed} short", 32),
        "HEX40": hexadecimal(f"{seed} long", 40),
        "HEX48": hexadecimal(f"{seed} longer", 48),
        "UUID": str(uuid.UUID(hexadecimal(f"{seed} uuid", 32))),
        "WORDS": f"{letters}42",
        "HOST": f"gpu-{letters[:5]}-07",
        "USER": letters,
    }
    text = re.sub(r"<([A-Z0-9]+)>", lambda slot: made_up[slot[1]], template).strip("\n") + "\n"
    return text, [value for slot, value in made_up.items() if f"<{slot}>" in template]
