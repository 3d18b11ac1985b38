"""Read the outputs of a Jupyter notebook as one text. The cells' source is left out."""

import json
from collections.abc import Iterable
from contextlib import suppress
from html.parser import HTMLParser
from itertools import groupby
from typing import Any

import msgspec

from raydoctor import phrases
from raydoctor.text.encoding import as_utf8, decode
from raydoctor.text.lazy_regex import lazy_regex

# A notebook is parsed whole, and images make up most of a large one.
_MAX_SIZE = 200_000_000
_NOTEBOOK = lazy_regex(rb'\s*\{\s*"(?:cells|metadata|nbformat\w*)"\s*:')
_NOTEBOOK_KEY = lazy_regex(rb'"(?:cells|nbformat|kernelspec)"\s*:')
# Written into the text, since the outputs alone do not show that a notebook ran to its end.
EVERY_CELL_RAN = "[every cell of the notebook was run to its end]"
# After this many more cells, the author has moved on from an exception.
_CELLS_PAST_AN_ERROR = 5
_LINE_TAGS = frozenset({"br", "div", "h1", "h2", "h3", "h4", "li", "p", "pre", "table"})


class _Output(msgspec.Struct):
    output_type: str = ""
    name: str = ""
    text: str | list[str] = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str | None = None
    traceback: list[str] = []


class _Cell(msgspec.Struct):
    cell_type: str = ""
    source: str | list[str] = ""
    execution_count: int | None = None
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def has_notebook_name(path: str) -> bool:
    """People also attach a notebook as `train.ipynb.txt`."""
    return ".ipynb" in path


def is_notebook(path: str, head: bytes) -> bool:
    head = b"".join(as_utf8([head]))
    return bool(_NOTEBOOK.match(head) and (has_notebook_name(path) or _NOTEBOOK_KEY.search(head)))


def notebook_outputs(chunks: Iterable[bytes], sources: list[str] | None = None) -> bytes:
    """Return what the cells printed, displayed and raised, in order. Add their code to `sources`."""
    content = bytearray()
    for chunk in as_utf8(chunks):
        content += chunk
        if len(content) > _MAX_SIZE:
            raise OSError(f"it is a notebook over the limit of {phrases.size(_MAX_SIZE)}")
    try:
        # Unlike msgspec, `json` reads the NaN and the lone surrogates that Python programs write.
        cells = msgspec.convert(json.loads(decode(bytes(content))), _Notebook).cells
        cells = [
            cell
            for cell in cells
            if cell.outputs or (cell.cell_type == "code" and _joined(cell.source).strip())
        ]
        # A cell that has raised has a count, unless the error is left from an earlier kernel.
        if any(_has_raised(cell) and cell.execution_count for cell in cells):
            cells.sort(key=lambda cell: not _has_raised(cell) or bool(cell.execution_count))
        texts = list(map(_cell_text, cells))
        if sources is not None:
            sources.append("\n".join(_joined(cell.source) for cell in cells))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise OSError(f"it is not a valid Jupyter notebook ({error})") from error
    if not any(texts):
        raise OSError("it is a notebook with no saved output; run it, then save it")
    # Some editors save no counts, and a cell that was skipped has none. Many at the end may be queued.
    end = max(number for number, cell in enumerate(cells, 1) if cell.execution_count or cell.outputs)
    last = cells[end - 1]
    has_run = end == len(cells) or (last.execution_count and end >= 0.75 * len(cells))
    raised = [number for number, cell in enumerate(cells, 1) if _has_raised(cell)]
    since = [cell for cell in cells[max(raised, default=0) :] if cell.execution_count or cell.outputs]
    if has_run and (not raised or len(since) >= _CELLS_PAST_AN_ERROR):
        # The last cell may have been running when it was saved, so its output goes after the line.
        has_ended = not last.outputs or last.outputs[-1].output_type == "execute_result"
        texts.insert(end - (not has_ended), EVERY_CELL_RAN + "\n")
    # A blank line keeps the next cell's output out of an exception's message.
    texts[:-1] = [text + "\n" * ("Traceback (" in text or "Error: " in text) for text in texts[:-1]]
    return "".join(texts).encode(errors="replace")


def _has_raised(cell: _Cell) -> bool:
    return any(output.ename for output in cell.outputs)


def _cell_text(cell: _Cell) -> str:
    # One printed line can be split over several outputs of the same stream.
    streams = groupby(cell.outputs, lambda output: output.name or id(output))
    texts = ("".join(map(_text, outputs)) for _, outputs in streams)
    return "".join(text.removesuffix("\n") + "\n" for text in texts if text)


def _text(output: _Output) -> str:
    if output.ename or output.traceback:
        return "\n".join(output.traceback) or f"{output.ename}: {output.evalue or ''}"
    plain = _joined(output.text or output.data.get("text/plain", ""))
    # Tune shows its table of trials only as HTML.
    if plain in ("", "<IPython.core.display.HTML object>"):
        return _HtmlText(_joined(output.data.get("text/html", ""))).text
    return plain


def _joined(value: object) -> str:
    return "".join(msgspec.convert([value] if isinstance(value, str) else value, list[str]))


class _HtmlText(HTMLParser):
    """The visible text of an HTML fragment, with each table row written as `| a | b |`."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self._parts: list[str] = []
        # Malformed HTML loses the rest of this output, not the notebook.
        with suppress(AssertionError):
            self.feed(html)
        self.text = "\n".join(filter(None, map(str.strip, "".join(self._parts).splitlines())))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._parts.append("\n| " if tag == "tr" else "\n" if tag in _LINE_TAGS else "")

    def handle_endtag(self, tag: str) -> None:
        self._parts.append(" | " if tag in ("td", "th") else "\n" if tag in _LINE_TAGS else "")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem is None:
            self._parts.append(data)
