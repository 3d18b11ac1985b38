"""The generator's reading of one source file."""

from scripts.name_history.summary import summarize

SOURCE = '''
from typing import TYPE_CHECKING
import pyarrow as pa
from .base import Base

if TYPE_CHECKING:
    from .hints import Hint

class Table(Base, pa.ExtensionType):
    rows: int

    def load(self, path, old=None, **options):
        if old is not None:
            raise ValueError("`old` is no longer supported")

    def gone(self):
        raise DeprecationWarning("Use load")

    def reset(self):
        text = """
not indented
"""
        self.cursor = 0
'''


def test_names_stubs_and_uses_are_found():
    table = summarize(SOURCE, "ray.data.table", is_package=False)
    assert table["Table"] == "cray.data.base.Base,pyarrow.ExtensionType"
    assert (table["Table.rows"], table["Table.cursor"]) == ("a", "v")
    assert (table["Table.load(path"], table["Table.load(old"], table["Table.gone"]) == ("v", "!", "!")
    assert "@pyarrow.ExtensionType" in table


def test_imports_for_type_checkers_count_only_in_a_lazy_module():
    assert "Hint" not in summarize(SOURCE, "ray.data.table", is_package=False)
    lazy = summarize(
        SOURCE + "\ndef __getattr__(name):\n    return load(name)\n", "ray.data", is_package=True
    )
    assert (lazy[""], lazy["Hint"]) == ("?", "=ray.data.hints.Hint")
