"""Search text as a reader sees it, without what terminals, CSV, Markdown and JSON encoders put inside it.

redis:ESC[35m//ESC[0m:abc123@db           redis://:abc123@db
"{""password"": ""abc123""}"       ->     "{"password": "abc123"}"
**password**: abc123                      password: abc123
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from raydoctor.redact.spans import Span, compiled
from raydoctor.redact.text.anchors import Anchors
from raydoctor.redact.text.excerpt import Excerpt
from raydoctor.text import colour_codes

_COLOUR = re.compile(colour_codes.INTACT.encode())


class _Form(NamedTuple):
    # Hyperscan regexes, one of which occurs in text that has this formatting.
    anchors: tuple[str, ...]
    pattern: str
    replacement: str = ""
    # If there are any, one of these occurs too.
    words: tuple[bytes, ...] = ()


def _translated(english: str, translations: str) -> _Form:
    """Show a name in another language, as it is or as JSON escapes it, as the English one."""
    words = translations.split()
    escaped = [json.dumps(word)[1:-1] for word in words if not word.isascii()]
    pattern = "|".join(re.escape(word).replace(r"\\", r"\\{1,8}") for word in words + escaped)
    return _Form(
        _FOREIGN, pattern, english, tuple(word.rpartition("\\")[2].encode() for word in words + escaped)
    )


# An anchor for each word would take Hyperscan a third of a second to compile. Text beyond ASCII counts too.
_FOREIGN = ("swort", "nwort")
_FORMS = (
    _Form((r"[\[;]0?0m", r"\[39m", r"1[bB]\[", r"033\[", r"\^\[\["), colour_codes.DAMAGED),
    # CSV doubles each quote.
    _Form(('"":', r'[:=] ?""\w'), '"(?="(?:"")*(?!"))'),
    _Form((r"\*\*:", r":\*\*"), r"(?<=[\w:])\*\*(?!\*)"),
    # Gson escapes the equals sign.
    _Form(("u003[dD]",), r"\\{1,8}u003[dD]", "="),
    _translated(
        " password",
        "密码 密碼 口令 パスワード 暗証番号 비밀번호 Пароль пароль Passwort Kennwort Contraseña contraseña",
    ),
    _translated(" secret", "密钥 秘钥 密鑰 金鑰 シークレット APIキー 秘密鍵"),
    _translated(" token", "令牌 トークン 토큰"),
    _Form((), "(?:(?<= password)|(?<= secret)|(?<= token))(?:为|為|是|は|는) ?", " is "),
    _Form(("：", "u[fF][fF]1[aA]"), r"：|\\{1,8}u(?i:ff1a)", ":"),
)
_PATTERNS = list(dict.fromkeys(anchor for form in _FORMS for anchor in form.anchors))
_ANCHORS = Anchors(_PATTERNS, first_only=True)


def without_colour(data: bytes) -> bytes:
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def forms_in(data: bytes) -> set[_Form]:
    """Return the kinds of formatting that the text may have, other than intact colour codes."""
    found = {_PATTERNS[index] for _, index in _ANCHORS.scan(data)}
    found.update(() if data.isascii() and not (b"\\" in data and b"\\u" in data) else _FOREIGN)
    forms = (form for form in _FORMS if found.intersection(form.anchors)) if found else ()
    return {form for form in forms if not form.words or any(word in data for word in form.words)}


def unformatted_spans(find: Callable[[bytes], Iterable[Span]], data: bytes) -> Iterator[Span]:
    """Yield what `find` finds without the formatting, as spans of `data`."""
    colourless = without_colour(data)
    spans = list(find(colourless))
    forms = forms_in(colourless)
    if not spans and not forms:
        return
    view = Excerpt(data.decode("latin-1"), [(0, len(data))]).replace(compiled(colour_codes.INTACT))
    yield from _located(view, spans)
    # What looks like formatting may be part of a secret, so the text is searched both with and without it.
    guessed = view
    for form in _FORMS:
        if form in forms or (not form.anchors and guessed is not view):
            guessed = guessed.replace(compiled(form.pattern.encode().decode("latin-1")), form.replacement)
            # Removing one kind of formatting can reveal another.
            forms = forms_in(guessed.text.encode("latin-1"))
    if guessed is not view:
        yield from _located(guessed, find(guessed.text.encode("latin-1")))


def _located(view: Excerpt, spans: Iterable[Span]) -> Iterator[Span]:
    for span in spans:
        if ranges := list(view.locate(span.start, span.end)):
            yield span._replace(start=ranges[0][0], end=ranges[-1][1])
