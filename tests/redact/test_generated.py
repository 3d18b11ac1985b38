"""Values that look generated, --keep, and what masking must leave alone."""

import random
import string

import pytest

import raydoctor
from raydoctor.redact.finders import generated as finder
from raydoctor.redact.recognition import shared_search
from raydoctor.redact.redactor import Redactor
from raydoctor.redact.text import formatting
from raydoctor.redact.text.anchors import Anchors
from tests.redact.test_samples import TEMPLATES
from tests.support.credentials import SHAPED, generated, hexadecimal, traces_of
from tests.support.samples import filled

KEY = hexadecimal("bare", 40)
MIXED = string.ascii_letters + string.digits
ALPHABETS = {
    "base62": MIXED,
    "base64": MIXED + "+/",
    "base64url": MIXED + "-_",
    "base36": string.ascii_lowercase + string.digits,
    "base32": string.ascii_uppercase + "234567",
    "letters": string.ascii_letters,
    "hex": "0123456789abcdef",
}


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("length", [32, 40, 48, 64])
def test_keys_of_any_alphabet_are_masked_without_a_name(alphabet, length):
    dice = random.Random(length)
    keys = ["".join(dice.choices(ALPHABETS[alphabet], k=length)) for _ in range(200)]
    masked = Redactor().text("".join(f"got {key} back\n" for key in keys))
    assert sum(key in masked for key in keys) <= (
        3 if length < 64 and alphabet[:6] in ("base64", "base32") else 0
    )


def test_short_url_safe_keys_are_masked_in_a_sentence_about_a_token():
    dice = random.Random(0)
    keys = ["".join(dice.choices(ALPHABETS["base64url"], k=22)) for _ in range(200)]
    masked = Redactor().text("".join(f"Invalid token passed: {key}\n" for key in keys))
    assert [key for key in keys if key in masked] == []


def test_a_key_is_found_among_an_id_on_every_line():
    ids = "".join(f"Added request cmpl-{hexadecimal(n, 32)} request_id={generated(n)}\n" for n in range(3000))
    assert Redactor().text(f"{ids}got {KEY}\n{ids}") == f"{ids}got [masked]\n{ids}"


@pytest.mark.parametrize(
    "label",
    ["commit ", "trace_id=", '"id": "', "dataset_", "task ", "run ", "got ", "session_id=", "key_id: ", "x-"],
)
def test_a_crowded_block_is_masked_like_its_lines_alone(label):
    values = [(hexadecimal(n, 40), generated(n))[n % 5 == 0] for n in range(150)]
    # The label is also the end of a longer name, which is not an id's.
    lines = [f"step {'secret_' * (n % 50 == 49)}{label}{value} ok\n" for n, value in enumerate(values)]
    redactor = Redactor()
    assert redactor.text("".join(lines)) == "".join(map(redactor.text, lines))


def test_a_tables_ids_stay_and_its_other_values_do_not():
    job = generated("job")
    table = [{"submission_id": job, "run_id": KEY, "message": f"{job} ended: {generated('other')}"}]
    redactor = Redactor()
    redactor.learn(table)
    assert redactor.json(table) == [{**table[0], "message": f"{job} ended: [masked]"}]


def test_a_report_holds_no_generated_value_unless_it_is_kept():
    text = f'Traceback (most recent call last):\n  File "a.py", line 1, in f\nValueError: rejected {KEY}\n'
    assert not traces_of(KEY, raydoctor.analyze_text(text).to_json())
    assert KEY in raydoctor.analyze_text(text, keep=KEY[:8]).to_json()


@pytest.mark.parametrize("pattern", [KEY, "^[0-9a-f]{40}$", r"variant \w+"])
def test_keep_spares_a_value_by_itself_or_by_its_place(pattern):
    other = generated("other")
    assert Redactor(keep=[pattern]).text(f"variant {KEY} of {other}") == f"variant {KEY} of [masked]"


def test_keep_spares_a_variable_in_a_table_and_elsewhere():
    table, redactor = {"env_vars": {"SWEEP": KEY, "OTHER": "hunter2x"}}, Redactor(keep=["SWEEP=.*", KEY])
    redactor.learn(table)
    assert redactor.json(table) == {"env_vars": {"SWEEP": KEY, "OTHER": "[masked]"}}
    assert redactor.text(f"sweeping {KEY}") == f"sweeping {KEY}"


def test_keep_never_spares_a_certain_credential():
    text = f"password=hunter2x {SHAPED['github']} redis://:hunter3x@db acct-17"
    masked = Redactor(["acct-17"], keep=[".*"]).text(text)
    assert masked == "password=[masked] [masked] redis://:[masked]@db [masked]"


def test_only_so_many_secrets_are_remembered_and_all_are_masked():
    urls = "".join(f"https://b.example.com/{n}?X-Amz-Signature={hexadecimal(n, 64)}\n" for n in range(1500))
    redactor = Redactor()
    redactor.learn(urls + "password=hunter2x")
    assert len(redactor._known) == 1001
    assert redactor.text(urls + "got hunter2x").count("[masked]") == 1501


@pytest.mark.parametrize(
    "anchors",
    [shared_search().anchors, formatting._ANCHORS, finder._anchors(), finder._anchors(" id=", " cmpl-")],
)
def test_short_text_has_the_same_anchors_without_hyperscan(anchors):
    data = "".join(filled(template, 1)[0] for template in TEMPLATES).encode()

    def lines(hits):
        return {(data.count(b"\n", 0, end - 1), index) for end, index in hits}

    compiled = Anchors([pattern.decode() for pattern in anchors._patterns]).compile()
    assert lines(anchors.scan_without_compiling(data)) == lines(compiled.scan(data))
