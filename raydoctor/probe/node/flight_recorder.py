"""Turn a dump of PyTorch's flight recorder into JSON. Unlike `pickle`, this builds only plain data."""

from __future__ import annotations

from itertools import islice
from typing import Any

from ..protocol import Json

# A full buffer of 2,000 collectives takes a few megabytes.
MAX_BYTES, _MAX_OPCODES = 16_000_000, 3_000_000
# The collectives that explain a hang are the last ones.
_ENTRIES, _FRAMES, _TENSORS, _CHARACTERS = 300, 40, 8, 300
_SCALARS = ("collective_seq_id", "seq_id", "profiling_name", "state", "retired", "is_p2p", "time_created_ns")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_VALUES = ("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE")


def is_pickled_dict(head: bytes) -> bool:
    """Return True if a file starts like a pickled dump. Tune, among others, pickles dicts too."""
    is_dict = head[:1] == b"\x80" and b"}" in (head[2:3], head[11:12])
    return is_dict and any(key in head[:4096] for key in (b"pg_config", b"entries"))


def from_pickle(content: bytes) -> Json:
    """Raise `ValueError` for anything but a dump."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is a pickle of over {MAX_BYTES // 10**6} MB")
    try:
        dump = _plain_data(content)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"its pickle cannot be read: {error}") from None
    return reduced(dump)


def reduced(dump: Any) -> Json:
    """Return the fields that are read, in a bounded size: a pickle can repeat a value at no cost."""
    try:
        groups = list(dump.get("pg_config", {}).items())[:_ENTRIES]
        return {
            "pg_config": {
                _scalar(name): {"ranks": _scalar(group["ranks"], 100_000)} for name, group in groups
            },
            "entries": list(
                map(_entry, ([] if groups and "entries" not in dump else dump["entries"])[-_ENTRIES:])
            ),
        }
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("it is not a dump of PyTorch's flight recorder") from None


def _entry(entry: Json) -> Json:
    return {
        **{key: _scalar(entry[key]) for key in _SCALARS if key in entry},
        "process_group": list(map(_scalar, entry.get("process_group", [])[:2])),
        "input_sizes": [
            list(map(int, shape[:_TENSORS])) for shape in entry.get("input_sizes", [])[:_TENSORS]
        ],
        "input_dtypes": list(map(_scalar, entry.get("input_dtypes", [])[:_TENSORS])),
        "frames": [
            {key: _scalar(frame[key]) for key in ("name", "filename", "line")}
            for frame in entry.get("frames", [])[:_FRAMES]
        ],
    }


def _scalar(value: object, length: int = _CHARACTERS) -> object:
    # Half of a secret would not be recognised, so a long text is dropped and not cut.
    return (
        None if isinstance(value, (list, dict)) or (isinstance(value, str) and len(value) > length) else value
    )


def _add(container: Any, items: list[Any]) -> None:
    if isinstance(container, dict):
        container.update(zip(items[::2], items[1::2]))
    else:
        container.extend(items)


def _plain_data(content: bytes) -> Any:
    """Tuples become lists, so that nothing nested can be a key, whose hash might take for ever."""
    import pickletools

    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in islice(pickletools.genops(content), _MAX_OPCODES):
        name, items = opcode.name, []
        if name in ("TUPLE", "APPENDS", "SETITEMS"):
            items, stack = stack, outer.pop()
        elif count := {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}.get(name):
            items, stack[-count:] = stack[-count:], []
        if name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name in _VALUES or name in _CONSTANTS:
            stack.append(_CONSTANTS.get(name, argument))
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name == "MARK":
            outer.append(stack)
            stack = []
        elif name.startswith(("TUPLE", "EMPTY_LIST", "EMPTY_TUPLE", "EMPTY_DICT")):
            stack.append({} if name == "EMPTY_DICT" else items)
        elif name.startswith(("APPEND", "SETITEM")):
            _add(stack[-1], items)
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"it holds more than plain data ({name})")
    if name != "STOP":
        raise ValueError(f"it has over {_MAX_OPCODES:,} parts")
    return stack[-1]
