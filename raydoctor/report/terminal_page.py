"""Write wrapped and styled lines to a terminal. Text is never read as markup."""

import re
import sys
from collections.abc import Sequence
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from raydoctor.report.safe_text import blocks, one_line, printable

_WIDTH_IN_A_PIPE = 80
_MIN_WIDTH, _MAX_WIDTH = 40, 100
# A short command stays on one line, so that it can be copied.
_WORD = re.compile(r"[^\s`]*`[^`]{1,60}`\S*|\S+")
_CODE = r"`[^`]+`"


class Page:
    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stdout
        self._console = Console(file=self._file, force_jupyter=False)
        # Rich would keep bold under NO_COLOR, and an old Windows console shows escapes as they are.
        self._plain = self._console.no_color or self._console.legacy_windows
        width = self._console.width if self._file.isatty() else _WIDTH_IN_A_PIPE
        self.width = min(max(width, _MIN_WIDTH), _MAX_WIDTH)
        self._encoding = self._console.encoding
        self._lines: list[Text] = []

    def blank(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def prose(self, text: str, indent: int = 0, style: str = "", label: tuple[str, str] = ("", "")) -> None:
        """Add wrapped paragraphs, indented after `label`, which is a text and its style."""
        prefix = Text.assemble(" " * indent, label)
        for block, indented in blocks(self._showable(text)):
            lines = (
                ["  " + line for line in block.split("\n")]
                if indented
                else _wrap(block, self.width - len(prefix))
            )
            for line in lines:
                body = Text(line, style)
                body.highlight_regex(_CODE, "cyan")
                self._lines.append(Text.assemble(prefix, body))
                prefix = Text(" " * len(prefix))

    def phrases(self, phrases: list[str], indent: int = 0) -> None:
        """Add a dim, comma-separated list that breaks between its items."""
        items = [self._showable(one_line(phrase)) for phrase in phrases]
        for line in _fill([f"{item}," for item in items[:-1]] + items[-1:], self.width - indent):
            self._lines.append(Text.assemble(" " * indent, (line, "dim")))

    def row(self, text: str, indent: int = 0, label: tuple[str, str] = ("", "")) -> None:
        """Add one line, shortened to the page's width."""
        line = Text.assemble(" " * indent, label, self._showable(one_line(text)))
        if line.cell_len > self.width:
            line.truncate(self.width - 3)
            line.append("...")
        self._lines.append(line)

    def table(self, rows: Sequence[Sequence[str]], indent: int) -> None:
        """Add a table whose first row is the header. The widest columns are shortened until it fits."""
        cells = [[self._showable(one_line(cell)) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip_longest(*cells, fillvalue="")]
        widths = [min(width, self.width) for width in widths]
        while widths and indent + sum(widths) + 2 * (len(widths) - 1) > self.width and max(widths) > 4:
            widths[widths.index(max(widths))] -= 1
        for number, row in enumerate(cells):
            line = "  ".join(_padded(cell, width) for cell, width in zip(row, widths, strict=False))
            self._lines.append(Text.assemble(" " * indent, (line.rstrip(), "" if number else "dim")))

    def quote(self, text: str, indent: int, max_lines: int) -> None:
        """Add lines from the input, behind a bar so that they cannot be mistaken for raydoctor's."""
        room = self.width - indent - 2
        lines = [line for part in self._showable(text).split("\n") for line in _wrap(part, room)]
        if len(lines) > max_lines:
            lines[max_lines - 1 :] = [chop_cells(lines[max_lines - 1], room - 4)[0] + " ..."]
        self._lines += [Text.assemble(" " * indent, ("| ", "dim"), line) for line in lines]

    def path(self, text: str, indent: int) -> None:
        """Add a line that is never wrapped, so that it can be clicked or copied."""
        self._lines.append(Text.assemble(" " * indent, (self._showable(one_line(text)), "dim")))

    def print(self) -> None:
        # Written here, not by Rich, which would exit with status 1 on a closed pipe.
        text = Text("\n").join(self._lines)
        with self._console.capture() as capture:
            self._console.print(Text(text.plain) if self._plain else text, soft_wrap=True)
        self._file.write(capture.get())
        self._file.flush()

    def _showable(self, text: str) -> str:
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)


def _padded(cell: str, width: int) -> str:
    return set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 3) + "..."


def _wrap(text: str, width: int) -> list[str]:
    return _fill(_WORD.findall(text), width)


def _fill(words: list[str], width: int) -> list[str]:
    width = max(width, 16)
    lines: list[str] = []
    for word in words:
        for piece in _pieces(word, width):
            if lines and cell_len(lines[-1]) + 1 + cell_len(piece) <= width:
                lines[-1] += " " + piece
            else:
                lines.append(piece)
    return lines


def _pieces(word: str, width: int) -> list[str]:
    if cell_len(word) <= width or word.startswith("https://"):
        return [word]
    return [piece for part in word.split() for piece in chop_cells(part, width)]
