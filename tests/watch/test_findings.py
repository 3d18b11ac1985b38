"""Which findings are news, how they are shown, and when one is collected."""

import io
from types import SimpleNamespace

from raydoctor.diagnosis.model import Finding
from raydoctor.errors import RaydoctorError
from raydoctor.logs.evidence import Evidence
from raydoctor.redact.redactor import Redactor
from raydoctor.watch.display import Display
from raydoctor.watch.incidents import KEPT, PAUSE_SECONDS, Incidents
from raydoctor.watch.shown_findings import ShownFindings


def finding(severity="error", key="", line=None, title="It broke"):
    evidence = [Evidence("hosts/head/logs/raylet.out", line, "it broke")] if line else []
    texts = {"title": title, "summary": title, "remedy": ""}
    return Finding(id="F1", rule="native-crash", severity=severity, key=key, evidence=evidence, **texts)


def test_a_finding_is_news_once_and_again_when_it_worsens():
    severities = ("warning", "warning", "info", "warning", "error", "warning", "error")
    news = list(map(ShownFindings().is_new, map(finding, severities)))
    assert news == [True, False, False, False, True, False, False]


def test_a_finding_whose_key_changes_is_known_by_its_line():
    findings = [finding(key="job 02", line=4), finding(key="job train", line=4), finding(key="other", line=9)]
    assert list(map(ShownFindings().is_new, findings)) == [True, False, True]


def test_after_a_restart_only_a_recurrence_is_news():
    seen = ShownFindings()
    seen.is_new(finding(line=4))
    seen.start_session()
    assert not seen.is_new(finding(key="previous-session ", line=4))
    assert seen.is_new(finding(line=7))


def test_what_is_shown_is_masked_and_cannot_steer_the_terminal():
    screen = io.StringIO()
    Display(screen, Redactor().text).finding(
        0, finding(title="[red]x\x1b[2J password=hunter2hunter2\nforged")
    )
    first, second = screen.getvalue().splitlines()
    assert first.startswith("1970-01-01 00:00:00Z  ERROR native-crash: [red]x\\x1b[2J password=")
    assert "hunter2" not in first + second


def incidents_in(folder, fails=False):
    def finish(collection):
        if fails:
            raise RaydoctorError("the disk is full")
        collection.path.touch()

    def collect(path):
        return SimpleNamespace(path=path, done=True, close=lambda: None)

    return Incidents("error", folder / "watch.zip", collect, finish)


def test_findings_below_the_threshold_are_not_collected(tmp_path):
    incidents = incidents_in(tmp_path)
    incidents.notice(finding("warning"))
    assert [incidents.advance(now) for now in range(3)] == [None] * 3


def test_collections_are_spaced_out_and_only_the_first_and_the_last_few_kept(tmp_path):
    incidents, messages = incidents_in(tmp_path), []
    (tmp_path / "watch-of-someone-else.zip").touch()
    for now in range(0, 8 * PAUSE_SECONDS, 10):
        incidents.notice(finding())
        messages.append(incidents.advance(now))
    assert len(list(filter(None, messages))) == 8
    names = sorted(path.name for path in tmp_path.iterdir())
    assert len(names) == KEPT + 1
    assert names[0] == "watch-19700101T000000Z-native-crash.zip"
    assert names[-2:] == ["watch-19700101T003500Z-native-crash.zip", "watch-of-someone-else.zip"]


def test_a_finding_during_the_pause_is_collected_after_it(tmp_path):
    incidents = incidents_in(tmp_path)
    for now in (0, 1, 2, PAUSE_SECONDS, PAUSE_SECONDS + 1):
        if now in (0, 2):
            incidents.notice(finding())
        incidents.advance(now)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failed_collection_is_reported_and_ends_nothing(tmp_path):
    incidents = incidents_in(tmp_path, fails=True)
    incidents.notice(finding())
    assert "the disk is full" in (incidents.advance(0) or incidents.advance(1))
    assert incidents.advance(2) is None
