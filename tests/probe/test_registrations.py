import json
import zipfile
from datetime import datetime

import pytest

from raydoctor.probe.log_files.registrations import logged_nodes
from tests.support.analysis import FIXTURES


@pytest.mark.parametrize(
    "name", [f"ray-{ray}{kind}" for ray in ("2.9", "2.39", "2.60") for kind in ("", "-healthy")]
)
def test_the_gcss_log_names_the_nodes_that_its_table_has_alive(name, tmp_path):
    with zipfile.ZipFile(FIXTURES / "bundles" / f"{name}.zip") as bundle:
        table = json.loads(bundle.read("cluster/nodes.json"))
        started_at = json.loads(bundle.read("manifest.json"))["started_at"]
        log = next(path for path in bundle.namelist() if path.endswith("/logs/gcs_server.out"))
        bundle.extract(log, tmp_path)

    began = datetime.fromisoformat(started_at.replace("Z", "+00:00")).timestamp()

    def named(nodes):
        return {(node["node_id"], node["node_ip"]) for node in nodes}

    logged = named(logged_nodes(str((tmp_path / log).parents[1])))
    assert named(node for node in table if node["state"] == "ALIVE") <= logged
    # A node may have gone while the bundle was being collected.
    assert logged <= named(node for node in table if not 0 < (node["end_time_ms"] or 0) / 1000 < began)
