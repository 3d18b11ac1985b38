import gzip
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise, repeat
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydoctor.redact import streaming
from raydoctor.redact.finders import pairs
from raydoctor.redact.redactor import RedactionError, Redactor
from tests.support.credentials import KEY_LINES, PRIVATE_KEY, SHAPED, generated, traces_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

LEARNT, NAMED = generated("learnt"), generated("named")
SECRETS = [LEARNT, NAMED, *KEY_LINES, *SHAPED.values()]
ONE_LINE = [LEARNT, f"--password {NAMED}", f'{{"secret": "a {NAMED}"}}', f"x://u:{NAMED}@h", *SHAPED.values()]
SEVERAL_LINES = [PRIVATE_KEY, f"env_vars:\n  A: {NAMED}\n  B: {NAMED}", f"- name: ANY\n  value: {NAMED}"]
FILLER = ["", "max_tokens=128", "naïve 日本語 🙂", "x" * 300, "INFO worker.py:1 -- started on 10.1.2.3"]
FRAGMENTS = [
    *"\"'\\\n =:,{}[]@/-&;",
    *("password", "token", "KEY", "--secret", "env_vars", "export A", "name: AB", "value", "://", "Bearer "),
    *("Authorization", "[masked]", "hunter2x", "12345", "\x00", "é", "10.1.2.3", "/home/alice", LEARNT),
    *(SHAPED["github"], SHAPED["jwt"], SHAPED["openai"], PRIVATE_KEY),
]

logs = st.lists(st.sampled_from(ONE_LINE + SEVERAL_LINES + FILLER * 4), max_size=60).map("\n".join)
noise = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)
cut_points = st.lists(st.integers(0, 8000), max_size=40)


def taught(**options):
    redactor = Redactor(**options)
    redactor.learn_secret(LEARNT)
    return redactor


PLAIN, ANONYMIZING = taught(), taught(anonymize=True)


def through(redactor, data, cuts=()):
    """With small blocks, so that short inputs meet many boundaries."""
    edges = [0, *sorted(cuts), len(data) + 8000]
    with patch.multiple(streaming, BLOCK_SIZE=16, OVERLAP=600, LONGEST_LINE=2500):
        return b"".join(redactor.stream(data[start:end] for start, end in pairwise(edges)))


@seeded
@given(logs, cut_points, st.sampled_from([PLAIN, ANONYMIZING]))
def test_chunking_changes_nothing(text, cuts, redactor):
    masked = through(redactor, text.encode(), cuts).decode()
    assert masked == redactor.text(text)
    assert masked.count("\n") == text.count("\n")
    assert not [secret for secret in SECRETS if traces_of(secret, masked)]


@seeded
@given(st.lists(st.sampled_from(ONE_LINE + FILLER), min_size=60, max_size=120).map(" ".join), cut_points)
def test_a_line_too_long_to_hold_is_split_outside_secrets(line, cuts):
    assert through(PLAIN, line.encode(), cuts).decode() == PLAIN.text(line)


@seeded
@given(logs, cut_points, st.sampled_from(["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]), st.booleans())
def test_wide_text_becomes_masked_utf8(text, cuts, encoding, marked):
    text = "start\n" + text
    assert through(PLAIN, ("\ufeff" * marked + text).encode(encoding), cuts).decode() == PLAIN.text(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf16_appended_to_utf8_is_masked(encoding):
    text = "\n".join(["a line from one of two programs", *ONE_LINE, ""])
    masked = through(PLAIN, text.encode() + text.encode(encoding)).replace(b"\0", b"").decode("latin-1")
    assert masked.count("[masked]") == 2 * len(ONE_LINE)
    assert not [secret for secret in SECRETS if traces_of(secret, masked)]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32-be"])
def test_utf8_appended_to_wide_text_cannot_be_converted_back(encoding):
    readable = "模型加载失败，请检查路径 ════════\n"
    masked = through(PLAIN, f"a {readable}".encode(encoding) + "\n".join(ONE_LINE).encode()).decode()
    assert masked.startswith(f"a {readable}")
    recovered = masked + masked.encode(encoding).decode("latin-1")
    assert not [secret for secret in SECRETS if traces_of(secret, recovered)]


def test_a_log_that_starts_with_zeros_is_utf8():
    assert through(PLAIN, bytes(64) + b"password=hunter2x\n") == bytes(64) + b"password=[masked]\n"


def test_windows_1252_quotes_are_understood():
    assert through(PLAIN, "{“password”: “a b”}".encode("cp1252")) == "{“password”: “[masked]”}".encode()


@seeded
@given(st.binary(max_size=200), st.sampled_from(ONE_LINE), cut_points)
def test_other_bytes_hide_no_secret(junk, line, cuts):
    junk = b"x " + junk + b"\n"
    assert through(PLAIN, junk + line.encode(), cuts).endswith(b"\n" + PLAIN.text(line).encode())


@settings(seeded, max_examples=400)
@given(noise, st.sampled_from([PLAIN, ANONYMIZING]))
def test_masking_is_idempotent_and_keeps_lines(text, redactor):
    masked = redactor.text(text)
    assert redactor.text(masked) == masked
    assert masked.count("\n") == text.count("\n")
    assert LEARNT not in masked


@settings(seeded, max_examples=400)
@given(noise, noise)
def test_json_lines_stay_valid(first, second):
    masked = json.loads(PLAIN.text(json.dumps({"message": first, "pid": 1, "more": [second]})))
    assert masked.keys() == {"message", "pid", "more"}


@seeded
@given(st.recursive(noise, lambda inner: st.lists(inner) | st.dictionaries(noise, inner), max_leaves=5))
def test_skipping_rows_misses_nothing(value):
    assert PLAIN.json([{"cell": value}]) == [PLAIN.json({"cell": value})]


def test_memory_is_bounded_on_an_endless_line():
    chunks = chain(repeat(b"0123456789 " * 100_000, 100), [f"password={NAMED}".encode()])
    tracemalloc.start()
    try:
        (*_, last) = (piece[-20:] for piece in PLAIN.stream(chunks))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert last.endswith(b"password=[masked]")
    assert peak < 50_000_000


def test_a_secret_laid_bare_by_a_mask_is_found_in_a_large_block():
    filler = "filler\n" * 20_000
    redactor = Redactor()
    redactor.learn_secret("blue-horse-4711")
    assert redactor.text(filler + "blue-horse-4711sk-proj-" + "a" * 20) == filler + "[masked][masked]"


def test_streams_run_side_by_side():
    redactor, chunk = taught(), (f"password={NAMED}\n" + "filler\n" * 40_000).encode()
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(lambda _: b"".join(redactor.stream([chunk] * 5)), range(8)))
    assert results == {chunk.replace(NAMED.encode(), b"[masked]") * 5}
    assert redactor.masked == {"secret by name": 40}


def test_compressed_files_are_refused():
    with pytest.raises(RedactionError, match="compressed"):
        list(PLAIN.stream([gzip.compress(NAMED.encode())]))


def test_a_failure_is_a_redaction_error_that_quotes_nothing():
    with patch.object(pairs, "_name", side_effect=ValueError(NAMED)), pytest.raises(RedactionError) as raised:
        list(PLAIN.stream([b"password=x"]))
    assert NAMED not in str(raised.value)


def test_a_failure_of_the_source_is_not_one():
    def unreadable():
        yield b"text"
        raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        list(PLAIN.stream(unreadable()))


def test_a_block_full_of_secrets_is_searched_once_and_read_again_the_same():
    def signed(seed):
        return "".join(f"GET /{n}?Signature={generated(seed + n, 30)}\n" for n in range(100)).encode()

    redactor, cache = Redactor(), streaming.BlockCache()
    expected = "".join(f"GET /{n}?Signature=[masked]\n" for n in range(100)).encode()
    for _ in range(2):
        assert b"".join(redactor.stream([signed(0)], cache)) == expected
        assert redactor.masked.total() == 100
    assert b"".join(redactor.stream([signed(100) + b"end"], cache)) == expected + b"end"
