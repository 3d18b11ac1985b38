import pytest

from tests.support.commands import raydoctor


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--via", "ray"], "schedules nothing"),
        (["-o", "absent/watch.zip"], "Cannot write absent/watch.zip"),
        (["--max-size", "1kB"], "--max-size"),
    ],
)
def test_wrong_usage_ends_it_before_it_looks_for_ray(arguments, words, tmp_path):
    assert words in raydoctor("watch", *arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
