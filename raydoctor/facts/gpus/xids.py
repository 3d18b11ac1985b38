"""Xid messages, which the NVIDIA driver writes to the kernel's log, and what each code means.

NVRM: Xid (PCI:0000:3b:00): 79, pid=4121, name=ray::Trainer, GPU has fallen off the bus.
nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up
"""

from enum import Enum, auto

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.logs.model import Hit, scan_for
from raydoctor.text.lazy_regex import lazy_regex


class Action(Enum):
    # The program's GPU code is at fault, and the GPU is fine.
    FIX_CODE = auto()
    # The process lost its work, but the GPU can run it again.
    RESTART_PROCESS = auto()
    # The GPU still works, but it is wearing out.
    WATCH = auto()
    # The GPU is unusable until it is reset.
    DRAIN_NODE = auto()


_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_MEDIA_ENGINES = (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), 139)
# Grouped by the action that NVIDIA's Xid catalogue recommends. Codes that need none are left out.
_MEANINGS = {
    Action.FIX_CODE: {
        **dict.fromkeys((11, 25, 32, 80), "invalid commands were sent to the GPU"),
        13: "a graphics engine exception",
        31: "a memory page fault",
        43: "the program's work was stopped after its own fault",
        69: "an invalid request to the graphics engine",
    },
    Action.RESTART_PROCESS: {
        8: "the GPU stopped processing",
        94: "a contained memory error",
        **dict.fromkeys(_COPY_ENGINES, "a copy engine error"),
        **dict.fromkeys(_MEDIA_ENGINES, "a video or image engine error"),
    },
    Action.WATCH: {92: "many corrected memory errors", 157: "a faulty part could not be taken out of use"},
    Action.DRAIN_NODE: {
        46: "it stopped processing",
        48: "an uncorrectable ECC error",
        54: "its power cable is not connected",
        62: "its micro-controller halted",
        64: "faulty memory could not be remapped",
        **dict.fromkeys((74, *range(144, 151), 155), "an NVLink error"),
        79: "it fell off the bus",
        95: "an uncontained memory error",
        109: "a context switch timed out",
        110: "a security fault",
        119: "its system processor timed out",
        120: "its system processor failed",
        136: "an NVLink connection could not be set up",
        140: "an unrecovered ECC error",
        143: "it failed to initialize",
        151: "its encryption keys could not be rotated",
        154: "the driver asks for a reset or reboot",
        156: "a faulty part is being taken out of use",
        158: "a fatal timeout",
    },
}
_BY_CODE = {code: (action, text) for action, texts in _MEANINGS.items() for code, text in texts.items()}
_FALLEN_OFF_BUS = 79

_XID = scan_for("NVRM: Xid", regex=r"Xid \((?:PCI:)?(?P<bus>[\da-fA-F:]+)[^)]*\): (?P<code>\d{1,4}),")
# The driver may report a lost GPU without an Xid, on up to three lines.
_LOST = scan_for("fallen off the bus", before=2)
_LOST_GPU = lazy_regex(
    r"NVRM: (?:The NVIDIA )?GPU (?:at )?([\da-fA-F:]+)\.0(?:.*\n){0,2}.*fallen off the bus.*\Z"
)
_SWITCH = scan_for(": SXid (", regex=r"SXid \((?:PCI:)?(?P<bus>[\da-fA-F:]+)[^)]*\): (?P<code>\d{5}), Fatal")
# An NVLink error that the link recovered from, or a recovery action that is no longer needed.
_HARMLESS = lazy_regex(r"\bNonfatal\b| to 0x0 \(None\)")
_RAY_PROCESS = lazy_regex(r"name=(ray::[^,\s]*)")


class Xid(Struct):
    code: int
    action: Action
    meaning: str
    bus_id: str
    # The title of the Ray worker that the message names, if any.
    ray_process: str | None
    hit: Hit
    # An SXid, from a switch that connects the host's GPUs.
    is_switch: bool = False


@view
def xids(facts: Facts) -> list[Xid]:
    found = []
    coded = [(hit, hit.groups["bus"], int(hit.groups["code"])) for hit in facts.hits(_XID)]
    for hit in facts.hits(_LOST):
        if "Xid" not in hit.line.text and (lost := _LOST_GPU.search(hit.window)):
            coded.append((hit, lost[1], _FALLEN_OFF_BUS))
    for hit, bus, code in coded:
        process = _RAY_PROCESS.search(hit.line.text)
        if code in _BY_CODE and not _HARMLESS.search(hit.line.text):
            found.append(Xid(code, *_BY_CODE[code], bus, process[1] if process else None, hit))
    for hit in facts.hits(_SWITCH):
        code, bus = int(hit.groups["code"]), hit.groups["bus"]
        found.append(Xid(code, Action.DRAIN_NODE, "a fatal error", bus, None, hit, is_switch=True))
    return found
