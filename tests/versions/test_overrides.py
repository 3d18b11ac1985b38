"""A subclass written before Ray added an argument to the method that it overrides."""

import pytest

from tests.support.analysis import diagnose_text

UNEXPECTED = "TypeError: {}() got an unexpected keyword argument '{}'\n"


@pytest.mark.parametrize(
    ("method", "name", "release"),
    [
        ("TableDatasource.get_read_tasks", "per_task_row_limit", "2.50"),
        # Ray has a class of this name too.
        ("LanceDatasource.get_read_tasks", "per_task_row_limit", "2.50"),
        ("TableDatasource.get_read_tasks", "colour", None),
        ("Table.get_read_tasks", "per_task_row_limit", None),
    ],
)
def test_an_override_is_told_which_release_added_the_argument(method, name, release):
    [finding] = diagnose_text(UNEXPECTED.format(method, name)).findings
    assert (f"added the argument `{name}`" in finding.summary) == bool(release)
    assert (f"<{release}'" in finding.remedy) == bool(release)


def test_ray_is_not_blamed_for_a_call_that_the_user_made():
    frame = 'Traceback (most recent call last):\n  File "/app/a.py", line 3, in f\n    read(**kw)\n'
    error = UNEXPECTED.format("TableDatasource.get_read_tasks", "per_task_row_limit")
    assert "added the argument" not in diagnose_text(frame + error).findings[0].summary
