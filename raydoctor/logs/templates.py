"""Replace the ids, addresses, paths and numbers in a message, so that its repeats compare equal."""

import re

from raydoctor.phrases import shorten

_VARYING = (
    (r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?", "<address>"),
    (r"\b0x[0-9a-fA-F]+|\b(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{7,}\b|raysubmit_\w+", "<id>"),
    (r"\b(?=(?:[A-Za-z_]{0,40}\d){3})[A-Za-z]\w{7,}", "<id>"),
    (r"(?<![\w/:])(?:/[\w.@+-]+){2,}/?", "<path>"),
    (r"(?<![A-Za-z\d])\d+(?:[.,:]\d+)*", "<n>"),
)


def template(message: str) -> str:
    text = " ".join(message[:400].split())
    for regex, placeholder in _VARYING:
        text = re.sub(regex, placeholder, text)
    return shorten(text, 160)
