"""A self-signed certificate, which is its own CA."""

import shutil
import subprocess

from tests.support.hosts import require


def self_signed(folder, address):
    """Writes tls.crt and tls.key, and returns their paths."""
    require(shutil.which("openssl"), "needs openssl")
    certificate, key = folder / "tls.crt", folder / "tls.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    files = ["-addext", f"subjectAltName=IP:{address}", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    return certificate, key
