"""Write wrapped and styled lines to a terminal. Rich is slow to import, so ASCII text does without it."""

import os
import shutil
import sys
from collections.abc import Sequence
from itertools import zip_longest
from typing import TextIO

from raydoctor.report.safe_text import blocks, one_line, printable
from raydoctor.text.lazy_regex import lazy_regex

_WIDTH_IN_A_PIPE = 80
_MIN_WIDTH, _MAX_WIDTH = 40, 100
# A short command stays on one line, so that it can be copied.
_WORD = lazy_regex(r"[^\s`]*`[^`]{1,60}`\S*|\S+")
_CODE = lazy_regex(r"(`[^`]+`)")
_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "blue": "34", "cyan": "36"}

# A text and its style, such as "bold red".
Styled = tuple[str, str]


class Page:
    def __init__(self, file: TextIO | None = None, *, plain: bool = False) -> None:
        self._file = file or sys.stdout
        self.is_terminal = self._file.isatty()
        self._plain = plain or not _shows_colour(self.is_terminal)
        width = shutil.get_terminal_size().columns if self.is_terminal else _WIDTH_IN_A_PIPE
        self.width = min(max(width, _MIN_WIDTH), _MAX_WIDTH)
        self._encoding = getattr(self._file, "encoding", None) or "utf-8"
        self._lines: list[str] = []

    def line(self, *parts: Styled, indent: int = 0) -> None:
        """Add one line as it is. It is never wrapped, so that it can be clicked or copied."""
        shown = ((self._showable(text).replace("\n", " "), style) for text, style in parts)
        self._lines.append(" " * indent + "".join(self._styled(*part) for part in shown))

    def blank(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def prose(self, text: str, indent: int = 0, style: str = "", label: Styled = ("", "")) -> None:
        """Add wrapped paragraphs, indented after `label`."""
        for block, indented in blocks(self._showable(text)):
            room = self.width - indent - len(label[0])
            for line in ["  " + line for line in block.split("\n")] if indented else _wrap(block, room):
                parts = enumerate(_CODE.split(line))
                self.line(label, *((part, style + " cyan" * (n % 2)) for n, part in parts), indent=indent)
                label = " " * len(label[0]), ""

    def phrases(self, phrases: list[str], indent: int = 0) -> None:
        """Add a dim, comma-separated list that breaks between its items."""
        items = [self._showable(one_line(phrase)) for phrase in phrases]
        for line in _fill([f"{item}," for item in items[:-1]] + items[-1:], self.width - indent):
            self.line((line, "dim"), indent=indent)

    def row(self, text: str, indent: int = 0, label: Styled = ("", "")) -> None:
        """Add one line, shortened to the page's width."""
        fitted = _padded(self._showable(one_line(text)), self.width - indent - len(label[0]))
        self.line(label, (fitted.rstrip(), ""), indent=indent)

    def table(self, rows: Sequence[Sequence[str]], indent: int, *, whole: bool = False) -> None:
        """Add a table whose first row is the header. Unless `whole`, wide columns are shortened to fit."""
        cells = [[self._showable(one_line(cell)) for cell in row] for row in rows]
        widths = [max(map(_cells, column)) for column in zip_longest(*cells, fillvalue="")]
        if not whole:
            widths = [min(width, self.width) for width in widths]
            while widths and indent + sum(widths) + 2 * (len(widths) - 1) > self.width and max(widths) > 4:
                widths[widths.index(max(widths))] -= 1
        for number, row in enumerate(cells):
            line = "  ".join(_padded(cell, width) for cell, width in zip(row, widths, strict=False))
            self.line((line.rstrip(), "" if number else "dim"), indent=indent)

    def quote(self, text: str, indent: int, max_lines: int) -> None:
        """Add lines from the input, behind a bar so that they cannot be mistaken for raydoctor's."""
        room = self.width - indent - 2
        lines = [line for part in self._showable(text).split("\n") for line in _wrap(part, room)]
        if len(lines) > max_lines:
            lines[max_lines - 1 :] = [_chop(lines[max_lines - 1], room - 4)[0] + " ..."]
        for line in lines:
            self.line(("| ", "dim"), (line, ""), indent=indent)

    def path(self, text: str, indent: int) -> None:
        self.line((one_line(text), "dim"), indent=indent)

    def print(self) -> None:
        self._file.write("\n".join(self._lines) + "\n")
        self._file.flush()

    def _showable(self, text: str) -> str:
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)

    def _styled(self, text: str, style: str) -> str:
        if self._plain or not (text and style):
            return text
        return f"\x1b[{';'.join(_STYLES[name] for name in style.split())}m{text}\x1b[0m"


def _shows_colour(is_terminal: bool) -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    if os.name == "nt" and is_terminal:
        from rich.console import detect_legacy_windows

        return not detect_legacy_windows()
    return is_terminal or bool(os.environ.get("FORCE_COLOR"))


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _chop(text: str, width: int) -> list[str]:
    if text.isascii():
        return [text[start : start + width] for start in range(0, len(text), width)]
    from rich.cells import chop_cells

    return chop_cells(text, width)


def _padded(cell: str, width: int) -> str:
    fitted = cell if _cells(cell) <= width else _chop(cell, max(width - 3, 1))[0] + "..."
    return fitted + " " * (width - _cells(fitted))


def _wrap(text: str, width: int) -> list[str]:
    return _fill(_WORD.findall(text), width)


def _fill(words: list[str], width: int) -> list[str]:
    width = max(width, 16)
    lines: list[str] = []
    for word in words:
        for piece in _pieces(word, width):
            if lines and _cells(lines[-1]) + 1 + _cells(piece) <= width:
                lines[-1] += " " + piece
            else:
                lines.append(piece)
    return lines


def _pieces(word: str, width: int) -> list[str]:
    if _cells(word) <= width or word.startswith("https://"):
        return [word]
    return [piece for part in word.split() for piece in _chop(part, width)]
