import os

import pytest


@pytest.fixture(autouse=True)
def no_ray_settings(monkeypatch, tmp_path_factory):
    """Neither the developer's token nor the address of a real cluster may reach a test."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    for name in list(os.environ):
        if name.startswith(("RAY_", "SLURM")):
            monkeypatch.delenv(name)
