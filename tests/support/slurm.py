"""A real Slurm on test hosts: the controller on a login host, and slurmd on each node."""

import shutil
import textwrap
from contextlib import contextmanager

from tests.support.analysis import ROOT
from tests.support.hosts import require, wait_until
from tests.support.network import Network

NODES = ("gpu-01", "gpu-02")
# Nothing outside the test's network can reach these daemons, so they need no authentication.
_CONFIG = """
ClusterName=test
SlurmctldHost=login({address})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
KillWait=30
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
PartitionName=main Nodes=ALL Default=YES
"""


class SlurmSite:
    """`login.folder` is on all hosts, as a shared home folder would be."""

    def __init__(self, login, nodes):
        self.login, self.nodes = login, nodes

    def submit(self, script, *options):
        path = self.login.folder / "job.sh"
        path.write_text(f"#!/bin/bash\n{textwrap.dedent(script)}")
        return self.login.run(
            "sbatch", "--parsable", *options, path, env={"PYTHONPATH": str(ROOT)}
        ).stdout.strip()

    def state(self, job):
        return self.login.run(
            "squeue", "--states=all", "--noheader", "--format=%T", "-j", job
        ).stdout.split()[0]

    def output(self, job):
        return "".join(path.read_text(errors="replace") for path in self.login.folder.glob(f"*{job}*.out"))


@contextmanager
def start_slurm():
    slurmctld, slurmd = (shutil.which(name, path="/usr/sbin") for name in ("slurmctld", "slurmd"))
    require(
        slurmctld and slurmd and shutil.which("srun"), "needs Debian's slurmctld, slurmd and slurm-client"
    )
    with Network() as network:
        login, *nodes = hosts = [network.add(name) for name in ("login", *NODES)]
        config = login.folder / "slurm.conf"
        config.write_text(
            _CONFIG.format(address=login.address, folder=login.folder)
            + "".join(f"NodeName={n.name} NodeAddr={n.address} CPUs=2 RealMemory=2000\n" for n in nodes)
        )
        names = login.folder / "hosts"
        names.write_text("127.0.0.1 localhost\n" + "".join(f"{host.address} {host.name}\n" for host in hosts))
        (login.folder / "state").mkdir()
        for host in hosts:
            host.env["SLURM_CONF"] = str(config)
            host.run("mount", "--bind", names, "/etc/hosts")
        login.run(slurmctld)
        for node in nodes:
            node.run(slurmd)
        wait_until(
            lambda: login.run("sinfo", "--noheader", "--format=%T %D", check=False).stdout == "idle 2\n",
            "Slurm's nodes to register",
        )
        yield SlurmSite(login, nodes)
