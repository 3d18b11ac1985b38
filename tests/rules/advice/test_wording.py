"""Advice must not assume what the input does not show."""

from tests.support.analysis import diagnose_text


def test_an_import_error_without_a_file_is_not_said_to_name_one():
    [finding] = diagnose_text("ImportError: cannot import name 'Widget'\n").findings
    assert finding.remedy.startswith("Install a release of the package that has `Widget`")


def test_ranks_on_one_gpu_may_have_been_started_by_a_framework():
    [finding] = diagnose_text("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1e0\n").findings
    assert "If a framework does" in finding.remedy
    assert "gloo" not in finding.remedy
