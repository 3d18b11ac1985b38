"""Extract the message column from a log viewer's CSV export."""

import csv

# CloudWatch's, Datadog's, Google Cloud's, Grafana's, Azure's and Splunk's.
_MESSAGE_COLUMNS = ("message", "@message", "content", "textpayload", "line", "log", "logmessage", "_raw")
_MAX_HEADER = 5000


def messages(lines: list[str]) -> list[str]:
    """Return the message on each line of an export. Text that is no export is returned unchanged."""
    for delimiter in ",;\t":
        header = [name.strip('" ').lower() for name in lines[0][:_MAX_HEADER].split(delimiter)]
        column = next((header.index(name) for name in _MESSAGE_COLUMNS if name in header), None)
        if column is not None and len(header) > 1:
            try:
                return _column(lines, delimiter, column, len(header))
            except csv.Error:
                break
    return lines


def _column(lines: list[str], delimiter: str, column: int, width: int) -> list[str]:
    found: list[str] = []
    rows = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)
    for row in rows:
        own = lines[len(found) : rows.line_num]
        message = row[column].split("\n") if len(row) == width else own
        found += (message + [""] * len(own))[: len(own)]
    return found
