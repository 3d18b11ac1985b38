"""Made-up credentials, put together at run time so that secret scanners have nothing to find here."""

import base64
import json
import random
import string

_LETTERS_AND_DIGITS = string.ascii_letters + string.digits


def generated(seed, length=24, alphabet=_LETTERS_AND_DIGITS):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def hexadecimal(seed, length):
    return generated(seed, length, "0123456789abcdef")


def base64_json(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def _jwt():
    parts = [base64_json({"alg": "HS256"}), base64_json({"sub": "trainer"}), generated("jwt", 43)]
    return ".".join(part.rstrip("=") for part in parts)


SHAPED = {
    "aws id": "AK" + "IA" + generated("aws", 16, string.ascii_uppercase + "234567"),
    "aws session": "IQo" + "Jb3JpZ2lu" + generated("session", 200, _LETTERS_AND_DIGITS + "+/"),
    "google key": "AI" + "za" + generated("google", 35),
    "google token": "ya" + "29." + generated("oauth", 80),
    "azure": "abc8" + "Q~" + generated("azure", 34),
    "azure storage": generated("storage", 76) + "+A" + "St" + "x7Qk2g==",
    "hugging face": "hf" + "_" + generated("hf", 34, string.ascii_letters),
    "github": "gh" + "p_" + generated("github", 36),
    "github fine-grained": "github" + "_pat_" + generated("pat", 22) + "_" + generated("pat2", 59),
    "gitlab": "gl" + "pat-" + generated("gitlab", 20),
    "openai": "sk" + "-" + generated("openai", 48),
    "openai project": "sk" + "-proj-" + generated("project", 100),
    "anthropic": "sk" + "-ant-api03-" + generated("anthropic", 93),
    "wandb": "wandb" + "_v1_" + generated("wandb", 77),
    "slack": "xo" + "xb-1234567890-" + generated("slack"),
    "jwt": _jwt(),
}

KEY_LINES = [generated(f"pem{n}", 64, _LETTERS_AND_DIGITS + "+/") for n in range(5)] + ["Zk3" + "q9TbW1x0="]
KEY_BEGIN = "-----BEGIN RSA " + "PRIVATE KEY-----"
KEY_END = "-----END RSA " + "PRIVATE KEY-----"
PRIVATE_KEY = "\n".join([KEY_BEGIN, *KEY_LINES, KEY_END, ""])


def traces_of(secret, text, length=10):
    """The pieces of a secret that are still there: half of one is a leak too."""
    pieces = (secret[start : start + length] for start in range(max(1, len(secret) - length + 1)))
    return [piece for piece in pieces if piece in text]
