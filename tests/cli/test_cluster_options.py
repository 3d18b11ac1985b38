import pytest
from click.testing import CliRunner

from raydoctor.cli.app import app
from raydoctor.errors import RaydoctorError


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--via=ray", "--host=a"], "--host is for --via ssh, and cannot go with --via ray"),
        (["--host=a", "--cluster=b"], "cannot go with --host"),
        (["--via=ray", "--address=http://127.0.0.1:1"], "not a URL"),
        (["--address=head"], "HOST:PORT"),
        (["--via=dashboard", "--address=ftp://127.0.0.1:1"], "Cannot read the address"),
        (["--via=dashboard", "--address=http://127.0.0.1:port"], "Cannot read the address"),
        (["--header=Bearer hunter2hunter2"], "Cannot read a header"),
        (["--header=A: b\r\nC: hunter2hunter2"], "Cannot read a header"),
        (["--ca-cert=no-such.pem"], "not a file"),
        (["--exec=srun"], "needs {host}"),
        (["--exec='{host}"], "cannot be read"),
        (["--host=-oProxyCommand=id"], "not a host name"),
        (["--cluster=--all"], "cannot read"),
        (["--session-dir=.", "--host=a"], "drop the options"),
    ],
)
def test_wrong_usage_is_explained_before_anything_is_contacted(arguments, complaint):
    error = CliRunner().invoke(app, ["collect", "--dry-run", *arguments]).exception
    assert isinstance(error, RaydoctorError)
    assert complaint in str(error)
    assert "hunter2" not in str(error)
