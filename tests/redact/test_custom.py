import pytest

from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import Redactor
from raydoctor.text import user_regex


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"ACME-\d+", "naïve ACME-12, 日本 ACME-3.", "naïve [masked], 日本 [masked]."),
        (r"(?i)müller", "Frau MÜLLER", "Frau [masked]"),
        (r"^prompt: .*$", "a\nprompt: hello\nb", "a\n[masked]\nb"),
        (r"(?s)<a>.*?</a>", "<a>x\ny</a> z", "[masked]\n[masked] z"),
        (r"customer=\K\w+", "customer=globex", "customer=[masked]"),
        (r"[a-z]+", "12 ab 34", "12 [masked] 34"),
        (r"x*", "axb", "a[masked]b"),
    ],
)
def test_matches_are_masked_once(pattern, text, expected):
    redactor = Redactor([pattern])
    assert redactor.text(text) == expected
    assert redactor.text(expected) == expected
    assert b"".join(redactor.stream([text.encode()])) == expected.encode()
    assert redactor.json([{"1": text}]) == [{"1": expected}]


def test_an_invalid_pattern_is_named():
    with pytest.raises(RaydoctorError, match=r"--redact: the pattern 'a\(' is not a valid"):
        Redactor(["a("])


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(user_regex, "_SECONDS_PER_CALL", 0.05)
    redactor = Redactor([r"(a|aa)+$"])
    for text in ("a" * 80 + "!", "and at once from then on"):
        with pytest.raises(user_regex.SlowRegexError, match="takes too long"):
            redactor.text(text)
