from raydoctor.facts.json_files import Record, read_document, read_per_host
from tests.support.analysis import bundle_of, facts_of


class Device(Record):
    used: int = 0


class Swap(Record):
    devices: dict[str, list[Device]] = {}


def test_every_record_of_a_document_cites_its_file():
    facts = facts_of(bundle_of({"cluster/swap.json": {"devices": {"sda": [{"used": 1}]}}}))
    swap = read_document(facts, "cluster/swap.json", Swap)
    assert swap.cite("").file == swap.devices["sda"][0].cite("").file == "cluster/swap.json"


def test_a_malformed_file_leaves_out_only_its_host():
    facts = facts_of(bundle_of({"hosts/a/swap.json": "{", "hosts/b/swap.json": {}}))
    found = read_per_host(facts, "swap.json", Swap)
    assert {host: swap.cite("").file for host, swap in found.items()} == {"b": "hosts/b/swap.json"}
    assert list(facts.problems) == ["hosts/a/swap.json"]
