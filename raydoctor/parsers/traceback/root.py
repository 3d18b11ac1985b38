"""Choose the exception of a chain that explains the failure."""

import re

from raydoctor.parsers.traceback.model import ExceptionChain, Frame, PrintedException, Relation
from raydoctor.text.lazy_regex import lazy_regex

_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError", "PackageNotFoundError")
# Programs try these operations and take another path when they fail.
_LOOKUP_ERRORS = ("KeyError", "AttributeError", "IndexError", "FileNotFoundError", "FileExistsError")
_CONTROL_FLOW = (
    "StopIteration",
    "StopAsyncIteration",
    "Empty",
    "CancelledError",
    "GeneratorExit",
    "WouldBlock",
)
_CLEAN_UP = lazy_regex(
    r"(?i)exit|clos|clean|shut_?down|tear_?down|stop|final|__del__|abort|destroy|kill|rmtree"
)
# These report another exception, and add nothing of their own.
WRAPPERS = frozenset(
    {"RayTaskError", "UserCodeException", "SystemException", "StartTraceback", "StartTracebackWithWorkerRank"}
    | {"TuneError", "TrainingFailedError", "WorkerGroupError", "ControllerError", "RaySystemError"}
    | {
        "ExceptionGroup",
        "BaseExceptionGroup",
        "ProcessRaisedException",
        "RemoteTraceback",
        "_RemoteTraceback",
    }
)


def choose_root(chain: ExceptionChain) -> None:
    """Set `root` to the first exception that neither wraps another nor was expected."""
    exceptions = chain.exceptions
    root, relation = None, Relation.FIRST
    for current, following in zip(exceptions, [*exceptions[1:], None], strict=True):
        if current.relation is Relation.SIBLING and root:
            break
        # A wrapped exception stands in the relation of its wrapper.
        relation = relation if current.relation is Relation.WRAPPED else current.relation
        if not current.type or (following and following.type and following.relation is Relation.WRAPPED):
            continue
        if root and relation is Relation.WHILE_HANDLING and _was_expected(root, current):
            chain.expected.append(root)
            root = current
        elif root is None or (root.type in (*WRAPPERS, *_CONTROL_FLOW) and current.type not in WRAPPERS):
            root = current
    chain.root = root or exceptions[-1]


def _was_expected(handled: PrintedException, raised: PrintedException) -> bool:
    """Whether `raised` is a new failure, rather than a clean-up error or `handled` in other words."""
    if raised.type == "KeyboardInterrupt":
        return False
    if raised.type in WRAPPERS or any(_CLEAN_UP.search(f.function) for f in _inside_handler(handled, raised)):
        return False
    if raised.task and not handled.task and handled.type != raised.type:
        # The handler went on to run a task, which failed of its own accord.
        return True
    if handled.type in _IMPORT_ERRORS:
        return raised.type in _IMPORT_ERRORS or not re.search("(?i)import|install", raised.message)
    is_lookup = handled.type in _LOOKUP_ERRORS and len(handled.frames) == 1
    return is_lookup and raised.type != handled.type and "NoneType" not in handled.message


def _inside_handler(handled: PrintedException, raised: PrintedException) -> list[Frame]:
    """The frames of `raised` from the function that caught `handled` inwards."""
    catcher = [(frame.file, frame.function) for frame in handled.frames[:1]]
    places = [(frame.file, frame.function) for frame in raised.frames]
    return raised.frames[places.index(catcher[0]) if catcher and catcher[0] in places else 0 :]
