import pytest

from tests.support.analysis import diagnose_text, only

LOST = """[ 91.30] NVRM: The NVIDIA GPU 0000:b3:00.0
[ 91.30] NVRM: (PCI ID: 10de:26b5) installed in this system has
[ 91.30] NVRM: fallen off the bus and is not responding to commands."""
SWITCH = "[ 91.30] nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (LOST, "GPU 0000:b3:00 has a hardware fault: it fell off the bus"),
        (LOST.replace("\n[ 91.30] NVRM:", ""), "GPU 0000:b3:00 has"),
        ("NVRM: GPU at 0000:01:00.0 has fallen off the bus.", "GPU 0000:01:00 has"),
        (SWITCH, "NVSwitch 0000:05:00 has a hardware fault: a fatal error (SXid 20034)"),
    ],
)
def test_a_lost_device_is_a_hardware_fault(text, title):
    assert only(diagnose_text(text), "gpu-fault").title.startswith(title)


@pytest.mark.parametrize(
    "text", [SWITCH.replace("Fatal", "Non-fatal"), LOST.replace("fallen off the bus", "no power")]
)
def test_other_messages_are_no_fault(text):
    assert "gpu-fault" not in [finding.rule for finding in diagnose_text(text).findings]
