"""A finding says truly whose code raised, and where."""

from tests.support.analysis import diagnose_text


def raised_in(file, error):
    return diagnose_text(
        'Traceback (most recent call last):\n  File "/app/job.py", line 1, in <module>\n    import lib\n'
        f'  File "/env/site-packages/{file}", line 9, in load\n    step()\n{error}\n'
    ).findings[0]


def test_a_library_in_a_shared_namespace_is_named_in_full():
    assert "The library `google.auth` raised" in raised_in("google/auth/jwt.py", "KeyError: 'kid'").summary


def test_the_users_call_is_not_said_to_have_raised():
    finding = raised_in("lib/io.py", "ModuleNotFoundError: No module named 'fastapi'")
    assert "was raised under the call in app/job.py:1" in finding.summary
