"""Output of real programs is masked, and masked the same whatever is put around its lines."""

import csv
import io
import json
import random
import re

import pytest

from raydoctor.redact.redactor import Redactor
from tests.redact.test_text import GENERATED, HARMLESS, NAMED
from tests.support.credentials import PRIVATE_KEY, traces_of
from tests.support.samples import SAMPLES, filled

# {0} tells one process from another, and {1} changes from line to line.
PROCESS_PREFIXES = [
    "(Trainer pid=412{0}) ",
    "\x1b[36m(RayTrainWorker pid=412{0}, ip=10.0.3.7)\x1b[0m ",
    "\x1b[2m\x1b[36m(MapWorker(MapBatches(Judge)) pid=9{0})\x1b[0m ",
    "[rank{0}]: ",
    "[default{0}]:",
    "[pod/train-worker-{0}/ray-worker] ",
    "{0}: ",
    "[1,{0}]<stdout>:",
    "ray-worker-{0}  | ",
]
TIME_PREFIXES = [
    "2026-03-01T09:00:{1:02}.123456789Z ",
    "2026-03-01T09:00:{1:02}.1+00:00 stdout F ",
    "[2026-03-01 09:00:{1:02}] ",
    "2026-03-01 09:00:{1:02},120 - train - INFO - ",
    "2026-03-01 09:00:{1:02}.120 | ERROR    | train:step:88 - ",
    "2026-03-01 09:00:{1:02},120\tINFO train.py:88 -- ",
    "ERROR 03-01 09:00:{1:02} [core.py:588] ",
    "Mar  1 09:00:{1:02} node7 ray[812]: ",
]
TEMPLATES = [
    *SAMPLES["secret"].values(),
    *SAMPLES["evidence"].values(),
    *(template.replace("§", "<KEY>") for template in NAMED + GENERATED),
    *HARMLESS,
    PRIVATE_KEY,
]


@pytest.mark.parametrize("name", SAMPLES["secret"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_secrets_are_masked(name, ending):
    text, secrets = filled(SAMPLES["secret"][name], name)
    masked = Redactor().text(text.replace("\n", ending))
    assert [piece for secret in secrets for piece in traces_of(secret, masked)] == []
    assert masked.count(ending) == text.count("\n")
    assert Redactor().text(masked) == masked


@pytest.mark.parametrize("name", SAMPLES["secret"])
def test_secrets_are_masked_in_output_that_a_json_record_quotes(name):
    text, secrets = filled(SAMPLES["secret"][name], name)
    relayed = "".join(f"\x1b[36m(f pid=1)\x1b[0m {line}" for line in text.splitlines(keepends=True))
    record = json.loads(Redactor().text(json.dumps({"message": f"Job failed:\n{relayed}", "pid": 1})))
    assert [secret for secret in secrets if secret in record["message"]] == []
    assert record["pid"] == 1


@pytest.mark.parametrize("password", ["dragonhouse1984", "Tiger_road2031", "Winterblue0417"])
@pytest.mark.parametrize(
    "line",
    [
        'pika.PlainCredentials("ray", "§")',
        "PlainTextAuthProvider(user, '§')",
        'neo4j.basic_auth("neo4j", "§")',
        'pw = os.getenv("DB_PASS", "§")',
        "os.environ.get('SMTP_PW', default='§')",
        "+ beeline -u jdbc:hive2://hive:10000 -n etl -p §",
        "+ ipmitool -U admin -P § power status",
        "+ influx --username=etl --ssl -p '§'",
        "Could not parse URL from string 'postgres//etl:§@db/optuna'",
        "proxy is etl:§@10.0.0.7:3128",
    ],
)
def test_a_password_made_of_words_is_known_by_its_position(line, password):
    assert Redactor().text(line.replace("§", password)) == line.replace("§", "[masked]")


@pytest.mark.parametrize(
    "line",
    [
        "AuthenticationError('denied', 'expired')",
        'os.getenv("MODEL", "llama3x70b"), os.getenv("HF_TOKEN", ""), os.getenv("TOKEN_FILE", "/run/t")',
        "psql -U etl -h db -p 5432; squeue -u etl -p a100-80g; docker run -u 0 -p 8265:8265 -p $PORT:80",
        "sudo -u ray mkdir -p run20260301; srun -n 8 -p gpu2024",
        "rayproject/ray:2.61.0-py311cu128@sha256: serviceAccount:trainer01@corp.iam.gserviceaccount.com",
    ],
)
def test_what_only_stands_where_a_password_could_is_kept(line):
    assert Redactor().text(line) == line


@pytest.mark.parametrize("name", SAMPLES["identity"])
def test_a_name_that_is_recognised_once_is_replaced_everywhere(name):
    text, names = filled(SAMPLES["identity"][name], name)
    masked = Redactor(anonymize=True).text(f"seen earlier: {' '.join(names)}\n{text}")
    assert [name for name in names if name in masked] == []


@pytest.mark.parametrize("name", SAMPLES["evidence"])
def test_evidence_is_kept(name):
    text = SAMPLES["evidence"][name]
    assert Redactor().text(text) == text


@pytest.mark.parametrize("seed", range(4))
def test_a_prefix_never_changes_what_is_masked(seed):
    dice, redactor = random.Random(seed), Redactor()
    for template in TEMPLATES:
        first = dice.choice(PROCESS_PREFIXES)
        others = [prefix for prefix in PROCESS_PREFIXES + TIME_PREFIXES if prefix != first]
        parts = [first, *dice.sample(others, dice.randrange(3))]
        dice.shuffle(parts)
        prefix = "".join(parts)
        texts = [filled(template, seed)[0], filled(dice.choice(TEMPLATES), seed + 100)[0]]
        processes = [
            list(zip(text.splitlines(), redactor.text(text).splitlines(), strict=True)) for text in texts
        ]
        turns = [number for number, lines in enumerate(processes) for _ in lines]
        dice.shuffle(turns)
        given = expected = ""
        for second, number in enumerate(turns):
            line, masked = processes[number].pop(0)
            given += f"{prefix.format(number, second % 60)}{line}\n"
            expected += f"{prefix.format(number, second % 60)}{masked}\n"
        assert redactor.text(given) == expected, given


@pytest.mark.parametrize("prefix", TIME_PREFIXES)
def test_a_time_stamp_alone_never_changes_what_is_masked(prefix):
    def stamped(text):
        return "".join(f"{prefix.format(0, n % 60)}{line}\n" for n, line in enumerate(text.splitlines()))

    redactor = Redactor()
    for template in TEMPLATES:
        text, _ = filled(template, prefix)
        assert redactor.text(stamped(text)) == stamped(redactor.text(text))


@pytest.mark.parametrize("escape", ["\x1b", "", "^[", "#033", "\\u001b", "\\x1b", "\ufffd"])
def test_colour_codes_anywhere_never_hide_a_secret(escape):
    dice, redactor = random.Random(escape), Redactor()
    for name, template in SAMPLES["secret"].items():
        text, secrets = filled(template, name)
        if "\x1b" in text:
            continue
        # A highlighter colours escapes, words, numbers and signs one by one.
        coloured = re.sub(
            r"\\u[\da-f]{4}|[A-Za-z]+|\d+|[/:=]",
            lambda token: f"{escape}[1;36m{token[0]}{escape}[0m" if dice.random() < 0.3 else token[0],
            text + "\nend " * 20,
        )
        masked = redactor.text(coloured)
        seen = re.sub(rf"{re.escape(escape)}\[(?:1;36|0)m", "", masked)
        assert [piece for secret in secrets for piece in traces_of(secret, seen)] == [], name
        assert redactor.text(masked) == masked


def test_a_known_secret_is_masked_when_a_highlighter_splits_it():
    redactor = Redactor()
    redactor.learn("password=\x1b[35mblue-\x1b[1m4711\x1b[0m-horse\n")
    assert redactor.text("got blue-\x1b[1;36m4711\x1b[0m-horse, blue-4711-horse") == "got [masked], [masked]"


@pytest.mark.parametrize("name", [name for name, text in SAMPLES["secret"].items() if "\n" not in text])
def test_secrets_are_masked_in_a_log_viewers_csv_export(name):
    text, secrets = filled(SAMPLES["secret"][name], name)
    csv.writer(export := io.StringIO()).writerow(["1767225600000", text])
    masked = Redactor().text(export.getvalue())
    assert [piece for secret in secrets for piece in traces_of(secret, masked)] == []
