"""Keep files out of a bundle if masking would not find the secrets in them."""

from collections.abc import Iterable, Iterator

from raydoctor.redact.names import Secrecy, secrecy
from raydoctor.redact.redactor import RedactionError
from raydoctor.redact.streaming import blocks
from raydoctor.text.encoding import has_text_name, is_text
from raydoctor.text.lazy_regex import lazy_regex

_SAMPLE = 4096
_CREDENTIAL_STORE = lazy_regex(r"\.env\..+|.*\.(?:env|pem|key)|\.netrc|\.pgpass|secrets?\.ya?ml")


def admitted(path: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the chunks, or raise `RedactionError`. A log always passes, since it may hold binary data."""
    if not has_text_name(path):
        name = path.rpartition("/")[2]
        if _CREDENTIAL_STORE.fullmatch(name) or secrecy(name) is Secrecy.CERTAIN:
            raise RedactionError("its name says that it holds credentials")
        chunks = blocks(chunks)
        head = next(chunks, b"")
        if not is_text(head[:_SAMPLE]):
            raise RedactionError("it is not text")
        yield head
    yield from chunks
