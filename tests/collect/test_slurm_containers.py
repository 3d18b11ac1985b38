"""Entering the container of a job's raylet. A renamed `sleep` stands in for the raylet."""

import shutil

import pytest

from raydoctor.collect.platforms.slurm.containers import in_rays_container
from tests.support.hosts import Host, wait_until

CONTAINER = 'mount -t tmpfs none /tmp/ray && touch /tmp/ray/inside && exec "$0" 60'


@pytest.mark.parametrize(("job", "sees"), [("7", "inside\n"), ("8", "inside\n"), ("", ""), ("77", "")])
def test_only_a_container_of_this_job_is_entered(job, sees):
    with Host() as host:
        raylet = shutil.copy(shutil.which("sleep"), host.folder / "raylet")
        unshare = ("unshare", "--map-root-user", "--mount", "--pid", "--fork")
        host.spawn(*unshare, "sh", "-c", CONTAINER, raylet, env={"SLURM_JOB_ID": job})
        wait_until(
            lambda: "raylet" in host.run("sh", "-c", "cat /proc/[0-9]*/comm || :").stdout, "the raylet"
        )
        assert host.run(*in_rays_container(["7", "8"]), "ls", "/tmp/ray").stdout == sees
