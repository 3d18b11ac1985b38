from tests.support.analysis import alarms, diagnose_path
from tests.support.hosts import Host

# The demo's session is directly in /tmp, where tests that look for Ray on this machine would find it.
PRIVATE_TMP = 'mkdir "$0" && mount --rbind /tmp /mnt && ln -s /mnt/* "$0" && mount --bind "$0" /tmp'


def test_the_demo_shows_its_faults_and_leaves_nothing_behind():
    with Host() as host:
        host.run("sh", "-c", PRIVATE_TMP, tmp := host.folder / "tmp")
        bystander = host.spawn("sleep", "600")
        result = host.raydoctor("demo", "-o", "demo.zip")
        expected = {
            "zombie-processes",
            "native-crash",
            "idle-thread-mislabel",
            "idle-workers-leaked",
            "node-idle-stuck",
            "python-exception",
            "task-straggler",
        }
        assert {rule for rule in expected if rule in result.stdout} == expected
        assert "Job clean-users failed" in result.stdout
        assert alarms(diagnose_path(host.folder / "demo.zip")) == expected | {"job-supervisor-died"}
        assert bystander.poll() is None
        assert [name for pid, name in host.process_names().items() if pid != 1] == ["sleep"]
        assert not list(host.ray_tmp.iterdir())
        assert [path for path in tmp.iterdir() if not path.is_symlink()] == []
